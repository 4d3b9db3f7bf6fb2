"""A forecast in a few words."""

from paced.core.outlook.forecast import Forecast
from paced.core.windows import FIVE_HOUR, WindowName
from paced.words.amounts import span


def outlook(forecast: Forecast) -> str:
    if forecast.state == "exhausted":
        return "exhausted"
    if forecast.expected_pct is None:
        return "too early to forecast"
    return f"expected {forecast.expected_pct:.0f}% at reset ({forecast.low_pct:.0f}-{forecast.high_pct:.0f}%)"


def details(forecast: Forecast, name: WindowName) -> list[str]:
    """A week's straight line is left out: it carries on through nights and holds, and would belie the forecast."""
    parts = [outlook(forecast)]
    if forecast.state != "ok":
        return parts
    if forecast.linear_pct is not None and name == FIVE_HOUR:
        parts.append(f"{forecast.linear_pct:.0f}% if this pace holds")
    if forecast.burn_pct_per_h is not None:
        parts.append(f"burning {forecast.burn_pct_per_h:.1f} points an hour")
    if forecast.reserve_in_s:
        parts.append(f"reserve in {span(forecast.reserve_in_s)}")
    if forecast.wall_in_s:
        parts.append(f"limit in {span(forecast.wall_in_s)}")
    return parts
