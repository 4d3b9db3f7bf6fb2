"""Recognises the usual forms of a credential in text that is about to be stored."""

import os
import re
from collections.abc import Iterable

MIN_SECRET_CHARS = 12  # a shorter value of a variable is too likely to be an ordinary word

_NAME = r"(?:\w*_)?(?:TOKEN|SECRET|PASSW(?:OR)?D|API_?KEY|(?:ACCESS|SECRET|PRIVATE)_KEY)"
_VALUE = r"""["']?(?P<value>[^\s"'$`<{(/~\\][^\s"']*)"""
# These are a credential wherever they stand.
_CERTAIN = (
    r"\b(?:sk-ant-[\w-]{16}|sk-(?:proj-)?[A-Za-z0-9]{32}|[sr]k_live_\w{16}|gh[pousr]_\w{16}|github_pat_\w{16}"
    r"|glpat-[\w-]{16}|xox[abeprs]-\d[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30}|npm_\w{30}|hf_[A-Za-z0-9]{30}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10})|-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/]{20}"
    r"|://[^\s/:@]*:[^\s/@$<{*][^\s/@]*@(?!localhost\b|127\.0\.0\.1\b)"
)
# These give a secret its value. A task may only be talking about one, so there the value has to look real.
_ASSIGNMENTS = (
    rf"(?<![\w-]){_NAME}={_VALUE}",
    rf"""(?i:"{_NAME}")\s*:\s*(?=")""" + _VALUE,
    rf"(?i:authorization['\"]?\s*:\s*['\"]?(?:bearer|basic|token) +|\b(?:x-api-key|private-token) *: *){_VALUE}",
    rf"(?<![\w-])--(?:password|token|api-key|secret)[= ](?!-){_VALUE}",
    rf"\bcurl\b.* (?:-u|--user) *['\"]?[^\s:]+:{_VALUE}",
)
_HINT = re.compile("token|secret|passw|key|authorization|curl", re.IGNORECASE)


def found_in(commands: Iterable[str], tasks: Iterable[str]) -> str | None:
    """What to call the credential, if there is one. `tasks` are prose, and `commands` are run."""
    command, task = "\n".join(commands), "\n".join(tasks)
    for name, value in os.environ.items():
        is_secret = re.fullmatch(_NAME, name) and len(value) >= MIN_SECRET_CHARS and value[0] != "/"
        if is_secret and (value in command or value in task):
            return f"the value of {name}"
    assigned = _values(command) or any(map(_looks_real, _values(task)))
    return "a key or a token" if assigned or re.search(_CERTAIN, f"{command}\n{task}") else None


def _values(text: str) -> list[str]:
    patterns = _ASSIGNMENTS if _HINT.search(text) else ()
    return [found["value"] for pattern in patterns for found in re.finditer(pattern, text)]


def _looks_real(value: str) -> bool:
    is_placeholder = re.search(r"your|example|placeholder|xxx|\.\.\.|\(", value, re.IGNORECASE)
    is_random = re.search(r"\d", value) and re.search("[a-zA-Z]", value) and len(value) >= 6
    return bool(is_random or len(value) >= 2 * MIN_SECRET_CHARS) and not is_placeholder
