"""Wraps sentences at the terminal's width, and never breaks a command, so that it can be pasted."""

import re
from collections.abc import Iterable
from itertools import chain

from paced.words.text import display_width, inert, printable, shorten

LEAST_COLUMNS, UNLIMITED = 20, 1_000_000
# A command stands in backticks, or ends the sentence after a colon.
_PIECE = r"(?P<command>\S*`[^`]*`\S*|(?<=: )(?:paced|git|claude|loginctl) .*)|\S+"


def wrap(text: str, width: int, indent: str = "", later: str | None = None) -> list[str]:
    """One paragraph. `later` is the indent of the lines after the first."""
    text, later = printable(text), indent if later is None else later
    if display_width(indent + text) <= width:
        return [indent + text]
    room = max(LEAST_COLUMNS, width - len(later))
    found = re.finditer(_PIECE, text)
    lines = _filled(
        ([each[0]] if each["command"] or "/" in each[0] else _split(each[0], room) for each in found), room
    )
    return [(later if index else indent) + line for index, line in enumerate(lines)]


def facts(parts: list[str], width: int, indent: str, later: str) -> list[str]:
    """Short phrases with dots between them. A line ends between two phrases, if it can."""
    lines = [""]
    for part in filter(None, map(printable, parts)):
        if lines[-1] and display_width(f"{later if lines[1:] else indent}{lines[-1]} · {part}") > width:
            lines.append("")
        lines[-1] += f" · {part}" if lines[-1] else part
    return [
        each
        for n, line in enumerate(lines)
        if line
        for each in wrap(line, width, later if n else indent, later)
    ]


def paragraphs(texts: list[str], width: int) -> list[str]:
    return [line for text in texts for line in wrap(text, width)]


def quote(text: str, width: int, indent: str) -> list[str]:
    """Someone else's text, whole and with its own lines. A bar marks each, so that none can pass for paced's."""
    lines = []
    for line in (inert(each).expandtabs(4).rstrip() for each in text.split("\n")):
        if display_width(f"{indent}│ {line}") <= width:
            lines.append(f"{indent}│ {line}".rstrip())
        else:
            margin = f"{indent}│ " + " " * min(len(line) - len(line.lstrip()), width // 4)
            room = max(LEAST_COLUMNS, width - len(margin))
            lines += [margin + each for each in _filled((_split(word, room) for word in line.split()), room)]
    return lines


def _filled(words: Iterable[list[str]], room: int) -> list[str]:
    lines: list[list[str]] = [[]]
    used = -1  # the first piece of a line has no space before it
    for piece in filter(None, chain.from_iterable(words)):
        needed = 1 + display_width(piece)
        if lines[-1] and used + needed > room:
            lines.append([])
            used = -1
        lines[-1].append(piece)
        used += needed
    return [" ".join(line) for line in lines]


def _split(word: str, room: int) -> list[str]:
    """A word that is longer than a line, as a sentence of Chinese is, in pieces."""
    pieces = []
    while 2 * len(word) > room and display_width(word[: 4 * room]) > room:
        pieces.append(shorten(word[: 4 * room], room)[:-1] or word[0])
        word = word[len(pieces[-1]) :]
    return [*pieces, word]
