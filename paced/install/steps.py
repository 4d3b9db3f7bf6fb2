"""What setup and uninstall plan: changes that can be shown first and made afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, field


class InstallError(Exception):
    """A change cannot be made. The message says why, and what to do."""


@dataclass(frozen=True)
class Step:
    title: str
    run: Callable[[], str | None]  # may return something to tell the user
    detail: str = ""


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    by_hand: list[str] = field(default_factory=list)  # changes that only the user can make
