"""What `paced doctor` says about the audit and the checkpoint. It starts no session."""

import os
import re
import subprocess
from pathlib import Path

from paced.context import ContextError, ledger
from paced.context.probe import Claude
from paced.install import layout, settings

AUDITS_SINCE = (2, 1, 250)  # the oldest that the audit is tested on
VERSION_TIMEOUT_S = 20


def examine(mods_since: tuple[int, ...]) -> tuple[str, str | None]:
    """What was found, and the fix if one is needed."""
    version = _version()
    if version is None:
        return (
            "The audit has no working `claude` on PATH.",
            "Put Claude Code on PATH, or give the audit its path with --binary.",
        )
    if version < AUDITS_SINCE:
        return "This Claude Code is older than any that the audit is tested on.", "Run `claude update`."
    path = ledger.path_of(Path.cwd())
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        return f"The ledger cannot be written in {nearest}.", "Make that a folder that you can write to."
    if not _is_checkpoint_on():
        return "The audit can run. The settings checkpoint is off.", None
    if version < mods_since:
        return "The settings checkpoint is on, but never asks: it needs the mod.", "Run `claude update`."
    return "The audit can run. The settings checkpoint is on.", None


def _version() -> tuple[int, ...] | None:
    try:
        argv = [Claude.find(None, Path.cwd()).command, "--version"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=VERSION_TIMEOUT_S)
    except (ContextError, OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"(\d+)\.(\d+)\.(\d+)", done.stdout)
    return tuple(map(int, found.groups())) if found else None


def _is_checkpoint_on() -> bool:
    # Claude Code takes no plugin option from a project's settings.
    configs = settings.table(settings.load(layout.settings_file()).data, "pluginConfigs")
    return any(
        settings.table(settings.table(configs, plugin), "options").get("settings_checkpoint") is True
        for plugin in configs
        if plugin.partition("@")[0] == "paced"
    )
