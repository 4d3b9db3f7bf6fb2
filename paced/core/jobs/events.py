"""What can happen to a job, and what `life.step` then asks for."""

from typing import Literal

from msgspec import Struct

from paced.core.jobs.record import Job, Message, Orders, Spend, Tree, Why

# From the runner


class Turn(Struct, frozen=True):
    """A keeper has been started for the job."""

    pid: int
    chosen: Job  # the job as it was when it was chosen


class Interrupted(Struct, frozen=True):
    """All of the job's processes have been ended before their time, or have been found dead."""


# From the keeper


class Kept(Struct, frozen=True):
    """The keeper is ready."""


class Due(Struct, frozen=True):
    """The wait is over."""

    is_taken_over: bool = False  # the conversation has gone on without the job


class Progress(Struct, frozen=True):
    """What the keeper has seen since its last report. One comes before each of its other events."""

    elapsed_s: float = 0.0
    totals: dict[str, Spend] = {}  # what each of the job's sessions has spent in all
    active: tuple[str, ...] = ()  # the sessions that the running command has opened, the earliest first
    hold: str | None = None  # why the gate holds it now
    until_at: float | None = None
    meets_reset: bool = False  # it has begun to wait for a reset that has not been counted
    silent_s: float = 0.0  # for how long its `claude` has done nothing, with no tool running
    has_finished: bool = False  # the model has ended its turn
    has_printed: bool = False  # and `claude` has printed that answer
    tree: Tree | None = None  # if it has changed


Conversation = Literal["none", "open", "finished"]  # "finished": the model has ended its latest turn


class Prepared(Struct, frozen=True):
    conversation: Conversation = "none"
    session: str | None = None  # the id for a conversation that has yet to begin, if it can be known
    joins: bool = False  # that conversation was there before the job
    spent_before: Spend | None = None  # and had spent this much
    passed_before: bool | None = None
    passed_in_s: float | None = None
    conflicts: tuple[str, ...] = ()  # the files in which merging the target left conflicts


class GateStop(Struct, frozen=True):
    kind: Literal["hold", "budget", "stopped"]  # "hold": time will lift it
    why: Why
    until_at: float | None = None
    held_in: tuple[str, float] | None = None
    is_too_long: bool = False  # the wait is longer than the job's own limit on waiting


Claim = Literal["complete", "partial", "question"]


class Worked(Struct, frozen=True):
    """The job's command has ended."""

    exit_code: int = 0
    is_killed: bool = False
    stop: GateStop | None = None
    trouble: Literal["service", "disk", "login"] | None = None  # what it failed of, if that was not itself
    error: Why = Why("error")  # what it said of its failure
    error_kind: str | None = None  # Claude Code's word for the failure of its last request
    claim: Claim | None = None  # what the model says of its own work
    message: str | None = None  # its last message, whole
    summary: str | None = None  # the same in a line, or the last line of a script's output
    denied: tuple[str, ...] = ()
    was_denied_edits: bool = False
    wrote: bool = False
    replied: bool = False
    responses: int | None = None  # how many replies its conversation has; None if it has no conversation


class Verified(Struct, frozen=True):
    failure: Why | None = None
    is_shared: bool = False  # other jobs are verified by the same command, from the same commit
    is_unchanged: bool = False  # the model changed nothing in its last round


class Committed(Struct, frozen=True):
    pass


class Snag(Struct, frozen=True):
    """The keeper could not do what was asked."""

    why: Why
    exit_code: int | None = None


# From the user


class Cancel(Struct, frozen=True):
    pass


class Retry(Struct, frozen=True):
    """Send the job on, perhaps under new orders or with a reply."""

    orders: Orders
    tree: Tree | None
    fresh: bool = False
    reply: str | None = None


class Visited(Struct, frozen=True):
    """The user has been in the job's worktree."""

    tree: Tree
    has_talked: bool = False


class Merged(Struct, frozen=True):
    tree: Tree
    verified: bool | None = None


class SentBack(Struct, frozen=True):
    """Its branch cannot be merged as it is."""

    tree: Tree
    message: Message


class Discarded(Struct, frozen=True):
    tree: Tree | None


class Orphaned(Struct, frozen=True):
    followed: str  # the id of the job that has been removed


Event = (
    Turn | Interrupted | Kept | Due | Progress | Prepared | Worked | Verified | Committed | Snag
    | Cancel | Retry | Visited | Merged | SentBack | Discarded | Orphaned
)  # fmt: skip


# For the keeper. It answers each with one event.


class Await(Struct, frozen=True):
    """Wait until the job is due, and look whether its conversation has gone on without it."""


class Prepare(Struct, frozen=True):
    pass


class Work(Struct, frozen=True):
    resumes: bool  # the conversation goes on, and the command's own prompt is not sent again
    after: Why | None = None  # what came between


class Judge(Struct, frozen=True):
    """The command has finished its work, although its exit was not seen. Say how that work went."""


class Verify(Struct, frozen=True):
    pass


class Commit(Struct, frozen=True):
    pass


class Stop(Struct, frozen=True):
    """End every process of the job."""


# For whoever applied the event


class Announce(Struct, frozen=True):
    """Tell the daemon of the job's new state."""


class Tally(Struct, frozen=True):
    """Count this end towards pausing the queue."""

    failure: str | None  # what like failures have in common; None if this was no such failure


class Repeat(Struct, frozen=True):
    """Add the job again."""

    orders: Orders


Order = Await | Prepare | Work | Judge | Verify | Commit | Stop
Effect = Order | Announce | Tally | Repeat
