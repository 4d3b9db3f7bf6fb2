"""A small blocking API: `call("policy", task_size="large")` asks the daemon, else the state file."""

import posix
import sys

from paced_client import paths
from paced_client.wire import PacedError as PacedError
from paced_client.wire import ask_daemon

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VARIABLES = (
    "HOME", "TZ", "COLUMNS", "NO_COLOR", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CLAUDE_PID",
    "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
    "PACED_ACCOUNT", "PACED_PRIORITY", "PACED_BUDGET", "PACED_POOL", "PACED_RESERVE", "PACED_MAX_WAIT",
    "PACED_AT_RESERVE", "PACED_PAUSE_PROMPT", "PACED_RUN", "PACED_RUN_BUDGET", "PACED_CONSENT", "PACED_UNTIL",
    "PACED_TYPED_AT",
)  # fmt: skip
_FLAGS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_JOB_DIR")  # only whether they are set
FIRST_COLLECTION = 100_000  # objects. Imports make no garbage, so looking for it among theirs is wasted.


def is_off() -> bool:
    return paths.getenv("PACED_OFF").lower() not in ("", "0", "false", "no")


def environment() -> dict[str, str]:
    """What only the caller knows. It goes with every call."""
    found = {name: value for name in _VARIABLES if (value := paths.getenv(name))}
    # An attended session has its own signs of the person, and a `--bg` session a terminal that nobody types in.
    if found.get("CLAUDE_CODE_SESSION_ATTENDED") != "1" and b"CLAUDE_JOB_DIR" not in posix.environ:
        from paced_client import typing_time

        if typed_at := typing_time.of_process(found.get("CLAUDE_PID", "self")):
            found["PACED_TYPED_AT"] = str(int(typed_at))
    return found | {name: "1" for name in _FLAGS if posix.environ.get(name.encode())}


def call(method: str, **params: object) -> "dict[str, Any]":
    params = {"env": environment(), **params}
    try:
        return ask_daemon(method, params)
    except OSError as error:
        load_site()
        from paced.fallback import calls as offline

        return offline.call(method, params, error)


def load_site() -> None:
    """The launcher skips `site`; everything off the hot path may need it."""
    if sys.flags.no_site and "site" not in sys.modules:
        import gc
        import site

        gc.set_threshold(FIRST_COLLECTION)
        # msgspec takes this if it is there, and with it `inspect`. Its stand-ins from `typing` do as well for us.
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        site.main()
