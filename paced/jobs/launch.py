"""Turns the user's command into one that carries the run's terms and loads the plugin.

The terms travel in `--settings`, never in the environment of `claude` itself. A background session takes its
environment from whichever command first started Claude Code's background service: terms put there would miss
this run's sessions, and stick to everybody else's.

Claude Code loads one plugin of a name, and prefers `--plugin-dir`, so an installed copy does not run as well.
"""

import contextlib
import json
import os
import shlex
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from paced.claude.arguments import Arguments, is_claude
from paced.install import layout, plugin, settings, status_line
from paced.install.settings import Data
from paced.jobs import layers
from paced.store import files
from paced_client import paths

Variables = dict[str, str]  # a run's terms, as they go in its environment

TERMS = (
    "PACED_RUN", "PACED_PRIORITY", "PACED_RESERVE", "PACED_BUDGET", "PACED_POOL", "PACED_MAX_WAIT",
    "PACED_AT_RESERVE", "PACED_PAUSE_PROMPT", "PACED_CONSENT", "PACED_RUN_BUDGET", "PACED_UNTIL",
)  # fmt: skip
PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
INLINE_PLUGIN = "paced@inline"  # what Claude Code calls the copy in `--plugin-dir`
KEEP_SETTINGS_S = 30 * 86400  # a background session reads its file again whenever it is woken
_WHEREABOUTS = ("PACED_HOME", "PACED_CONFIG", "PACED_SOCKET")
_WITHOUT_THE_MOD = ("--bare", "--safe-mode", "--cloud", "--environment", "--desktop")
_SWITCHES_OFF = ("PACED_OFF", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class UnenforceableError(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(f"[paced] Stopped: the budget cannot be enforced {cause}. Nothing was run.")


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    ungoverned: str | None = None  # why paced will not hear of its sessions


def folder() -> Path:
    return Path(paths.home(), "run")


def is_budgeted(terms: Variables) -> bool:
    return terms.get("PACED_BUDGET", "off").strip().lower() != "off" or "PACED_POOL" in terms


def check(command: list[str], terms: Variables) -> str | None:
    """Why the plugin would not run in this command, if it would not. With a budget, that is an error."""
    arguments = Arguments.read(command[1:] if is_claude(command[0]) else [])
    cause = _obstacle(arguments, layers.in_force(arguments, layers.given(arguments)[0]))
    if cause and is_budgeted(terms):
        raise UnenforceableError(cause)
    return cause


def _obstacle(arguments: Arguments, in_force: list[tuple[str, Data]]) -> str | None:
    if arguments.subcommand in ("attach", "respawn", "ultrareview"):
        return f"on `claude {arguments.subcommand}`"
    if not arguments.starts_sessions:
        return None
    for option in _WITHOUT_THE_MOD:
        if arguments.has(option):
            return f"with {option}"
    for name in _SWITCHES_OFF:
        value, layer = layers.setting(in_force, "env", name)
        if str(value if layer else os.environ.get(name, "")).lower() not in ("", "0", "false", "no"):
            return f"with {name} set" + (f" in {layer}" if layer else "")
    managed = [each for each in in_force if each[0] == str(layout.managed_settings_file())]
    for key, among in (("disableAllHooks", in_force), ("allowManagedHooksOnly", managed)):
        value, layer = layers.setting(among, key)
        if value is True:
            return f"with {key} in {layer}"
    enabled, layer = layers.setting(in_force, "enabledPlugins", INLINE_PLUGIN)
    if enabled is False:
        return f"with {INLINE_PLUGIN} disabled in {layer}"
    return None


def prepare(command: list[str], terms: Variables) -> Launch:
    cause = check(command, terms)
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    plugin.write_copy(folder() / "plugin")
    env = {name: value for name, value in os.environ.items() if name not in TERMS}
    if not is_claude(command[0]):
        return Launch(command, env | _for_a_wrapper(terms), ungoverned=cause)
    arguments = Arguments.read(command[1:])
    if not arguments.starts_sessions:
        return Launch(command, env)

    data, file = layers.given(arguments)
    _add_to(data, arguments, terms)
    # Any user can read a command line, and a settings file may hold secrets.
    outlived = arguments.is_background or arguments.subcommand == "agents"
    copy = _private_copy(data, "kept" if outlived else terms.get("PACED_RUN", "")) if file else None
    added = ["--settings", str(copy or json.dumps(data))]
    if not any(_is_paced(Path(each)) for each in arguments.values("--plugin-dir")):
        added += ["--plugin-dir", str(folder() / "plugin")]
    return Launch([command[0], *added, *arguments.without("--settings").words], env, cause)


def clean_up(terms: Variables) -> None:
    """Once the command has ended, remove the copies that no background session needs."""
    for copy in folder().glob("settings-*.json"):
        with contextlib.suppress(FileNotFoundError):
            is_own = copy.name.startswith(f"settings-{terms['PACED_RUN']}-")
            if is_own or time.time() - copy.stat().st_mtime > KEEP_SETTINGS_S:
                copy.unlink()


def _add_to(data: Data, arguments: Arguments, terms: Variables) -> None:
    in_force = layers.in_force(arguments, data)
    script = str(folder() / "plugin" / plugin.SCRIPT)
    dirs = layers.setting(in_force, "env", PLUGIN_DIRS)[0] or os.environ.get(PLUGIN_DIRS)
    places = (paths.home(), paths.config_file(), paths.socket_file())
    where = {name: place for name, place in zip(_WHEREABOUTS, places, strict=True) if os.environ.get(name)}
    if account := os.environ.get("PACED_ACCOUNT"):
        where["PACED_ACCOUNT"] = account
    # The plugin's folder is for a `claude` that the session itself starts.
    data["env"] = where | settings.table(data, "env") | terms | {PLUGIN_DIRS: _with_plugin(dirs)}

    # `claude agents` dispatches into other projects, whose own lines this one would override.
    line = {"command": layers.setting(in_force, "statusLine", "command")[0]}
    if not (arguments.subcommand or arguments.is_headless or status_line.feeds_paced({"statusLine": line})):
        wrapped = status_line.command({"statusLine": line}) or None
        refresh_s = layers.setting(in_force, "statusLine", "refreshInterval")[0]
        data["statusLine"] = settings.table(data, "statusLine") | {
            "type": "command",
            "command": status_line.Bridge(script, wrapped).command,
            "refreshInterval": refresh_s or status_line.REFRESH_INTERVAL_S,
        }


def _with_plugin(dirs: object) -> str:
    found = [each for each in str(dirs or "").split(os.pathsep) if each]
    ours = [] if any(_is_paced(Path(each)) for each in found) else [str(folder() / "plugin")]
    return os.pathsep.join(found + ours)


def _is_paced(plugin_dir: Path) -> bool:
    return (plugin_dir / plugin.SCRIPT).exists()


def _private_copy(data: Data, owner: str) -> Path:
    descriptor, name = tempfile.mkstemp(".json", f"settings-{owner}-", folder())
    with open(descriptor, "w") as file:
        json.dump(data, file)
    return Path(name)


def _for_a_wrapper(terms: Variables) -> dict[str, str]:
    """A script finds paced's `claude` first on PATH. If it calls the real one, that gets only the variables."""
    env = terms | {PLUGIN_DIRS: _with_plugin(os.environ.get(PLUGIN_DIRS))}
    if shutil.which("claude"):
        shim = folder() / "bin/claude"
        text = f'#!/bin/sh\nexec {shlex.quote(str(layout.interpreter()))} -I -m paced.jobs.shim "$0" "$@"\n'
        if not files.holds(shim, os.fsencode(text), 0o755):
            files.replace(shim, os.fsencode(text), 0o755)
        env["PATH"] = os.pathsep.join([str(shim.parent), *os.get_exec_path()])
    return env
