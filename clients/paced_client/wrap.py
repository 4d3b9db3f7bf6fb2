"""Runs the user's own status line beside the push, in bounded time and with no orphan."""

import _signal  # type: ignore[import-not-found]
import _thread
import posix

from paced_client import stdio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

TIMEOUT_S = 8.0
MAX_OUTPUT_BYTES = 1 << 20
_ENDING = (_signal.SIGTERM, _signal.SIGHUP, _signal.SIGINT)


def run(command: str, payload: bytes, push: "Callable[[], str]") -> int:
    (child_in, feed), (drain, child_out) = posix.pipe(), posix.pipe()
    # Claude Code cancels a run with SIGTERM. Until there is a handler that knows the child, it has to wait.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _ENDING)
    child = posix.posix_spawn(
        "/bin/sh",
        ["sh", "-c", command],
        posix.environ,
        file_actions=[(posix.POSIX_SPAWN_DUP2, child_in, 0), (posix.POSIX_SPAWN_DUP2, child_out, 1)],
        setpgroup=0,
        setsigmask=(),
        setsigdef=(_signal.SIGPIPE,),
    )

    def cancel(number: int, frame: object) -> None:
        _kill(child)
        posix._exit(128 + number)

    for number in _ENDING:
        _signal.signal(number, cancel)
    # From a thread, since a command may print before it has read everything, or never read at all.
    _thread.start_new_thread(_feed, (feed, payload))
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, _ENDING)
    posix.close(child_in)
    posix.close(child_out)

    output, badge, code = b"", "", 0
    try:
        badge = push()
    except Exception as error:  # their line comes first, whatever is wrong with ours
        from paced_client import faults

        faults.record("bridge", error)
    try:
        stdio.deadline(TIMEOUT_S)
        while len(output) < MAX_OUTPUT_BYTES and (chunk := posix.read(drain, 1 << 16)):
            output += chunk
        if len(output) < MAX_OUTPUT_BYTES:
            code = posix.waitstatus_to_exitcode(posix.waitpid(child, 0)[1])
        else:  # the code stays 0, since any other blanks the line
            _kill(child)
    except TimeoutError:
        _kill(child)
    stdio.deadline(0)
    if badge:
        body = output.rstrip(b"\r\n")
        output = (body + b" " if body else b"") + badge.encode() + output[len(body) :]
    stdio.write(1, output)
    return 1 if code == 2 or code < 0 else code


def _feed(descriptor: int, payload: bytes) -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, (_signal.SIGALRM,))  # a deadline is for the main thread
    stdio.write(descriptor, payload)
    posix.close(descriptor)


def _kill(child: int) -> None:
    try:
        posix.killpg(child, _signal.SIGKILL)
        posix.waitpid(child, 0)
    except OSError:  # it has gone already
        pass
