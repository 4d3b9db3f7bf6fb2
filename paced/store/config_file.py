"""config.toml."""

import contextlib
from typing import Any

from msgspec.structs import replace

from paced import times
from paced.core.config import Config, ConfigError, parse_config
from paced.store import files
from paced.store.state_file import PRIVATE_KEYS
from paced.words.text import printable
from paced_client import paths


def _table() -> dict[str, Any]:
    raw = files.read(paths.config_file())[0]
    import tomllib  # slow to import, and many users have no such file

    try:
        return tomllib.loads(raw.decode("utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f'{error}; write each setting once, as key = 15 or key = "text"') from None


def completed(stored: Config) -> Config:
    """The last good settings from state.json, with those that it leaves out taken from a rejected file."""
    for key in PRIVATE_KEYS:
        with contextlib.suppress(OSError, ValueError, RecursionError, KeyError):
            stored = parse_config({key: _table()[key]}, stored)
    return _local(stored)


def _local(config: Config) -> Config:
    return replace(config, zone=times.local_zone()) if config.work_hours else config


def load() -> Config:
    """The settings, or the defaults if there is no file. Raises ConfigError."""
    path = paths.config_file()
    try:
        return _local(parse_config(_table()))
    except FileNotFoundError:
        return Config()
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text; save it as UTF-8"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise ConfigError(printable(f"{path}: {problem}")[:500])
