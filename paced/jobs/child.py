"""Runs the command as the shell would have: on the same terminal, in the same job, with the same signals."""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from paced.jobs import terminal

TICK_S = 1.0
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_OURS = (signal.SIGCHLD, signal.SIGALRM)


def run(argv: list[str], env: dict[str, str], tick: Callable[[], float] | None) -> int:
    """The exit code, or minus the signal that ended it. `tick` returns the seconds until its next call."""
    awaited = [*_OURS, *(each for each in _PASSED_ON if signal.getsignal(each) != signal.SIG_IGN)]
    for number in _OURS:
        signal.signal(number, lambda *_: None)  # macOS discards a signal whose default is to be ignored
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        pid = os.posix_spawnp(
            argv[0],
            argv,
            env,
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        signal.setitimer(signal.ITIMER_REAL, TICK_S if tick else 0)
        while True:
            number, has_it_too = _next_signal(awaited)
            if number == signal.SIGCHLD:
                changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
                if changed and not os.WIFSTOPPED(status):
                    return os.waitstatus_to_exitcode(status)
                if changed:
                    _suspend_with(pid, os.WSTOPSIG(status))
            elif number == signal.SIGALRM and tick:
                signal.setitimer(signal.ITIMER_REAL, tick())
            elif not has_it_too:
                os.kill(pid, number)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        while signal.sigpending() & set(awaited):  # these were meant for the command, which has ended
            signal.sigwait(awaited)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _next_signal(awaited: list[signal.Signals]) -> tuple[signal.Signals, bool]:
    """The signal, and whether the terminal sent it to the command too. Passing that on would double it."""
    if sys.platform == "darwin":  # which does not say who sent it
        number = signal.Signals(signal.sigwait(awaited))
        return number, number in _FROM_THE_KEYBOARD and terminal.is_ours()
    info = signal.sigwaitinfo(awaited)
    return signal.Signals(info.si_signo), info.si_signo in _FROM_THE_KEYBOARD and info.si_pid == 0


def _suspend_with(pid: int, number: int) -> None:
    """The shell watches only this process, so it has to stop when the command does."""
    if number == signal.SIGSTOP and not terminal.is_ours():
        return  # whoever stopped that one process will continue that one
    # Raised while still blocked: the terminal's own may be pending too, and continuing then discards the second.
    signal.raise_signal(number)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.kill(pid, signal.SIGCONT)


def exit_like(code: int) -> NoReturn:
    """Exit as the command did. A shell's loop ends at Ctrl-C only if its command died of the signal."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code if code >= 0 else 128 - code)
