"""Where setup puts things, and where it gets them from."""

import hashlib
import os
import sys
from pathlib import Path

import paced
from paced_client import paths

DATA_DIR = ".local/share/paced"  # under the user's home; install.sh and the plugin's script name it too
LAUNCHER = f"{DATA_DIR}/bin/paced-client"


def user_home() -> Path:
    return Path(paths.user_home())


def data_dir() -> Path:
    return user_home() / DATA_DIR


def launcher_file() -> Path:
    return user_home() / LAUNCHER


def plugin_dir() -> Path:
    return data_dir() / "plugin"


def claude_dir() -> Path:
    return Path(paths.claude_dir())


def settings_file() -> Path:
    return claude_dir() / "settings.json"


def managed_settings_file() -> Path:
    folder = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
    return Path(folder, "managed-settings.json")


def shipped(checkout_path: str) -> Path:
    """A folder of the repository, which a wheel carries inside the package."""
    package = Path(paced.__file__).parent
    packed = package / "_data" / Path(checkout_path).name
    return packed if packed.is_dir() else package.parent / checkout_path


def source_digest() -> str:
    """Tells two builds of one version apart, as before and after a `git pull` or a change of Python."""
    sources = sorted(Path(paced.__file__).parent.rglob("*.py"))
    python = os.fsencode(os.path.realpath(sys.executable))
    return hashlib.sha256(b"".join([python, *(path.read_bytes() for path in sources)])).hexdigest()


def interpreter() -> Path:
    """This environment's Python, by a name that outlives an upgrade."""
    running = Path(sys.executable)
    names = (running.with_name("python"), running.with_name("python3"))
    return next((name for name in names if name.exists() and name.samefile(running)), running)
