"""Tells the daemon what has become of a job, for `watch`, `notify_command` and the morning's line."""

import contextlib

from paced.core.config import ConfigError
from paced.store import config_file
from paced.store.job_record import Job
from paced.words import jobs as job_text
from paced.words.text import printable
from paced_client import api, launch

MAX_CHARS = 500


def announce(job: Job, paused_for: str | None = None) -> None:
    with contextlib.suppress(ConfigError):
        if not job.is_live and config_file.load().notify_command:
            launch.ensure_daemon()  # only the daemon runs that command
    why = None if job.state == "running" else job_text.why(job.cause, job.detail, job.exit_code)
    texts = {"name": job.name, "why": why, "paused_for": paused_for}
    with contextlib.suppress(api.PacedError):  # as from a daemon that an upgrade has yet to restart
        api.call(
            "job",
            job=job.id,
            state=job.state,
            session=job.session,
            has_left=job.process is None and job.state != "running",
            **{key: printable(text)[:MAX_CHARS] for key, text in texts.items() if text},
        )
