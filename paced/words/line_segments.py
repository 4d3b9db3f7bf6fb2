"""How each segment of the status line reads in each tier."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from paced.core.config import Config
from paced.words.line_view import Gauge, LineView
from paced.words.text import display_width, printable, shorten

Tier = Literal["full", "compact", "minimal"]
Name = Literal["topic", "five_hour", "seven_day", "pacing", "context", "model"]

YELLOW_FROM_PCT = 70
RED_FROM_PCT = 90
COMPACT_BAR_CELLS = 4
MAX_TEXT_CHARS = 2000  # of a title or name, before it is cleaned
MAX_NAME_COLUMNS = 32  # of a model, an effort or a budget

_DIM, _RED, _GREEN, _YELLOW, _CYAN, _ALERT = "2", "31", "32", "33", "36", "1;35"
_VERDICT_STYLES = {"GO": _GREEN, "PACE": _YELLOW, "STOP": _RED}
_SHORT_EFFORTS = {"low": "lo", "medium": "med", "high": "hi", "xhigh": "xhi"}
_MODEL_NOTE = re.compile(r"\(.*\)$| ")  # as in "Opus 5.5 (1M context)"
# Chinese and Japanese read as well without spaces. Korean does not.
_HAN_OR_KANA = r"[\u3001-\u30ff\u3400-\u9fff]"
_SPARE_SPACE = re.compile(f"(?<={_HAN_OR_KANA}) | (?={_HAN_OR_KANA})")


class Labels(NamedTuple):
    left: str
    bar_left: str
    elapsed: str
    held: str
    reserve: str
    working: str
    offline: str
    agents: str


_LABELS = {
    "en": Labels("{} left", "{}", "t{}%", "HELD", "reserve", "{} working", "offline", "agents {}"),
    "zh": Labels("剩{}", "剩{}", "時{}%", "暫停", "保留額度", "{}個執行中", "離線", "代理{}"),
}


class Piece(NamedTuple):
    """Text that may hold colour codes, and the columns it takes. No width means nothing to show."""

    text: str = ""
    width: int = 0


def join(separator: Piece, *pieces: Piece) -> Piece:
    texts, width = [], 0
    for piece in pieces:
        if piece.width:
            texts.append(piece.text)
            width += piece.width + separator.width
    return Piece(separator.text.join(texts), width - separator.width) if texts else _NOTHING


_NOTHING, _SPACE, _DOT = Piece(), Piece(" ", 1), Piece("·", 1)


class Segments:
    """Draws one view's segments, each once, as the layout asks for them."""

    def __init__(self, view: LineView, config: Config, colour: bool) -> None:
        self._view = view
        self._config = config
        self._colour = colour
        self._labels = _LABELS[config.labels]
        self._drawn: dict[tuple[Name, Tier], Piece] = {}

    def get(self, name: Name, tier: Tier, topic_columns: int) -> Piece:
        if name == "topic":
            topic = self._view.topic if self._config.topic else None
            return self._paint(_topic(topic[:MAX_TEXT_CHARS], topic_columns), _CYAN) if topic else _NOTHING
        if (name, tier) not in self._drawn:
            self._drawn[name, tier] = self._draw(name, tier)
        return self._drawn[name, tier]

    def separator(self, tier: Tier) -> Piece:
        return self._paint(Piece(" │ ", 3) if tier == "full" else Piece("│", 1), _DIM)

    def badge(self) -> Piece:
        state = self._hold() if self._view.held else self._word(self._labels.reserve, _RED)
        return join(_SPACE, self._word("paced:", _DIM), state)

    def _draw(self, name: Name, tier: Tier) -> Piece:
        if name == "five_hour":
            return self._window("5h", self._view.five_hour, tier)
        if name == "seven_day":
            return self._weeks(tier)
        if name == "pacing":
            return self._pacing(tier)
        return self._context(tier) if name == "context" else self._model(tier)

    def _weeks(self, tier: Tier) -> Piece:
        weeks = [each for each in (("7d", self._view.seven_day), self._view.model_week) if each and each[1]]
        if tier == "minimal":
            weeks = sorted(weeks, key=lambda each: each[1].used_pct if each[1] else 0)[-1:]
        return join(self.separator(tier), *(self._window(label, gauge, tier) for label, gauge in weeks))

    def _window(self, label: str, gauge: Gauge | None, tier: Tier) -> Piece:
        if gauge is None:
            return _NOTHING
        bars = self._config.display == "bar"
        if tier == "minimal" or not bars:
            usage = self._meter(label, gauge, 0, " ")
        elif tier == "compact":
            usage = self._meter(label, gauge, min(COMPACT_BAR_CELLS, self._config.bar_width), "")
        else:
            usage = self._meter(label, gauge, self._config.bar_width, " ", gauge.elapsed_pct)
        if tier == "full" and not bars and gauge.elapsed_pct is not None:
            elapsed = self._labels.elapsed.format(_whole_pct(gauge.elapsed_pct))
            usage = join(_SPACE, usage, self._word(elapsed, _DIM))
        if tier == "minimal" or gauge.left_s is None:
            return usage
        wording = self._labels.left if tier == "full" and not bars else self._labels.bar_left
        return join(_DOT, usage, self._word(wording.format(_duration(gauge.left_s)), _DIM))

    def _context(self, tier: Tier) -> Piece:
        if not self._config.context or self._view.context_pct is None:
            return _NOTHING
        cells = self._config.bar_width if tier == "full" and self._config.display == "bar" else 0
        return self._meter("Ctx", Gauge(self._view.context_pct), cells, " ")

    def _meter(
        self, label: str, gauge: Gauge, cells: int, gap: str, marker_pct: float | None = None
    ) -> Piece:
        pct = _whole_pct(gauge.used_pct)
        text = f"~{pct}%" if gauge.stale else f"{pct}%"
        if cells:
            text = _bar(gauge.used_pct, cells, marker_pct) + gap + text
        style = _RED if pct >= RED_FROM_PCT else _YELLOW if pct >= YELLOW_FROM_PCT else _GREEN
        meter = self._paint(Piece(text, len(text)), f"{_DIM};{style}" if gauge.stale else style)
        return Piece(label + gap + meter.text, len(label + gap) + meter.width)

    def _pacing(self, tier: Tier) -> Piece:
        view, labels = self._view, self._labels
        pieces = []
        if view.verdict in _VERDICT_STYLES:
            pieces.append(self._word(view.verdict, _VERDICT_STYLES[view.verdict]))
        if tier == "minimal":
            return self._word(labels.held, _ALERT) if view.held else join(_DOT, *pieces)
        if view.held:
            pieces.append(self._hold())
        elif view.in_reserve:
            pieces.append(self._word(labels.reserve, _RED))
        if view.working:
            pieces.append(self._word((labels.working if tier == "full" else "×{}").format(view.working)))
        if view.agents_pct is not None:
            pieces.append(self._word(labels.agents.format(f"{view.agents_pct:.0f}")))
        if view.budget:
            pieces.append(self._word(_name(view.budget)))
        if view.offline:
            pieces.append(self._word(labels.offline, _YELLOW))
        return join(_DOT, *pieces)

    def _hold(self) -> Piece:
        left_s = self._view.held_for_s
        return self._word(self._labels.held + ("" if left_s is None else f" {_duration(left_s)}"), _ALERT)

    def _model(self, tier: Tier) -> Piece:
        if not self._config.model:
            return _NOTHING
        model, effort = _name(self._view.model or ""), _name(self._view.effort or "")
        if tier != "full":
            model, effort = _MODEL_NOTE.sub("", model), _SHORT_EFFORTS.get(effort, effort)
        return join(_DOT, self._word(model), self._word(effort, _DIM))

    def _word(self, text: str, style: str = "") -> Piece:
        return self._paint(Piece(text, display_width(text)), style)

    def _paint(self, piece: Piece, style: str) -> Piece:
        return Piece(f"\x1b[{style}m{piece.text}\x1b[0m", piece.width) if self._colour and style else piece


@lru_cache(maxsize=128)
def _topic(title: str, columns: int) -> Piece:
    text = shorten(_SPARE_SPACE.sub("", printable(title)), columns)
    return Piece(text, display_width(text))


def _name(text: str) -> str:
    return shorten(printable(text[:MAX_TEXT_CHARS]), MAX_NAME_COLUMNS)


def _whole_pct(pct: float) -> int:
    """Rounded, except that 100 means full."""
    return 100 if pct >= 100 else min(99, _share(pct, 100))


def _share(pct: float, parts: int) -> int:
    return int(min(max(pct, 0), 100) * parts / 100 + 0.5)


def _bar(used_pct: float, cells: int, marker_pct: float | None) -> str:
    bar = ("▓" * _share(used_pct, cells)).ljust(cells, "░")
    if marker_pct is None:
        return bar
    # The marker stands between cells, so that it hides none of the fill.
    at = _share(marker_pct, cells)
    return f"{bar[:at]}┃{bar[at:]}"


def _duration(seconds: float) -> str:
    hours, minutes = divmod(int(max(seconds, 0) // 60), 60)
    if hours >= 24:
        return f"{hours // 24}d{hours % 24}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m" if minutes else "<1m"
