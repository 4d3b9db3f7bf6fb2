"""A job's output, made harmless to the terminal."""

import contextlib
import os
import time
from collections.abc import Iterator

from paced.claude import transcript
from paced.core.jobs.record import Job
from paced.jobs import output, records, starter
from paced.store import job_db
from paced.words.text import inert

FOLLOW_S = 0.25
MAX_LINE_BYTES = 1 << 20


def lines(job: Job, follow: bool) -> Iterator[str]:
    """The model's steps unless the job is done, and its log. With `follow`, it goes on until the job ends."""
    at = 0
    talk = _Talk()
    while True:
        with job_db.reading() as jobs:  # before the log is read, so that its last lines are not missed
            latest = jobs.get(job.id)
            is_lost = latest is not None and records.is_lost(latest)
        if is_lost and follow:
            starter.revive()
        goes_on = bool(follow and latest and latest.is_live)
        if latest and latest.orders.is_claude and (latest.state != "done" or talk.has_begun):
            yield from talk.news(latest)
        with contextlib.suppress(FileNotFoundError), open(job_db.log_file(job.id), "rb") as file:
            if (size := file.seek(0, os.SEEK_END)) < at:  # its middle has been cut out
                at = size
                yield output.CUT
            file.seek(at)
            while line := file.readline(MAX_LINE_BYTES):
                if goes_on and not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                    break
                at += len(line)
                yield inert(line.decode(errors="replace").removesuffix("\n"))
        if not goes_on:
            return
        time.sleep(FOLLOW_S)


class _Talk:
    """`claude -p` prints nothing until it ends, so its transcript shows how it is getting on."""

    def __init__(self) -> None:
        self._read_bytes: dict[str, int] = {}
        self.has_begun = False

    def news(self, job: Job) -> Iterator[str]:
        self.has_begun = True
        session = job.talk.session
        found = transcript.find(session, job.orders.account.get("CLAUDE_CONFIG_DIR")) if session else {}
        for session, path in found.items():
            said, self._read_bytes[session] = transcript.progress(path, self._read_bytes.get(session, 0))
            yield from (f"│ {inert(line)}" for each in said for line in each.splitlines())
