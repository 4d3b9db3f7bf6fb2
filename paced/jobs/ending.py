"""Gathers what the gate, the transcript and the exit code say of a command that has ended."""

import json
import re
import shutil
import signal
from typing import Literal

from paced.claude import budget_spec, cures, transcript
from paced.claude.arguments import Arguments
from paced.core.gate import runs
from paced.core.jobs import claims
from paced.core.jobs.events import GateStop, Worked
from paced.core.jobs.record import EXIT_STOPPED, Job, Why
from paced.jobs import attended, launch, outcome
from paced.jobs.outcome import Stop
from paced.shapes import Status
from paced.store import job_db
from paced.words import budget as budget_text
from paced.words.text import printable, shorten

MESSAGE_COLUMNS, ERROR_COLUMNS, MESSAGE_CHARS = 300, 120, 20_000
FULL_BYTES = 1 << 20  # a disk with less room than this is taken to be full
# Our own notices, and the one that Claude Code prints in an organisation
_ABOUT_PACED = re.compile(r"\[paced]|paced: its \S+ hook was skipped")
_DISK_FULL = re.compile(r"ENOSPC|No space left on device|Disk quota exceeded")
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)


def judge(
    job: Job, arguments: Arguments | None, terms: launch.Variables, code: int, output: list[str]
) -> Worked:
    """`arguments` are those of a `claude`, and None for a script. `output` is the end of what it printed."""
    status, own, talk = outcome.status(), attended.caller(terms).terms, job.talk
    stops = [each for each in outcome.stops(status, own) if each[0].seen_at >= talk.asked_at]
    stop = next((each for each in stops if arguments is None or each[0].id == talk.session), None)
    paths = list(filter(None, map(transcript.of_session, [talk.session] if arguments else talk.sessions)))
    talks = [transcript.read(path, talk.judged_from_at) for path in paths] or [transcript.Conversation()]
    latest = [transcript.read(path, talk.asked_at) for path in paths] or talks
    lines = [line for line in map(printable, () if stop else output) if line and not _ABOUT_PACED.match(line)]
    said = _last_message(arguments is not None, code, latest[-1], lines)
    claim, message = claims.read(said) if arguments and not (code or stop) else (None, said)
    summary = shorten(printable(message), MESSAGE_COLUMNS) or None
    denied = sorted({tool for each in talks for tool in each.denied})
    if stop and not job.queued:
        outcome.report(stop, status.now)
    cure = cures.of(arguments, latest[-1], said) if arguments and code else ()
    return Worked(
        exit_code=EXIT_STOPPED if stop else code if code >= 0 else 128 - code,
        # Claude Code catches SIGTERM and SIGHUP, and then exits with 128 plus the signal's number.
        is_killed=-code in _KILLS or (arguments is not None and code - 128 in _KILLS),
        stop=stop and _gate_stop(job, stop, status, terms, own.max_wait_s),
        trouble=_trouble(code, latest, lines),
        error=Why("error", summary and shorten(summary, ERROR_COLUMNS), cure=cure),
        error_kind=latest[-1].error,
        claim=claim,
        message=message[-MESSAGE_CHARS:] or None,
        summary=summary,
        denied=tuple(denied),
        was_denied_edits=any(tool in transcript.EDITING_TOOLS for tool in denied),
        wrote=any(each.wrote for each in talks),
        replied=any(each.replied for each in latest),
        responses=transcript.Responses(paths[0]).count() if stop and paths else None,
    )


def _trouble(
    code: int, talks: list[transcript.Conversation], lines: list[str]
) -> Literal["service", "disk", "login"] | None:
    if any(each.logged_out for each in talks):
        return "login"
    if code and talks[-1].is_passing:
        return "service"
    return "disk" if code and is_disk_full(" ".join(lines[-20:])) else None


def is_disk_full(complaint: str) -> bool:
    return bool(_DISK_FULL.search(complaint)) or shutil.disk_usage(job_db.folder()).free < FULL_BYTES


def _gate_stop(
    job: Job, stop: Stop, status: Status, terms: launch.Variables, max_wait_s: float | None
) -> GateStop:
    hold = stop[1]
    if hold.until_at and (job.queued or runs.passes_with_time(hold.reason, hold.window)):
        window = status.windows.get(hold.window) if hold.window else None
        held_in = (hold.window, window.used_pct) if hold.window and window else None
        is_too_long = max_wait_s is not None and hold.until_at - status.now > max_wait_s
        return GateStop("hold", Why("hold", hold.why), hold.until_at, held_in, is_too_long)
    if hold.reason not in ("budget", "no_pool"):
        # The plan may well cover the usual model.
        cure = ("--", "--model", "default") if hold.reason == "uncovered" and job.orders.model else ()
        return GateStop(
            "stopped", Why("stopped", ". ".join(filter(None, [hold.why, hold.way_out])), cure=cure)
        )
    # The gate's own advice is for a session. A job has a command of its own.
    detail = hold.why.partition("; `paced budget")[0]
    if hold.pool:
        spec = next((each.spec for each in status.pools if each.pool == hold.pool), None)
        return GateStop("budget", Why("budget", detail, empty_pool=(hold.pool, _renewed(spec))))
    return GateStop("budget", Why("budget", detail, cure=("--budget", _renewed(terms.get("PACED_BUDGET")))))


def _renewed(spec: str | None) -> str:
    return budget_text.renewed(budget_spec.parse_or_off(spec or "off"))


def _last_message(is_claude: bool, code: int, talk: transcript.Conversation, lines: list[str]) -> str:
    """What the model said last, or what a script or a failed `claude` printed last."""
    if is_claude:
        printed = "\n".join(_result(lines) or lines)
        choices = [printed, talk.last_message] if code and not talk.error else [talk.last_message, printed]
    else:
        choices = [*lines[-1:], talk.last_message]
    return next((each for each in choices if each and not each.startswith("[paced]")), "")


def has_printed(message: str | None, output: list[str]) -> bool:
    """Whether `claude` has printed its final answer, in any of its formats."""
    lines = [line for line in map(printable, output) if line]
    last = printable((message or "").strip().rpartition("\n")[2])
    return bool(_result(lines)) or (bool(last) and last in lines)


def _result(lines: list[str]) -> list[str]:
    """The errors or the text in the last line that `--output-format json` or `stream-json` prints."""
    try:
        found = json.loads(lines[-1])
        return [str(each) for each in found.get("errors") or [found["result"]]]
    except (ValueError, LookupError, AttributeError, TypeError):  # the output is plain text
        return []
