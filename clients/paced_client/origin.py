"""How a session was started, as far as a child of its mod can tell."""

import contextlib
import json
import os
from datetime import datetime
from pathlib import Path

from paced_client import api


def has_terminal() -> bool:
    with contextlib.suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY))
        return True
    return False


def has_strays(claude_pid: int) -> bool:
    """Whether this is a `--bg` session with the variables of another: the one that started Claude Code's service."""
    job = os.environ.get("CLAUDE_JOB_DIR")
    if not job or not (api.is_off() or any(name.startswith("PACED_") for name in api.environment())):
        return False
    api.load_site()
    import psutil

    with contextlib.suppress(psutil.Error, OSError, StopIteration, ValueError):
        service = next(
            each for each in psutil.Process(claude_pid).parents() if "daemon" in each.cmdline()[1:3]
        )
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
