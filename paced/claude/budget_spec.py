"""Budgets as people type them."""

import re
import unicodedata

from paced.core.events import BudgetSpec
from paced.core.windows import FIVE_HOUR, SEVEN_DAY

FORMS = "Write $3, 10% 5h, 5% week, or 5h or week for what that window has left."
MAX_USD = 1_000_000

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+,\d{1,2}(?!\d)|\d*\.\d+|\d+)"
_FIVE_HOUR = r"(?:5|five)[ _-]?h(?:(?:ou)?r(?:s|ly)?)?"
_WEEK = r"(?:week(?:ly)?|wk|(?:7|seven)[ _-]?d(?:ays?)?)"
# Only as the last word: in `5h limit the retries` it starts the task.
_WINDOW = rf"(?:(?P<hours>{_FIVE_HOUR})|{_WEEK})(?: +(?:window|limit)$)?"
_END = r"(?:\s+|$)"
_DOLLARS = re.compile(
    rf"(?:(?:us)?\$|usd) *(?P<a>{_NUMBER})(?: *usd)?{_END}|(?P<b>{_NUMBER}) *(?:\$|usd|dollars?){_END}", re.I
)
_SHARE = re.compile(
    rf"(?P<pct>{_NUMBER}) *(?:%|percent|pts?|points?) *(?:(?:of|per|/) *(?:(?:the|my) +)?)?{_WINDOW}{_END}",
    re.I,
)
_SHARE_REVERSED = re.compile(rf"{_WINDOW} +(?P<pct>{_NUMBER}) *%{_END}", re.I)
_REST = re.compile(rf"{_WINDOW}{_END}", re.I)
_SECOND_AMOUNT = re.compile(r"\$ *\d|[\d.,]+ *[$%]")


def split(text: str) -> tuple[BudgetSpec, str]:
    """The budget that this text starts with, and the task after it. Raises ValueError, showing the forms."""
    text = text.strip()
    # Character by character, so that positions still hold in the task, which stays as it was typed.
    plain = "".join(
        wide if len(wide := unicodedata.normalize("NFKC", char)) == 1 else char for char in text[:80]
    )
    if found := _DOLLARS.match(plain):
        spec = BudgetSpec(None, _amount(found["a"] or found["b"], MAX_USD))
    elif found := _SHARE.match(plain) or _SHARE_REVERSED.match(plain):
        spec = BudgetSpec(FIVE_HOUR if found["hours"] else SEVEN_DAY, _amount(found["pct"], 100))
    elif found := _REST.match(plain):
        spec = BudgetSpec(FIVE_HOUR if found["hours"] else SEVEN_DAY, None)
    else:
        raise ValueError(f"{text[:40]!r} {_fault(plain)}. {FORMS}")
    if _SECOND_AMOUNT.match(plain, found.end()):
        raise ValueError(f"{text[:40]!r} names two amounts. {FORMS}")
    return spec, text[found.end() :].strip()


def parse(text: str) -> BudgetSpec:
    spec, rest = split(text)
    if rest:
        raise ValueError(f"{text.strip()[:40]!r} has more in it than a budget. {FORMS}")
    return spec


def parse_or_off(text: str) -> BudgetSpec | None:
    return None if text.strip().lower() == "off" else parse(text)


def _fault(text: str) -> str:
    if re.match(rf"{_NUMBER} *%", text):
        return "does not say which window"
    if re.match(rf"{_NUMBER}{_END}", text):
        return "has no unit (in a shell, quote a dollar sign: '$3')"
    if text in ("", "--"):  # what is left when a shell has expanded $3
        return "is not a budget (in a shell, quote a dollar sign: '$3')"
    return "is not a budget"


def _amount(text: str, most: float) -> float:
    if re.fullmatch(r"\d{1,3},\d{3}", text):
        raise ValueError(f"{text} could be {text.replace(',', '')} or {text.replace(',', '.')}. {FORMS}")
    amount = float(text.replace(",", ".") if re.fullmatch(r"\d+,\d{1,2}", text) else text.replace(",", ""))
    if not 0 < amount <= most:
        raise ValueError(f"{text} is not above 0 and at most {most:,}. {FORMS}")
    return amount
