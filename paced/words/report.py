"""What `paced report` prints."""

from msgspec import Struct

from paced.words import cards, columns
from paced.words import jobs as job_text
from paced.words import queue as queue_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.jobs import OUTCOMES, JobView
from paced.words.text import display_width
from paced.words.wrapping import paragraphs

_HEADINGS = ("ID", "PROJECT", "JOB", "OUTCOME", "DIFF", "TIME", "COST", "LAST MESSAGE")
_ID, _PROJECT, _JOB, _OUTCOME, _DIFF, _TIME, _COST, _MESSAGE = range(len(_HEADINGS))
_GROUPS = {"Ready to merge": ("ready",), "Unfinished": ("running", "held", "waiting")}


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
    credits_usd: float = 0.0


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


def text(found: Report, zone: str | None, width: int, height: int | None, advice: list[str]) -> str:
    """What needs the user is never cut. To fit in `height`, the other jobs get a line each, and then fewer."""
    since = f"Since {clock(found.since_at, found.now, zone)}"
    states = [job.outcome for job in found.jobs] + ["waiting"] * found.waiting
    said = [f"{since}: {queue_text.counts(states)}." if found.jobs else f"{since}, no job has run."]
    if found.waiting and not found.jobs:
        said.append(f"Still waiting: {found.waiting:,}." + " `paced queue` says why." * (not advice))
    said += advice
    if paid := [job.id for job in found.jobs if job.credits_usd]:
        said.append(f"Usage credits paid about {dollars(found.totals.credits_usd)}, for {', '.join(paid)}.")
    if found.paused:
        said.append(job_text.paused(found.paused_for))
    jobs = sorted(found.jobs, key=lambda job: (OUTCOMES.index(job.outcome), job.changed_at))
    needy = [job for job in jobs if job.state in ("needs_you", "failed")]
    if needy or any(job.ready for job in jobs):
        said.append("To go through them: paced review")
    head, rest = paragraphs(said, width), jobs[len(needy) :]
    if not jobs:
        return "\n".join(head)

    foot = [
        "",
        *paragraphs(
            [_totals(found.totals), *([_week(found, found.week, zone)] if found.week else [])], width
        ),
    ]
    # One line goes to the shell's prompt, and two to the other jobs, if only to count them.
    room = None if height is None else height - _rows(head + foot, width) - 1
    head += cards.needs(needy, width, room=room and room - 2 * bool(rest))
    room = None if height is None else height - _rows(head + foot, width) - 1
    if room is None or (3 * len(rest) <= room and _rows(_in_full(rest, width), width) <= room):
        return "\n".join(head + _in_full(rest, width) + foot)
    kept = rest if len(rest) <= room - 2 else rest[: max(0, room - 3)]
    more = [f"And {len(rest) - len(kept):,} more: paced report --all"] * (len(kept) < len(rest))
    return "\n".join([*head, *[""] * bool(rest), *_in_one_line(kept, width), *more, *foot])


def _rows(lines: list[str], width: int) -> int:
    return sum(-(-(display_width(line) or 1) // width) for line in lines)


def _in_full(jobs: list[JobView], width: int) -> list[str]:
    lines, last = [], None
    for job in jobs:
        heading = next((name for name, outcomes in _GROUPS.items() if job.outcome in outcomes), "Ended")
        lines += ["", heading] * (heading != last) + cards.in_report(job, width)
        last = heading
    return lines


def _in_one_line(jobs: list[JobView], width: int) -> list[str]:
    rows = [list(_HEADINGS)]
    for job in jobs:
        diff = f"+{job.diff.added} -{job.diff.removed}" if job.diff and job.diff.files else ""
        outcome = "verified" if job.ready and job.verified else job.outcome
        rows.append(
            [
                job.id,
                job.project,
                job.name,
                outcome,
                diff,
                *queue_text.spent(job),
                job.why or job.last_message or "",
            ]
        )
    if not any(row[_DIFF] for row in rows[1:]):
        rows[0][_DIFF] = ""  # which drops the column
    elastic, optional = {_PROJECT: 10, _JOB: 20, _MESSAGE: 20}, (_TIME, _COST, _DIFF)
    return columns.plain(columns.fit(rows, width, (_TIME, _COST), elastic, optional)) if jobs else []


def _totals(totals: Totals) -> str:
    points = cards.points(totals.five_hour_pts, totals.week_pts)
    return f"In all: {', '.join([span(totals.duration_s), dollars(totals.usd), *points])}."


def _week(found: Report, week: Week, zone: str | None) -> str:
    if week.has_reset:
        level = f"The week has reset, and is at {pct(week.used_pct)}"
    elif week.from_pct is None or pct(week.from_pct) == pct(week.used_pct):
        level = f"The week is at {pct(week.used_pct)}"
    else:
        level = f"The week went from {pct(week.from_pct)} to {pct(week.used_pct)}"
    resets = f" It resets {clock(week.resets_at, found.now, zone)}." if week.resets_at else ""
    return f"{level}.{resets}"
