"""Pinned Claude Code binaries, installed once from npm into a cache outside the checkout."""

import fcntl
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness.tools import need

PACKAGE = "@anthropic-ai/claude-code"
PINNED = "2.1.358"
BEFORE_MODS = "2.1.250"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paced-tests"


def default_version():
    return os.environ.get("PACED_TEST_CLAUDE") or PINNED


@functools.cache
def binary(version):
    """The executable for a version, or for an npm tag such as `latest`."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        version = _npm("view", f"{PACKAGE}@{version}", "version").strip()
    folder = CACHE / f"claude-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"claude-{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel workers all arrive here at once
        if not (folder / "claude").exists():
            _install(version, folder)
    return folder / "claude"


def _install(version, folder):
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted install left
    folder.mkdir()
    _npm("install", "--ignore-scripts", "--no-audit", "--prefix", folder, f"{PACKAGE}@{version}")
    # The postinstall script would only copy this file out of the platform's package.
    found = sorted(folder.glob(f"node_modules/{PACKAGE}-*/claude"))
    assert found, f"npm installed no Claude Code {version} binary for this platform in {folder}"
    (folder / "claude").symlink_to(found[0].relative_to(folder))


def _npm(*args):
    done = subprocess.run([need("npm"), *args], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"npm {args[0]} failed:\n{done.stderr}"
    return done.stdout
