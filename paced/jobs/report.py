"""What the jobs have done since some time, and what that did to the week."""

import contextlib

from paced.core.windows import SEVEN_DAY
from paced.history import archive
from paced.history.database import HistoryError
from paced.jobs import elsewhere, listing, records
from paced.shapes import Status
from paced.store import job_db
from paced.words.report import Report, Totals, Week
from paced_client import paths


def since(since_at: float, status: Status) -> Report:
    """A job that needs its user, or is ready to merge, is in every report until they have seen to it."""
    elsewhere.catch_up()
    with job_db.reading() as jobs:
        found, switches = records.current(jobs, since_at), jobs.switches()
    unstarted = {job.id for job in found if job.is_live and not (job.started_at or job.stage)}
    told = (job for job in found if job.is_live or job.changed_at >= since_at or job.awaits_user)
    views = [listing.view(job) for job in told if job.id not in unstarted]
    totals = Totals(
        round(sum(each.duration_s for each in views), 1),
        round(sum(each.usd or 0.0 for each in views), 6),
        _total([each.five_hour_pts for each in views]),
        _total([each.week_pts for each in views]),
        round(sum(each.credits_usd for each in views), 6),
    )
    week = _week(since_at, status) if views else None
    return Report(
        status.now, since_at, switches.paused, switches.paused_for, len(unstarted), views, totals, week
    )


def _total(figures: list[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return round(sum(known), 3) if known else None


def _week(since_at: float, status: Status) -> Week | None:
    if not (window := status.windows.get(SEVEN_DAY)):
        return None
    week = Week(None, window.used_pct, window.resets_at, False)
    with (
        contextlib.suppress(HistoryError),
        archive.opened(paths.history_file(), None, status.account) as found,
    ):
        weeks = found.windows(SEVEN_DAY)
        week.has_reset = len(weeks) > 1 and weeks[0].opened_at > since_at
        if weeks and not week.has_reset:
            part = weeks[0].parts[0]
            before, after = found.ends(part, 0.0, since_at), found.ends(part, since_at, status.now)
            week.from_pct = next((pct for _, pct in (*before[-1:], *after)), None)
    return week
