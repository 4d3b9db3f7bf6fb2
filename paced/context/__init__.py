"""Measures the context that a session sends with every request, and what trimming it saves.

Only `paced context` and `paced doctor` import this package: it starts `claude`, which the daemon never does.
"""


class ContextError(Exception):
    """The message names the cause and the remedy."""
