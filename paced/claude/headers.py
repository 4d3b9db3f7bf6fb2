"""What the mod passes on of a response: its status, its date and its limit headers. Any header may be missing."""

import re
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

from msgspec import Struct

from paced.claude import values
from paced.core.events import Payer, Readings, Service
from paced.core.usage.readings import clean_pct
from paced.core.windows import KINDS, Reading, WindowName

LIMIT, PREFIX = "anthropic-ratelimit-", "anthropic-ratelimit-unified-"
CREDITS = "overage"  # the service's word
FULL_UP_TO_PCT = 1000.0
_OF_A_KEY = re.compile(rf"{LIMIT}(requests|tokens|input-tokens|output-tokens)-(limit|remaining|reset)")
_WINDOWS = "|".join(kind.header for kind in KINDS.values() if kind.header)
_KNOWN = re.compile(
    rf"""{PREFIX}(status|reset|representative-claim|fallback|fallback-percentage|upgrade-paths|usage-scopes
    |({_WINDOWS}|overage)-(utilization|reset|status|surpassed-threshold)
    |overage-(in-use|disabled-reason|scope|group|period|period-\w+-utilization|low-candidate|daily-cap-paused)
    |grace-(status|(5h|7d)-utilization))""",
    re.VERBOSE,
)
_WORDED = re.compile(r"status$|claim$|in-use$|reason$")  # these have words of the service's for values


class Response(Struct):
    """A response's status, and its `date` and `anthropic-ratelimit-*` headers."""

    status: int
    headers: dict[str, str] = {}
    age_s: float = 0.0  # since those headers arrived
    fast: bool = False  # it was served in fast mode


def read(response: Response) -> tuple[Readings, Service]:
    found = {
        name.lower().removeprefix(PREFIX): text.strip().lower() for name, text in response.headers.items()
    }
    readings: Readings = {}
    for name, kind in KINDS.items():
        used_pct = clean_pct(100 * _number(found, f"{kind.header}-utilization"), FULL_UP_TO_PCT)
        if used_pct is not None and (resets_at := _instant(found, f"{kind.header}-reset")):
            readings[name] = Reading(used_pct, resets_at)
    paid_by = _payer(response, found, readings) if response.status < 400 else None
    is_refusal = response.status == 429 and found.get("status") == "rejected"
    rejected, until_at = _limit(found) if is_refusal or paid_by in ("credits", "fast") else (None, None)
    credits = found.get("overage-status")
    return readings, Service(
        paid_by,
        rejected,
        until_at,
        has_credits=credits.startswith("allowed") if credits else None,
        clock_at=_date(found.get("date", ""), response.age_s),
        is_refusal=is_refusal,
    )


def _payer(response: Response, found: Mapping[str, str], readings: Readings) -> Payer | None:
    """Who paid for a request that was served. Any sign of credits counts, and only windows show that the plan did."""
    credits: Payer = "fast" if response.fast else "credits"
    claim = found.get("representative-claim")
    if found.get("overage-in-use") in ("true", "1") or claim == CREDITS:
        return credits
    is_rejected = "rejected" in (
        found.get("status"),
        *(found.get(f"{k.header}-status") for k in KINDS.values()),
    )
    has_grace = found.get("grace-status", "rejected") not in ("rejected", "", "inactive", "exhausted") or any(
        _number(found, f"grace-{kind.header}-utilization") > 0 for kind in KINDS.values()
    )
    may_bill = found.get("overage-status") != "rejected"
    if has_grace and (is_rejected or any(each.used_pct >= 100 for each in readings.values())):
        return "grace"
    if is_rejected:
        return credits if may_bill else "grace"
    if readings:
        return "plan"
    if may_bill and claim is None and any(name.startswith(CREDITS) for name in found):
        return credits
    is_unified = any(name.lower().startswith(PREFIX) for name in response.headers)
    return "key" if not is_unified and any(map(_OF_A_KEY.fullmatch, found)) else None


def _limit(found: Mapping[str, str]) -> tuple[WindowName | None, float | None]:
    """The window that is called full, and its reset. When credits renew is no window's reset."""
    claim, is_rejected = found.get("representative-claim"), found.get("status") == "rejected"
    is_of_credits = claim == CREDITS or found.get("reset") == found.get("overage-reset")
    resets_at = _instant(found, "reset") if is_rejected and not is_of_credits else None
    for name, kind in reversed(KINDS.items()):
        if is_rejected and claim == kind.claim:
            return name, resets_at
    for name, kind in reversed(KINDS.items()):
        if found.get(f"{kind.header}-status") == "rejected":
            return name, _instant(found, f"{kind.header}-reset")
    return None, resets_at


def shape(response: Response) -> str:
    """The status and the limit headers, without a figure or a time, so that it says nothing of the account."""
    parts = []
    for name, text in sorted((name.lower(), text.strip()) for name, text in response.headers.items()):
        if name.startswith(LIMIT):
            is_word = _WORDED.search(name) and re.fullmatch(r"[a-z_]{1,40}", text)
            parts.append(_short(name) + (f"={text}" if is_word else ""))
    return " ".join([str(response.status), *parts[:64]])


def unknown(response: Response) -> list[str]:
    """The limit headers, and the claim, that paced does not know."""
    found = {name.lower(): text.strip() for name, text in response.headers.items()}
    names = [
        _short(name)
        for name in found
        if name.startswith(LIMIT) and not (_KNOWN.fullmatch(name) or _OF_A_KEY.fullmatch(name))
    ]
    claim = found.get(f"{PREFIX}representative-claim", CREDITS)
    is_known = claim in (CREDITS, *(kind.claim for kind in KINDS.values()))
    return names if is_known else [*names, f"representative-claim={_short(claim)}"]


def _short(name: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "?", name.removeprefix(PREFIX).removeprefix(LIMIT)[:60])


def _number(found: Mapping[str, str], name: str) -> float:
    try:
        return float(found[name])
    except (KeyError, ValueError):
        return -1.0


def _instant(found: Mapping[str, str], name: str) -> float | None:
    return values.instant(found.get(name, "").upper())


def _date(text: str, age_s: float) -> float | None:
    """An HTTP date is in UTC, even in the forms that name no zone."""
    try:
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() + age_s
    except (ValueError, OverflowError):
        return None
