"""Leaves a trace of an unexpected error for `paced doctor`."""

import contextlib
import sys
import time
import traceback

from paced_client import paths


def record(command: str, error: Exception) -> None:
    # The type and the place only: an error's message can quote a payload.
    place = "".join(traceback.format_tb(error.__traceback__))
    text = f"{time.strftime('%F %T')} paced-client {command}: {type(error).__name__}\n{place}"
    with contextlib.suppress(OSError), open(paths.fault_file(), "w") as file:
        file.write(text)
    print(f"paced-client {command} failed: {error!r}. Run `paced doctor`.", file=sys.stderr)
