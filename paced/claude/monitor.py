"""The two schemas of claude-pace's state file: its own, and a status-line payload saved whole."""

from paced.claude import payloads, values
from paced.claude.values import Json, table
from paced.core.events import Snapshot
from paced.core.usage.readings import clean_pct
from paced.core.windows import FIVE_HOUR, MODEL_WEEKLY, SEVEN_DAY

PLANS = ("pro", "max-5x", "max-20x")
_ALIASES = {
    FIVE_HOUR: ("short_window", "five_hour"),
    SEVEN_DAY: ("weekly", "seven_day"),
    MODEL_WEEKLY: ("model_weekly",),
}


def snapshot(content: Json, written_at: float, now: float) -> Snapshot:
    """A file is as old as its last write if its `updated_at` is missing, or is still to come."""
    claimed_at = values.instant(content.get("updated_at"))
    updated_at = claimed_at if claimed_at and claimed_at <= now else min(written_at, now)
    plan = (values.text(content.get("plan")) or "").strip().lower().replace("_", "-").replace(" ", "-")
    limits = dict(table(content.get("rate_limits")))
    for name, aliases in _ALIASES.items():
        usable = (
            content[alias] for alias in aliases if values.used_pct(table(content.get(alias))) is not None
        )
        limits[name] = next(usable, limits.get(name))
    readings = payloads.rate_limits(limits, 100.0, needs_reset=False)
    return Snapshot(
        updated_at,
        {} if content.get("available") is False else readings,
        context_left_pct=values.left_pct(table(content.get("context") or content.get("context_window"))),
        plan=plan if plan in PLANS else None,
        samples=_samples(content.get("history")),
    )


def _samples(history: object) -> list[tuple[float, float]]:
    rows = history if isinstance(history, list) else []
    pairs = (
        (values.instant(row[0]), clean_pct(row[1])) for row in rows if isinstance(row, list) and len(row) == 2
    )
    return [(at, pct) for at, pct in pairs if at is not None and pct is not None]
