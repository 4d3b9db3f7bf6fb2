"""Single values from someone else's JSON. A bad one is None, and costs nothing beside it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from paced.core.readings import clean_pct

Json = Mapping[str, Any]
MAX_EPOCH_S = 1e11  # any larger, and it is milliseconds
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
    if isinstance(value, str):
        try:
            parsed = datetime.fromisoformat(value.strip())
        except ValueError:
            return instant(float(value)) if value.isascii() and value.replace(".", "", 1).isdigit() else None
        value = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    at = amount(value)
    at = at / 1000 if at and at > MAX_EPOCH_S else at
    return at if at and at < MAX_EPOCH_S else None


def used_pct(window: Json, full_up_to: float = 100.0) -> float | None:
    used = clean_pct(window.get("used_percentage"), full_up_to)
    left = clean_pct(window.get("remaining_percentage"))
    return used if used is not None or left is None else round(100 - left, 4)


def left_pct(context: Json) -> float | None:
    used = used_pct(context)
    return None if used is None else round(100 - used, 4)
