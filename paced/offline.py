"""Keeps a `paced run` of 0.1.0 alive while an upgrade restarts the daemon.

Such a process imports this name the first time that it finds no daemon. Its other modules are 0.1.0's, which
cannot read today's files, so all that it can do is wait. Today's clients use `paced.fallback`.
"""

import contextlib
import time
from typing import Any

from paced_client import api

RESTART_S = 30.0


def call(method: str, params: dict[str, Any], cause: OSError) -> dict[str, Any]:
    give_up_at = time.monotonic() + RESTART_S
    while time.monotonic() < give_up_at:
        time.sleep(0.2)
        with contextlib.suppress(OSError):
            return api.ask_daemon(method, params)
    raise cause
