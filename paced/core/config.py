"""The settings, their defaults and their validation."""

from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from paced import work_hours
from paced.core.windows import WEEKLY_WINDOWS, WindowName

Priority = Literal["foreground", "background", "idle"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
Effort = Literal["low", "medium", "high", "xhigh", "max"]
RESERVE_PCT, MAX_WAIT_S = 10.0, 6 * 3600.0


class ConfigError(ValueError):
    """A setting is wrong. The message names its key and what it may be."""


class Project(Struct, frozen=True):
    """What the jobs in one folder get unless they are given something else."""

    setup: str = ""
    verify: str = ""
    claude: list[str] = []  # options


class Config(Struct, frozen=True):
    # The gate. The week's plan bends the defaults of the first two, but not a figure that the user has set.
    reserve_pct: Annotated[float, Meta(ge=0, le=99)] | None = None
    max_wait_s: Annotated[float, Meta(ge=0, le=8 * 86400)] | None = None
    foreground_s: Annotated[float, Meta(ge=1, le=7 * 86400)] = 20 * 60.0
    hold_on_credits: bool = False
    spend_credits: bool = False
    check: bool = True
    notify_command: str = ""
    folders: dict[str, Priority] = {}
    # The week's plan
    week_plan: bool = True
    agents_pct: Annotated[float, Meta(ge=0, le=100)] = 12.0
    agents_daily_pct: Annotated[float, Meta(ge=0, le=100)] = 2.0
    week_reserve_pct: Annotated[float, Meta(ge=0, le=99)] | None = None
    work_hours: str = ""
    zone: tzinfo = UTC  # of `work_hours`. It is no setting: whoever loads the file gives the machine's own
    # The verdict and the guard
    soft_pct: Annotated[float, Meta(ge=1, le=100)] = 85.0
    hard_pct: Annotated[float, Meta(ge=1, le=100)] = 93.0
    near_reset_min: Annotated[int, Meta(ge=0, le=300)] = 20
    advice: bool = True
    advice_repeat_min: Annotated[int, Meta(ge=0, le=10080)] = 0
    pace_line_min: Annotated[int, Meta(ge=0, le=10080)] = 0
    # Budgets
    effort_cap: Effort = "medium"
    # The queue
    jobs_at_once: Annotated[int, Meta(ge=0, le=64)] = 0  # 0: two, or more if quota would expire
    projects: dict[str, Project] = {}
    # History
    history_days: Annotated[int, Meta(ge=1, le=3650)] = 400
    # The status line
    display: Literal["bar", "number"] = "bar"
    topic: bool = True
    context: bool = True
    model: bool = True
    labels: Literal["en", "zh"] = "en"
    topic_chars: Annotated[int, Meta(ge=4, le=200)] = 20
    bar_width: Annotated[int, Meta(ge=2, le=40)] = 6
    width: Annotated[int, Meta(ge=0, le=1000)] = 0  # 0: the terminal's
    tier: Literal["auto", "full", "compact", "minimal"] = "auto"
    wrap: Literal["auto", "never"] = "auto"
    margin: Annotated[int, Meta(ge=0, le=200)] = 4
    badge: bool = True

    def chosen_reserve_pct(self, name: WindowName) -> float | None:
        is_apart = name in WEEKLY_WINDOWS and self.week_reserve_pct is not None
        return self.week_reserve_pct if is_apart else self.reserve_pct

    def folder_priority(self, folder: str, user_home: str) -> Priority | None:
        """The priority of the deepest configured folder that holds this one."""
        found: tuple[int, Priority | None] = (-1, None)
        for name, priority in self.folders.items():
            root = (user_home + name[1:] if name.startswith("~") else name).rstrip("/")
            if f"{folder}/".startswith(f"{root}/") and len(root) > found[0]:
                found = (len(root), priority)
        return found[1]


KEYS = [key for key in Config.__annotations__ if key != "zone"]


def parse_config(table: Mapping[str, object], base: Config = Config()) -> Config:  # noqa: B008 (it is frozen)
    """`base`, with the keys of this table in place of its own."""
    if not table:
        return base
    config = msgspec.structs.replace(base, **{key: _checked(key, value) for key, value in table.items()})
    if config.soft_pct > config.hard_pct:
        raise ConfigError(f"soft_pct is {config.soft_pct:g}; use at most hard_pct, {config.hard_pct:g}")
    return config


def _checked(key: str, value: object) -> object:
    if key not in KEYS:
        raise ConfigError(_unknown(key, value, KEYS))
    if key == "work_hours":
        return _work_hours(value)
    if key == "folders":
        return _folders(value)
    if key == "projects":
        return _projects(value)
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    try:
        return msgspec.convert(whole, Config.__annotations__[key])
    except msgspec.ValidationError:
        raise ConfigError(f"{key} is {value!r}; use {_allowed(Config.__annotations__[key])}") from None


def _allowed(annotation: Any) -> str:
    kind, *rest = get_args(annotation) or [annotation]
    if isinstance(kind, str):
        return " or ".join(f'"{choice}"' for choice in (kind, *rest))
    if rest and isinstance(rest[0], Meta):
        return f"{'a whole number, ' if kind is int else ''}{rest[0].ge:g}-{rest[0].le:g}"
    return _allowed(kind) if rest else "true or false" if kind is bool else "text in quotes"


def _unknown(key: str, value: object, known: list[str]) -> str:
    if isinstance(value, dict):
        return (
            f"[{key}] is not a table of paced's; every key but [folders] and [projects] goes at the top level"
        )
    import difflib  # slow to import, and only a mistake needs it

    close = difflib.get_close_matches(key, known, n=1)
    return f"{key} is not a setting" + (f"; did you mean {close[0]}?" if close else "")


def _work_hours(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ConfigError(f'work_hours is {value!r}; use text in quotes, such as "Mon-Fri 09:00-18:00"')
    text = "; ".join(map(str, parts)).strip()
    try:
        work_hours.read(text)
    except ValueError as error:
        raise ConfigError(f"work_hours is {value!r}: {error}") from None
    return text


def _folders(table: object) -> dict[str, Priority]:
    if not isinstance(table, dict):
        raise ConfigError('folders must be a table, with lines such as "~/nightly" = "background"')
    for folder, priority in table.items():
        if not folder.startswith(("/", "~/")) and folder != "~":
            raise ConfigError(
                f"folders has {folder!r}; start a folder with / or ~/, and put settings above [folders]"
            )
        if priority not in PRIORITIES:
            raise ConfigError(f"folders.{folder!r} is {priority!r}; use {', '.join(PRIORITIES)}")
    return table


def _projects(table: object) -> dict[str, Project]:
    example = '[projects."~/code/app"]'
    if not isinstance(table, dict):
        raise ConfigError(f"projects must be tables, with headings such as {example}")
    for folder, keys in table.items():
        if not isinstance(keys, dict) or not (folder.startswith(("/", "~/")) or folder == "~"):
            raise ConfigError(f"projects has {folder!r}; head each project with its folder, as in {example}")
        for key, value in keys.items():
            name = f'projects."{folder}".{key}'
            if key not in Project.__annotations__:
                raise ConfigError(
                    f"{name} is not a setting of a project; use setup, verify or claude, and put others above it"
                )
            try:
                msgspec.convert(value, Project.__annotations__[key])
            except msgspec.ValidationError:
                wanted = (
                    'a list of options, such as ["--model", "sonnet"]'
                    if key == "claude"
                    else "a command in quotes"
                )
                raise ConfigError(f"{name} is {value!r}; use {wanted}") from None
    return {folder: Project(**keys) for folder, keys in table.items()}
