"""What one account's past windows of one kind say about the next."""

from dataclasses import dataclass, field

from paced.core.window import Window

MAX_PEAKS = 24


@dataclass(slots=True)
class Habit:
    peaks_pct: list[float] = field(default_factory=list)  # where past windows ended, oldest first
    risen_pct: float = 0.0  # seen in the current window


def observe(habit: Habit, window: Window, rise_pct: float, since_at: float, now: float) -> None:
    """Learn from a fresh reading, `rise_pct` above the previous one, which came at `since_at`."""
    habit.risen_pct += rise_pct


def close(habit: Habit, window: Window, now: float) -> None:
    """Learn from a window that has ended."""
    habit.peaks_pct.append(window.used_pct)
    del habit.peaks_pct[:-MAX_PEAKS]
    habit.risen_pct = 0.0
