"""The status line: which segments go on which row, in which tier, for the room there is.

A row gives up detail in steps: a shorter topic, the compact tier, the minimal tier, then whole segments.
A figure is never cut, since what is left of it would read as another figure.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from paced.core.config import Config, parse_config
from paced.words.line_segments import Name, Piece, Segments, Tier, join
from paced.words.line_view import Gauge, LineView

__all__ = ["Gauge", "LineView", "badge", "demo", "render"]

SHORT_TOPIC_COLUMNS = 10

_TIERS: tuple[Tier, ...] = ("full", "compact", "minimal")
_ONE_ROW: tuple[Name, ...] = ("topic", "five_hour", "seven_day", "pacing", "context", "model")
_TWO_ROWS: tuple[tuple[tuple[Name, ...], ...], ...] = (
    (("topic", "five_hour", "seven_day"), ("pacing", "context", "model")),
    (("topic", "five_hour", "pacing"), ("seven_day", "context", "model")),
)


def render(view: LineView, config: Config, columns: int | None, colour: bool) -> str:
    """One row, or two joined by a newline. `config.width` overrides `columns`; with neither, it is full."""
    columns = config.width or columns
    room = math.inf if columns is None else max(0, columns - config.margin)
    layout = _Layout(view, config, Segments(view, config, colour), room)
    if config.tier != "auto" or config.wrap == "never":
        return layout.fit(_ONE_ROW)[1].text
    if row := layout.in_tier(_ONE_ROW, "full"):
        return row.text
    return "\n".join(row.text for row in layout.two_rows() if row.width)


def badge(view: LineView, config: Config, colour: bool) -> str:
    """What goes beside a user's own status line: nothing, unless held or in the reserve."""
    if config.badge and (view.held or view.in_reserve):
        return Segments(view, config, colour).badge().text
    return ""


class _Layout:
    def __init__(self, view: LineView, config: Config, segments: Segments, room: float) -> None:
        self._view = view
        self._config = config
        self._segments = segments
        self._room = room

    def two_rows(self) -> list[Piece]:
        """The first way of splitting the line that loses least."""
        splits = []
        for split in _TWO_ROWS:
            fitted = [self.fit(names) for names in split]
            splits.append((sum(loss for loss, _ in fitted), [row for _, row in fitted]))
            if splits[-1][0] == 0:
                break
        return min(splits, key=lambda split: split[0])[1]

    def fit(self, names: Sequence[Name]) -> tuple[int, Piece]:
        """The fullest row that fits, after the number of steps that it gave up."""
        steps = list(self._steps(names))
        for loss, (kept, tier) in enumerate(steps):
            if row := self.in_tier(kept, tier):
                return loss, row
        return len(steps), Piece()

    def in_tier(self, names: Sequence[Name], tier: Tier) -> Piece | None:
        """The row if it fits, its topic shortened no more than it must be."""
        shortest = min(SHORT_TOPIC_COLUMNS, self._config.topic_chars)
        separator = self._segments.separator(tier)
        rest = join(separator, *(self._segments.get(name, tier, 0) for name in names if name != "topic"))
        if "topic" in names:
            spare = self._room - (rest.width + separator.width if rest.width else 0)
            columns = int(max(shortest, min(spare, self._config.topic_chars)))
            rest = join(separator, self._segments.get("topic", tier, columns), rest)
        return rest if rest.width <= self._room else None

    def _steps(self, names: Sequence[Name]) -> Iterator[tuple[Sequence[Name], Tier]]:
        pinned = self._config.tier
        tiers = _TIERS if pinned == "auto" else (pinned,)
        for tier in tiers:
            yield names, tier
        shown = [name for name in self._least_needed_first() if name in names and self._has(name)]
        for dropped in range(1, len(shown)):
            yield [name for name in names if name in shown[dropped:]], tiers[-1]
        yield shown[-1:], "minimal"

    def _has(self, name: Name) -> bool:
        return self._segments.get(name, "full", self._config.topic_chars).width > 0

    def _least_needed_first(self) -> tuple[Name, ...]:
        five_hour, seven_day = self._view.five_hour, self._view.seven_day
        week_is_fuller = seven_day and (not five_hour or seven_day.used_pct > five_hour.used_pct)
        emptier: Name = "five_hour" if week_is_fuller else "seven_day"
        fuller: Name = "seven_day" if week_is_fuller else "five_hour"
        if self._view.held:
            return "model", "topic", "context", emptier, fuller, "pacing"
        return "model", "topic", "context", "pacing", emptier, fuller


def demo(config: Config, colour: bool) -> str:
    """Sample figures at several widths, in both displays, then a hold and its badge."""
    working = LineView(
        topic="Migrate billing jobs",
        five_hour=Gauge(42, 56, 7980),
        seven_day=Gauge(71, 56, 266_400),
        context_pct=34,
        model="Sonnet 5.6",
        effort="high",
        verdict="GO",
        working=3,
    )
    held = replace(
        working, five_hour=Gauge(90, 76, 4320), verdict="PACE", held=True, held_for_s=4320, working=1
    )
    bars, numbers = (parse_config({"display": each}, config) for each in ("bar", "number"))
    samples = [
        (f"{shown.display}s, {columns} columns", render(working, shown, columns, colour))
        for shown in (bars, numbers)
        for columns in ([config.width] if config.width else [140, 80, 60, 40])
    ]
    samples.append((f"held, {config.width or 80} columns", render(held, config, 80, colour)))
    samples.append(("held, beside your own status line", badge(held, config, colour)))
    return "\n\n".join(f"{title}:\n{sample}" for title, sample in samples if sample)
