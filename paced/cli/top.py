"""`paced top`: the windows, the sessions and the queue, live."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import click
import msgspec
from rich.console import Console, RenderableType
from rich.live import Live

from paced.charts import dashboard
from paced.cli.asking import account_option, ask_status, json_option
from paced.cli.queue import print_json
from paced.cli.status import JOBS_LISTED_S
from paced.core.jobs.record import JobError
from paced.core.windows import WindowName, same_window
from paced.jobs import listing
from paced.shapes import AccountView, Status
from paced.store import state_file
from paced.words.queue import Queue
from paced_client import paths

REFRESH_S = 1.0
QUIT_KEYS = b"qQ\x04"
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@click.command("top")
@click.option("--once", is_flag=True, help="Print one frame, as when the output is not a terminal.")
@account_option
@json_option
def command(once: bool, account: str | None, as_json: bool) -> None:
    """Watch each window burn up, with the sessions and the queue. q quits."""
    console, status = Console(), ask_status()
    if account is not None:
        from paced.cli.history import live_account

        account = live_account(status, account)
    if as_json:
        shown = _shown(status, account)
        facts = {"charted": shown and shown.id, "curves": _curves(shown)}
        jobs = queue.jobs if (queue := _queue()) else []
        print_json(msgspec.structs.asdict(status) | facts | {"jobs": jobs})
    elif once or not sys.stdout.isatty() or console.is_dumb_terminal:
        console.print(_frame(status, account, console.width, None))
    else:
        _watch(console, account)


def _frame(status: Status, account: str | None, width: int, height: int | None) -> RenderableType:
    shown = _shown(status, account)
    return dashboard.frame(status, shown, _curves(shown), width, height, _queue())


def _queue() -> Queue | None:
    with suppress(JobError, OSError):  # `paced queue` reports the cause
        return listing.queue(JOBS_LISTED_S)
    return None


def _shown(status: Status, account: str | None) -> AccountView | None:
    own = next((each for each in status.accounts if each.id == (account or status.account)), None)
    return own if own or account else next(iter(status.accounts), None)


def _curves(account: AccountView | None) -> dict[WindowName, list[tuple[float, float]]]:
    """The samples behind each window, from the state file: it is there with or without a daemon."""
    try:
        stored = state_file.load(paths.state_file())
    except (OSError, state_file.CorruptError, state_file.NewerFormatError):
        stored = None  # `status` reports the cause
    found = {}
    if stored and account:
        for source in (stored.state.monitor, stored.state.accounts.get(account.id)):
            for name, window in source.windows.items() if source else ():
                view = account.windows.get(name)
                if view and view.resets_at and same_window(window.ends_at, view.resets_at):
                    found[name] = window.samples
    return found


def _watch(console: Console, account: str | None) -> None:
    keys = [sys.stdin.fileno()] if sys.stdin.isatty() else []
    with _signals() as signals:
        stop = False
        while not stop:
            with _unbuffered(keys), Live(console=console, screen=True, auto_refresh=False) as live:
                heard = b""
                while not stop and signal.SIGTSTP not in heard:
                    # Asked afresh, since rich would keep to a COLUMNS that the shell set before a resize.
                    width, height = os.get_terminal_size(sys.stdout.fileno())
                    console.size = width, height = width or 80, height or 24
                    live.update(_frame(ask_status(), account, width, height), refresh=True)
                    ready = select.select([signals, *keys], [], [], REFRESH_S)[0]
                    heard = os.read(signals, 64) if signals in ready else b""
                    typed = (os.read(keys[0], 64) or QUIT_KEYS) if keys and keys[0] in ready else b""
                    stop = any(key in QUIT_KEYS for key in typed) or any(n in ENDING_SIGNALS for n in heard)
            if not stop:  # Ctrl-Z, now that the shell has its terminal back
                os.kill(os.getpid(), signal.SIGSTOP)


@contextmanager
def _signals() -> Iterator[int]:
    """A descriptor that yields each signal's number, so that none interrupts a half-drawn frame."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with ExitStack() as cleanup:
        cleanup.callback(os.close, reading)
        cleanup.callback(os.close, writing)
        cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writing))
        for number in (*ENDING_SIGNALS, signal.SIGWINCH, signal.SIGTSTP):
            cleanup.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        yield reading


@contextmanager
def _unbuffered(terminals: list[int]) -> Iterator[None]:
    before = {terminal: termios.tcgetattr(terminal) for terminal in terminals}
    try:
        for terminal in terminals:
            tty.setcbreak(terminal, termios.TCSANOW)
        yield
    finally:
        for terminal, modes in before.items():
            with suppress(termios.error):  # the window was closed
                termios.tcsetattr(terminal, termios.TCSAFLUSH, modes)
