"""Reads a CSV file, as a program writes it or a spreadsheet saves it."""

import csv
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from paced import times
from paced.store.lines import check_yield
from paced.store.lines import read as read_lines

MAX_TITLE_LINES = 100
EARLIEST_AT, LATEST_AT = 1e9, 1e10  # 2001 to 2286; a thousand times as much is milliseconds

_DELIMITERS = ",;\t|"
_UNKNOWN = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_ROUNDED_TIME = re.compile(r"\d([.,]\d{0,8})?[eE]\+?\d+")


Parsers = Mapping[str, Callable[[str], Any]]  # by column; each raises ValueError with advice


class TableError(ValueError):
    """The file cannot be read. The message gives the line and the cause."""


def read(
    file: IO[bytes],
    parsers_for: Callable[[str], Parsers],
    required: tuple[str, ...],
    aliases: Mapping[str, str] = {},
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each data row with its line number. The parsers may depend on the delimiter. An unknown value is None."""
    # Only session names and ignored columns can hold other than ASCII, and they need only stay distinct.
    lines = read_lines(file, "surrogateescape")
    header_line, delimiter, header = _find_header(lines, required, aliases)
    parsers = parsers_for(delimiter)
    if twice := [name for name in parsers if header.count(name) > 1]:
        raise TableError(f"line {header_line}: two columns are named {twice[0]}; rename one")
    places = [(name, header.index(name) if name in header else None) for name in parsers]
    good = bad = first_bad_line = 0
    for line, cells in _records(lines, delimiter, header_line):
        if any(cells[len(header) :]):
            raise TableError(
                f"line {line} has {len(cells)} values, but the header has {len(header)}; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        values = {}
        for name, place in places:
            cell = cells[place] if place is not None and place < len(cells) else ""
            try:
                values[name] = None if cell.lower() in _UNKNOWN else parsers[name](cell)
            except ValueError as error:
                if _columns(cells, aliases) == header:  # files were joined end to end
                    break
                raise TableError(f"line {line}: {name} is {cell[:40]!r}; {error}") from None
        else:
            yield line, values
        if all(values.get(name) is not None for name in required):
            good += 1
        else:
            bad, first_bad_line = bad + 1, first_bad_line or line
            check_yield(good, bad, f"line {first_bad_line}")


def _find_header(
    lines: Iterator[str], required: tuple[str, ...], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """Read past any title, to the header. Gives its line number, its delimiter and its columns."""
    nearest: tuple[int, list[str]] = (0, list(required))
    for line, text in zip(range(1, MAX_TITLE_LINES + 1), lines, strict=False):
        for delimiter in _DELIMITERS:
            header = _columns(
                next(csv.reader([text[:10_000]], delimiter=delimiter, skipinitialspace=True)), aliases
            )
            missing = [name for name in required if name not in header]
            if not missing:
                return line, delimiter, header
            if len(missing) < len(nearest[1]):
                nearest = (line, missing)
    if nearest[0]:
        raise TableError(f"line {nearest[0]}: the header has no column named {' or '.join(nearest[1])}")
    raise TableError(f"line 1: found no header; save it as UTF-8 CSV that begins {','.join(required)}")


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
        raise TableError(f"line {line}: {error}; check its quotes") from None


def spelling(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip(" \t\xa0\ufeff#%()").lower())


def _columns(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    """An alias counts only where the column's own name is absent."""
    keys = [spelling(cell) for cell in cells]
    return [key if aliases.get(key, key) in keys else aliases[key] for key in keys]


def number(cell: str, advice: str) -> float:
    """A lone comma or point is a decimal mark. Marks that can only be grouping thousands are dropped."""
    text = cell.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        if not (grouped := _GROUPED.fullmatch(cell)):
            raise ValueError(advice)
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    if not math.isfinite(number := float(text)):
        raise ValueError(advice)
    return number


def count(cell: str) -> float:
    """A whole number that is not negative, so that any mark before three last digits groups thousands."""
    found = number(re.sub(r"^(\d{1,3})[,.](\d{3})$", r"\1\2", cell), "use a whole number, such as 1200")
    if found < 0:
        raise ValueError("it cannot be negative")
    return found


def instant(cell: str) -> float:
    advice = "use epoch seconds, or a time with its zone, such as 2026-01-31T09:00:00Z"
    if _ROUNDED_TIME.fullmatch(cell):
        raise ValueError(
            "a spreadsheet has rounded it; format the column as a plain number and save it again"
        )
    try:
        at = times.instant(cell if ":" in cell else number(cell, advice), None)
    except times.NoZoneError as error:
        raise ValueError(f"{error}; {advice}") from None
    except ValueError:
        raise ValueError(advice) from None
    if not EARLIEST_AT <= at < LATEST_AT:
        raise ValueError(advice)
    return at
