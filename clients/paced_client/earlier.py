"""Finds the user's own status line again, after another tool that wraps it has lost it.

Such a tool keeps one saved command. If it wraps a second time, it saves paced's command over the user's, and
the two then call each other. If it is removed while paced wraps it, it deletes its script and restores nothing.
"""

import json
import os
import re
import shlex
from collections.abc import Container, Iterator
from pathlib import Path

from paced_client import paths

# Where a tool saves the line that it replaces in settings.json itself, as in "_toolOriginalStatusLine".
_SAVED_KEY = re.compile(r"(?=.*status_?line).*(orig|prev|saved|backup)", re.IGNORECASE)
_INTERPRETER = re.compile(r"(ba|z)?sh|node|bun|python[\d.]*")


def line(tried: Container[str]) -> str | None:
    """The newest command in the settings, or in paced's backups of them, that might still work."""
    return next((each for each in _commands() if each not in tried and not is_missing(each)), None)


def is_missing(command: str) -> bool:
    """Whether the command runs a program, or has an interpreter run a script, that is no longer there."""
    try:
        words = [os.path.expanduser(os.path.expandvars(word)) for word in shlex.split(command)[:2]]
    except ValueError:
        return False
    if words and not _INTERPRETER.fullmatch(os.path.basename(words[0])):
        del words[1:]
    return any(re.fullmatch(r"/[^;|&<>$*?`()]+", word) and not os.path.exists(word) for word in words)


def _commands() -> Iterator[str]:
    folder = Path(paths.claude_dir())
    backups = sorted(folder.glob("settings.json.paced-*.bak"), key=os.path.getmtime, reverse=True)
    for file in (folder / "settings.json", *backups):
        try:
            settings = dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            continue
        if file in backups:
            if not (command := _command(settings.get("statusLine"))):
                return  # the user had no line then, so any older one was given up
            yield command
        yield from filter(None, (_command(value) for key, value in settings.items() if _SAVED_KEY.match(key)))


def _command(setting: object) -> str:
    command = setting.get("command") if isinstance(setting, dict) else setting
    return command if isinstance(command, str) else ""
