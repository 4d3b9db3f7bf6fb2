"""Rows as aligned lines of one line each, which give up whole columns before they cut a figure."""

from collections.abc import Mapping, Sequence

from paced.words.text import display_width, printable, shorten

Cell = str | tuple[str, str]  # text, or text and its style

GAP = 2
MAX_NAME_COLUMNS = 32


def fit(
    rows: Sequence[Sequence[Cell]],
    width: int,
    right: Sequence[int] = (),
    elastic: Mapping[int, int] = {},
    optional: Sequence[int] = (),
) -> list[list[tuple[str, str]]]:
    """Each row's cells, padded, with their styles.

    `elastic` columns may be cut down to the width given; `optional` ones go, in that order.
    Every cell is made printable here, and none is read as markup.
    """
    cells = [
        [(printable(c), "") if isinstance(c, str) else (printable(c[0]), c[1]) for c in row] for row in rows
    ]
    natural = [max(display_width(text) for text, _ in column) for column in zip(*cells, strict=True)]
    widths = {index: min(size, elastic.get(index, size)) for index, size in enumerate(natural) if size}

    def spare() -> int:
        return width - sum(widths.values()) - GAP * (len(widths) - 1)

    for index in (*optional, *reversed(list(elastic))):
        if spare() < 0:
            widths.pop(index, None)
    stretching = [index for index in elastic if index in widths]
    for index in stretching:
        most = natural[index] if index == len(natural) - 1 else min(natural[index], MAX_NAME_COLUMNS)
        widths[index] = min(most, widths[index] + max(0, spare()))

    def padded(index: int, text: str) -> str:
        text = shorten(text, widths[index])
        padding = " " * (widths[index] - display_width(text))
        return padding + text if index in right else text + padding

    return [[(padded(index, row[index][0]), row[index][1]) for index in widths] for row in cells]


def plain(fitted: list[list[tuple[str, str]]]) -> list[str]:
    return [(" " * GAP).join(text for text, _ in row).rstrip() for row in fitted]
