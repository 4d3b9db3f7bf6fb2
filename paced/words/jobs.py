"""The sentences about one job: for its user, for its log, and for the model when the job is resumed."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from paced.core.jobs import LIKE_FAILURES, Cause, State
from paced.words.amounts import pct
from paced.words.text import printable

if TYPE_CHECKING:  # a listing must not wait for the core to load
    from paced.core.state import Hold

_GO_ON = "Carry on with the task from where it stopped."
CARRY_ON: dict[Cause | None, str] = {
    "hold": f"paced stopped this session at a usage limit. {_GO_ON}",
    "interrupted": f"This session was interrupted, so check what your last step really did. {_GO_ON}",
    "denied": f"The user has queued this task again, and its permissions may have changed. {_GO_ON}",
    None: f"The user has queued this task again. {_GO_ON}",
}
HANDOFF = " The notes that come with this say where the work stands."
RESUMES_USED = "This job has used its {} resumes (--max-resumes)."
CONVERSATION_GONE = "Claude Code no longer has its conversation"
OTHER_LOGIN = "the runner does not have the login that it began with"

NOT_COMMITTED = "Note: a worktree starts from the last commit, without your uncommitted changes."
NO_SERVICE = (
    "Note: no service manager has the runner. After a restart, or a logout that ends your processes, "
    "`paced queue` starts it again. `paced setup` installs it as a service where it can."
)
START_IN_A_SHELL = (
    "Run `paced queue` in a shell to start the runner. It cannot be started from here, because Claude Code does "
    "not pass this session's login on."
)
NO_LINGER = "Note: jobs pause while you are logged out. To keep them going: loginctl enable-linger"
LAUNCHD_LOGOUT = "Note: jobs pause while you are logged out, so lock the screen instead."


class Diff(Struct):
    files: int
    added: int
    removed: int
    uncommitted: bool


class JobView(Struct, kw_only=True):
    """A job as `--json` prints it. Unknown is null."""

    id: str
    name: str
    state: State
    cause: Cause | None
    why: str | None
    next: str | None  # the command that continues it
    queued: bool
    priority: str | None
    folder: str | None
    after: list[str]
    session: str | None
    pid: int
    log: str
    resumes: int
    max_resumes: int | None
    exit_code: int | None
    added_at: float | None
    started_at: float | None
    changed_at: float
    due_at: float | None
    duration_s: float
    usd: float | None
    five_hour_pts: float | None
    week_pts: float | None
    branch: str | None
    worktree: str | None
    last_message: str | None
    diff: Diff | None = None  # only in a report

    def is_due_later(self, now: float) -> bool:
        return self.due_at is not None and self.state in ("waiting", "held") and self.due_at > now


def state_name(state: State) -> str:
    return state.replace("_", " ")


def counts(found: Mapping[str, int]) -> str:
    names = {"needs_you": "need you" if found.get("needs_you", 0) > 1 else "needs you"}
    order = ("needs_you", "failed", "done", "cancelled", "running", "held", "waiting")
    return ", ".join(f"{found[state]:,} {names.get(state, state)}" for state in order if found.get(state))


def greeting(ended: Mapping[str, int]) -> str:
    return f"Jobs while you were away: {counts(ended)}. `/paced report` or `paced report` says more."


def notice(name: str, state: State, reason: str | None) -> str:
    verbs = {
        "running": "has started",
        "waiting": "will be resumed",
        "failed": "has failed",
        "needs_you": "needs you",
    }
    return f"Job “{name}” {verbs.get(state, f'is {state}')}" + (f": {reason}." if reason else ".")


def no_room(hold: "Hold") -> str:
    window = {"five_hour": "the 5-hour window", "seven_day": "the week"}.get(hold.window or "", "a window")
    used = "" if hold.used_pct is None else f" ({pct(hold.used_pct)} used)"
    if hold.reason == "manual":
        return "`paced hold` was run, and `paced release --all` lifts it"
    if hold.reason == "pace":
        return f"{window} has too little to spare for a job yet{used}"
    return f"{window} is full" if hold.reason == "limit" else f"{window} has too little room for a job{used}"


def why(cause: Cause | None, detail: str | None, exit_code: int | None) -> str | None:
    detail = printable(detail or "").rstrip(".")
    match cause:
        case "hold" | "budget" | "stopped":
            return detail or {"hold": "it waits for the reset"}.get(cause, "paced stopped it")
        case "interrupted":
            return "it was interrupted" + (
                f", and {detail}" if detail else " by a kill, a logout or a restart"
            )
        case "denied":
            return f"it was denied permission to use {detail}"
        case "login":
            return "Claude Code is not logged in where the job runs"
        case "error":
            return f"exit code {exit_code}" + (f" ({detail})" if detail else "")
        case "setup":
            return f"it could not be started: {detail.removeprefix('[paced] Stopped: ')}"
        case "orphaned":
            return f"job {detail}, which it was to follow, was removed"
        case "taken_over":
            return "its session has gone on without it"
    return None


def in_the_log(state: State, cause: Cause | None, detail: str | None, exit_code: int | None) -> str:
    ending = " It goes on by itself." if state in ("held", "waiting") else ""
    return f"{state_name(state).capitalize()}: {why(cause, detail, exit_code)}.{ending}"


def retry_command(
    job_id: str, cause: Cause | None, detail: str | None, empty_pool: str | None, is_claude: bool
) -> str:
    retry = f"paced queue retry {job_id}"
    if cause == "denied" and is_claude:
        tools = (detail or "").split(", ")
        others = [tool for tool in tools if tool not in ("Write", "Edit", "MultiEdit", "NotebookEdit")]
        options = ["--permission-mode", "acceptEdits"] * (others != tools)
        return f"{retry} -- {shlex.join(options + (['--allowedTools', *others] if others else []))}"
    if cause == "budget" and empty_pool:
        return f"paced budget --pool {shlex.quote(empty_pool)} SPEC && {retry}"
    if cause == "budget":
        return f"{retry} --budget SPEC"
    if cause == "login":
        return f"claude auth login && {retry}"
    return f"{retry} --fresh" if detail == CONVERSATION_GONE else retry


def which(new: Sequence[JobView]) -> str:
    """How to name jobs that have just been added to `paced queue retry`."""
    return new[0].id if len(new) == 1 else "--waiting"


def cannot_edit(new: Sequence[JobView]) -> str:
    return (
        f"Warning: nobody will be there to grant permission, so {'this job' if len(new) == 1 else 'these jobs'} "
        f"cannot edit or write a file. To allow that: paced queue retry {which(new)} -- --permission-mode acceptEdits"
    )


def paused(reason: str | None) -> str:
    cause = f", because {LIKE_FAILURES} jobs in a row ended alike: {reason}" if reason else ""
    return f"The queue is paused{cause}. `paced queue resume` lets it go on."


def runner_lacks(names: list[str], pid: int, is_systemd: bool, is_service: bool) -> str:
    restart = f"`kill {pid}`, and then `paced queue`"
    if is_service:
        give = f"systemctl --user import-environment {' '.join(names)}" if is_systemd else "launchctl setenv"
        restart = f"`{give}`, then {restart}"
    return (
        f"Warning: this shell sets {', '.join(names)}, and the runner does not. paced stores no credential, so jobs "
        f"use the runner's login. To give it this shell's: {restart}."
    )


def runner_has(names: list[str]) -> str:
    return (
        f"Warning: the runner was started with {', '.join(names)} set, and this shell was not. "
        "Jobs get the runner's, and may be billed outside your subscription."
    )
