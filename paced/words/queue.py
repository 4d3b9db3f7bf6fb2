"""What `paced queue` and its subcommands print."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from paced import times
from paced.core.jobs.record import LIVE
from paced.words import cards, columns
from paced.words import jobs as job_text
from paced.words.amounts import clock, dollars, on, span
from paced.words.jobs import OUTCOMES, JobView, state_name
from paced.words.text import printable
from paced.words.wrapping import paragraphs

EMPTY = 'The queue is empty. To add a job: paced queue add -p "Add tests"'
SOON_S = 60.0
MOST_CARDS, MOST_REASONS, MOST_NAMED = 10, 5, 10
MOST_ROWS = {"ready": 30, "waiting": 30, "merged": 5, "done": 10, "discarded": 3, "cancelled": 3}


class Sooner(Struct):
    """What would let a job start now: one of these."""

    allow: str | None = None  # the command for a larger share
    priority: str | None = None


class Queue(Struct):
    """What `paced queue --json` prints."""

    now: float
    paused: bool
    paused_for: str | None
    runner_pid: int | None
    jobs: list[JobView]
    damaged: list[str] = []  # the ids of the jobs whose records cannot be read
    lacks_room: str | None = None  # the id of the first queued job that waits for room
    fit: int | None = None  # how many of the waiting jobs should fit before the week ends
    fit_tonight: int | None = None
    week_ends_at: float | None = None


def counts(states: Iterable[str]) -> str:
    return job_text.counts(Counter(states))


def summary(queue: Queue, zone: str | None) -> list[str]:
    line = counts(job.outcome for job in queue.jobs)
    if queue.paused:
        return [f"{line}.", job_text.paused(queue.paused_for)]
    if queue.fit is not None and queue.week_ends_at:
        waiting = sum(job.state in ("waiting", "held") for job in queue.jobs)
        line += f"; {_fit(queue.fit, waiting)} before {_day(queue.week_ends_at, queue.now, zone)}"
    is_failing = any(job.cause == "service" and job.state == "waiting" for job in queue.jobs)
    return [
        f"{line}.",
        *["The queue is waiting for the service, and tries it with one job at a time."] * is_failing,
    ]


def _fit(fit: int, waiting: int) -> str:
    return "all should fit" if fit >= waiting else f"about {fit} fit" if fit else "none fits"


def _day(at: float, now: float, zone: str | None) -> str:
    is_days_off = 86400 < at - now < 6 * 86400
    return f"{datetime.fromtimestamp(at, times.zone(zone)):%A}" if is_days_off else clock(at, now, zone)


def prospect(
    new: list[JobView], queue: Queue, sooner: Sooner | None, zone: str | None, is_timed: bool
) -> list[str]:
    """When jobs that have just been added should start. `sooner` is what would make room now."""
    first, subject = new[0], "It" if len(new) == 1 else "The first"
    outlook = []
    if len(new) > 1 and queue.fit_tonight is not None:
        older = sum(job.state in ("waiting", "held") for job in queue.jobs) - sum(
            job.state == "waiting" for job in new
        )
        fit = max(0, queue.fit_tonight - older) + sum(job.state != "waiting" for job in new)
        outlook = [f"{_fit(fit, len(new)).capitalize()} tonight."]
    if first.state != "waiting":
        return [f"{subject} has started.", *outlook]
    if queue.paused:
        return [job_text.paused(queue.paused_for)]
    if (first.why or "").startswith("after "):
        return [f"{subject} starts {first.why}.", *outlook]
    if is_timed:
        return [f"{subject} starts {on(first.due_at or 0, queue.now, zone)}, if there is room."]
    lane = [job for job in queue.jobs if job.state in ("waiting", "held") and job.priority == first.priority]
    lane = [job for job in lane if job is first or not (job.state == "waiting" and job.every_s)]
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
    is_awaited = any(job.ready or job.state in ("needs_you", "failed") for job in queued.jobs)
    lines = (
        [f"Queue: {first}" + " To go through them: paced review" * is_awaited, *rest] if queued.jobs else []
    )
    return lines + [one_line(job, queue.now, zone) for job in queue.jobs if not job.queued]


def listing(queue: Queue, sooner: Sooner | None, zone: str | None, width: int, in_full: bool) -> str:
    damaged = [damage(queue.damaged)] * bool(queue.damaged)
    if not queue.jobs:
        return "\n".join(
            paragraphs([EMPTY, *[job_text.paused(queue.paused_for)] * queue.paused, *damaged], width)
        )
    by_outcome: dict[str, list[JobView]] = {each: [] for each in OUTCOMES}
    for job in queue.jobs:
        by_outcome[job.outcome].append(job)
    needy = by_outcome.pop("needs_you") + by_outcome.pop("failed")
    lines = paragraphs(summary(queue, zone) + damaged, width)
    lines += cards.needs(needy, width, most=None if in_full else MOST_CARDS)
    shown: list[JobView] = []
    for outcome, jobs in by_outcome.items():
        most = len(jobs) if in_full else MOST_ROWS.get(outcome, len(jobs))
        shown += jobs[:most] if outcome in LIVE else sorted(jobs, key=lambda job: job.changed_at)[-most:]
    if shown:
        rows = [["ID", "STATE", "PROJECT", "NAME", "TIME", "COST", "NOTE"]]
        rows += [
            [job.id, job.outcome, job.project, job.name, *spent(job), note(job, queue.now, zone)]
            for job in shown
        ]
        fitted = columns.fit(rows, width, right=(4, 5), elastic={2: 12, 3: 28, 6: 18}, optional=(5, 4))
        lines += ["", *columns.plain(fitted)]
    if hidden := len(queue.jobs) - len(shown) - len(needy):
        lines.append(f"And {hidden:,} more: paced queue --all")
    foot = _reasons(shown, queue.now, zone)
    foot += [f"To run them sooner: {_hurry('--waiting', sooner)}."] if sooner else []
    foot += ["To go through what is ready: paced review"] * bool(by_outcome["ready"])
    return "\n".join(lines + [""] * bool(foot) + paragraphs(foot, width))


def damage(job_ids: list[str]) -> str:
    return f"The records of these jobs cannot be read, so they do not run: {', '.join(job_ids)}."


def _reasons(jobs: list[JobView], now: float, zone: str | None) -> list[str]:
    """Why jobs wait. A table would cut these short, so each is said once, under it."""
    waiting: dict[tuple[str, str], list[str]] = {}
    for job in jobs:
        if job.why and job.state in ("waiting", "held") and not job.why.startswith("after "):
            until = f" until {clock(job.due_at or now, now, zone)}" * job.is_due_later(now)
            waiting.setdefault((until, job.why), []).append(job.id)
    return [
        f"{ids[0]} {f'and {len(ids) - 1} more wait' if ids[1:] else 'waits'}{until}: {why}."
        for (until, why), ids in list(waiting.items())[:MOST_REASONS]
    ]


def lack_of_room(
    job_ids: list[str], why: str, until_at: float | None, sooner: Sooner | None, now: float, zone: str | None
) -> list[str]:
    """With no ids, it is said of the whole queue."""
    subject = "It waits" if len(job_ids) == 1 else "They wait" if job_ids else "The queue waits"
    until = f" until {clock(until_at, now, zone)}" if until_at else ""
    which = " ".join(job_ids) if 0 < len(job_ids) <= MOST_NAMED else "--waiting"
    return [f"{subject}{until}: {why}.", *([f"To go on sooner: {_hurry(which, sooner)}."] if sooner else [])]


def _hurry(which: str, sooner: Sooner) -> str:
    if sooner.allow:
        return f"`{sooner.allow}`, which gives agents more of this week"
    return f"`paced queue retry {which} --priority {sooner.priority}`" + ", which spends your reserve" * (
        sooner.priority == "foreground"
    )


def note(job: JobView, now: float, zone: str | None) -> str:
    if job.state in ("needs_you", "failed", "cancelled") or (job.why or "").startswith("after "):
        return job.why or ""
    if job.is_due_later(now + SOON_S * (not job.why)):
        return f"{'until' if job.why else 'at about'} {clock(job.due_at or now, now, zone)}"
    if job.state == "running":
        return {"prepare": "setting up", "verify": "verifying", "commit": "committing", "stop": "ending"}.get(
            job.stage or "", ""
        )
    return job.why or ", ".join(cards.verdict(job)).partition(" in ")[0]


def one_line(job: JobView, now: float, zone: str | None) -> str:
    """For `paced status` and `paced run`."""
    state = state_name(job.outcome)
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


def spent(job: JobView) -> list[str]:
    """The cells for its duration and its cost."""
    return [span(job.duration_s) if job.started_at else "", "" if job.usd is None else dollars(job.usd)]
