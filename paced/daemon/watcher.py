"""Wakes the engine when the config, the inbox or a monitor's file changes."""

import contextlib
import os
import sys
from collections.abc import Callable

import anyio
import structlog
import watchfiles

log = structlog.get_logger()

STEP_MS = 1000  # also how often an idle watcher wakes, and how long it takes to stop


def _folders(files: list[str]) -> set[str]:
    """A watch on a file goes deaf once it is replaced, so watch its folder, or the nearest one that exists."""
    found = set()
    for path in (*files, *map(os.path.realpath, files)):
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        found.add(path)
    return found


async def watch(files: list[str], on_change: Callable[[], None], stop: anyio.Event) -> None:
    # Every watch on macOS is recursive, so one on the home folder would hear each write under it.
    while sys.platform == "darwin" and not stop.is_set():
        on_change()
        with anyio.move_on_after(STEP_MS / 1000):
            await stop.wait()
    while not stop.is_set():
        folders = _folders(files)
        changes = watchfiles.awatch(
            *folders, watch_filter=None, recursive=False, step=STEP_MS, debounce=STEP_MS, rust_timeout=0, stop_event=stop
        )  # fmt: skip
        try:
            async with contextlib.aclosing(changes):
                async for _ in changes:
                    on_change()
                    if _folders(files) != folders:
                        break
        except Exception as error:  # a folder went away, or inotify is used up; ticks and requests still look
            log.warning("watcher.failed", error=type(error).__name__)
            await anyio.sleep(60)
