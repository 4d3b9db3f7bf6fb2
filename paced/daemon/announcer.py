"""Turns effects into notices: for `watch`, for the log, and for the user's notify command."""

import contextlib
import os
import signal
import subprocess
import time
from collections import deque

import anyio
import structlog

from paced.core import effects as fx
from paced.core.state import Hold, Moment
from paced.core.windows import SEVEN_DAY
from paced.daemon.faults import Faults
from paced.shapes import Notice
from paced.words import week as week_text
from paced.words.notices import Speaker

log = structlog.get_logger()

MAX_NOTICES = 256
MAX_PENDING_COMMANDS = 32
COMMAND_TIMEOUT_S = 10.0
NEWS_S = 600.0  # what happened longer ago, during a suspend or an outage, is not worth a desktop notice
LOGGED = ("account", "session", "window", "detail", "job")
NOTIFIED = ("hold", "release", "reset", "stop", "forecast")
NOTIFIED_OF_JOBS = ("held", "done", "failed", "needs_you", "paused")
# A service manager's PATH has none of the folders where people install programs for themselves.
USER_PATH = (
    "~/.local/bin:~/bin:~/.cargo/bin:~/go/bin:~/.nix-profile/bin:/usr/local/bin:/opt/homebrew/bin:"
    "/home/linuxbrew/.linuxbrew/bin:/opt/local/bin:/snap/bin"
)


class Announcer:
    def __init__(self, faults: Faults) -> None:
        self.notices: deque[Notice] = deque(maxlen=MAX_NOTICES)
        self.cursor = time.time_ns() // 1000  # so a cursor from before a restart is older than every notice
        self._faults = faults
        self._send, self._receive = anyio.create_memory_object_stream[tuple[str, Notice]](
            MAX_PENDING_COMMANDS
        )

    def announce(self, m: Moment, effect: fx.Effect) -> bool:
        notice = _notice(m, effect, self.cursor + 1)
        if notice is None:
            return False
        self.cursor = notice.seq
        self.notices.append(notice)
        log.info(notice.kind, **{name: getattr(notice, name) for name in LOGGED})
        is_wanted = notice.detail in NOTIFIED_OF_JOBS if notice.job else notice.kind in NOTIFIED
        if m.config.notify_command and is_wanted and time.time() - notice.at < NEWS_S:
            try:
                self._send.send_nowait((m.config.notify_command, notice))
            except anyio.WouldBlock:
                self._faults.note("notify_command", "it is too slow, and notices are being dropped")
        return True

    async def run_commands(self) -> None:
        with self._send, self._receive:
            async for command, notice in self._receive:
                await self._run(command, notice)

    async def _run(self, command: str, notice: Notice) -> None:
        # As variables, so that nothing in a notice is ever read as shell syntax.
        env = os.environ | {
            "PACED_EVENT": notice.kind, "PACED_MESSAGE": notice.text, "PACED_SESSION": notice.session or "",
            "PACED_WINDOW": notice.window or "", "PACED_DETAIL": notice.detail or "", "PACED_JOB": notice.job or "",
            "PATH": ":".join([*os.get_exec_path(), *map(os.path.expanduser, USER_PATH.split(":"))]),
        }  # fmt: skip
        quiet = subprocess.DEVNULL
        try:
            child = await anyio.open_process(
                command, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
            )
        except (OSError, ValueError) as error:
            self._faults.note("notify_command", f"it could not be started: {error}")
            return
        try:
            with anyio.move_on_after(COMMAND_TIMEOUT_S):
                await child.wait()
        finally:
            if child.returncode is None:
                with contextlib.suppress(OSError):  # it has ended this instant
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode == 0:
            self._faults.clear("notify_command")
        else:
            self._faults.note("notify_command", f"it {_ending(child.returncode)}")


def _ending(returncode: int | None) -> str:
    """The command's own output is discarded, so this is all that the user has to go on."""
    if returncode is None:
        return f"ran longer than the limit of {COMMAND_TIMEOUT_S:g} seconds"
    if returncode < 0:
        return f"was ended by signal {-returncode}"
    if returncode == 127:
        return "exited 127: a program is not on the daemon's PATH. Install it, or give its full path"
    return f"exited {returncode}"


def _notice(m: Moment, effect: fx.Effect, seq: int) -> Notice | None:
    match effect:
        case fx.VerdictChanged(at, account, verdict):
            return Notice(seq, at, "verdict", f"The verdict is now {verdict}.", account, detail=verdict)
        case fx.HoldBegan(at, account, session, reason, window, until_at, short_of):
            speaker, hold = Speaker(m, os.environ), Hold(reason, window, None, until_at, short_of=short_of)
            text = f"Session {session[:8]} is held {speaker.until(hold)}: {speaker.why(hold)}."
            return Notice(seq, at, "hold", text, account, session, window, reason, until_at)
        case fx.JobNews(at, job, detail, text, session):
            return Notice(seq, at, "job", text, session=session, detail=detail, job=job)
        case fx.WeekRunsOut(at, account, runs_out_at, resets_at):
            text = week_text.runs_out(runs_out_at, resets_at, m.now, os.environ.get("TZ"))
            return Notice(seq, at, "forecast", text, account, window=SEVEN_DAY, until_at=runs_out_at)
        case fx.HoldEnded(at, session):
            return Notice(seq, at, "release", f"Session {session[:8]} is no longer held.", session=session)
        case fx.Stopped(at, session, reason, parked_until_at=None):  # a parked job sends its own notice
            return Notice(
                seq,
                at,
                "stop",
                f"Session {session[:8]} was stopped ({reason}).",
                session=session,
                detail=reason,
            )
        case fx.WindowReset(at, account, window, cause, from_pct):
            name = "5-hour" if window == "five_hour" else "weekly"
            text = (
                f"The {name} window has {'reset' if cause == 'clock' else 'been lowered'} from {from_pct:g}%."
            )
            return Notice(seq, at, "reset", text, account, window=window, detail=cause)
    return None
