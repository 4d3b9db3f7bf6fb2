"""Runs the user's own status line beside the push: in bounded time, with no orphan, and never in a loop."""

import _signal  # type: ignore[import-not-found]
import _thread
import posix
import time

from paced_client import paths, stdio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

TIMEOUT_S = 8.0
LINGER_S = 0.5  # like Claude Code, take output after a command's exit until what it left running falls silent
LOOK_S = 0.05
MAX_OUTPUT_BYTES = 1 << 20
PIPE_BYTES = 4096  # the least that a pipe holds
CHAIN = "PACED_WRAPPING"  # the commands that bridges further out are running, each between two marks
MARK = "\x1f"
PROBE = "PACED_PROBE"  # names a file in which each bridge notes what it runs; see paced/install/probe.py
_ENDING = (_signal.SIGTERM, _signal.SIGHUP, _signal.SIGINT)


def run(command: str, payload: bytes, push: "Callable[[], str]") -> int | None:
    """Print the user's line and return the exit code, or return None if that line is lost."""
    chain = paths.getenv(CHAIN) or MARK
    is_outermost = chain == MARK
    origin = "given"
    while True:
        if MARK + command + MARK not in chain:
            chain += command + MARK
            note(origin, command)
            output, code = _capture(command, payload, chain, push if is_outermost else str)
            if not (code and not output and _is_missing(command)):
                stdio.write(1, output)
                return code
        from paced_client import earlier

        origin, command = "earlier", earlier.line(chain.split(MARK)) or ""
        if not command:
            note(origin, "")
            return None


def note(origin: str, command: str) -> None:
    if probe := paths.getenv(PROBE):
        with open(probe, "ab") as file:
            file.write(f"{origin} {command}\0".encode(errors="surrogateescape"))


def _is_missing(command: str) -> bool:
    from paced_client import earlier

    return earlier.is_missing(command)


def _capture(command: str, payload: bytes, chain: str, push: "Callable[[], str]") -> tuple[bytes, int]:
    """The command's output with the badge that `push` returns, and its exit code."""
    child, drain = _spawn(command, payload, chain)
    badge = ""
    try:
        badge = push()
    except Exception as error:  # their line comes first, whatever is wrong with ours
        from paced_client import faults

        faults.record("bridge", error)
    output, code = _collect(child, drain)
    if badge and not code:
        body = output.rstrip(b"\r\n")
        output = (body + b" " if body else b"") + badge.encode() + output[len(body) :]
    return output, 1 if code == 2 or code < 0 else code


def _spawn(command: str, payload: bytes, chain: str) -> tuple[int, int]:
    """The child's pid, and the pipe from its output."""
    (child_in, feed), (drain, child_out) = posix.pipe(), posix.pipe()
    # Claude Code cancels a run with SIGTERM. Until there is a handler that knows the child, it has to wait.
    held_back = (*_ENDING, _signal.SIGALRM)
    _signal.pthread_sigmask(_signal.SIG_BLOCK, held_back)
    if len(payload) <= PIPE_BYTES:
        _feed(feed, payload)
    else:  # a command may print before it has read everything, or never read at all
        _thread.start_new_thread(_feed, (feed, payload))
    child = posix.posix_spawn(
        "/bin/sh",
        ["sh", "-c", command],
        posix.environ | {CHAIN.encode(): chain.encode(errors="surrogateescape")},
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
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, held_back)
    posix.close(child_in)
    posix.close(child_out)
    return child, drain


def _collect(child: int, drain: int) -> tuple[bytes, int]:
    """A command that has to be ended gets the code 0, since any other blanks the line."""
    give_up_at = time.monotonic() + TIMEOUT_S
    status, heard_at = None, time.monotonic()

    def look(number: int, frame: object) -> None:
        nonlocal status
        if status is None and (ended := posix.waitpid(child, posix.WNOHANG))[0]:
            status = ended[1]
        if time.monotonic() >= (give_up_at if status is None else min(give_up_at, heard_at + LINGER_S)):
            posix.set_blocking(drain, False)  # ends the read; raising here could lose a chunk

    _signal.signal(_signal.SIGALRM, look)
    _signal.setitimer(_signal.ITIMER_REAL, LOOK_S, LOOK_S)
    output, is_closed = b"", False
    try:
        while not is_closed and len(output) < MAX_OUTPUT_BYTES:
            chunk = posix.read(drain, 1 << 16)
            output, is_closed, heard_at = output + chunk, not chunk, time.monotonic()
    except BlockingIOError:
        pass
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    try:
        if is_closed and status is None:
            stdio.deadline(max(LOOK_S, give_up_at - time.monotonic()))
            status = posix.waitpid(child, 0)[1]
            stdio.deadline(0)
    except TimeoutError:
        pass
    if status is None or len(output) >= MAX_OUTPUT_BYTES:
        _kill(child)
        return output, 0
    if not is_closed:
        _keep_reading(drain)
    return output, posix.waitstatus_to_exitcode(status)


def _keep_reading(drain: int) -> None:
    """What the command left running would die at its next write if the pipe lost its reader."""
    posix.set_blocking(drain, True)
    nowhere = [(posix.POSIX_SPAWN_OPEN, number, "/dev/null", posix.O_WRONLY, 0) for number in (1, 2)]
    actions = [(posix.POSIX_SPAWN_DUP2, drain, 0), *nowhere]
    posix.posix_spawn("/bin/sh", ["sh", "-c", "exec cat"], {}, file_actions=actions, setpgroup=0)


def _feed(descriptor: int, payload: bytes) -> None:
    stdio.write(descriptor, payload)
    posix.close(descriptor)


def _kill(child: int) -> None:
    try:
        posix.killpg(child, _signal.SIGKILL)
        posix.waitpid(child, 0)
    except OSError:  # it has gone already
        pass
