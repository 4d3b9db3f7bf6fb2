"""The catalogue in levers.toml, and the settings that a chosen set of levers makes."""

import json
import os
from collections.abc import Iterable
from importlib import resources

import msgspec

from paced.context import ContextError
from paced.context.probe import tool_name
from paced.context.saving import Effect, Listing
from paced.install.settings import Data


class Lever(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    effect: Effect
    does: str
    loses: str
    setting: Data
    source: str
    changes: list[Listing] = []


class _Catalogue(msgspec.Struct):
    lever: list[Lever]
    tool_loses: dict[str, str]


def catalogue() -> list[Lever]:
    return _load().lever


def _load() -> _Catalogue:
    return msgspec.toml.decode(
        resources.files(__package__).joinpath("levers.toml").read_bytes(), type=_Catalogue
    )


def choose(word: str) -> Lever:
    """The lever that a user's word names, with its argument filled in."""
    levers = {lever.name: lever for lever in catalogue()}
    word = word.strip()
    if word[:1].isupper():  # a tool's name, copied from the audit
        word = f"deny:{word}"
    kind, colon, argument = word.partition(":")
    argument = argument.strip()
    if kind == "deny":
        argument = tool_name(argument)
    elif kind == "memory" and argument and not argument.startswith("*"):
        # Claude Code matches absolute paths, and expands nothing.
        argument = os.path.abspath(os.path.expanduser(argument))
    name = f"{kind}{colon}{argument}"

    found = levers.get(name)
    if kind == "deny" and "(" in argument:
        found = levers["deny:TOOL(PATTERN)"]
    elif name.startswith("deny:mcp__"):
        found = levers["deny:mcp__SERVER__TOOL"]
    elif argument and not found:
        found = next((lever for lever in levers.values() if lever.name.startswith(f"{kind}:")), None)
    if not found:
        raise ContextError(f"There is no lever {word!r}. The levers are {', '.join(levers)}.")
    setting = json.loads(json.dumps(found.setting).replace('"$ARG"', json.dumps(argument)))
    loses = _load().tool_loses.get(argument, found.loses) if kind == "deny" else found.loses
    return msgspec.structs.replace(found, name=name, setting=setting, loses=loses)


def settings_of(levers: Iterable[Lever]) -> Data:
    settings: Data = {}
    for lever in levers:
        merge(settings, lever.setting)
    return settings


def changes_of(levers: Iterable[Lever]) -> set[Listing]:
    return {listing for lever in levers for listing in lever.changes}


def merge(settings: Data, addition: Data, prefix: str = "") -> None:
    """Add to `settings` in place, keeping all that its objects and lists already hold."""
    for key, value in addition.items():
        if not isinstance(value, dict | list):
            settings[key] = value
            continue
        if settings.get(key) is None:
            settings[key] = type(value)()
        if not isinstance(settings[key], type(value)):
            shape = "an object" if isinstance(value, dict) else "a list"
            raise ContextError(f"The setting {prefix}{key} should be {shape}. Correct it and try again.")
        if isinstance(value, dict):
            merge(settings[key], value, f"{prefix}{key}.")
        else:
            settings[key] += [entry for entry in value if entry not in settings[key]]
