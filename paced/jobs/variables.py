"""Which environment a job gets. A credential is never stored, so most of it is the runner's."""

import os
import re
from collections.abc import Mapping

# What a job keeps from the shell that added it. Where that shell had none, the job has none.
HARMLESS = (
    "PATH", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "VIRTUAL_ENV",
    "CLAUDE_CONFIG_DIR", "PACED_ACCOUNT", "ANTHROPIC_MODEL",
)  # fmt: skip
# These decide whom Claude Code talks to, and who pays.
LOGINS = (
    "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
)  # fmt: skip
MIN_SECRET_CHARS = 12  # a shorter value is too likely to be an ordinary word

_OF_A_SESSION = re.compile(
    r"CLAUDECODE|CLAUDE_(PID|PROJECT_DIR|JOB_DIR|EFFORT|ENV_FILE|PLUGIN_\w+)"
    r"|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SESSION_\w+|CHILD_SESSION|SSE_PORT|MESSAGING_\w+|PRINT_BG_WAIT_CEILING_MS)"
    r"|PACED_(?!HOME$|CONFIG$|SOCKET$)\w+|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)|(OLD)?PWD"
)
_SECRET_NAME = r"(?:\w*_)?(?:TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)"
_SECRET_TEXT = re.compile(rf'sk-ant-[\w-]{{16}}|^{_SECRET_NAME}=\S|"{_SECRET_NAME}"\s*:\s*"[^"$]')


def own() -> dict[str, str]:
    return {name: value for name in HARMLESS if (value := os.environ.get(name))}


def logins() -> list[str]:
    return [name for name in LOGINS if os.environ.get(name)]


def for_the_runner() -> dict[str, str]:
    """This process's, without what belongs to the session, run or git hook that it may be inside."""
    return {name: value for name, value in os.environ.items() if not _OF_A_SESSION.fullmatch(name)}


def for_a_job(kept: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in for_the_runner().items() if name not in HARMLESS} | dict(kept)


def credential_in(words: list[str]) -> str | None:
    """What to call the credential that this command holds, if it holds one."""
    for name, value in os.environ.items():
        is_secret = re.fullmatch(_SECRET_NAME, name) and len(value) >= MIN_SECRET_CHARS and value[0] != "/"
        if is_secret and any(value in word for word in words):
            return f"the value of {name}"
    return "a key or a token" if any(_SECRET_TEXT.search(word) for word in words) else None
