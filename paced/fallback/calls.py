"""Answers without the daemon: the same methods on the same core, over state.json and the inbox."""

import contextlib
import math
import os
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from paced.api import methods
from paced.api.call import Call, Params
from paced.api.jsonrpc import INVALID_PARAMS, REFUSED, RpcError
from paced.claude import monitor
from paced.core import machine
from paced.core.config import Config, ConfigError
from paced.core.events import Event, MonitorWrote, Tick
from paced.core.state import Moment, Refusal
from paced.shapes import Source
from paced.store import config_file, files, inbox, monitor_file, state_file
from paced.store.state_file import Stored
from paced.words.text import printable
from paced_client import codec, paths, wire

POLL_S = 0.5
RECHECK_S = 3.0  # a waiter looks at the clock this often, even if no file has changed
LOCK_PATIENCE_S = 2.0
_QUESTIONS = ("policy", "verdict", "status", "rpc.discover")
# Losing one of these would be worse than saying so. The rest are repeated, or carried by running totals.
_COMMANDS = ("hold", "release", "priority", "budget", "command", "end_lease")
_CUT_OFF = (
    "the daemon is on another machine and out of reach, so this counts only here, until the link returns"
)


@dataclass(slots=True)
class _Recovered:
    """The state as the daemon would have it now."""

    call: Call
    entries: list[inbox.Entry]
    unrecorded: list[Event]  # what it took in that the inbox does not have yet


def call(method: str, params: dict[str, Any], cause: OSError) -> dict[str, Any]:
    """One call, including its long-poll, which ends early if the daemon comes back."""
    if method == "watch":
        raise wire.PacedError(REFUSED, f"watch needs the daemon, and {explain(cause)}")
    give_up_at = time.monotonic() + float(params.get("wait_s") or 0)
    result, waiting = _call_once(method, params, cause, is_repeat=False)
    seen, checked_at = _stamps(), time.monotonic()
    while waiting and time.monotonic() < give_up_at:
        time.sleep(POLL_S)
        with contextlib.suppress(OSError):
            return wire.ask_daemon(method, params | {"wait_s": 0})
        if _stamps() != seen or time.monotonic() - checked_at > RECHECK_S:
            seen, checked_at = _stamps(), time.monotonic()
            result, waiting = _call_once(method, params, cause, is_repeat=True)
    return result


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
    context = Call(Moment(stored.state, _config(stored)[0], now), source, note, is_lone_file=True)
    directory = context.identify(Params(env=env))[0].directory
    if latest and all(directory not in each.directories for each in stored.state.accounts.values()):
        latest.directories.append(directory)  # the file may come from another machine
    return _as_sent(_run(method, params | {"env": env}, context))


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


def _config(stored: Stored) -> tuple[Config, ConfigError | None]:
    try:
        return config_file.load(), None
    except ConfigError as error:
        return config_file.completed(stored.config), error


def _inbox_dir() -> str:
    return paths.cut_off_dir() if paths.is_forwarded() else paths.inbox_dir()


def _stamps() -> list[object]:
    watched = (paths.state_file(), _inbox_dir(), paths.config_file(), paths.monitor_file())
    return [files.stamp(path) for path in watched]


def _call_once(
    method: str, params: dict[str, Any], cause: OSError, is_repeat: bool
) -> tuple[dict[str, Any], bool]:
    is_question = method in _QUESTIONS
    if not is_question:
        with contextlib.suppress(OSError):
            os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    with inbox.locked(0 if is_question else wire.QUICK_S if method == "push" else LOCK_PATIENCE_S):
        recovered = _recover(cause, _now())
        context = recovered.call
        answer = _run(method, params, context)
        waiting = context.wait_for is not None
        if (
            context.m.changed
            and not (is_repeat and waiting)
            and (warning := _record(method, recovered, cause))
        ):
            answer = methods.with_warning(answer, warning)
    return _as_sent(answer), waiting


def _record(method: str, recovered: _Recovered, cause: OSError) -> str | None:
    """Leave the call's events for the daemon. Returns a warning if what was acknowledged may not last."""
    m, folder = recovered.call.m, _inbox_dir()
    first = max((entry.place for entry in recovered.entries), default=0) + 1
    try:
        for place, event in enumerate(recovered.unrecorded + recovered.call.events, first):
            inbox.append(folder, event, place, m.now)
    except OSError as error:
        problem = f"{explain(cause)}, and {folder} cannot be written: {error.strerror}"
        if m.durable and method in _COMMANDS:
            raise wire.PacedError(REFUSED, f"nothing was changed: {problem}") from None
        return f"this is not recorded, so others do not know of it: {problem}" if m.durable else None
    return _CUT_OFF if m.durable and paths.is_forwarded() else None


def _recover(cause: OSError, now: float) -> _Recovered:
    # The inbox first: if the daemon drains it meanwhile, the state read next has those entries.
    entries, note, is_blind = inbox.read(inbox.found_in(_inbox_dir())), explain(cause), paths.is_forwarded()
    try:
        found = None if is_blind else state_file.load(paths.state_file())
    except (OSError, state_file.CorruptError, state_file.NewerFormatError) as error:
        found, note, is_blind = None, printable(f"{note}, and {error}"), True
    stored = found or Stored()
    state, (config, rejected), done = stored.state, _config(stored), set(stored.drained)
    if rejected:
        note += f"; {rejected}; keeping the previous settings"
    for entry in entries:
        if entry.id not in done:
            with contextlib.suppress(Refusal):
                machine.step(state, entry.event, config, entry.at)
    # Whoever replays this call has to see the monitor's figures as they were, or it would decide otherwise.
    unrecorded: list[Event] = []
    context = Call(Moment(state, config, now), "none", note, is_blind=is_blind)
    try:
        snapshot = monitor_file.load(paths.monitor_file(), now)
        if state.monitor is None or state.monitor.snapshot != snapshot:
            unrecorded.append(MonitorWrote(snapshot))
    except monitor_file.UnreadableError as error:
        if os.path.exists(paths.monitor_file()):
            context.note(str(error))
    for event in (*unrecorded, Tick()):
        machine.step(state, event, config, now)
    if found or entries or state.monitor:
        context.source, context.source_note = "file", f"answered from the state file: {context.source_note}"
    return _Recovered(context, entries, unrecorded)


def _run(name: str, params: dict[str, Any], context: Call) -> Any:
    try:
        method = methods.find(name)
        # Through the wire's own encoding both ways, so that the answer is the daemon's to the letter.
        return method.run(context, method.parse(msgspec.json.decode(codec.dumps(params))))
    except RpcError as error:
        raise wire.PacedError(error.code, str(error)) from None


def _as_sent(answer: object) -> dict[str, Any]:
    result: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(answer))
    return result
