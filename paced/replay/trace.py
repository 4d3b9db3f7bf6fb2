"""Reading a trace: a CSV of readings, as a program writes it or a spreadsheet saves it."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from paced import times
from paced.core.window import FIVE_HOUR, LENGTH_S, SEVEN_DAY, WindowName
from paced.store.lines import check_yield
from paced.store.lines import read as read_lines

MAX_TITLE_LINES = 100
EARLIEST_AT, LATEST_AT = 1e9, 1e10  # 2001 to 2286; a thousand times as much is milliseconds

_DELIMITERS = ",;\t|"
_REQUIRED = ("t", "window", "used", "resets_at")
_COLUMN_ALIASES = {"time": "t", "timestamp": "t", "used_pct": "used", "cost": "cost_usd"}
_WINDOWS: dict[str, WindowName] = {name: name for name in LENGTH_S} | {"5h": FIVE_HOUR, "7d": SEVEN_DAY}
_UNKNOWN = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_ROUNDED_TIME = re.compile(r"\d([.,]\d{0,8})?[eE]\+?\d+")


class TraceError(ValueError):
    """The file cannot be read as a trace. The message gives the line and the cause."""


class Row(NamedTuple):
    """None is unknown. Whether a value is believable is for the core to say."""

    t: float | None
    window: WindowName | None
    used: float | None
    resets_at: float | None
    session: str | None
    cost_usd: float | None


def read_trace(file: IO[bytes]) -> list[Row]:
    """Every data row, in the file's order. Raises TraceError or LimitError."""
    # Only session names and ignored columns can hold other than ASCII, and they need only stay distinct.
    lines = read_lines(file, "surrogateescape")
    header_line, delimiter, header = _find_header(lines)
    parsers: dict[str, Callable[[str], Any]] = {
        "t": _time,
        "window": _window,
        "used": _percent,
        "resets_at": _time,
        "session": str,
        "cost_usd": partial(_dollars, decimal_comma=delimiter == ";"),
    }
    places = [(name, header.index(name) if name in header else None) for name in Row._fields]
    rows = []
    good = bad = first_bad_line = 0
    for line, cells in _records(lines, delimiter, header_line):
        if any(cells[len(header) :]):
            raise TraceError(
                f"line {line} has {len(cells)} values, but the header has {len(header)}; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        values = []
        for name, place in places:
            cell = cells[place] if place is not None and place < len(cells) else ""
            try:
                values.append(None if cell.lower() in _UNKNOWN else parsers[name](cell))
            except ValueError as error:
                if _columns(cells) == header:  # files were joined end to end
                    break
                raise TraceError(f"line {line}: {name} is {cell[:40]!r}; {error}") from None
        else:
            if values[:2] == [None, None]:
                raise TraceError(f"line {line} has neither a time nor a window; remove it, or fill them in")
            rows.append(Row(*values))
        if len(values) >= len(_REQUIRED) and None not in values[: len(_REQUIRED)]:
            good += 1
        else:
            bad, first_bad_line = bad + 1, first_bad_line or line
            check_yield(good, bad, f"line {first_bad_line}")
    return rows


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Read past any title, to the header. Gives its line number, its delimiter and its columns."""
    nearest: tuple[int, list[str]] = (0, list(_REQUIRED))
    for line, text in zip(range(1, MAX_TITLE_LINES + 1), lines, strict=False):
        for delimiter in _DELIMITERS:
            header = _columns(next(csv.reader([text[:10_000]], delimiter=delimiter, skipinitialspace=True)))
            missing = [name for name in _REQUIRED if name not in header]
            if not missing:
                if twice := [name for name in Row._fields if header.count(name) > 1]:
                    raise TraceError(f"line {line}: two columns are named {twice[0]}; rename one")
                return line, delimiter, header
            if len(missing) < len(nearest[1]):
                nearest = (line, missing)
    if nearest[0]:
        raise TraceError(f"line {nearest[0]}: the header has no column named {' or '.join(nearest[1])}")
    raise TraceError(f"line 1: found no header; save it as UTF-8 CSV that begins {','.join(Row._fields)}")


def _records(lines: Iterator[str], delimiter: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither empty nor a comment, with the line on which it begins."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not cells[0].startswith("# "):
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise TraceError(f"line {line}: {error}; check its quotes") from None


def _key(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip(" \t\xa0\ufeff#%()").lower())


def _columns(cells: list[str]) -> list[str]:
    """An alias counts only where the column's own name is absent."""
    keys = [_key(cell) for cell in cells]
    return [key if _COLUMN_ALIASES.get(key, key) in keys else _COLUMN_ALIASES[key] for key in keys]


def _window(cell: str) -> WindowName:
    if name := _WINDOWS.get(cell) or _WINDOWS.get(_key(cell)):
        return name
    raise ValueError(f"use {FIVE_HOUR} or {SEVEN_DAY}")


def _number(cell: str, advice: str) -> float:
    """A lone comma or point is a decimal mark. Marks that can only be grouping thousands are dropped."""
    text = cell.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(cell)):
            raise ValueError(advice)
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    if not math.isfinite(number := float(text)):
        raise ValueError(advice)
    return number


def _percent(cell: str) -> float:
    return _number(cell.removesuffix("%").rstrip(), "use a percentage, such as 42")


def _dollars(cell: str, decimal_comma: bool) -> float:
    cell = cell.strip("$ \xa0")
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError("that comma could mark thousands or decimals; use a point, or no mark")
    return _number(cell, "use dollars, such as 1.25")


def _time(cell: str) -> float:
    advice = "use epoch seconds, or a time with its zone, such as 2026-01-31T09:00:00Z"
    if _ROUNDED_TIME.fullmatch(cell):
        raise ValueError(
            "a spreadsheet has rounded it; format the column as a plain number and save it again"
        )
    try:
        at = times.instant(cell if ":" in cell else _number(cell, advice), None)
    except times.NoZoneError as error:
        raise ValueError(f"{error}; {advice}") from None
    except ValueError:
        raise ValueError(advice) from None
    if not EARLIEST_AT <= at < LATEST_AT:
        raise ValueError(advice)
    return at
