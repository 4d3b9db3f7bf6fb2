"""One job in a few lines, as the listing, the report, `review` and `show` all draw it."""

from paced.words import jobs as job_text
from paced.words.amounts import dollars, span
from paced.words.jobs import JobView
from paced.words.text import printable
from paced.words.wrapping import facts, quote, wrap

OUTPUT_LINES, MOST_ALIKE = 8, 5
# These are no one job's doing, so they are said once for all the jobs that they have stopped.
_SHARED_CAUSES = ("broken", "login", "payer", "setup", "moved", "service", "disk", "stopped")


def title(job: JobView, width: int, indent: str, *more: str) -> list[str]:
    return facts([job.id, job.project, job.name, *more], width, indent, indent + "  ")


def verdict(job: JobView) -> list[str]:
    """Whether its work has been verified, and how large it is."""
    diff = job.diff
    if not (diff and diff.files):
        return [*["verified"] * bool(job.verified), *["no changes"] * (diff is not None)]
    size = f"+{diff.added} -{diff.removed} in {job_text.plural(diff.files, 'file')}"
    checked = ["verified" if job.verified else "not verified"] * (job.state == "done")
    return [*checked, size + " (not all committed)" * (diff.uncommitted and job.state == "done")]


def points(five_hour_pts: float | None, week_pts: float | None) -> list[str]:
    figures = ((five_hour_pts, "five-hour"), (week_pts, "weekly"))
    known = [f"{pts:.1f} {name}" for pts, name in figures if round(pts or 0, 1)]
    return [f"about {' and '.join(known)} points"] * bool(known)


def cost(job: JobView) -> list[str]:
    took = [span(job.duration_s)] * bool(job.started_at)
    payer = f" billed to {job.billed_to[0]}" if job.billed_to else ""
    return (
        took
        + ([] if job.usd is None else [dollars(job.usd) + payer])
        + points(job.five_hour_pts, job.week_pts)
    )


def trouble(job: JobView, width: int, indent: str, output_lines: int | None = OUTPUT_LINES) -> list[str]:
    """Why it needs its user. What the model wrote is given whole, and of a command's output the end."""
    why, text = job.why or job_text.state_name(job.state), job.question or job.output
    lines = wrap(f"{why[0].upper()}{why[1:]}{':' if text else '.'}", width, indent)
    if text and output_lines and job.cause not in ("question", "partial"):
        text = "\n".join(text.split("\n")[-output_lines:])
    return lines + (quote(text, width, indent) if text else [])


def last_words(job: JobView, width: int, indent: str) -> list[str]:
    lines = quote(job.last_message, width, indent) if job.last_message else []
    return lines + (
        wrap(f"It did without {', '.join(job.denied)}, which it was denied.", width, indent)
        if job.denied
        else []
    )


def needs(jobs: list[JobView], width: int, most: int | None = None, room: int | None = None) -> list[str]:
    """The jobs that need their user, each whole: at most `most` of them, and as many as fit in `room` lines."""
    groups: dict[object, list[JobView]] = {}
    for job in jobs:
        is_shared = job.cause in _SHARED_CAUSES and job.queued
        groups.setdefault(
            (job.why, job.project, (job.next or "").replace(job.id, "")) if is_shared else job.id, []
        ).append(job)
    lines, left = ["", "Needs you"] * bool(jobs), len(jobs)
    for index, alike in enumerate(groups.values()):
        card = _card(alike, width)
        if index and (
            index == most or (room is not None and len(lines) + len(card) + (left > len(alike)) > room)
        ):
            return [*lines, f"  And {left:,} more: paced review"]
        lines, left = lines + card, left - len(alike)
    return lines


def _card(alike: list[JobView], width: int) -> list[str]:
    first = alike[0]
    lines = [
        line
        for job in alike[:MOST_ALIKE]
        for line in title(job, width, "  ", *verdict(job) * bool(job.diff and job.diff.files))
    ]
    lines += [f"  and {len(alike) - MOST_ALIKE:,} more like these"] * (len(alike) > MOST_ALIKE)
    command = (first.next or "").replace(first.id, " ".join(job.id for job in alike))
    return lines + trouble(first, width, "    ") + [f"    {printable(command)}"] * bool(command)


def in_report(job: JobView, width: int) -> list[str]:
    lines = title(job, width, "  ", *[job.outcome] * (not job.ready), *verdict(job))
    lines += trouble(job, width, "    ") if job.why else last_words(job, width, "    ")
    has_branch = job.ready or job.state in ("running", "held", "waiting")
    return lines + facts([*cost(job), (job.branch or "") * has_branch], width, "    ", "    ")


def in_review(job: JobView, width: int) -> list[str]:
    spent = points(None, job.week_pts) or ([dollars(job.usd)] if job.usd else [])
    lines = title(job, width, "", *verdict(job), *spent)
    return lines + (
        last_words(job, width, "  ") if job.ready else trouble(job, width, "  ", 2 * OUTPUT_LINES)
    )
