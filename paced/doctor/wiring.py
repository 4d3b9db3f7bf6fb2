"""Checks of what setup put in place, as a session in this folder would find it."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paced import __version__
from paced.doctor.finding import Finding, broken, ok, warning
from paced.install import launcher, layout, plugin, probe, service, settings, status_line
from paced.install.units import DAEMON, UNITS, Unit
from paced.shapes import Status
from paced_client import api, earlier, launch

MODS_SINCE = (2, 1, 288)
BARE_PATH = "/usr/bin:/bin"
RUN_TIMEOUT_S = 20
RUN_SETUP = "Run `paced setup`."


def check_settings(status: Status) -> Finding:
    for key in ("disableAllHooks", "allowManagedHooksOnly"):
        value, file = _setting(key)
        if value is True:
            return broken(
                "hooks are turned off",
                f"{key} in {file} turns off the plugin and the status line.",
                "Remove it.",
            )
    value, file = _setting("env", "PACED_OFF")
    if file and str(value).lower() not in ("", "0", "false", "no"):
        return broken(
            "PACED_OFF is in a settings file",
            f"PACED_OFF in {file} turns paced off.",
            "Remove it from `env`.",
        )
    if api.is_off():
        return broken(
            "PACED_OFF is set",
            "PACED_OFF turns paced off in sessions started from here.",
            "Run `unset PACED_OFF`.",
        )
    return ok("Nothing turns paced off.")


def check_status_line(status: Status) -> Finding:
    command, file = _setting("statusLine", "command")
    if file is None or file == layout.settings_file():
        file, fix = layout.settings_file(), RUN_SETUP
        problem = (
            f"The statusLine in {file} does not feed paced." if command else f"{file} has no statusLine."
        )
    else:
        problem = f"The statusLine in {file} overrides yours, and does not feed paced."
        wrapping = status_line.Bridge(str(layout.launcher_file()), str(command)).command
        fix = f"Remove it, or make its command: {wrapping}"
    data = settings.load(file).data
    route = probe.trace(status_line.command(data)) if file == layout.settings_file() else probe.Route()
    if not (status_line.feeds_paced(data) or route.bridges):
        return broken("it does not feed paced", problem, fix)
    if route.recovered is not None:
        return _lost_line(status_line.bridge(data), route.recovered, file)
    if (ours := status_line.bridge(data)) and not os.access(ours.launcher, os.X_OK):
        return broken(
            "its launcher is missing",
            f"The statusLine in {file} runs {ours.launcher}, which is missing.",
            RUN_SETUP,
        )
    if not _setting("statusLine", "refreshInterval")[0]:
        return warning(
            "no refreshInterval",
            "statusLine has no refreshInterval, so it is silent while only subagents work.",
            f'Add "refreshInterval": {status_line.REFRESH_INTERVAL_S} to it in {file}.',
        )
    return ok(
        f"The statusLine in {file} feeds paced"
        + ("." if status_line.feeds_paced(data) else ", through another tool.")
    )


def _lost_line(ours: status_line.Bridge | None, recovered: str, file: Path) -> Finding:
    shown = f"your earlier line, `{recovered}`" if recovered else "its own line"
    direct = status_line.Bridge(str(layout.launcher_file()), recovered or None).command
    if ours and earlier.is_missing(ours.wrapped or ""):
        return warning(
            "the wrapped line is gone",
            f"The status line that paced wraps, `{ours.wrapped}`, has been removed, so paced shows {shown}.",
            f"Make the statusLine command in {file}: {direct}",
        )
    return warning(
        "another tool has lost its line",
        f"Another status-line tool has lost the line that it wrapped, and calls paced instead. paced shows {shown}.",
        f"In that tool's files, make the command that it has saved: {direct}",
    )


def check_launcher(status: Status) -> Finding:
    path = layout.launcher_file()
    if not path.exists():
        return broken("missing", f"{path} is missing.", RUN_SETUP)
    succeeded, said = _try([str(path), "policy", "--json"], {**os.environ, "PATH": BARE_PATH})
    if not succeeded:
        return broken("it does not run", f"{path} does not run: {said}", RUN_SETUP)
    if not launcher.is_current(path):
        return warning(
            "from another installation", f"{path} is from another installation of paced.", RUN_SETUP
        )
    return ok(f"It answers with PATH={BARE_PATH}.")


def check_plugin(status: Status) -> Finding:
    link, market = plugin.link(layout.claude_dir()), plugin.marketplace_copy(layout.claude_dir())
    if not (market or (plugin.is_linked(layout.claude_dir()) and link.exists())):
        return broken("not installed", f"It is not installed in {layout.claude_dir()}.", RUN_SETUP)
    plugin_id = market.id if market else plugin.LINKED_ID
    enabled, file = _setting("enabledPlugins", plugin_id)
    if enabled is False or (market and not enabled):
        where = f" in {file}" if file else ""
        return broken(
            "disabled", f"{plugin_id} is disabled{where}.", f"Run `claude plugin enable {plugin_id}`."
        )
    if market and market.version != __version__:
        return warning(
            "another version",
            f"{plugin_id} is version {market.version}, and the package is {__version__}.",
            f"Upgrade the older one; for the plugin, `claude plugin update {plugin_id}`.",
        )
    if not (market or plugin.is_current(link)):
        return broken("changed files", f"{link} differs from this version's plugin.", RUN_SETUP)
    return ok(f"{plugin_id} is enabled and current.")


@functools.cache
def claude_version() -> tuple[bool, str]:
    return _try(["claude", "--version"], dict(os.environ))


def check_claude_code(status: Status) -> Finding:
    if not shutil.which("claude"):
        return warning(
            "not on PATH", "`claude` is not on PATH, so its version is unknown.", "Put Claude Code on PATH."
        )
    succeeded, said = claude_version()
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", said) if succeeded else None
    if not found:
        return warning("no version", f"`claude --version` gave no version: {said}", "Reinstall Claude Code.")
    if tuple(map(int, found.groups())) < MODS_SINCE:
        return warning(
            "too old for the mod",
            f"Version {found[0]} cannot run the mod: work is held only at tool calls, "
            "and `claude -p` brings no readings.",
            f"Run `claude update`, for {'.'.join(map(str, MODS_SINCE))} or later.",
        )
    return ok(f"Version {found[0]} runs the mod.")


def check_service(status: Status) -> Finding:
    if launch.is_remote():
        return ok("None is needed: the daemon is another machine's.")
    manager = service.find()
    if not manager:
        return ok("No service manager serves this home; a session's start launches the daemon.")
    findings = [_check_unit(manager, unit) for unit in UNITS]
    if faults := [finding for finding in findings if finding.fix]:
        return min(faults, key=lambda finding: finding.state != "broken")
    return ok(" ".join(finding.detail for finding in findings))


def _check_unit(manager: service.Manager, unit: Unit) -> Finding:
    subject = f"The {unit.role}'s {manager.name}"
    if not manager.is_enabled(unit):
        return warning(
            "not enabled",
            f"{subject} is not enabled, so nothing restarts the {unit.role} after a crash.",
            RUN_SETUP,
        )
    if not service.is_current(manager, unit):
        return warning(
            "for another installation",
            f"{manager.file(unit)} is for another installation, or other PACED_ paths.",
            RUN_SETUP,
        )
    state = manager.state(unit)
    if unit == DAEMON and (pid := launch.daemon_pid()) not in (None, state.pid):
        return warning(
            "the daemon runs outside it",
            f"The daemon (pid {pid}) runs outside its {manager.name}, which cannot restart it.",
            RUN_SETUP,
        )
    if state.pid:
        return ok(f"{subject} is running.")
    if state.has_failed or unit.stays_up:
        problem = "has failed" if state.has_failed else "is not running"
        return broken(
            "failed, or not running",
            f"{subject} {problem}.",
            f"{RUN_SETUP} The log: {manager.log_hint(unit)}",
        )
    return ok(f"{subject} starts when there is work.")


def _setting(*keys: str) -> tuple[Any, Path | None]:
    """The value that Claude Code would use here, and the file that it comes from."""
    found: tuple[Any, Path | None] = (None, None)
    for file in _layers():
        data = settings.load(file).data
        for key in keys[:-1]:
            data = settings.table(data, key)
        if keys[-1] in data:
            found = (data[keys[-1]], file)
    return found


def _layers() -> Iterator[Path]:
    """Each overrides those before it."""
    yield layout.settings_file()
    project = Path.cwd() / ".claude"
    if (project / "settings.json").resolve() != layout.settings_file().resolve():
        yield project / "settings.json"
    yield project / "settings.local.json"
    yield layout.managed_settings_file()


def _try(command: list[str], env: dict[str, str]) -> tuple[bool, str]:
    """Whether it succeeded, and the last line that it printed."""
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=RUN_TIMEOUT_S
        )
    except FileNotFoundError:
        return False, "its interpreter is missing"
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    said = os.fsdecode(done.stderr if done.returncode else done.stdout).strip()
    return done.returncode == 0, said.rpartition("\n")[2]
