"""What `paced report` prints."""

from msgspec import Struct

from paced.core.jobs import State
from paced.words import columns
from paced.words import jobs as job_text
from paced.words import queue as queue_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.jobs import Diff, JobView, state_name
from paced.words.text import printable, shorten

UNCOMMITTED = "* Not committed, so it is only in the job's worktree: see `git worktree list`."
_BY_URGENCY: tuple[State, ...] = ("needs_you", "failed", "running", "held", "waiting", "done", "cancelled")
_HEADINGS = ("JOB", "OUTCOME", "TIME", "5H PTS", "WEEK PTS", "COST", "DIFF", "BRANCH", "LAST MESSAGE")
_JOB, _OUTCOME, _TIME, _FIVE_HOUR, _WEEK, _COST, _DIFF, _BRANCH, _MESSAGE = range(len(_HEADINGS))
_FIGURES = (_TIME, _FIVE_HOUR, _WEEK, _COST)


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


def text(found: Report, zone: str | None, width: int, height: int | None) -> str:
    """To fit in `height`, it first drops each job's second line, and then the least urgent jobs."""
    since = f"Since {clock(found.since_at, found.now, zone)}"
    states: list[State] = [job.state for job in found.jobs]
    states += ["waiting"] * found.waiting
    head = [f"{since}: {queue_text.counts(states)}." if found.jobs else f"{since}, no job has run."]
    if found.waiting and not found.jobs:
        head.append(f"Still waiting: {found.waiting:,}. `paced queue` says why.")
    if found.paused:
        head.append(job_text.paused(found.paused_for))
    if not found.jobs:
        return "\n".join(head)

    jobs = sorted(found.jobs, key=lambda job: (_BY_URGENCY.index(job.state), job.changed_at))
    head += [*queue_text.needs(jobs, width, None if height is None else max(1, height // 8)), ""]
    foot = [UNCOMMITTED] if any(job.diff and job.diff.uncommitted for job in jobs) else []
    foot += ["", _week(found, found.week, zone)] if found.week else []
    # Three more lines go to the headings, the totals and the shell's prompt.
    room = None if height is None else height - sum(-(-(len(line) or 1) // width) for line in head + foot) - 3
    if room is None or 2 * len(jobs) <= room:
        return "\n".join(head + _in_two_lines(jobs, found.totals, width) + foot)
    kept = jobs if len(jobs) <= room else jobs[: max(1, room - 1)]
    *rows, total = _in_one_line(kept, found.totals, width)
    if hidden := len(jobs) - len(kept):
        rows.append(f"And {hidden:,} more; `paced report --all` shows everything.")
    return "\n".join([*head, *rows, total, *foot])


def _in_one_line(jobs: list[JobView], totals: Totals, width: int) -> list[str]:
    elastic, optional = {_JOB: 16, _MESSAGE: 12}, (_BRANCH, _FIVE_HOUR, _TIME)
    return columns.plain(columns.fit(_cells(jobs, totals), width, _FIGURES, elastic, optional))


def _in_two_lines(jobs: list[JobView], totals: Totals, width: int) -> list[str]:
    cells = [row[:_BRANCH] for row in _cells(jobs, totals)]
    heading, *body, total = columns.plain(columns.fit(cells, width, _FIGURES, {_JOB: 16}, (_FIVE_HOUR,)))
    lines = [heading]
    for job, line in zip(jobs, body, strict=True):
        more = printable(" · ".join(filter(None, [job.id, job.branch, _last_word(job)])))
        lines += [line, "  " + shorten(more, width - 2)]
    return [*lines, total]


def _cells(jobs: list[JobView], totals: Totals) -> list[list[str]]:
    rows = [list(_HEADINGS)]
    for job in jobs:
        duration, cost = queue_text.spent(job)
        points = [_points(job.five_hour_pts), _points(job.week_pts)]
        extras = [_diff(job.diff), job.branch or "", _last_word(job) or ""]
        rows.append([job.name, state_name(job.state), duration, *points, cost, *extras])
    points = [_points(totals.five_hour_pts), _points(totals.week_pts)]
    rows.append(["Total", "", span(totals.duration_s), *points, dollars(totals.usd), "", "", ""])
    for column in (_DIFF, _BRANCH):
        if not any(row[column] for row in rows[1:]):
            rows[0][column] = ""  # which drops the column
    return rows


def _last_word(job: JobView) -> str | None:
    """A job that needs its user has its reason at the top of the report. Any other has it here."""
    return job.last_message if job.state == "needs_you" else job.why or job.last_message


def _week(found: Report, week: Week, zone: str | None) -> str:
    if week.has_reset:
        level = f"The week has reset, and is at {pct(week.used_pct)}"
    elif week.from_pct is None or pct(week.from_pct) == pct(week.used_pct):
        level = f"The week is at {pct(week.used_pct)}"
    else:
        level = f"The week went from {pct(week.from_pct)} to {pct(week.used_pct)}"
    points = found.totals.week_pts or 0.0
    took = f"; jobs took about {_points(points)} points" if round(points, 1) else ""
    resets = f" It resets {clock(week.resets_at, found.now, zone)}." if week.resets_at else ""
    return f"{level}{took}.{resets}"


def _points(points: float | None) -> str:
    return "-" if points is None else f"{points:.1f}"


def _diff(diff: Diff | None) -> str:
    if diff is None or not diff.files:
        return "none" if diff else ""
    return f"+{diff.added} -{diff.removed}{'*' * diff.uncommitted}"
