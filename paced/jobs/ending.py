"""Gathers what the gate, the transcript and the exit code say of a command that has ended."""

import os
import signal
from dataclasses import dataclass
from typing import Literal

from paced.claude import transcript
from paced.core import jobs as rules
from paced.core.gate import runs
from paced.jobs import attended, launch, outcome
from paced.jobs.outcome import EXIT_STOPPED, Stop, say
from paced.store.job_record import Job
from paced.words import jobs as job_text
from paced.words.text import printable, shorten

MESSAGE_COLUMNS = 300
LOG_TAIL_BYTES = 4096
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class End:
    state: rules.State
    cause: rules.Cause | None
    detail: str | None
    exit_code: int
    last_message: str | None
    replied: bool
    wrote: bool
    interruptions: int
    due_at: float | None
    held_in: tuple[str, float] | None
    responses: int | None


def judge(job: Job, is_claude: bool, terms: launch.Terms, code: int, began_at: float) -> End:
    status, own = outcome.status(), attended.caller(terms).terms
    sessions = [each for each in ([job.session] if is_claude else job.sessions) if each]
    stops = [each for each in outcome.stops(status, own) if each[0].seen_at >= began_at]
    stop = next((each for each in stops if not is_claude or each[0].id == job.session), None)
    paths = [path for each in sessions if (path := transcript.find(each).get(each))]
    talks = [transcript.read(path, job.judged_from_at) for path in paths] or [transcript.Conversation()]
    replied = any(transcript.read(path, began_at).replied for path in paths)
    said = (
        talks[-1].last_message if is_claude and code == 0 else _last_line(job.log) or talks[-1].last_message
    )

    kind, may_resume = _kind(job, stop) if stop else None, is_claude and bool(paths or job.queued)
    if stop and kind == "hold" and not job.queued:
        may_resume = may_resume and _may_wait(job, (stop[1].until_at or 0) - status.now, own.max_wait_s)
    # Claude Code catches SIGTERM and SIGHUP, and exits as a shell would say that it had died of them.
    killed = -code in _KILLS or (is_claude and code - 128 in _KILLS)
    interruptions = 0 if replied else job.interruptions
    denied = sorted({tool for each in talks for tool in each.denied})
    logged_out = any(each.logged_out for each in talks)
    state, cause = rules.conclude(
        rules.Exit(None if killed else code, kind, may_resume, interruptions, logged_out, bool(denied))
    )
    details: dict[rules.Cause | None, str | None] = {
        "denied": ", ".join(denied),
        "login": talks[-1].last_message,
        "error": talks[-1].error,
    }
    if stop and not job.queued:
        outcome.report(stop, status.now)
    window = stop[1].window if stop else None
    return End(
        state=state,
        cause=cause,
        detail=stop[1].why if stop else details.get(cause),
        exit_code=EXIT_STOPPED if stop else code if code >= 0 else 128 - code,
        last_message=shorten(printable((talks[-1].last_message if stop else said) or ""), MESSAGE_COLUMNS)
        or None,
        replied=replied,
        wrote=any(each.wrote for each in talks),
        interruptions=interruptions + (cause == "interrupted"),
        due_at=stop[1].until_at if stop and state == "held" else None,
        held_in=(window, status.windows[window].used_pct) if window and window in status.windows else None,
        responses=transcript.Responses(paths[0]).count() if state == "held" and paths else None,
    )


def _kind(job: Job, stop: Stop) -> Literal["hold", "budget", "stopped"]:
    hold = stop[1]
    if hold.until_at and (job.queued or runs.passes_with_time(hold.reason, hold.window)):
        return "hold"
    return "budget" if hold.reason in ("budget", "no_pool") else "stopped"


def _may_wait(job: Job, wait_s: float, max_wait_s: float | None) -> bool:
    if job.max_resumes is not None and job.resumes >= job.max_resumes:
        say(job_text.RESUMES_USED.format(job.max_resumes))
        return False
    return max_wait_s is None or wait_s <= max_wait_s


def _last_line(log: str) -> str | None:
    try:
        with open(log, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
            lines = [printable(line) for line in file.read().decode(errors="replace").splitlines()]
    except OSError:
        return None
    return next((line for line in reversed(lines) if line and not line.startswith("[paced]")), None)
