"""Reads the lines of a data file that a user has named, in time and memory that its useful lines justify."""

import io
from collections.abc import Iterator
from typing import IO

MAX_BYTES = 200_000_000
MAX_LINE_CHARS = 1_000_000
MAX_SPARE_EMPTY_LINES = 1_100_000  # a spreadsheet may save each of its 1,048,576 rows
MAX_SPARE_BAD_LINES = 10_000
_FILLER = ' \t\n\xa0,;|"'


class LimitError(ValueError):
    """The message says which limit the file is past, and what to do."""


def read(file: IO[bytes], errors: str) -> Iterator[str]:
    """Every line of UTF-8 text. `errors` is as for `bytes.decode`."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise LimitError(f"it is over {MAX_BYTES // 1_000_000} MB; split it by date")
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors)
    count = empty = 0
    while line := text.readline(MAX_LINE_CHARS + 1):
        count += 1
        if len(line) > MAX_LINE_CHARS:
            raise LimitError(
                f"line {count} is over {MAX_LINE_CHARS:,} characters long; put one reading on a line"
            )
        if line.strip().strip(_FILLER)[:1] in ("", "#"):
            empty += 1
            if empty > MAX_SPARE_EMPTY_LINES + count - empty:
                raise LimitError(
                    f"{empty:,} of its first {count:,} lines are empty or comments; remove those"
                )
        yield line


def check_yield(good: int, bad: int, first_problem: str) -> None:
    """Give up on a file that is mostly bad lines, since each costs as much to read as a long and good one."""
    if bad > MAX_SPARE_BAD_LINES + good:
        raise LimitError(
            f"{bad:,} of its first {good + bad:,} lines hold no reading, so it may be the wrong file. "
            f"The first is {first_problem}"
        )
