"""A job's environment: the variables of the shell that added it, and no others.

A credential is never stored. So the harmless variables are kept on disk, and of each other one only a digest.
Those values reach the runner through a pipe, and stay in its memory. A value is given to a job only if it
matches the job's digest, so it does not matter which shell it came from.
"""

import contextlib
import os
import re
import select
from collections.abc import Iterator, Mapping

from paced.core.jobs import turns
from paced.core.jobs.record import Job
from paced.store import job_db
from paced.store.job_recipe import Shell
from paced_client import paths

HARMLESS = (
    "HOME", "USER", "LOGNAME", "PATH", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "VIRTUAL_ENV",
    "CLAUDE_CONFIG_DIR", "PACED_ACCOUNT", "ANTHROPIC_MODEL",
)  # fmt: skip
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# These decide whom Claude Code talks to, and who pays.
LOGINS = (
    TOKEN, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
)  # fmt: skip
OWNER = "PACED_OWNER"  # marks the processes of one job
HIDDEN = ""  # the digest of a token that Claude Code may have hidden from the command that added the job
MAX_VALUES = 20_000  # of one variable, in the runner's memory
PIPE_PATIENCE_S = 1.0

_WHEREABOUTS = ("PACED_HOME", "PACED_CONFIG", "PACED_SOCKET")
# These belong to the session, run, git hook or terminal that a command happens to be inside.
_OF_THE_MOMENT = (
    r"CLAUDECODE|AI_AGENT|CLAUDE_(PID|PROJECT_DIR|JOB_DIR|EFFORT|ENV_FILE|PLUGIN_\w+)"
    r"|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|(SESSION|CHILD|MESSAGING|STARTER|PERSONS)_\w+|SSE_PORT|PRINT_BG_WAIT_CEILING_MS)"
    r"|PACED_(?!HOME$|CONFIG$|SOCKET$)\w+|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)|(OLD)?PWD|_|SHLVL"
    r"|TMUX(_PANE)?|STY|(SSH|GPG)_TTY|COLUMNS|LINES"
)


def lasting() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not re.fullmatch(_OF_THE_MOMENT, name)}


def logins() -> list[str]:
    return [name for name in LOGINS if os.environ.get(name)]


def account() -> dict[str, str]:
    return {name: value for name in ("CLAUDE_CONFIG_DIR", "PACED_ACCOUNT") if (value := os.environ.get(name))}


def _split() -> tuple[dict[str, str], dict[str, str]]:
    """The variables that may be stored, and the rest, with the logins first."""
    kept = {name: value for name in HARMLESS if (value := os.environ.get(name))}
    rest = {name: os.environ[name] for name in logins()}
    for name, value in lasting().items():
        is_path = value.startswith("/") and all(map(os.path.exists, value.split(os.pathsep)))
        if name not in _WHEREABOUTS and name not in kept:
            (kept if is_path or value in ("0", "1", "true", "false") else rest)[name] = value
    return kept, {name: value for name, value in rest.items() if name not in kept}


def shell() -> Shell:
    (kept, rest), salt = _split(), os.urandom(8).hex()
    digests = {name: _digest(salt, value) for name, value in rest.items()}
    is_hidden = os.environ.get("CLAUDECODE") and TOKEN not in rest and not turns.payer(logins())
    return Shell(salt, kept, digests | ({TOKEN: HIDDEN} if is_hidden else {}))


def renewed(old: Shell, names: tuple[str, ...]) -> Shell:
    """That shell's record, with this shell's values for these variables."""
    if old.digests is None:
        return shell()
    kept, rest = ({name: each[name] for name in names if name in each} for each in _split())
    return Shell(
        old.salt,
        {name: value for name, value in old.kept.items() if name not in names} | kept,
        {name: digest for name, digest in old.digests.items() if name not in names}
        | {name: _digest(old.salt, value) for name, value in rest.items()},
    )


def _digest(salt: str, value: str) -> str:
    import hashlib  # slow to import, and a listing does not need it

    return hashlib.blake2s(os.fsencode(value), digest_size=4, key=salt.encode()).hexdigest()


def owner(job: Job) -> str:
    """The value of OWNER in the job's processes. An id alone might recur in another state folder."""
    return f"{job.id}-{job.added_at:.6f}"


def whereabouts() -> dict[str, str]:
    own = {name: value for name in _WHEREABOUTS if (value := os.environ.get(name))}
    return own | {"PACED_HOME": paths.home(), "PACED_CONFIG": paths.config_file()}


def with_absolute_path(env: Mapping[str, str]) -> dict[str, str]:
    """A relative folder on PATH would let a file in a job's worktree stand in for a program."""
    return {**env, "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))}


class Values:
    """The values that this process has, or has been handed."""

    def __init__(self) -> None:
        self._known = {name: {value: None} for name, value in lasting().items()}
        self._unread = b""

    def take_in(self, pipe: int) -> None:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(pipe, 65536):
                *entries, self._unread = (self._unread + data).split(b"\0")
                for name, _, value in (os.fsdecode(each).partition("=") for each in entries):
                    values = self._known.setdefault(name, {})
                    values[value] = None
                    if len(values) > MAX_VALUES:
                        del values[next(iter(values))]

    def environment(self, job: Job, shell: Shell) -> dict[str, str]:
        """As much of that shell's environment as is at hand."""
        if shell.digests is None:  # an earlier release added it, under which a job had the runner's
            found = {
                name: value for name, value in lasting().items() if name == "HOME" or name not in HARMLESS
            }
        else:
            found = {
                name: value
                for name, digest in shell.digests.items()
                for value in self._known.get(name, ())
                if _digest(shell.salt, value) == digest
            }
        env = found | shell.kept | whereabouts()
        if not os.path.isdir(env.get("TMPDIR", "/")):
            del env["TMPDIR"]
        tokens = list(self._known.get(TOKEN, ()))
        if tokens and (shell.digests or {}).get(TOKEN) == HIDDEN and is_logged_out(env):
            env[TOKEN] = tokens[-1]
        return with_absolute_path(env) if job.orders.is_claude else env


def login_faults(job: Job, env: Mapping[str, str]) -> list[str]:
    """The login variables that this environment lacks, or has although the job was not added with them."""
    has = [name for name in LOGINS if env.get(name)]
    return [name for name in LOGINS if name not in has and name in job.orders.logins] + [
        name for name in turns.payer(has) if name not in job.orders.logins
    ]


def is_logged_out(env: Mapping[str, str]) -> bool:
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        quiet = subprocess.DEVNULL
        asked = ["claude", "auth", "status"]
        return (
            subprocess.call(asked, env=env, cwd="/", stdin=quiet, stdout=quiet, stderr=quiet, timeout=10) == 1
        )
    return False


@contextlib.contextmanager
def pipe() -> Iterator[int | None]:
    """The runner's pipe. What is written stays in it while anyone has it open. Some file systems allow none."""
    path, descriptor = job_db.folder() / "runner.pipe", None
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        if path.is_fifo():
            descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def hand_over(descriptor: int | None, is_read: bool) -> None:
    """Write this shell's unstored variables to the pipe. One that does not fit is left out."""
    for name, value in _split()[1].items() if descriptor is not None else ():
        assert descriptor is not None
        data = os.fsencode(f"\0{name}={value}\0")
        while data and select.select([], [descriptor], [], PIPE_PATIENCE_S * is_read)[1]:
            with contextlib.suppress(BlockingIOError):
                data = data[os.write(descriptor, data) :]
        if data:
            return
