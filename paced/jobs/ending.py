"""Gathers what the gate, the transcript and the exit code say of a command that has ended."""

import json
import os
import re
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

MESSAGE_COLUMNS, ERROR_COLUMNS = 300, 120
LOG_TAIL_BYTES = 65536
# Our own notices, and the one that Claude Code prints in an organisation
_ABOUT_PACED = re.compile(r"\[paced]|paced: its \S+ hook was skipped")
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class End:
    state: rules.State
    cause: rules.Cause | None
    detail: str | None
    exit_code: int
    api_error: str | None
    last_message: str | None
    replied: bool
    wrote: bool
    interruptions: int
    due_at: float | None
    held_in: tuple[str, float] | None
    responses: int | None
    empty_pool: str | None


def judge(
    job: Job, is_claude: bool, terms: launch.Terms, code: int, began_at: float, log_from_bytes: int
) -> End:
    """`began_at` and `log_from_bytes` are the time and the size of the log when the command was started."""
    status, own = outcome.status(), attended.caller(terms).terms
    sessions = [each for each in ([job.session] if is_claude else job.sessions) if each]
    stops = [each for each in outcome.stops(status, own) if each[0].seen_at >= began_at]
    stop = next((each for each in stops if not is_claude or each[0].id == job.session), None)
    paths = [path for each in sessions if (path := transcript.find(each).get(each))]
    talks = [transcript.read(path, job.judged_from_at) for path in paths] or [transcript.Conversation()]
    replied = any(transcript.read(path, began_at).replied for path in paths)
    said = _last_message(job, is_claude, code, talks[-1], log_from_bytes, stop is not None)

    kind, may_resume = _kind(job, stop) if stop else None, is_claude and bool(paths or job.queued)
    if stop and kind == "hold" and not job.queued:
        may_resume = may_resume and _may_wait(job, (stop[1].until_at or 0) - status.now, own.max_wait_s)
    # Claude Code catches SIGTERM and SIGHUP, and then exits with 128 plus the signal's number.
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
        "error": said and shorten(said, ERROR_COLUMNS),
    }
    if stop and not job.queued:
        outcome.report(stop, status.now)
    window = stop[1].window if stop else None
    return End(
        state=state,
        cause=cause,
        detail=stop[1].why if stop else details.get(cause),
        exit_code=EXIT_STOPPED if stop else code if code >= 0 else 128 - code,
        api_error=talks[-1].error,
        last_message=said,
        replied=replied,
        wrote=any(each.wrote for each in talks),
        interruptions=interruptions + (cause == "interrupted"),
        due_at=stop[1].until_at if stop and state == "held" else None,
        held_in=(window, status.windows[window].used_pct) if window and window in status.windows else None,
        responses=transcript.Responses(paths[0]).count() if state == "held" and paths else None,
        empty_pool=stop[1].pool if stop else None,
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


def _last_message(
    job: Job, is_claude: bool, code: int, talk: transcript.Conversation, log_from_bytes: int, is_stopped: bool
) -> str | None:
    """What the model said last, or what a script or a failed `claude` printed last."""
    lines = [] if is_stopped else _last_lines(job.log, log_from_bytes)
    if is_claude:
        printed = " ".join(_result(lines) or lines)
        choices = [printed, talk.last_message] if code and not talk.error else [talk.last_message, printed]
    else:
        choices = [*lines[-1:], talk.last_message]
    said = next((each for each in choices if each and not each.startswith("[paced]")), "")
    return shorten(printable(said), MESSAGE_COLUMNS) or None


def _result(lines: list[str]) -> list[str]:
    """The errors or the text in the last line that `--output-format json` or `stream-json` prints."""
    try:
        found = json.loads(lines[-1])
        return [str(each) for each in found.get("errors") or [found["result"]]]
    except (ValueError, LookupError, AttributeError, TypeError):  # the output is plain text
        return []


def _last_lines(log: str, from_bytes: int) -> list[str]:
    try:
        with open(log, "rb") as file:
            file.seek(max(from_bytes, file.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
            lines = [printable(line) for line in file.read().decode(errors="replace").splitlines()]
    except OSError:
        return []
    return [line for line in lines if line and not _ABOUT_PACED.match(line)]
