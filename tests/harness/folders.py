"""Looking through a folder that running processes are still changing."""

import contextlib
import os
from pathlib import Path


def survey(root, look):
    """`look(path)` for everything under `root`, by path. Unlike rglob, it passes over what vanishes."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in [*folders, *files]:
            path = Path(folder, name)
            with contextlib.suppress(FileNotFoundError):
                found[path] = look(path)
    return found


def contents(root):
    """The bytes of each regular file under `root`, by path."""
    found = survey(root, lambda path: path.read_bytes() if path.is_file() else None)
    return {path: data for path, data in found.items() if data is not None}
