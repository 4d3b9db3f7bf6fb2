"""The sentences about one job, for its user and for its log."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from paced.core.jobs.record import Cause, Diff, Job, JobState, Stage
from paced.core.jobs.turns import LIKE_FAILURES, Obstacle
from paced.core.windows import KINDS
from paced.words.amounts import pct, span
from paced.words.text import printable

if TYPE_CHECKING:  # a listing must not wait for the core to load
    from paced.core.state import Hold

WAITS_FOR_THE_SERVICE = "it is waiting for the service"
LINGERED = "Claude Code had answered, and did not exit, so it was ended."
BASELINE = "Trying the verify command before the job changes anything."
SETUP_SKIPPED = (
    "The set-up command is not run on code that a model wrote, because this job has no verify command."
)
START_IN_A_SHELL = (
    "Run `paced queue` in a shell to start the runner. It cannot be started from here, because Claude Code does "
    "not pass this session's login on."
)
WORK_DELETED = "its worktree was deleted, with work that had not been committed"
# What would stop the night, and its cure
NO_SERVICE = (
    "No service manager has the runner, so a restart or a logout can stop the queue.",
    "`paced queue` starts it again, and `paced setup` installs it as a service where it can.",
)
NO_LINGER = ("Jobs pause while you are logged out.", "To keep them going: loginctl enable-linger")
LAUNCHD_LOGOUT = ("Jobs pause while you are logged out.", "Lock the screen instead.")
WSL = (
    "WSL stops soon after its last terminal closes, and jobs with it.",
    "Leave one open, and keep Windows awake.",
)

_EDITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
_DOING = {"prepare": "being set up", "verify": "being verified", "work": "working"}


class JobView(Struct, kw_only=True):
    """A job as `--json` prints it. Unknown is null."""

    id: str
    name: str
    state: JobState
    stage: Stage | None
    cause: Cause | None
    why: str | None
    next: str | None  # the command that continues it
    question: str | None
    output: str | None  # the end of what failed, or the model's own account of what it left undone
    queued: bool
    priority: str | None
    folder: str | None
    repository: str | None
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
    every_s: float | None
    duration_s: float
    usd: float | None
    credits_usd: float  # the part of `usd` that usage credits paid
    billed_to: list[str]  # the variables that make something other than the subscription pay
    five_hour_pts: float | None
    week_pts: float | None
    branch: str | None
    worktree: str | None
    target: str | None
    diff: Diff | None
    verified: bool | None
    ready: bool  # it is done, and has work that is yet to be merged
    merged: bool
    discarded: bool
    denied: list[str]
    last_message: str | None

    def is_due_later(self, now: float) -> bool:
        return self.due_at is not None and self.state in ("waiting", "held") and self.due_at > now

    @property
    def project(self) -> str:
        return os.path.basename(self.repository or self.folder or "")

    @property
    def outcome(self) -> str:
        """Its state, with what has become of a finished job's work."""
        return (
            "ready"
            if self.ready
            else "merged"
            if self.merged
            else "discarded"
            if self.discarded
            else self.state
        )


OUTCOMES = (
    "needs_you",
    "failed",
    "ready",
    "running",
    "held",
    "waiting",
    "merged",
    "done",
    "discarded",
    "cancelled",
)


def state_name(state: str) -> str:
    return state.replace("_", " ")


def counts(found: Mapping[str, int]) -> str:
    names = {
        "needs_you": "need you" if found.get("needs_you", 0) > 1 else "needs you",
        "ready": "ready to merge",
    }
    return ", ".join(f"{found[each]:,} {names.get(each, each)}" for each in OUTCOMES if found.get(each))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def greeting(ended: Mapping[str, int]) -> str:
    return f"Jobs while you were away: {counts(ended)}. `/paced report` or `paced report` says more."


def notice(name: str, state: JobState, reason: str | None) -> str:
    verbs = {
        "running": "has started",
        "waiting": "will be resumed",
        "failed": "has failed",
        "needs_you": "needs you",
    }
    return f"Job “{name}” {verbs.get(state, f'is {state}')}" + (f": {reason}." if reason else ".")


def no_room(hold: "Hold") -> str:
    window = f"the {KINDS[hold.window].label if hold.window else 'usage'} window"
    used = "" if hold.used_pct is None else f" ({pct(hold.used_pct)} used)"
    if hold.reason == "manual":
        return "`paced hold` was run, and `paced release --all` lifts it"
    if hold.short_of == "credits":
        return "more work would be billed to paid usage credits"
    if hold.reason == "pace":
        is_kept = hold.window == "five_hour"
        return (
            f"{window} is being kept free for you{used}"
            if is_kept
            else f"the week's plan is keeping the rest of {window} for you{used}"
        )
    return f"{window} is full" if hold.reason == "limit" else f"{window} has too little room for a job{used}"


def obstacle(found: Obstacle) -> str | None:
    if other := found.follows:
        return f"after {other.id}" + ("" if other.is_live else f" ({state_name(other.state)})")
    return (
        f"after {found.shares_folder_with.id}, which is in the same folder"
        if found.shares_folder_with
        else None
    )


def why(job: Job) -> str | None:
    if job.why is None or job.state == "running":
        return None
    cause, detail, verify = job.why.cause, printable(job.why.detail or "").rstrip("."), job.orders.verify
    target = (job.tree and job.tree.target) or "its branch"
    match cause:
        case "hold" | "budget" | "stopped":
            return detail or ("it waits for the reset" if cause == "hold" else "paced stopped it")
        case "service":
            return WAITS_FOR_THE_SERVICE if job.is_live else f"the service kept failing ({detail})"
        case "disk":
            return "it is waiting for room on the disk" if job.is_live else "the disk was full"
        case "interrupted":
            return f"it was interrupted {detail or 'by a kill, a logout or a restart'}"
        case "silent":
            return f"Claude Code did nothing for {length(job.orders.silence_s)}" + (
                f", {detail}" if detail else ""
            )
        case "timeout":
            return f"it was still {_DOING.get(detail, 'working')} at its time limit of {length(job.orders.timeout_s)}"
        case "tries":
            return f"it was started {job.counts.tries} times, and never came to an end"
        case "denied":
            return f"it was denied permission to use {detail}"
        case "login":
            return "Claude Code is not logged in where the job runs"
        case "payer":
            return (
                f"the runner's {detail} is not what it was added with. Go on from a shell that has its login"
            )
        case "error":
            return f"exit code {job.result.exit_code}" + (f" ({detail})" if detail else "")
        case "setup":
            return f"it could not be started: {detail.removeprefix('[paced] Stopped: ')}"
        case "moved":
            return f"{detail} is no longer there. Go on from the folder that has taken its place"
        case "forgotten":
            return "Claude Code no longer has its conversation"
        case "orphaned":
            return f"job {detail}, which it was to follow, was removed"
        case "taken_over":
            return "its session has gone on without it"
        case "question":
            return "it has a question"
        case "partial":
            return "it did not finish"
        case "opened":
            return "you have gone on with it yourself, and it is yet to be verified and committed"
        case "unverified":
            rounds = f", after {plural(job.counts.rounds, 'round')} of mending" * bool(job.counts.rounds)
            return printable(f"{detail or f'`{verify}`'} fails{rounds}")
        case "broken":
            failure = f"{detail or f'`{verify}`'} fails, as it did before any job changed anything"
            lacks = ". If a fresh checkout lacks what it needs, retry with `--setup`"
            return printable(failure + lacks * bool(job.tree and not job.orders.setup))
        case "conflict" if detail == "collision":
            return f"it fails to verify together with what is on {target} now"
        case "conflict":
            return f"it conflicts with what is on {target} now"
        case "git":
            return f"its work could not be committed: {detail}"


def in_the_log(job: Job) -> str:
    return f"{state_name(job.state).capitalize()}: {why(job)}.{' It goes on by itself.' * job.is_live}"


def next_command(job: Job) -> str | None:
    """The command that removes the cause for which a job has ended, or that merges it."""
    if job.is_ready:
        return f"paced queue merge {job.id}"
    if job.why is None or job.state not in ("needs_you", "failed"):
        return None
    cause, cure = job.why.cause, job.why.cure
    if not job.can_change_keeper or (
        not job.queued and cause not in ("question", "partial", "opened", "payer", "timeout")
    ):
        there = f"cd {shlex.quote(job.orders.folder)} && " if job.orders.folder else ""
        return f"{there}claude --resume {job.talk.session}" if job.talk.session else None
    before = ""
    match cause:
        case "question":
            return f"paced queue reply {job.id}"
        case "conflict" if job.why.detail:  # it has no conversation in which to mend that
            before = f"paced queue discard {job.id} && "
        case "broken":
            cure = ("--verify", "")
        case "timeout":
            cure = ("--timeout", length(max(2 * job.orders.timeout_s, 60)))
        case "login":
            before = "claude auth login && "
        case "denied" if job.orders.is_claude:
            tools = (job.why.detail or "").split(", ")
            others = [tool for tool in tools if tool not in _EDITING_TOOLS]
            cure = (
                "--",
                *["--permission-mode", "acceptEdits"] * (others != tools),
                *["--allowedTools"] * bool(others),
                *others,
            )
        case "budget" if job.why.empty_pool:
            before = f"paced budget --pool {shlex.join(job.why.empty_pool)} && "
        case "budget":
            cure = cure or ("--budget", job.orders.terms.get("PACED_BUDGET", "off"))
    return f"{before}{shlex.join(['paced', 'queue', 'retry', job.id, *cure])}"


def length(seconds: float) -> str:
    """As it could be typed: `90s`, `30m`, `4h` or `1d`."""
    size_s, unit = next(each for each in _UNITS if seconds % each[0] == 0 or each[0] == 1)
    return f"{seconds / size_s:g}{unit}"


def hung(limit_s: float) -> str:
    return f"It seemed to hang, so it was ended after {span(limit_s)}. It took far less before the job began."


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


def guarded(folder: str) -> str:
    return f"macOS keeps a service out of {folder}, so jobs there will be refused or will hang."


def grant_access(python: str) -> str:
    where = "System Settings > Privacy & Security > Full Disk Access"
    return f"In {where}, add {os.path.realpath(python)}. Or move the project to another folder."
