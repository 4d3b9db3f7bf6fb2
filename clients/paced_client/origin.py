"""How a session was started, as far as a child of its mod can tell."""

import contextlib
import json
import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from paced_client import api

if TYPE_CHECKING:
    import psutil


def typed_at(claude_pid: int) -> float | None:
    """When a person last typed where a session runs, if `api.environment` cannot tell."""
    job = os.environ.get("CLAUDE_JOB_DIR")
    if not job and os.path.exists("/proc/self"):
        return None
    api.load_site()
    import psutil

    with contextlib.suppress(psutil.Error, OSError, ValueError, KeyError):
        own = psutil.Process(claude_pid)
        terminals = _launching_terminals(own, job) if job else {own.terminal()}
        return max((os.stat(each).st_atime for each in terminals if each), default=None)
    return None


def _launching_terminals(claude: "psutil.Process", job: str) -> set[str | None]:
    """Nothing records where `claude --bg` was typed. It is taken for any of the user's terminals in that folder."""
    import psutil

    folder, service = json.loads(Path(job, "state.json").read_bytes())["cwd"], _service(claude)
    found = [
        each
        for each in psutil.process_iter(["terminal", "cwd", "uids"])
        if each.info["terminal"] and each.info["cwd"] == folder and each.info["uids"].real == os.getuid()
    ]
    hosted = set(service.children(recursive=True)) if service else {claude}
    return {each.info["terminal"] for each in found if each not in hosted}


def _service(claude: "psutil.Process") -> "psutil.Process | None":
    return next((each for each in claude.parents() if "daemon" in each.cmdline()[1:3]), None)


def has_strays(claude_pid: int) -> bool:
    """Whether this is a `--bg` session with the variables of another: the one that started Claude Code's service."""
    job = os.environ.get("CLAUDE_JOB_DIR")
    if not job or not (api.is_off() or any(name.startswith("PACED_") for name in api.environment())):
        return False
    api.load_site()
    import psutil

    with contextlib.suppress(psutil.Error, OSError, ValueError):
        if not (service := _service(psutil.Process(claude_pid))):
            return False
        first = min(
            Path(job).parent.glob("*/state.json"),
            key=lambda each: abs(_created_at(each) - service.create_time()),
        )
        return first.parent.name != Path(job).name
    return False


def _created_at(state_file: Path) -> float:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return datetime.fromisoformat(json.loads(state_file.read_bytes())["createdAt"]).timestamp()
    return 0.0
