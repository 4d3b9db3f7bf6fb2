"""Tells the daemon what has become of a job, for `watch`, `notify_command` and the morning's line."""

import contextlib

from paced.core.config import ConfigError
from paced.core.jobs.record import Job
from paced.store import config_file
from paced.words import jobs as job_text
from paced.words.text import printable
from paced_client import api, launch

MAX_CHARS = 500


def announce(job: Job, paused_for: str | None = None) -> None:
    with contextlib.suppress(ConfigError):
        if not job.is_live and config_file.load().notify_command:
            launch.ensure_daemon()  # only the daemon runs that command
    texts = {"name": job.name, "why": job_text.why(job), "paused_for": paused_for}
    # A full disk, or a daemon that an upgrade has yet to restart, must not cost the job anything.
    with contextlib.suppress(api.PacedError, OSError):
        api.call(
            "job",
            job=job.id,
            state=job.state,
            session=job.talk.session,
            has_left=job.state != "running",
            **{key: printable(text)[:MAX_CHARS] for key, text in texts.items() if text},
        )
