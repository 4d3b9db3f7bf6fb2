"""A job and the queue's own switches, as they are stored. A field's name is part of the format."""

from msgspec import Struct

from paced.core.jobs import LIVE, Cause, State


class JobError(Exception):
    """The message says what is wrong, and what to do."""


class Worktree(Struct):
    repository: str
    path: str
    branch: str
    base: str  # the commit that it starts from
    made: bool = False


class Spend(Struct):
    usd: float = 0.0
    five_hour_pts: float | None = None
    week_pts: float | None = None


class Job(Struct, kw_only=True, omit_defaults=True):
    id: str
    state: State
    queued: bool = False  # the runner starts it, in its turn; any other job began with `paced run`
    name: str | None = None
    cause: Cause | None = None
    detail: str | None = None  # the particulars of the cause
    empty_pool: str | None = None  # if the cause is a budget: the pool, unless it was the job's own cap
    # What it runs under. Its command is kept apart, so that a listing does not read it.
    folder: str | None = None
    terms: dict[str, str] = {}
    variables: dict[str, str] = {}
    logins: list[str] = []  # for a job of `paced run`, the names of the login variables that it began with
    after: list[str] = []
    worktree: Worktree | None = None
    max_resumes: int | None = None
    grace_s: float = 0.0
    handoff: str | None = None
    # Its conversation
    resumable: bool = False  # its stored command is enough to go on with it
    session: str | None = None
    sessions: list[str] = []  # every one that it has run, a script's included
    begun: bool = False  # it may have changed something, so it must not start again by itself
    joined_at: float = 0.0  # when it took up a conversation that was there before it
    judged_from_at: float = 0.0  # earlier messages do not count for its outcome, as after a retry
    responses: int | None = None  # how many replies the conversation had when the job began to wait
    wrapping_up: bool = False  # the session was still at work when the job began to wait
    resumes: int = 0
    interruptions: int = 0
    # Its processes
    kept: bool = False  # a keeper has it, and holds its lock
    pid: int = 0  # the keeper's, which leads the process group
    process: tuple[int, float] | None = None  # the command's pid and when it was created
    cancelling: bool = False
    exit_code: int | None = None
    # What came of it
    added_at: float = 0.0
    started_at: float | None = None
    changed_at: float = 0.0  # when its state last did
    noted_at: float = 0.0  # when its keeper last wrote
    due_at: float | None = None
    held_in: tuple[str, float] | None = None  # the window that parked it, and its reading then
    worked_s: float = 0.0
    spend: Spend | None = None
    counted: dict[str, Spend] = {}  # each session's running totals, as far as `spend` has them
    last_message: str | None = None
    log: str = ""

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    def enter(self, state: State, now: float, cause: Cause | None = None, detail: str | None = None) -> None:
        if state != self.state:
            self.changed_at = now
        self.state, self.cause, self.detail = state, cause, detail


class Switches(Struct, omit_defaults=True):
    paused: bool = False
    paused_for: str | None = None  # the failure that paused it; None if the user did
    failure: str | None = None
    failures: int = 0
