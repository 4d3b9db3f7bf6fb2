"""What `paced queue` and its subcommands print."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from paced import times
from paced.core.jobs import LIVE, State
from paced.words import columns
from paced.words import jobs as job_text
from paced.words.amounts import clock, dollars, span
from paced.words.jobs import JobView, state_name
from paced.words.text import printable, shorten

EMPTY = 'The queue is empty. Add a job with: paced queue add -- claude -p "TASK"'
SOON_S = 60.0
MOST_ROWS: dict[State, int] = {"waiting": 30, "done": 10, "cancelled": 3, "failed": 10, "needs_you": 10}
_COUNTED: tuple[State, ...] = ("needs_you", "failed", "done", "cancelled", "running", "held", "waiting")


class Queue(Struct):
    """What `paced queue --json` prints."""

    now: float
    paused: bool
    paused_for: str | None
    runner_pid: int | None
    jobs: list[JobView]
    lacks_room: str | None = None  # the id of the first queued job that waits for room
    fit: int | None = None  # how many of the waiting jobs should fit before the week ends
    week_ends_at: float | None = None


def counts(states: Sequence[State]) -> str:
    return job_text.counts(Counter(map(str, states)))


def summary(queue: Queue, zone: str | None) -> list[str]:
    line = counts([job.state for job in queue.jobs])
    if queue.paused:
        return [f"{line}.", job_text.paused(queue.paused_for)]
    if queue.fit is not None and queue.week_ends_at:
        waiting = sum(job.state in ("waiting", "held") for job in queue.jobs)
        fit = (
            "all should fit"
            if queue.fit >= waiting
            else f"about {queue.fit} fit"
            if queue.fit
            else "none fits"
        )
        line += f"; {fit} before {_day(queue.week_ends_at, queue.now, zone)}"
    return [f"{line}."]


def _day(at: float, now: float, zone: str | None) -> str:
    is_days_off = 86400 < at - now < 6 * 86400
    return f"{datetime.fromtimestamp(at, times.zone(zone)):%A}" if is_days_off else clock(at, now, zone)


def prospect(new: list[JobView], queue: Queue, sooner: list[str], zone: str | None) -> list[str]:
    """When jobs that have just been added should start. `sooner` has the options that would make room now."""
    first, subject = new[0], "It" if len(new) == 1 else "The first"
    outlook = summary(queue, zone) if len(new) > 1 and queue.fit is not None else []
    if first.state != "waiting":
        return [f"{subject} has started.", *outlook]
    if queue.paused:
        return [job_text.paused(queue.paused_for)]
    if first.after and first.why:
        return [f"{subject} starts {first.why}."]
    lane = [job for job in queue.jobs if job.state in ("waiting", "held") and job.priority == first.priority]
    ahead, why = lane.index(first), lane[0].why
    when = [f"after {ahead:,} other{'s' * (ahead > 1)}"] * bool(ahead)
    if first.is_due_later(queue.now + SOON_S):
        when.append(f"at about {clock(first.due_at or 0, queue.now, zone)}")
    elif ahead and len(new) == 1 and first.due_at is None and queue.week_ends_at:
        when.append(f"not before {_day(queue.week_ends_at, queue.now, zone)}")
    elif not ahead:
        is_busy = any(job.state == "running" for job in queue.jobs)
        when.append("when there is room" if why else "as soon as it has its turn" if is_busy else "now")
    ways = [f"`paced queue first {first.id}`"] * (ahead > 0 and len(new) == 1)
    if sooner:
        ways.append(_hurry(job_text.which(new), sooner))
    lines = [f"{subject} should start {', '.join(when)}" + (f". For now, {why}." if why else ".")]
    return lines + [f"To run it sooner: {' and '.join(ways)}."] * bool(ways) + outlook


def in_status(queue: Queue, zone: str | None) -> list[str]:
    """The queue in a line, and each job of `paced run` in a line of its own."""
    queued = replace(queue, jobs=[job for job in queue.jobs if job.queued])
    first, *rest = summary(queued, zone)
    lines = [f"Queue: {first}", *rest] if queued.jobs else []
    return lines + [one_line(job, queue.now, zone) for job in queue.jobs if not job.queued]


def listing(queue: Queue, sooner: list[str], zone: str | None, width: int, in_full: bool) -> str:
    if not queue.jobs:
        return "\n".join([EMPTY, *[job_text.paused(queue.paused_for)] * queue.paused])
    shown: list[JobView] = []
    for state in _COUNTED:
        jobs = [job for job in queue.jobs if job.state == state]
        most = len(jobs) if in_full else MOST_ROWS.get(state, len(jobs))
        shown += jobs[:most] if state in LIVE else sorted(jobs, key=lambda job: job.changed_at)[-most:]
    rows = [["ID", "STATE", "NAME", "TIME", "COST", "NOTE"]]
    rows += [
        [job.id, state_name(job.state), job.name, *spent(job), note(job, queue.now, zone)] for job in shown
    ]
    table = columns.plain(columns.fit(rows, width, right=(3, 4), elastic={2: 20, 5: 16}, optional=(3, 4)))
    hidden = len(queue.jobs) - len(shown)
    lines = [*summary(queue, zone), "", *table, *[f"And {hidden:,} more; `--all` lists them."] * bool(hidden)]
    if sooner:
        lines += ["", f"To run them sooner: {_hurry('--waiting', sooner)}."]
    return "\n".join(lines + needs(shown, width, None))


def _hurry(which: str, sooner: list[str]) -> str:
    cost = ", which spends your reserve" * ("foreground" in sooner)
    return f"`paced queue retry {which} {' '.join(sooner)}`{cost}"


def note(job: JobView, now: float, zone: str | None) -> str:
    at = clock(job.due_at or now, now, zone)
    if job.why:
        return f"until {at}: {job.why}" if job.is_due_later(now) else job.why
    if job.is_due_later(now + SOON_S):
        return f"at about {at}"
    return (job.branch if job.started_at else None) or ""


def one_line(job: JobView, now: float, zone: str | None) -> str:
    """For `paced status` and `paced run`."""
    state = state_name(job.state)
    if job.is_due_later(now):
        state = f"goes on after {clock(job.due_at or now, now, zone)}"
    elif job.state == "failed":
        state = f"failed with {job.why}"
    elif job.why:
        state += f": {job.why}"
    parts = [state, *([f"session {job.session[:8]}"] if job.session else [])]
    parts += [f"{job.resumes} of {job.max_resumes} resumes used"] * (job.max_resumes is not None)
    parts += [f"log {job.log}", *([f"to go on: `{job.next}`"] if job.next else [])]
    parts += [f"cancel with `paced run --cancel {job.id}`"] * (job.state in LIVE)
    return printable(f"Job {job.id}: {'; '.join(parts)}")


def needs(jobs: list[JobView], width: int, most: int | None) -> list[str]:
    """The first `most` of the jobs that need their user, each with the command that continues it."""
    needy = [job for job in jobs if job.state == "needs_you"]
    lines = ["", "Needs you:"] if needy else []
    for job in needy[:most]:
        lines.append("  " + printable(f"{shorten(job.name, width // 3)}: {job.why}."))
        lines += [f"    {printable(job.next)}"] if job.next else []
    if hidden := len(needy) - len(needy[:most]):
        lines.append(f"  And {hidden} more, in `paced queue`.")
    return lines


def spent(job: JobView) -> list[str]:
    """The cells for its duration and its cost."""
    return [span(job.duration_s) if job.started_at else "", "" if job.usd is None else dollars(job.usd)]
