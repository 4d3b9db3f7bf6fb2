"""Reads a trace: a CSV file of readings."""

import re
from functools import partial
from typing import IO, NamedTuple

from paced.core.windows import FIVE_HOUR, KINDS, SEVEN_DAY, WindowName
from paced.replay import table
from paced.replay.table import TableError, number, spelling

_REQUIRED = ("t", "window", "used", "resets_at")
_COLUMN_ALIASES = {"time": "t", "timestamp": "t", "used_pct": "used", "cost": "cost_usd"}
_WINDOWS = {spelt: name for name, kind in KINDS.items() for spelt in (name, kind.short)}


class Row(NamedTuple):
    """None is unknown. Whether a value is believable is for the core to say."""

    t: float | None
    window: WindowName | None
    used: float | None
    resets_at: float | None
    session: str | None
    cost_usd: float | None


def read_trace(file: IO[bytes]) -> list[Row]:
    """Every data row, in the file's order."""
    rows = []
    for line, values in table.read(file, _parsers, _REQUIRED, _COLUMN_ALIASES):
        if values["t"] is None and values["window"] is None:
            raise TableError(f"line {line} has neither a time nor a window; remove it, or fill them in")
        rows.append(Row(**values))
    return rows


def _parsers(delimiter: str) -> table.Parsers:
    return {
        "t": table.instant,
        "window": _window,
        "used": _percent,
        "resets_at": table.instant,
        "session": str,
        "cost_usd": partial(_dollars, decimal_comma=delimiter == ";"),
    }


def _window(cell: str) -> WindowName:
    if name := _WINDOWS.get(cell) or _WINDOWS.get(spelling(cell)):
        return name
    raise ValueError(f"use {FIVE_HOUR} or {SEVEN_DAY}")


def _percent(cell: str) -> float:
    return number(cell.removesuffix("%").rstrip(), "use a percentage, such as 42")


def _dollars(cell: str, decimal_comma: bool) -> float:
    cell = cell.strip("$ \xa0")
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError("that comma could mark thousands or decimals; use a point, or no mark")
    return number(cell, "use dollars, such as 1.25")
