"""Answers without the daemon: the same methods on the same core, over state.json and the inbox."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from paced.api import methods
from paced.api.call import Call, Params
from paced.api.jsonrpc import INVALID_PARAMS, REFUSED, RpcError
from paced.claude import monitor
from paced.core import machine
from paced.core.config import Config
from paced.core.effects import TURN
from paced.core.events import MonitorWrote
from paced.core.state import Moment
from paced.fallback import ledger, withheld
from paced.fallback.ledger import Ledger
from paced.shapes import Source
from paced.store import files, inbox, monitor_file, state_file
from paced.store.state_file import Stored
from paced.words.text import printable
from paced_client import codec, paths, wire

POLL_S = 0.5
RECHECK_S = 3.0  # a waiter looks at the clock this often, even if no file has changed
LOCK_PATIENCE_S = 2.0
_QUESTIONS = ("policy", "verdict", "status", "next_job", "rpc.discover")
# Losing one of these would be worse than saying so. The rest are repeated, or carried by running totals.
_COMMANDS = ("hold", "release", "allow", "priority", "budget", "command", "end_lease")
_CUT_OFF = (
    "the daemon is on another machine and out of reach, so this counts only here, until the link returns"
)
_BUSY = "another process has the lock on the state folder"


def call(method: str, params: dict[str, Any], cause: OSError) -> dict[str, Any]:
    """One call, including its long-poll, which ends early if the daemon comes back."""
    if method == "watch":
        raise wire.PacedError(REFUSED, f"watch needs the daemon, and {explain(cause)}")
    give_up_at = time.monotonic() + float(params.get("wait_s") or 0)
    request = _Request(method, params)
    answer, waiting = _call_once(request, cause)
    seen, checked_at = _stamps(), time.monotonic()
    while waiting and time.monotonic() < give_up_at:
        time.sleep(POLL_S)
        with contextlib.suppress(OSError):
            return wire.ask_daemon(method, params | {"wait_s": 0})
        if _stamps() != seen or time.monotonic() - checked_at > RECHECK_S:
            seen, checked_at = _stamps(), time.monotonic()
            # A look first, without the lock, which many waiters would otherwise keep from everyone else.
            context = _context(Ledger(), cause)
            answer = request.run(context)
            if context.wait_for is None:
                answer, waiting = _call_once(request, cause)
    return _as_sent(answer)


def call_on_file(method: str, params: dict[str, Any], path: str) -> dict[str, Any]:
    """Answer a question from one file alone: paced's own state.json, or a monitor's."""
    now, path, stored, note = _now(), os.path.expanduser(path), Stored(), None
    source: Source = "file"
    latest = None
    try:
        content, written_at = monitor_file.read_object(path, state_file.MAX_STATE_BYTES, may_wait=True)
        if "format" in content and "state" in content:
            stored = state_file.decode(msgspec.json.encode(content), path)
            stored.state.sessions.clear()  # a file's answer is not shared out
            stored.state.flying.clear()
            stored.state.waiting.clear()
            latest = max(stored.state.accounts.values(), key=lambda each: each.active_at, default=None)
        else:
            snapshot = monitor.snapshot(content, written_at, now)
            machine.step(stored.state, MonitorWrote(snapshot), Config(), now)
            if not snapshot.readings and content.get("available") is not False:
                note = printable(f"{path} has no window whose used_percentage is a number from 0 to 100")
    except (monitor_file.UnreadableError, state_file.CorruptError, state_file.NewerFormatError) as error:
        source, note = "none", printable(str(error))
    env = {
        name: value for name, value in params["env"].items() if name in ("TZ", "HOME", "CLAUDE_CONFIG_DIR")
    }
    context = Call(Moment(stored.state, ledger.settings(stored)[0], now), source, note, is_lone_file=True)
    directory = context.identify(Params(env=env))[0].directory
    if latest and all(directory not in each.directories for each in stored.state.accounts.values()):
        latest.directories.append(directory)  # the file may come from another machine
    return _as_sent(_Request(method, params | {"env": env}).run(context))


def explain(cause: OSError) -> str:
    if isinstance(cause, PermissionError):
        return "the socket is blocked, as it is inside Claude Code's Bash sandbox"
    if isinstance(cause, TimeoutError | BlockingIOError):
        return "the daemon did not answer in time"
    if isinstance(cause, ConnectionResetError):
        return f"the daemon did not answer ({cause})"
    return "the link to the daemon is down" if paths.is_forwarded() else "the daemon is not running"


def _now() -> float:
    text = paths.getenv("PACED_NOW")
    with contextlib.suppress(ValueError):
        now = float(text) if text else time.time()
        if math.isfinite(now) and 0 < now < 1e11:
            return now
    raise wire.PacedError(INVALID_PARAMS, f"PACED_NOW is {text!r}; use epoch seconds")


def _stamps() -> list[object]:
    watched = (paths.state_file(), ledger.folder(), paths.config_file(), paths.monitor_file())
    return [files.stamp(path) for path in watched]


class _Request:
    """A call that has been checked, and whose code has been loaded, before any lock is taken."""

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        self.name, self.awaits_turn = name, params.get("known") == TURN
        with _as_client_error():
            self._method = methods.find(name)
            # Through the wire's own encoding both ways, so that the answer is the daemon's to the letter.
            self._params = self._method.parse(msgspec.json.decode(codec.dumps(params)))

    def run(self, context: Call) -> Any:
        with _as_client_error():
            return self._method.run(context, self._params)


@contextlib.contextmanager
def _as_client_error() -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        raise wire.PacedError(error.code, str(error)) from None


def _call_once(request: _Request, cause: OSError) -> tuple[Any, bool]:
    """The answer, and whether a long-poll should go on waiting for another."""
    is_question = request.name in _QUESTIONS
    patience_s = 0 if is_question else wire.QUICK_S if request.name == "push" else LOCK_PATIENCE_S
    with contextlib.ExitStack() as cleanup:
        has_lock, failure = False, None
        try:
            if not is_question:
                os.makedirs(paths.home(), mode=0o700, exist_ok=True)
            has_lock = cleanup.enter_context(inbox.locked(patience_s))
        except OSError as error:  # nobody can lock this folder, so it is as good as read-only
            failure = error
        shared = Ledger()
        if has_lock and shared.pack(_now()):
            shared = Ledger()  # from the checkpoint, as the next caller will have it
        context = _context(shared, cause)
        answer = request.run(context)
        if not (has_lock or failure) and (
            instead := withheld.for_want_of_the_lock(context, answer, f"{explain(cause)}, and {_BUSY}")
        ):
            return instead, request.awaits_turn
        if context.m.changed and not failure:
            try:
                shared.record(context.events, context.m.now)
            except OSError as error:
                failure = error
    if context.m.changed and failure:
        problem = f"{explain(cause)}, and {ledger.folder()} cannot be written: {failure.strerror}"
        if context.m.durable and request.name in _COMMANDS:
            raise wire.PacedError(REFUSED, f"nothing was changed: {problem}")
        if instead := withheld.for_want_of_a_record(context, problem):
            return instead, request.awaits_turn
        if context.m.durable:
            methods.with_warning(answer, f"this is not recorded, so others do not know of it: {problem}")
    elif context.m.durable and paths.is_forwarded():
        methods.with_warning(answer, _CUT_OFF)
    return answer, context.wait_for is not None


def _context(shared: Ledger, cause: OSError) -> Call:
    context = Call(shared.at(_now()), "none", explain(cause), is_blind=shared.is_blind)
    for problem in shared.problems:
        context.note(problem)
    if shared.knows_anything:
        context.source, context.source_note = "file", f"answered from the state file: {context.source_note}"
    return context


def _as_sent(answer: object) -> dict[str, Any]:
    result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(answer))
    return result
