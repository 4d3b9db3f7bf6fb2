"""Aligned rows, with their styles."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from paced.words.columns import GAP, fit
from paced.words.columns import Cell as Cell


def lay_out(
    rows: Sequence[Sequence[Cell]],
    width: int,
    right: Sequence[int] = (),
    elastic: Mapping[int, int] = {},
    optional: Sequence[int] = (),
) -> list[Text]:
    lines = []
    for row in fit(rows, width, right, elastic, optional):
        line = Text(no_wrap=True, overflow="ellipsis")
        for text, style in row:
            line.append(text, style).append(" " * GAP)
        line.rstrip()
        lines.append(line)
    return lines
