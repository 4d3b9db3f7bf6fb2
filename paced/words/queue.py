"""`paced queue` and `paced report`, as plain text."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from paced import times
from paced.core.jobs import LIVE, State
from paced.words import columns
from paced.words import jobs as job_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.jobs import Diff, JobView, state_name
from paced.words.text import printable, shorten

EMPTY = 'The queue is empty. Add a job with: paced queue add -- claude -p "TASK"'
SOON_S = 60.0
MOST_ROWS: dict[State, int] = {"waiting": 30, "done": 10, "cancelled": 3, "failed": 10, "needs_you": 10}
_COUNTED: tuple[State, ...] = ("needs_you", "failed", "done", "cancelled", "running", "held", "waiting")
_BY_URGENCY: tuple[State, ...] = ("needs_you", "failed", "running", "held", "waiting", "done", "cancelled")


class Queue(Struct):
    """What `paced queue --json` prints."""

    now: float
    paused: bool
    paused_for: str | None
    runner_pid: int | None
    jobs: list[JobView]
    fit: int | None = None  # how many of the waiting jobs should fit before the week ends
    week_ends_at: float | None = None


class Week(Struct):
    from_pct: float | None
    used_pct: float
    resets_at: float | None
    has_reset: bool  # since the report's start


class Totals(Struct):
    duration_s: float
    usd: float
    five_hour_pts: float | None
    week_pts: float | None


class Report(Struct):
    """What `paced report --json` prints."""

    now: float
    since_at: float
    paused: bool
    paused_for: str | None
    waiting: int  # jobs that have not started, and are left out of `jobs`
    jobs: list[JobView]
    totals: Totals
    week: Week | None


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
    ways = [f"`paced queue first {first.id}`"] * bool(ahead)
    if sooner:
        cost = ", which spends your reserve" * ("foreground" in sooner)
        ways.append(f"`paced queue retry {first.id} {' '.join(sooner)}`{cost}")
    lines = [f"{subject} should start {', '.join(when)}" + (f". For now, {why}." if why else ".")]
    return lines + [f"To run it sooner: {' and '.join(ways)}."] * bool(ways) + outlook


def in_status(queue: Queue, zone: str | None) -> list[str]:
    """The queue in a line, and each job of `paced run` in a line of its own."""
    queued = replace(queue, jobs=[job for job in queue.jobs if job.queued])
    first, *rest = summary(queued, zone)
    lines = [f"Queue: {first}", *rest] if queued.jobs else []
    return lines + [one_line(job, queue.now, zone) for job in queue.jobs if not job.queued]


def listing(queue: Queue, zone: str | None, width: int, in_full: bool) -> str:
    if not queue.jobs:
        return "\n".join([EMPTY, *[job_text.paused(queue.paused_for)] * queue.paused])
    shown: list[JobView] = []
    for state in _COUNTED:
        jobs = [job for job in queue.jobs if job.state == state]
        most = len(jobs) if in_full else MOST_ROWS.get(state, len(jobs))
        shown += jobs[:most] if state in LIVE else sorted(jobs, key=lambda job: job.changed_at)[-most:]
    rows = [["ID", "STATE", "NAME", "TIME", "COST", "NOTE"]]
    rows += [
        [job.id, state_name(job.state), job.name, *_spent(job), note(job, queue.now, zone)] for job in shown
    ]
    table = columns.plain(columns.fit(rows, width, right=(3, 4), elastic={2: 20, 5: 16}, optional=(3, 4)))
    hidden = len(queue.jobs) - len(shown)
    lines = [*summary(queue, zone), "", *table, *[f"And {hidden:,} more; `--all` lists them."] * bool(hidden)]
    return "\n".join(lines + _needs(shown, width, None))


def note(job: JobView, now: float, zone: str | None) -> str:
    if job.is_due_later(now):
        at = clock(job.due_at or now, now, zone)
        return f"until {at}: {job.why}" if job.why else f"at about {at}"
    return job.why or (job.branch if job.started_at else None) or ""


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


def report(found: Report, zone: str | None, width: int, height: int | None) -> str:
    """With a `height`, details give way until it fits: first each job's second line, then finished jobs."""
    since = f"Since {clock(found.since_at, found.now, zone)}"
    states: list[State] = [job.state for job in found.jobs]
    states += ["waiting"] * found.waiting
    head = [f"{since}: {counts(states)}." if found.jobs else f"{since}, no job has run."]
    head += [f"Still waiting: {found.waiting:,}."] * bool(found.waiting and not found.jobs)
    head += [job_text.paused(found.paused_for)] * found.paused
    if not found.jobs:
        return "\n".join(head)
    jobs = sorted(found.jobs, key=lambda job: (_BY_URGENCY.index(job.state), job.changed_at))
    head += [*_needs(jobs, width, None if height is None else max(1, height // 8)), ""]
    foot = ["", _week(found, found.week, zone)] if found.week else []
    room = None if height is None else height - sum(-(-(len(line) or 1) // width) for line in head + foot) - 3
    if room is None or 2 * len(jobs) <= room:
        return "\n".join(head + _rows(jobs, found.totals, width, two_lines=True) + foot)
    kept = jobs if len(jobs) <= room else jobs[: max(1, room - 1)]
    *rows, total = _rows(kept, found.totals, width, two_lines=False)
    more = [f"And {len(jobs) - len(kept):,} more; `paced report --all` shows everything."] * (
        kept is not jobs
    )
    return "\n".join([*head, *rows, *more, total, *foot])


def _rows(jobs: list[JobView], totals: Totals, width: int, two_lines: bool) -> list[str]:
    rows = [["JOB", "OUTCOME", "TIME", "5H PTS", "WEEK PTS", "COST", "DIFF", "BRANCH", "LAST MESSAGE"]]
    for job in jobs:
        duration, cost = _spent(job)
        points = [_points(job.five_hour_pts), _points(job.week_pts)]
        extras = [_diff(job.diff), job.branch or "", job.last_message or ""]
        rows.append([job.name, state_name(job.state), duration, *points, cost, *extras])
    points = [_points(totals.five_hour_pts), _points(totals.week_pts)]
    rows.append(["Total", "", span(totals.duration_s), *points, dollars(totals.usd), "", "", ""])
    for column in (6, 7):
        rows[0][column] *= any(row[column] for row in rows[1:])
    figures = (2, 3, 4, 5)
    if not two_lines:
        return columns.plain(columns.fit(rows, width, figures, {0: 16, 8: 12}, optional=(7, 3, 6)))
    heading, *body, total = columns.plain(
        columns.fit([row[:7] for row in rows], width, figures, {0: 16}, (6,))
    )
    lines = [heading]
    for job, line in zip(jobs, body, strict=True):
        more = printable(" · ".join(filter(None, [job.id, job.branch, job.last_message])))
        lines += [line, "  " + shorten(more, width - 2)]
    return [*lines, total]


def _needs(jobs: list[JobView], width: int, most: int | None) -> list[str]:
    needy = [job for job in jobs if job.state == "needs_you"]
    lines = ["", "Needs you:"] if needy else []
    for job in needy[:most]:
        lines.append("  " + printable(f"{shorten(job.name, width // 3)}: {job.why}."))
        lines += [f"    {printable(job.next)}"] if job.next else []
    return lines + [f"  And {len(needy) - len(needy[:most])} more, in `paced queue`."] * (
        needy[:most] != needy
    )


def _week(found: Report, week: Week, zone: str | None) -> str:
    if week.has_reset:
        text = f"The week has reset, and is at {pct(week.used_pct)}"
    elif week.from_pct is None:
        text = f"The week is at {pct(week.used_pct)}"
    else:
        text = f"The week went from {pct(week.from_pct)} to {pct(week.used_pct)}"
    took = f"; jobs took about {_points(found.totals.week_pts)} points" * (found.totals.week_pts is not None)
    resets = f" It resets {clock(week.resets_at, found.now, zone)}." if week.resets_at else ""
    return f"{text}{took}.{resets}"


def _spent(job: JobView) -> list[str]:
    return [span(job.duration_s) if job.started_at else "", "" if job.usd is None else dollars(job.usd)]


def _points(points: float | None) -> str:
    return "-" if points is None else f"{points:.1f}"


def _diff(diff: Diff | None) -> str:
    if diff is None or not diff.files:
        return "none" if diff else ""
    files = f"{diff.files} file{'s' * (diff.files > 1)}"
    return f"{files} +{diff.added} -{diff.removed}{', uncommitted' * diff.uncommitted}"
