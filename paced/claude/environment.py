"""Reads a session's own environment into a Caller."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from typing import TypeVar, get_args

from msgspec import Struct

from paced.core.config import PRIORITIES, Config
from paced.core.events import AtReserve, BudgetSpec, Caller, Terms
from paced.times import duration_s, instant
from paced.words.text import printable

Env = Mapping[str, str]
T = TypeVar("T")
_OUTSIDE_SUBSCRIPTION = (
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
)  # fmt: skip
MAX_NAME_CHARS = 64
PEOPLE = ("composer", "bridge", "slack-ping")  # origins of a prompt
_IDENTIFIER = re.compile(r"[\w.:@\[\]-]{1,128}", re.ASCII)


class Identity(Struct, frozen=True):
    caller: Caller
    problems: tuple[str, ...]  # variables that could not be used


def identifier(value: object) -> str | None:
    """An id or model name that is safe to store and to show. Anything odder is replaced by its hash."""
    if not isinstance(value, str) or not value:
        return None
    return value if _IDENTIFIER.fullmatch(value) else _digest(value)


@functools.lru_cache(maxsize=64)
def _budget(text: str) -> BudgetSpec | None:
    from paced.claude import budget_spec  # its patterns are slow to compile, and few callers have a budget

    return budget_spec.parse_or_off(text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


@functools.lru_cache(maxsize=256)
def _directory(config_dir: str, home: str) -> str:
    path = home + config_dir[1:] if config_dir.startswith("~") else config_dir
    return _digest(os.path.realpath(path.replace("\0", "")))


def identify(env: Env, config: Config, session: object = None, folder: object = None) -> Identity:
    home = env.get("HOME") or os.path.expanduser("~")
    entrypoint, pid = env.get("CLAUDE_CODE_ENTRYPOINT", ""), env.get("CLAUDE_PID", "")
    # Older versions do not say who is attended. `claude -p` has an entry point of its own, and `--bg` a job.
    is_job = entrypoint.startswith("sdk") or "CLAUDE_JOB_DIR" in env
    attended = env.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if is_job else "1") != "0"
    problems: list[str] = []
    session_id = identifier(session) or identifier(env.get("CLAUDE_CODE_SESSION_ID"))
    caller = Caller(
        directory=_directory(env.get("CLAUDE_CONFIG_DIR") or "~/.claude", home),
        session=session_id,
        account=_digest(name) if (name := env.get("PACED_ACCOUNT", "").strip()) else None,
        label=printable(name)[:MAX_NAME_CHARS] or None,
        attended=attended,
        headless=not attended and entrypoint != "cli",
        api_key=any(env.get(name, "").lower() not in ("", "0", "false") for name in _OUTSIDE_SUBSCRIPTION),
        pid=int(pid) if pid.isascii() and pid.isdigit() and len(pid) < 11 else None,
        typed_at=None if attended and session_id else _typed_at(env),
        terms=_terms(env, config, home, env.get("CLAUDE_PROJECT_DIR") or folder, problems),
    )
    return Identity(caller, tuple(printable(problem) for problem in problems))


def _typed_at(env: Env) -> float | None:
    """A session that a person attends says itself when they type: its terminal also answers queries on its own."""
    text = env.get("PACED_TYPED_AT", "")
    return max(1.0, float(text)) if text.isascii() and text.isdigit() and len(text) < 12 else None


def _terms(env: Env, config: Config, home: str, folder: object, problems: list[str]) -> Terms:
    def read(name: str, parse: Callable[[str], T]) -> T | None:
        if text := env.get(name, "").strip():
            try:
                return parse(text)
            except ValueError as error:
                problems.append(f"{name}: {error}")
        return None

    budget = read("PACED_BUDGET", _budget)
    faulty = bool(problems)
    priority = read("PACED_PRIORITY", lambda text: _one_of(text, PRIORITIES))
    if priority is None and isinstance(folder, str) and config.folders:
        priority = config.folder_priority(folder, home)
    return Terms(
        priority=priority,
        reserve_pct=read("PACED_RESERVE", reserve_pct),
        max_wait_s=read("PACED_MAX_WAIT", duration_s),
        at_reserve=read("PACED_AT_RESERVE", lambda text: _one_of(text, get_args(AtReserve))) or "wait",
        budget=budget,
        budget_off=budget is None and not faulty and bool(env.get("PACED_BUDGET", "").strip()),
        pool=pool_name(env.get("PACED_POOL", "")) or None,
        run=identifier(env.get("PACED_RUN")),
        run_budget=budget is not None and env.get("PACED_BUDGET") == env.get("PACED_RUN_BUDGET"),
        faulty=faulty,
        until_at=read("PACED_UNTIL", lambda text: instant(text, None)),
        passes={
            name: float(at) for name, at in re.findall(r"(\w{1,16}):(\d{1,12})", env.get("PACED_CONSENT", ""))
        },
    )


def is_by_person(origin: str, caller: Caller) -> bool:
    """An editor or the desktop app may leave a person's prompt unmarked. What a machine makes there is marked."""
    return origin in PEOPLE or (origin == "sdk" and caller.attended)


def pool_name(text: str) -> str:
    """A long name is cut, and ends with a hash of the whole, so that two of them stay two."""
    name = printable(text)
    return name if len(name) <= MAX_NAME_CHARS else f"{name[: MAX_NAME_CHARS - 9]}~{_digest(name)[:8]}"


def _one_of(text: str, choices: tuple[T, ...]) -> T:
    for choice in choices:
        if choice == text.lower():
            return choice
    raise ValueError(f"{text!r} is not one of {', '.join(map(str, choices))}")


def reserve_pct(text: str) -> float:
    if not re.fullmatch(r"\d{1,2}(\.\d+)? *%?", text) or float(text.rstrip(" %")) > 99:
        raise ValueError(f"{text!r} is not a percentage from 0 to 99")
    return float(text.rstrip(" %"))
