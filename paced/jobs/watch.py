"""What a keeper can see of a running job: its sessions, their spend and holds, and whether it has gone quiet."""

import contextlib
import time
from pathlib import Path

import msgspec

from paced.claude import transcript
from paced.core.gate import runs
from paced.core.jobs.events import Progress
from paced.core.jobs.record import Job, Spend, Tree
from paced.core.windows import FIVE_HOUR, SEVEN_DAY
from paced.jobs import attended, ending, launch, outcome
from paced.jobs.output import Log
from paced.shapes import SessionView, Status
from paced_client import api

LOOK_CLOSER_S = 5.0  # a transcript is read only once it has stood still for this long


class Watch:
    def __init__(self, terms: launch.Variables, log: Log) -> None:
        self._own, self._log = attended.caller(terms).terms, log
        self._reported_at = self._looked_at = self._stirred_at = time.monotonic()
        self._counted_at = self._resets_at = (
            0.0  # the last reset that counted as a resume, and the next that will
        )
        self._path: Path | None = None
        self._size_bytes = 0
        self._talk: transcript.Conversation | None = None

    def look(self, job: Job, tree: Tree | None, is_over: bool = False) -> Progress:
        """`is_over` says that no command is running. Call `reported` once the answer has been saved."""
        self._looked_at = now = time.monotonic()
        seen = Progress(now - self._reported_at, tree=tree if tree != job.tree else None)
        status = None
        if job.talk.asked_at and job.stage in ("work", "stop"):
            # The command must not lose its keeper over this, not even if an upgrade has replaced paced's modules.
            with contextlib.suppress(OSError, api.PacedError, ImportError, msgspec.ValidationError):
                status = outcome.status()
        if status is None:
            self._stirred_at = now
            return seen
        own = outcome.of_the_run(status, self._own)
        active = [each for each in own if each.seen_at >= job.talk.asked_at]
        seen = msgspec.structs.replace(
            seen, totals={each.id: spend(each) for each in own}, active=tuple(each.id for each in active)
        )
        if is_over:
            self._stirred_at, self._path = now, None
            return seen
        return self._held(job, seen, status) or self._quiet(job, seen, active)

    def reported(self) -> None:
        self._reported_at, self._counted_at = self._looked_at, self._resets_at

    def _held(self, job: Job, seen: Progress, status: Status) -> Progress | None:
        found = outcome.in_state("held", status, self._own)
        holds = [hold for session, hold in found if session.seen_at >= job.talk.asked_at]
        if not holds:
            return None
        self._stirred_at = self._looked_at
        resets = [hold.until_at for hold in holds if hold.waits_for_reset and hold.until_at]
        new = [each for each in resets if runs.is_another_reset(each, self._counted_at, status.now)]
        self._resets_at = new[0] if new else self._counted_at
        until_at = max((hold.until_at for hold in holds if hold.until_at), default=None)
        return msgspec.structs.replace(seen, hold=holds[0].why, until_at=until_at, meets_reset=bool(new))

    def _quiet(self, job: Job, seen: Progress, active: list[SessionView]) -> Progress:
        """A script may do nothing that paced can see for hours, so only a `claude` is ever taken for silent."""
        if not job.orders.is_claude:
            return seen
        with contextlib.suppress(OSError):
            self._path = self._path or transcript.of_session(job.talk.session)
            size_bytes = transcript.size_bytes(self._path) if self._path else 0
            if size_bytes != self._size_bytes or any(each.waiting for each in active):
                self._size_bytes, self._stirred_at, self._talk = size_bytes, self._looked_at, None
            if self._path and not self._talk and self._looked_at - self._stirred_at >= LOOK_CLOSER_S:
                self._talk = transcript.read(self._path, job.talk.asked_at)
        talk = self._talk or transcript.Conversation()
        if talk.runs_tool:
            return seen
        has_printed = talk.ended_turn and ending.has_printed(talk.last_message, self._log.recent())
        return msgspec.structs.replace(
            seen,
            silent_s=self._looked_at - max(self._stirred_at, self._log.written_at * (not has_printed)),
            has_finished=talk.finished or has_printed,
            has_printed=has_printed,
        )


def spend(session: SessionView) -> Spend:
    pts = session.spent_pts
    return Spend(session.spent_usd, pts.get(FIVE_HOUR), pts.get(SEVEN_DAY), session.credits_usd)
