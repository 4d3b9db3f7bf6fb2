"""The terminal that a command prints to."""

import os

from paced.words.wrapping import UNLIMITED


def width(otherwise: int = UNLIMITED) -> int:
    """As `shutil.get_terminal_size`, whose module takes longer to load than `paced status` can spare."""
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal() and int(columns):
        return int(columns)
    return (os.get_terminal_size(1).columns if os.isatty(1) else 0) or otherwise
