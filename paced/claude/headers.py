"""What the mod passes on of a response: its status, its date and its limit headers."""

from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from msgspec import Struct

from paced.claude import values
from paced.core.events import Payer, Readings, Service
from paced.core.usage.readings import clean_pct
from paced.core.windows import KINDS, Reading

PREFIX = "anthropic-ratelimit-unified-"
FULL_UP_TO_PCT = 1000.0


class Response(Struct):
    """A response's status, and its `date` and `anthropic-ratelimit-*` headers."""

    status: int
    headers: dict[str, str] = {}
    age_s: float = 0.0  # since those headers arrived
    fast: bool = False  # it was served in fast mode


def read(response: Response) -> tuple[Readings, Service]:
    found = {name.lower().removeprefix(PREFIX): text.strip() for name, text in response.headers.items()}
    readings: Readings = {}
    for name, kind in KINDS.items():
        used_pct = clean_pct(100 * _number(found, f"{kind.header}-utilization"), FULL_UP_TO_PCT)
        if used_pct is not None and (resets_at := values.instant(found.get(f"{kind.header}-reset"))):
            readings[name] = Reading(used_pct, resets_at)
    paid_by = _payer(response, found)
    is_rejected = found.get("status") == "rejected" and paid_by not in ("plan", "grace")
    rejected = next(
        (name for name, kind in KINDS.items() if kind.claim == found.get("representative-claim")), None
    )
    return readings, Service(
        paid_by,
        rejected=rejected if is_rejected else None,
        rejected_until_at=values.instant(found.get("reset")) if is_rejected else None,
        has_credits=found.get("overage-status", "").startswith("allowed"),
        clock_at=_date(found.get("date", ""), response.age_s),
    )


def _payer(response: Response, found: Mapping[str, str]) -> Payer | None:
    if response.status >= 400:
        return None
    if found.get("overage-in-use") == "true":
        return "fast" if response.fast else "credits"
    has_grace = found.get("grace-status", "rejected") not in ("rejected", "", "inactive", "exhausted")
    is_full = any(_number(found, f"{kind.header}-utilization") >= 1 for kind in KINDS.values())
    in_grace = any(_number(found, f"grace-{kind.header}-utilization") > 0 for kind in KINDS.values())
    return "grace" if is_full and (has_grace or in_grace) else "plan"


def _number(found: Mapping[str, str], name: str) -> float:
    try:
        return float(found[name])
    except (KeyError, ValueError):
        return -1.0


def _date(text: str, age_s: float) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp() + age_s
    except ValueError:
        return None
