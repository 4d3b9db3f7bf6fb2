"""Reads the layers of settings that one `claude` command will see, its own `--settings` included."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from paced.claude.arguments import Arguments
from paced.install import layout, settings
from paced.install.settings import Data, SettingsError


def given(arguments: Arguments) -> tuple[Data, Path | None]:
    """What `--settings` holds, and its file if it names one. Claude Code reads only the last."""
    values = arguments.values("--settings")
    if not values:
        return {}, None
    if values[-1].lstrip().startswith("{"):
        try:
            return json.loads(values[-1]), None
        except ValueError as error:
            raise SettingsError(f"--settings is not valid JSON: {error}.") from None
    found = settings.load(Path(values[-1]).absolute())
    if found.text is None:
        raise SettingsError(f"--settings names {values[-1]}, which does not exist.")
    _anchor(found.data, found.path.parent)
    return found.data, found.path


def _anchor(data: Data, folder: Path) -> None:
    """Some paths count from their settings file's folder. In a copy elsewhere they have to be spelt out."""
    literal = re.sub(r"([\\*?\[\]])", r"\\\1", str(folder).rstrip("/"))
    permissions = settings.table(data, "permissions")
    for key in ("allow", "ask", "deny"):
        for index, rule in enumerate(_list(permissions, key)):
            found = re.match(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\(/(?!/)", str(rule))
            if found:
                permissions[key][index] = f"{found[1]}(/{literal}/{rule[found.end() :]}"
    sandbox = settings.table(settings.table(data, "sandbox"), "filesystem")
    for key in ("allowRead", "allowWrite", "denyRead", "denyWrite"):
        for index, path in enumerate(_list(sandbox, key)):
            if isinstance(path, str) and not path.startswith(("/", "~")):
                sandbox[key][index] = os.path.normpath(folder / path)


def _list(data: Data, key: str) -> list[Any]:
    found = data.get(key)
    return found if isinstance(found, list) else []


def in_force(arguments: Arguments, own: Data) -> list[tuple[str, Data]]:
    """Each layer with its name. A later one overrides an earlier one."""
    sources = (
        (arguments.values("--setting-sources") or ["user,project,local"])[-1].replace(" ", "").split(",")
    )
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    files = [
        ("user", layout.settings_file()),
        ("project", here / ".claude/settings.json"),
        ("local", here / ".claude/settings.local.json"),
        ("local", root / ".claude/settings.local.json"),
    ]
    chosen = [] if arguments.has("--restricted") else [path for source, path in files if source in sources]
    return [*_load(chosen), ("--settings", own), *_load([layout.managed_settings_file()])]


def _load(paths: list[Path]) -> list[tuple[str, Data]]:
    found = []
    for path in paths:
        with contextlib.suppress(SettingsError):  # Claude Code passes over such a file too
            found.append((str(path), settings.load(path).data))
    return found


def setting(layers: list[tuple[str, Data]], *keys: str) -> tuple[Any, str | None]:
    """The value in force, and the layer that it comes from."""
    for name, data in reversed(layers):
        for key in keys[:-1]:
            data = settings.table(data, key)
        if keys[-1] in data:
            return data[keys[-1]], name
    return None, None
