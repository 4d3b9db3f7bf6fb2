"""config.toml."""

import tomllib

from paced.claude.text import printable
from paced.core.config import Config, ConfigError, parse_config
from paced.store import text_file
from paced_client import paths


def load() -> Config:
    """The settings, or the defaults if there is no file. Raises ConfigError."""
    path = paths.config_file()
    try:
        return parse_config(tomllib.loads(text_file.read(path)[0].decode("utf-8-sig")))
    except FileNotFoundError:
        return Config()
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text; save it as UTF-8"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise ConfigError(printable(f"{path}: {problem}")[:500])
