"""Errors that the daemon survived, kept for `paced doctor`."""

import contextlib
import time
import traceback
from collections.abc import Iterator

import structlog

from paced.shapes import Fault

log = structlog.get_logger()


class Faults:
    """The latest fault of each place."""

    def __init__(self) -> None:
        self._by_place: dict[str, Fault] = {}

    def note(self, place: str, message: str) -> None:
        before = self._by_place.get(place)
        if before is None or before.message != message:
            log.error("fault", place=place, message=message)
        self._by_place[place] = Fault(time.time(), place, message)

    def note_bug(self, place: str, error: Exception) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        # The type and the place only: an error's message can quote a payload.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        file = frame.filename.rpartition("/")[2]
        self.note(place, f"{type(error).__name__} in {frame.name} ({file}:{frame.lineno})")

    @contextlib.contextmanager
    def survived(self, place: str) -> Iterator[None]:
        """Uncaught, a bug would end the daemon for everyone."""
        try:
            yield
        except Exception as error:
            self.note_bug(place, error)

    def clear(self, place: str) -> None:
        if self._by_place.pop(place, None):
            log.info("fault.cleared", place=place)

    def listed(self) -> list[Fault]:
        return list(self._by_place.values())
