"""Edits a Claude Code settings file without losing anything that the user put there.

An edit is a function that changes the parsed settings in place. `plan` shows what it would do.
`apply` runs it again on the file as it is by then, so that whatever was saved while the user was
being asked is kept:

    change = plan(path, edit)
    if change.needed and confirm(change.diff()):
        backup = apply(path, edit).backup
"""

import errno
import itertools
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from paced.install.splice import dump_line, splice
from paced.store import files

Data = dict[str, Any]
Edit = Callable[[Data], None]

MAX_ATTEMPTS = 5
_BOM = "\ufeff"
# A file mounted on its own, as in a container, cannot be renamed over and gives EBUSY.
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


class SettingsError(Exception):
    """The file cannot be read or changed, and is as it was. The message names the cause."""


class ReadOnlyError(SettingsError):
    """The user must make `change` by hand. The message includes it."""

    def __init__(self, change: "Change") -> None:
        super().__init__(
            f"{change.before.target} is read-only, so it was left alone. "
            f"Make this change wherever that file comes from:\n{change.diff()}"
        )
        self.change = change


@dataclass(frozen=True)
class Settings:
    path: Path
    target: Path  # the end of the chain of links
    text: str | None  # None: there is no such file
    data: Data

    @property
    def read_only(self) -> bool:
        # The rename needs only the folder, but a read-only file is meant to stay as it is.
        return files.is_read_only(self.target) or files.is_read_only(self.target.parent)


@dataclass(frozen=True)
class Change:
    before: Settings
    text: str | None
    backup: Path | None = None  # set by `apply`

    @property
    def needed(self) -> bool:
        return self.text != self.before.text

    def diff(self) -> str:
        """The changed settings only, one a line. Their neighbours in the file may hold secrets."""
        after = _parse(self.before.path, self.text or "")
        return "\n".join(_differences(self.before.data, after, ""))


def load(path: Path) -> Settings:
    """A missing or blank file has no settings."""
    target = Path(os.path.realpath(path))
    try:
        text = target.read_bytes().decode()
    except FileNotFoundError:
        return Settings(path, target, None, {})
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}, line {line}: not UTF-8. Save it as UTF-8 and try again.") from error
    return Settings(path, target, text, _parse(path, text))


def table(data: Data, key: str) -> Data:
    """The object under `key`, or an empty one if something else is there."""
    found = data.get(key)
    return found if isinstance(found, dict) else {}


def plan(path: Path, edit: Edit) -> Change:
    before = load(path)
    return Change(before, edited(path, before.text, edit))


def edited(path: Path, text: str | None, edit: Edit) -> str | None:
    """What the file at `path` would become, if it held `text`."""
    old = text or ""
    data = _parse(path, old)
    unedited = json.dumps(data, sort_keys=True)
    edit(data)
    if json.dumps(data, sort_keys=True) == unedited:
        return text
    return splice(old if "{" in old else old + "{}\n", data)


def apply(path: Path, edit: Edit) -> Change:
    """Make the edit, after a backup beside `path`."""
    return commit(lambda: plan(path, edit))


def commit(planner: Callable[[], Change]) -> Change:
    """Write the planned change, planning again if the file changes meanwhile."""
    for _ in range(MAX_ATTEMPTS):
        change = planner()
        before = change.before
        if not change.needed:
            return change
        if before.read_only:
            raise ReadOnlyError(change)
        try:
            backup = _back_up(before)
            if load(before.path).text == before.text:
                _write(change)
                return replace(change, backup=backup)
        except OSError as error:
            if error.errno in _UNWRITABLE:
                raise ReadOnlyError(change) from error
            raise SettingsError(f"{before.target} cannot be written: {error.strerror}.") from error
    raise SettingsError(f"{before.path} keeps changing. Close whatever is writing it and try again.")


def _parse(path: Path, text: str) -> Data:
    def refuse(constant: str) -> NoReturn:
        raise json.JSONDecodeError(f"{constant} is not JSON", text, text.index(constant))

    text = text.removeprefix(_BOM)
    try:
        data = json.loads(text, parse_constant=refuse) if text.strip(" \t\r\n") else {}
    except json.JSONDecodeError as error:
        position, cause = _cause(error)
        line = text.count("\n", 0, position) + 1
        raise SettingsError(f"{path}, line {line}: {cause}. Correct it and try again.") from error
    except (RecursionError, ValueError) as error:
        raise SettingsError(f"{path} cannot be parsed: {error}.") from error
    if not isinstance(data, dict):
        found = "an array" if isinstance(data, list) else "a single value"
        raise SettingsError(f"{path} holds {found}, where settings are an object in braces. Correct it.")
    return data


def _cause(error: json.JSONDecodeError) -> tuple[int, str]:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and rest.startswith(("}", "]")):
        return len(before), "a trailing comma is not valid JSON"
    if rest.startswith(("//", "/*", "#")):
        return error.pos, "a comment is not valid JSON"
    return error.pos, f"not valid JSON at column {error.colno} ({error.msg})"


def _differences(old: Data, new: Data, prefix: str) -> Iterator[str]:
    for key in old | new:
        name = prefix + (key if key.isidentifier() else json.dumps(key))
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _differences(old[key], new[key], f"{name}.")
        elif key not in old or key not in new or old[key] != new[key]:
            for sign, side in (("-", old), ("+", new)):
                if key in side:
                    yield f"{sign} {name}: {dump_line(side[key])}"


def _back_up(before: Settings) -> Path | None:
    if before.text is None:
        return None
    stem = f"{before.path.name}.paced-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (before.path.with_name(f"{stem}{f'-{n}' if n else ''}.bak") for n in itertools.count())
    backup = next(name for name in names if not name.exists())
    files.replace(backup, before.text.encode(), 0o600)
    return backup


def _write(change: Change) -> None:
    target = change.before.target
    if change.text is None:
        target.unlink()
    else:
        mode = 0o600 if change.before.text is None else stat.S_IMODE(target.stat().st_mode)
        files.replace(target, change.text.encode(), mode)
