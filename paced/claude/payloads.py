"""Claude Code's status-line payload, and the figures that its mods are given."""

import os

from paced.claude import values
from paced.claude.values import Json, table
from paced.core.events import MAIN, SHORT_CACHE_S, Caller, Push, Readings, Tokens, write_weight
from paced.core.usage.readings import clean_pct
from paced.core.windows import MODEL_WEEKLY, SHARED_WINDOWS, Reading, WindowName

FULL_UP_TO_PCT = 200.0  # a full window can overshoot; a timestamp in its place is far beyond this
_COUNTS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# List prices in uncached input tokens, as Claude Code applies them. Only a cache read's differs by model.
_OUTPUT_WEIGHT = 5.0
_CACHE_READ_WEIGHT = 0.1
_CHEAPER_CACHE_READS = {
    "sonnet-5-5": 0.05, "sonnet-5-6": 0.05, "opus-5-5": 0.05, "opus-5-6": 0.05,
    "fable-5-1": 0.025, "fable-5-2": 0.025, "mythos-5-2": 0.025,
}  # fmt: skip


def rate_limits(limits: Json, full_up_to: float, needs_reset: bool) -> Readings:
    found: Readings = {}
    for key, window in limits.items():
        used_pct, resets_at = (
            values.used_pct(table(window), full_up_to),
            values.instant(table(window).get("resets_at")),
        )
        if used_pct is None or (needs_reset and resets_at is None):
            continue
        name: WindowName = next((each for each in SHARED_WINDOWS if each == key), MODEL_WEEKLY)
        # Claude Code may grow other keys, such as a gateway's spend limit. A monitor's are all taken as windows.
        if name == MODEL_WEEKLY and needs_reset and not key.startswith(("seven_day", "model_weekly")):
            continue
        if name not in found or used_pct > found[name].used_pct:
            found[name] = Reading(used_pct, resets_at)
    return found


def push(payload: Json, caller: Caller) -> Push:
    limits, cost = table(payload.get("rate_limits")), table(payload.get("cost"))
    return Push(
        caller,
        rate_limits(limits, FULL_UP_TO_PCT, needs_reset=True),
        cost_usd=values.amount(cost.get("total_cost_usd")),
        api_ms=values.amount(cost.get("total_api_duration_ms")),
        context_left_pct=values.left_pct(table(payload.get("context_window"))),
        # Only a payload that is plainly without windows is a sign of being outside the subscription.
        has_windows=any(limits.get(name) is not None for name in SHARED_WINDOWS)
        or not isinstance(payload.get("rate_limits"), dict | None),
    )


def folder(payload: Json) -> str | None:
    return values.text(table(payload.get("workspace")).get("project_dir")) or values.text(payload.get("cwd"))


def label(title: object, project: str | None) -> str | None:
    return values.text(title) or os.path.basename((project or "").rstrip("/")) or None


def mod_readings(usage: Json) -> tuple[Readings, bool]:
    """The readings in `$.session.usage()`, and whether it named any window at all."""
    limits = usage.get("rateLimits")
    named = {
        each.get("kind"): each
        for each in map(table, limits if isinstance(limits, list) else [])
        if each.get("kind") in SHARED_WINDOWS
    }
    found: Readings = {}
    for name in SHARED_WINDOWS:
        used_pct = clean_pct(named.get(name, {}).get("percentUsed"), FULL_UP_TO_PCT)
        resets_at = values.instant(named.get(name, {}).get("resetsAt"))
        if used_pct is not None and resets_at is not None:
            found[name] = Reading(used_pct, resets_at)
    return found, bool(named)


def mod_cost_usd(usage: Json) -> float | None:
    return values.amount(table(usage.get("cost")).get("usd"))


def mod_context_left_pct(usage: Json) -> float | None:
    return values.left_pct({"used_percentage": table(usage.get("context")).get("percent")})


def mod_context_tokens(usage: Json) -> int | None:
    return int(values.amount(table(usage.get("context")).get("tokens")) or 0) or None


def mod_cache_ttl_s(usage: Json, agent: str) -> float:
    """`promptCache` describes the main thread. A subagent's cache always lasts five minutes."""
    return 3600.0 if agent == MAIN and table(usage.get("promptCache")).get("ttl") == "1h" else SHORT_CACHE_S


def cache_read_weight(model: str) -> float:
    return next(
        (weight for name, weight in _CHEAPER_CACHE_READS.items() if name in model), _CACHE_READ_WEIGHT
    )


def tokens(counts: Json) -> Tokens:
    return Tokens(*(values.amount(counts.get(key)) or 0.0 for key in _COUNTS))


def list_tokens(used: Tokens, model: str, cache_ttl_s: float) -> float:
    cached = cache_read_weight(model) * used.cached
    return used.input + _OUTPUT_WEIGHT * used.output + write_weight(cache_ttl_s) * used.written + cached
