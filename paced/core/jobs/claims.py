"""What the model says of its own work, read from its last message."""

import re

from paced.core.jobs.events import Claim

_CLAIMS: dict[str, Claim] = {
    "complete": "complete", "completed": "complete", "question": "question",
    "partial": "partial", "incomplete": "partial", "blocked": "partial", "failed": "partial",
}  # fmt: skip
_WORD = rf"[*_` ]*[:：][*_` ]*(?P<word>{'|'.join(_CLAIMS)})\b[*_`.]*"
# At the start of a line in any case and with any emphasis, or in capitals at the end of one.
_MARK = re.compile(
    rf"(?:^[^\w\n]*_*(?i:status)|[*_`]*\bSTATUS(?=\W+\w+\W*$))(?i:{_WORD})[ :—–-]*", re.MULTILINE
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`|https?://\S+", re.DOTALL)
_ASKS = re.compile(
    r"[?？؟][)*_]*(?:\s|$)|\bplease (?:confirm|clarify|advise|choose|specify|tell me|provide)\b"
    r"|\b(?:let me know|tell me) (?:which|whether|what|how)\b",
    re.IGNORECASE,
)
_ADMITS = re.compile(
    r"\b(?:still|keeps?) (?:fail|broken|red\b|crash|error|(?:do|does|is|are)(?: not|n['’]t) (?:pass|work|build|compil))"
    r"|\b(?:I|we)(?:['’]m| am| was| were| have)? (?:could ?n[o'’]t|can ?n?[o'’]t|unable|(?:not |wasn['’]t )able|failed"
    r"|gave up|ran out|stuck|blocked|did ?n[o'’]t (?:finish|manage|get))"
    r"|^(?:could ?n[o'’]t|can ?n?[o'’]t|unable to|failed to|gave up)"
    r"|\b(?:tests?|build|checks?) (?:(?:is|are) failing|(?:do|does)(?: not|n['’]t) pass|fail(?:s|ed)?(?:[.!]|$))"
    r"|\b(?:only )?partially (?:done|complete|implemented|fixed)",
    re.IGNORECASE | re.MULTILINE,
)
_DENIES = re.compile(r"\b(?:no|0|zero|none of the|previously|before|used to)\b[^.\n]*$", re.IGNORECASE)
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\(?\w[.)])\s")


def read(message: str) -> tuple[Claim | None, str]:
    """The claim, if it makes one, and the message without its mark."""
    if marks := list(_MARK.finditer(message)):
        mark = marks[-1]
        return _CLAIMS[mark["word"].lower()], (message[: mark.start()] + message[mark.end() :]).strip()
    prose = _CODE.sub("…", message)
    if _ASKS.search(_ending(prose)):
        return "question", message.strip()
    admits = any(not _DENIES.search(prose, 0, found.start()) for found in _ADMITS.finditer(prose))
    return "partial" if admits else None, message.strip()


def _ending(prose: str) -> str:
    """The last paragraph. If that is a list, it may be the choices of a question just before it."""
    paragraphs = [each for each in re.split(r"\n\s*\n", prose) if each.strip()]
    first = len(paragraphs) - 1
    while first > 0 and _LIST_ITEM.match(paragraphs[first]):
        first -= 1
    return "\n".join(paragraphs[max(0, first) :])
