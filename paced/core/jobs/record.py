"""What is known of a job. It is stored as it is here, so a field's name is part of the database's format.

Only `life.step` changes a job once it has been added.
"""

import math
from typing import Literal

from msgspec import Struct, field

JobState = Literal["waiting", "running", "held", "done", "failed", "needs_you", "cancelled"]
LIVE: tuple[JobState, ...] = ("waiting", "running", "held")

# What a job's keeper is doing. A job with no keeper has no stage.
Stage = Literal["start", "prepare", "work", "verify", "commit", "stop"]

Cause = Literal[
    "hold",  # the gate keeps it back, and time will lift that
    "service",  # the service is overloaded, failing or out of reach
    "disk",  # the disk is full
    "interrupted",  # its process was killed, or the machine restarted
    "silent",  # its `claude` did nothing for a long time, with no tool running
    "timeout",
    "tries",  # it has been started too often without coming to an end
    "stopped",  # the gate ended it, and it may not or cannot go on by itself
    "budget",
    "denied",
    "login",  # Claude Code is not logged in
    "payer",  # the login that it was added under is not at hand
    "error",
    "setup",  # it could not be started
    "moved",  # its folder or its repository is no longer there
    "forgotten",  # Claude Code no longer has its conversation
    "orphaned",  # the job that it was to follow has been removed
    "taken_over",  # its conversation went on without it
    "question",
    "partial",  # by its own account, it did not finish
    "opened",  # its user has answered it in its conversation
    "unverified",  # its verify command fails
    "broken",  # its verify command fails, and did so before it began
    "conflict",  # its branch conflicts with what has landed since it began
    "git",  # git could not commit its work
]

TIMEOUT_S = 4 * 3600.0
SILENCE_S = 1800.0
# Verifying is taken to hang once it has had this part of the job's time limit, and this many times its usual time.
HANG_PART, HANG_TIMES = 1 / 8, 10
EXIT_STOPPED = 75  # EX_TEMPFAIL


class JobError(Exception):
    """The message says what is wrong, and what to do."""


class Why(Struct, frozen=True, omit_defaults=True):
    """Why a job waits, or has ended without being done."""

    cause: Cause
    detail: str | None = None  # the particulars, in a line
    text: str | None = None  # the model's question, or the end of a command's output
    cure: tuple[str, ...] = ()  # the options of `paced queue retry` that remove the cause
    empty_pool: tuple[str, str] | None = None  # the pool that is spent, and a size for it


class Orders(Struct, kw_only=True, omit_defaults=True):
    """What the user asked for. The command itself is kept apart, so that a listing does not read it."""

    folder: str | None = None
    project: str | None = None  # the repository that holds the folder
    terms: dict[str, str] = {}  # as variables for the gate
    account: dict[str, str] = {}  # the variables that tell one subscription from another
    logins: list[str] = []  # the names of the login variables that it was added with
    is_claude: bool = False  # and not a script
    is_stored: bool = True  # a job of `paced run` may have options that only its first keeper knows
    model: str | None = None
    after: list[str] = []
    setup: str | None = None
    verify: str | None = None
    timeout_s: float = TIMEOUT_S
    silence_s: float = SILENCE_S
    not_before_at: float | None = None
    every_s: float | None = None
    max_resumes: int | None = None
    grace_s: float = 0.0
    handoff: str | None = None
    task: str | None = None  # a digest of the task in a file that it came from


class Message(Struct, frozen=True, omit_defaults=True):
    """Something that the model has yet to be told."""

    kind: Literal["reply", "unverified", "conflict", "collision"]  # "collision": it fails once it is merged
    text: str = ""


class Talk(Struct, kw_only=True, omit_defaults=True):
    """The job's conversation."""

    session: str | None = None
    sessions: list[str] = []  # every one that it has run, a script's included
    begun: bool = False  # it may have changed something, so it must not start again by itself
    joined_at: float = 0.0  # when it took up a conversation that was there before it
    judged_from_at: float = 0.0  # earlier messages do not count for its outcome, as after a retry
    asked_at: float = 0.0  # when its command was last started
    answered_at: float = 0.0  # when the service last answered it
    responses: int | None = None  # how many replies the conversation had when the job began to wait
    wrapping_up: bool = False  # the session was still at work when the job began to wait
    message: Message | None = None


class Counts(Struct, kw_only=True, omit_defaults=True):
    """What bounds a job. All but `resumes` start again when its user sends it on."""

    tries: int = 0
    interruptions: int = 0
    rounds: int = 0  # how often a failure to verify has gone back to the model
    timed_from_s: float = 0.0  # its time limit counts from this much of `Cost.worked_s`
    outage: tuple[float, float] | None = None  # the first and the last of a run of passing errors
    resumes: int = 0


class Diff(Struct, frozen=True):
    files: int
    added: int
    removed: int
    uncommitted: bool


class Tree(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A job's git worktree."""

    repository: str  # the user's own checkout
    path: str
    branch: str
    inside: str = ""  # the job's folder, from the top of the checkout
    target: str | None = None  # the branch that it starts from and is merged into; None if HEAD was detached
    base: str  # the commit that its work is measured from
    made: bool = False  # from then on, `base` no longer follows the target
    head: str | None = None  # its last commit
    diff: Diff | None = None
    is_behind: bool = False  # the target is to be merged into it before the model goes on


class Spend(Struct, frozen=True):
    usd: float = 0.0
    five_hour_pts: float | None = None
    week_pts: float | None = None
    credits_usd: float = 0.0  # the part of `usd` that usage credits paid


class Cost(Struct, kw_only=True, omit_defaults=True):
    worked_s: float = 0.0
    spend: Spend | None = None
    counted: dict[str, Spend] = {}  # each session's running totals, as far as `spend` has them


class Result(Struct, kw_only=True, omit_defaults=True):
    exit_code: int | None = None
    last_message: str | None = None
    denied: list[str] = []  # the tools that it had to do without
    is_worked: bool = False  # its command has ended well, so only verifying and committing are left
    passed_before: bool | None = None  # whether its verify command passed before it changed anything
    passed_in_s: float | None = None  # and how long that took, if it did
    verified: bool | None = None
    fate: Literal["merged", "discarded"] | None = None


class Job(Struct, kw_only=True, omit_defaults=True):
    id: str
    state: JobState
    stage: Stage | None = None
    why: Why | None = None
    queued: bool = False  # the runner starts it, in its turn; any other job began with `paced run`
    name: str | None = None
    pid: int = 0  # its latest keeper's. That keeper is alive for as long as the job's lock is held
    added_at: float = 0.0
    started_at: float | None = None
    changed_at: float = 0.0  # when its state last did
    noted_at: float = 0.0  # when a keeper last wrote
    due_at: float | None = None
    held_in: tuple[str, float] | None = None  # the window that parked it, and its reading then
    orders: Orders = field(default_factory=Orders)
    talk: Talk = field(default_factory=Talk)
    counts: Counts = field(default_factory=Counts)
    tree: Tree | None = None
    cost: Cost = field(default_factory=Cost)
    result: Result = field(default_factory=Result)

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def cause(self) -> Cause | None:
        return self.why.cause if self.why else None

    @property
    def can_change_keeper(self) -> bool:
        """Whether what is stored is enough to go on with. The prompt of a job from `paced run` never is."""
        return self.queued or (self.orders.is_stored and self.talk.begun)

    @property
    def verify_limit_s(self) -> float:
        """With no pass to go by, only the job's own time limit bounds verifying."""
        usual_s = self.result.passed_in_s
        return math.inf if usual_s is None else max(HANG_PART * self.orders.timeout_s, HANG_TIMES * usual_s)

    @property
    def has_work_to_merge(self) -> bool:
        tree = self.tree
        return bool(tree and tree.made and not self.result.fate and (tree.diff is None or tree.diff.files))

    @property
    def is_ready(self) -> bool:
        return self.state == "done" and self.has_work_to_merge

    @property
    def awaits_user(self) -> bool:
        """Whether it stays in every listing and report, however long ago it ended."""
        return self.is_ready or (self.queued and self.state == "needs_you")


class Switches(Struct, omit_defaults=True):
    paused: bool = False
    paused_for: str | None = None  # the failure that paused the queue; None if the user did
    failure: str | None = None  # what the latest failures in a row had in common
    failures: int = 0
