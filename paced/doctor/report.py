"""`paced doctor --report`: what a maintainer needs to know, in a form that is safe to post.

It is built only from paced's own fixed words, from versions and from figures. Nothing that came from the user is put in
and then scrubbed, so a new kind of finding cannot leak a prompt, a path, a name or an id.
"""

import contextlib
import platform
import re
from typing import get_args

from paced import __version__
from paced.core.effects import Reason
from paced.core.windows import KINDS
from paced.doctor import wiring
from paced.doctor.finding import Finding
from paced.history import archive
from paced.history.database import HistoryError
from paced.shapes import Status
from paced.words.amounts import span
from paced_client import paths

DECISIONS = 20
_OUR_WORDS = ("hold", "release", "stop", *get_args(Reason), *KINDS)
_VERSION = re.compile(r"\d+(\.\d+)+")
_BUG = re.compile(r"\w+ in \w+ \(\w+\.py:\d+\)")  # as `Faults.note_bug` words it


def text(status: Status, findings: dict[str, Finding]) -> str:
    daemon, (has_run, said) = status.daemon, wiring.claude_version()
    versions = {
        "paced": __version__,
        "daemon": daemon.version if daemon else None,
        "Claude Code": said if has_run else None,
        "Python": platform.python_version(),
        platform.system(): platform.release(),
    }
    sections = {
        "Versions": [f"{name} {_version(each)}" for name, each in versions.items()],
        "Findings": [
            f"{each.state:7}  {name}{each.gist and f': {each.gist}'}" for name, each in findings.items()
        ],
        "Bugs": [each.message for each in (daemon.faults if daemon else ()) if _BUG.fullmatch(each.message)],
        "Shapes of limit headers": daemon.header_shapes if daemon else [],
        "Windows": [
            f"account {number}, {name}: {window.used_pct:.0f}%, read {span(window.age_s)} ago"
            for number, account in enumerate(status.accounts, 1)
            for name, window in account.windows.items()
        ],
        "Last decisions": _decisions(status.now),
    }
    return "\n\n".join(
        "\n".join([title, *(f"  {line}" for line in lines or ["none"])]) for title, lines in sections.items()
    )


def _version(said: str | None) -> str:
    found = _VERSION.search(said or "")
    return found[0] if found else "unknown"


def _decisions(now: float) -> list[str]:
    lines: list[str] = []
    numbers: dict[str, int] = {}
    with contextlib.suppress(HistoryError), archive.opened(paths.history_file()) as found:
        for at, session, kind, reason, window, until_at in found.last_decisions(DECISIONS):
            words = [each for each in (kind, reason, window) if each and each in _OUR_WORDS]
            words += [f"for {span(until_at - at)}"] if until_at else []
            lines.append(
                f"{span(now - at)} ago, session {numbers.setdefault(session, len(numbers) + 1)}: {', '.join(words)}"
            )
    return lines
