"""Single values from someone else's JSON. A bad one is None, and costs nothing beside it."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any

from paced import times
from paced.core.usage.readings import clean_pct

Json = Mapping[str, Any]
MAX_AMOUNT = 1e15


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < MAX_AMOUNT else None


def instant(value: object) -> float | None:
    """Epoch seconds, from a number or from ISO 8601 text. A time with no zone is UTC."""
    try:
        return times.instant(text(value) or amount(value) or 0, UTC)
    except ValueError:
        return None


def used_pct(window: Json, full_up_to: float = 100.0) -> float | None:
    used = clean_pct(window.get("used_percentage"), full_up_to)
    left = clean_pct(window.get("remaining_percentage"))
    return used if used is not None or left is None else round(100 - left, 4)


def left_pct(context: Json) -> float | None:
    used = used_pct(context)
    return None if used is None else round(100 - used, 4)
