"""A hook's wait for a hold to end."""

import os
import signal
import time
from typing import Any

from paced_client import api, inbound, terminal, wire
from paced_client.processes import is_running

POLL_S = 10.0
LOOK_S = 1.0  # a hook outlives a Claude Code that is killed outright, so it has to look
MESSAGES_LOOK_S = 0.1  # as often as an idle Claude Code looks


class _Abandoned(BaseException):
    """Nobody is left to hear the answer."""


def wait(
    params: dict[str, Any], reply: dict[str, Any], parent: int, claude: int, messages: inbound.Messages | None
) -> dict[str, Any] | None:
    """The reply that ends the hold, or None if the session was interrupted, has gone or has input queued."""

    def look(number: int, frame: object) -> None:
        is_gone = number != signal.SIGALRM or os.getppid() != parent or (claude and not is_running(claude))
        if is_gone or (messages and messages.has_input()):
            _listen(signal.SIG_IGN)
            raise _Abandoned
        signal.setitimer(signal.ITIMER_REAL, MESSAGES_LOOK_S if messages else LOOK_S)

    try:
        _listen(look)
        look(signal.SIGALRM, None)
        while reply["waiting"]:
            if reply["notice"] and claude:
                terminal.say(claude, reply["notice"])
            reply = _ask_again(params | {"known": reply["waiting"], "held_until_at": reply["until_at"]})
        _listen(signal.SIG_IGN)  # first, or a last look would set the timer again
        signal.setitimer(signal.ITIMER_REAL, 0)
        _listen(signal.SIG_DFL)
    except _Abandoned:
        api.call("hook", **params, withdraw=True)
        return None
    return reply


def _listen(handler: Any) -> None:
    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, handler)


def _ask_again(params: dict[str, Any]) -> dict[str, Any]:
    give_up_at = time.time() + wire.OUTAGE_S
    give_up_at = min(give_up_at, params["held_until_at"] or give_up_at)
    while True:
        try:
            return api.call("hook", **params, wait_s=POLL_S)
        except Exception:  # a daemon at a limit, or a package that is half replaced, must not end a hold
            if time.time() > give_up_at:
                raise
            time.sleep(LOOK_S)
