"""Turns tokens saved into a share of this user's own windows, at the rates that the daemon has learned."""

import msgspec

from paced.shapes import RatesView

REQUESTS = 100


class Estimate(msgspec.Struct, frozen=True):
    window_pct: float | None  # of a window that is filled with this user's average request
    five_hour_pct_per_100_requests: float | None
    seven_day_pct_per_100_requests: float | None


def estimate(saves_tokens: int | None, rates: RatesView) -> Estimate | None:
    if saves_tokens is None or not rates.usd_per_cached_token:
        return None
    usd = saves_tokens * rates.usd_per_cached_token  # start-up context is normally read from the cache

    def points(pct_per_usd: float | None) -> float | None:
        return round(REQUESTS * usd * pct_per_usd, 4) if pct_per_usd else None

    found = Estimate(
        round(100 * usd / rates.request_usd, 4) if rates.request_usd else None,
        points(rates.five_hour_pct_per_usd),
        points(rates.seven_day_pct_per_usd),
    )
    return found if found != Estimate(None, None, None) else None
