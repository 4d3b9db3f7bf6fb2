"""The settings, their defaults and their validation."""

import difflib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal, TypeVar, get_args

Priority = Literal["foreground", "background", "idle"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)
Effort = Literal["low", "medium", "high", "xhigh", "max"]

T = TypeVar("T")


class ConfigError(ValueError):
    """A setting is wrong. The message names its key and what it may be."""


def _between(default: T, low: float, high: float) -> T:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, slots=True)
class Config:
    # The gate
    reserve_pct: float = _between(10.0, 0, 99)
    max_wait_s: float = _between(6 * 3600.0, 0, 8 * 86400)
    foreground_s: float = _between(20 * 60.0, 1, 7 * 86400)
    hold_on_credits: bool = False
    notify_command: str = ""
    folders: dict[str, Priority] = field(default_factory=dict)
    # The verdict and the guard
    soft_pct: float = _between(85.0, 1, 100)
    hard_pct: float = _between(93.0, 1, 100)
    near_reset_min: int = _between(20, 0, 300)
    advice: bool = True
    advice_repeat_min: int = _between(0, 0, 10080)
    pace_line_min: int = _between(0, 0, 10080)
    # Budgets
    effort_cap: Effort = "medium"
    # History
    history_days: int = _between(400, 1, 3650)
    # The status line
    display: Literal["bar", "number"] = "bar"
    topic: bool = True
    context: bool = True
    model: bool = True
    labels: Literal["en", "zh"] = "en"
    topic_chars: int = _between(20, 4, 200)
    bar_width: int = _between(6, 2, 40)
    width: int = _between(0, 0, 1000)  # 0: the terminal's
    tier: Literal["auto", "full", "compact", "minimal"] = "auto"
    wrap: Literal["auto", "never"] = "auto"
    margin: int = _between(4, 0, 200)
    badge: bool = True

    def folder_priority(self, folder: str, user_home: str) -> Priority | None:
        """The priority of the deepest configured folder that holds this one."""
        found: tuple[int, Priority | None] = (-1, None)
        for name, priority in self.folders.items():
            root = (user_home + name[1:] if name.startswith("~") else name).rstrip("/")
            if f"{folder}/".startswith(f"{root}/") and len(root) > found[0]:
                found = (len(root), priority)
        return found[1]


def parse_config(table: Mapping[str, object]) -> Config:
    known = {spec.name: spec for spec in fields(Config)}
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in known:
            raise ConfigError(_unknown(key, value, list(known)))
        values[key] = _folders(value) if key == "folders" else _checked(known[key], value)
    config = Config(**values)
    if config.soft_pct > config.hard_pct:
        raise ConfigError(f"soft_pct is {config.soft_pct:g}; use at most hard_pct, {config.hard_pct:g}")
    return config


def restyled(config: Config, overrides: Mapping[str, object]) -> Config:
    """The config with some keys set otherwise, as by a command's flags."""
    if not overrides:
        return config
    checked = parse_config(overrides)
    return replace(config, **{key: getattr(checked, key) for key in overrides})


def _unknown(key: str, value: object, known: list[str]) -> str:
    if isinstance(value, dict):
        return f"[{key}] is not a table of paced's; every key but [folders] goes at the top level"
    close = difflib.get_close_matches(key, known, n=1)
    return f"{key} is not a setting" + (f"; did you mean {close[0]}?" if close else "")


def _checked(spec: "Field[Any]", value: object) -> object:
    if "range" in spec.metadata:
        low, high = spec.metadata["range"]
        whole = spec.type is int
        if type(value) in (int, float) and low <= value <= high:
            number = float(str(value))
            if not whole or number.is_integer():
                return int(number) if whole else number
        expected = f"{'a whole number, ' if whole else ''}{low:g}-{high:g}"
    elif choices := get_args(spec.type):
        if value in choices:
            return value
        expected = " or ".join(f'"{choice}"' for choice in choices)
    elif type(value) is spec.type:
        return value
    else:
        expected = "true or false" if spec.type is bool else "text in quotes"
    raise ConfigError(f"{spec.name} is {value!r}; use {expected}")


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
