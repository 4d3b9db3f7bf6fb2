"""A window's burn-up chart: use so far, the pace line, the reserve or the moving line, and the forecast band."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from paced.core.outlook.forecast import Forecast
from paced.core.windows import FIVE_HOUR, KINDS, LENGTH_S, SEVEN_DAY, WindowName
from paced.shapes import LineStep

MIN_WIDTH, MIN_HEIGHT = 28, 7
TITLES = {name: f"{kind.short} week" for name, kind in KINDS.items()} | {
    FIVE_HOUR: "Five-hour",
    SEVEN_DAY: "Week",
}

_AXIS_COLUMNS, _AXIS_ROWS = 4, 2
_TICK_COLUMNS = 9
# Each has a mark of its own, so the chart reads without colour. The numbers are the terminal's own colours.
_USED, _PACE, _RESERVE, _EXPECTED, _BAND = ("hd", 6), ("·", 8), ("╌", 3), ("•", 5), ("░", 5)
_OWN = ("o", 2)


@dataclass(frozen=True, slots=True)
class BurnUp:
    name: WindowName
    resets_at: float
    curve: Sequence[tuple[float, float]]  # (time, used_pct), in order; the forecast starts from its end
    reserve_pct: float
    forecast: Forecast | None = None
    line: Sequence[LineStep] = ()  # drawn in place of the reserve
    own: Sequence[tuple[float, float]] = ()  # the person's part of `curve`
    need: Sequence[tuple[float, float]] = ()  # where the person alone is expected to take it


def draw(chart: BurnUp, width: int, height: int) -> Text:
    import plotext  # type: ignore[import-untyped]  # slow to import, and many outputs have no chart

    length_s, columns, rows = LENGTH_S[chart.name], width - _AXIS_COLUMNS, height - _AXIS_ROWS
    opened_at = chart.resets_at - length_s

    def column(at: float) -> float:
        return min(1.0, max(0.0, (at - opened_at) / length_s)) * (columns - 1)

    def mark(xs: Sequence[float], ys: Sequence[float], style: tuple[str, int]) -> None:
        if xs:
            plotext.scatter(list(xs), list(ys), marker=style[0], color=style[1])

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width, height)
    plotext.theme("clear")
    plotext.xaxes(True, False)
    plotext.yaxes(True, False)
    plotext.xlim(0, columns - 1)
    plotext.ylim(0, 100)
    levels = [0, 25, 50, 75, 100] if rows >= 9 and rows % 4 == 1 else [0, 50, 100] if rows % 2 else [0, 100]
    plotext.yticks(levels, [str(level) for level in levels])
    ticks = _ticks(chart.name, opened_at, columns)
    plotext.xticks([column(at) for at, _ in ticks], [label for _, label in ticks])

    dots = range(0, 0 if chart.need else columns, 2)
    mark(dots, [100 * x / (columns - 1) for x in dots], _PACE)
    now_x, used_pct = column(chart.curve[-1][0]), chart.curve[-1][1]
    ahead = range(round(now_x) + 1, columns)
    forecast, expected = chart.forecast, []
    if forecast and forecast.low_pct is not None and forecast.high_pct is not None:
        for x in ahead:
            share = (x - now_x) / (columns - 1 - now_x)
            low, middle, high = (
                used_pct + share * ((end_pct or 0.0) - used_pct)
                for end_pct in (forecast.low_pct, forecast.expected_pct, forecast.high_pct)
            )
            cells = range(round(low * (rows - 1) / 100), round(high * (rows - 1) / 100) + 1)
            mark([x] * len(cells), [100 * cell / (rows - 1) for cell in cells], _BAND)
            expected.append(middle)
    if steps := chart.line or [LineStep(opened_at, 100 - chart.reserve_pct)] * bool(chart.reserve_pct):
        under = range(round(column(steps[0].from_at)), columns)
        heights = [max(each.line_pct for each in steps if round(column(each.from_at)) <= x) for x in under]
        mark(under, [min(pct, 100 - 100 / (rows - 1)) for pct in heights], _RESERVE)
    for points, style in ((chart.need, _EXPECTED), (chart.own, _OWN)):
        if points:
            plotext.plot(
                [column(at) for at, _ in points], [pct for _, pct in points], marker=style[0], color=style[1]
            )
    mark(ahead[: len(expected)], expected, _EXPECTED)
    xs, ys = [column(at) for at, _ in chart.curve], [pct for _, pct in chart.curve]
    plotext.plot(xs, ys, marker=_USED[0], color=_USED[1])
    return Text.from_ansi(plotext.build().rstrip("\n"), no_wrap=True)


def legend(reserve: bool, forecast: bool) -> Text:
    keys = [(("▄▀", _USED[1]), "used"), (_PACE, "even pace")]
    keys += [(_RESERVE, "line")] * reserve + [(_EXPECTED, "expected"), (_BAND, "80% band")] * forecast
    return _keys(keys)


def plan_legend(has_agents: bool) -> Text:
    keys = [(("▄▀", _USED[1]), "used")] + [(_OWN, "by you")] * has_agents
    return _keys([*keys, (_EXPECTED, "with what you will need"), (_RESERVE, "line for background work")])


def _keys(keys: list[tuple[tuple[str, int], str]]) -> Text:
    parts = (Text.assemble((mark, f"color({colour})"), f" {word}") for (mark, colour), word in keys)
    return Text("  ", no_wrap=True, overflow="ellipsis").join(parts)


def _ticks(name: WindowName, opened_at: float, columns: int) -> list[tuple[float, str]]:
    """Whole hours or midnights in local time, as many as have room."""
    length_s = LENGTH_S[name]
    unit_s, form = (3600, "%H:%M") if name == FIVE_HOUR else (86400, "%a")
    first_at = opened_at + -(opened_at + time.localtime(opened_at).tm_gmtoff) % unit_s
    times = [
        first_at + index * unit_s for index in range(int((opened_at + length_s - first_at) // unit_s) + 1)
    ]
    room = _TICK_COLUMNS if name == FIVE_HOUR else 5
    every = 1 if columns * unit_s / length_s >= room else 2
    # A week's labels are read at noon, where a change of the clocks cannot move the day.
    return [
        (at, time.strftime(form, time.localtime(at + 43200 * (name != FIVE_HOUR)))) for at in times[::every]
    ]
