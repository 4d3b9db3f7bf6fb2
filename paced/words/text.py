"""Other people's text, made safe for a terminal and measured in its columns."""

import re
from collections.abc import Iterator

ELLIPSIS = "…"

# These patterns take milliseconds to compile, so `re` does that when one is first needed.
_ESCAPE_SEQUENCE = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x90-\x9f]*(?:\x07|\x1b\\|\x9c)"  # titles and links
    r"|\x1b[!-/]*[0-~]"
)
# Controls other than whitespace, bidi controls, invisible padding and surrogates. Joiners, variation
# selectors and tags stay: emoji, Persian and the Indic scripts are spelt with them.
_UNPRINTABLE = (
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb]"
)

# wcwidth's tables would be a large share of the daemon's memory, so they load only for text that needs
# them. Each character here is a whole grapheme: Latin, Greek, Cyrillic, punctuation and box drawing take
# one column; CJK punctuation, kana, Han and Hangul take two.
_NARROW = r" -~\xa0-\xac\xae-\u02ff\u0370-\u0482\u1e00-\u1eff\u2010-\u2027\u2190-\u21ff\u2500-\u259f"
_WIDE = r"\u3000-\u3029\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff60"
_NOT_NARROW, _NEEDS_TABLES = f"[^{_NARROW}]", f"[^{_NARROW}{_WIDE}]"
_FIRST_WIDE = "\u3000"


def printable(text: str) -> str:
    """The text as one line that can do nothing to a terminal but appear on it."""
    return " ".join(_without_controls(text).split())


def inert(line: str) -> str:
    """The same for a line of a log, which keeps its spacing. Of one that was drawn over, the last is shown."""
    shown = _without_controls(line).rstrip("\r").rpartition("\r")[2]
    return re.sub(r"[\x0b\x0c\x1c-\x1f\x85]", " ", shown)


def _without_controls(text: str) -> str:
    if text.isprintable():  # every character that is taken out below fails this
        return text
    return re.sub(_UNPRINTABLE, "", re.sub(_ESCAPE_SEQUENCE, "", text))


def display_width(text: str) -> int:
    """The columns that printable text takes."""
    if text.isascii() or not re.search(_NOT_NARROW, text):
        return len(text)
    return sum(width for _, width in _graphemes(text))


def shorten(text: str, columns: int) -> str:
    """Printable text in at most this many columns, with an ellipsis where it was cut."""
    if columns <= 0:
        return ""
    if text.isascii():
        return text if len(text) <= columns else text[: columns - 1].rstrip() + ELLIPSIS
    used = kept = 0
    for grapheme, width in _graphemes(text):
        used += width
        if used > columns:
            return text[:kept].rstrip() + ELLIPSIS
        if used < columns:
            kept += len(grapheme)
    return text


def _graphemes(text: str) -> Iterator[tuple[str, int]]:
    if not re.search(_NEEDS_TABLES, text):
        return ((char, 1 if char < _FIRST_WIDE else 2) for char in text)
    from wcwidth import iter_graphemes, wcswidth

    return ((grapheme, max(0, wcswidth(grapheme))) for grapheme in iter_graphemes(text))
