"""How a session should work, given what is left and how big its task is."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paced.core.state import Moment
from paced.core.usage.standing import Windows

Mode = Literal["healthy", "moderate", "low", "critical"]
TaskSize = Literal["small", "medium", "large", "open-ended"]
MODES: tuple[Mode, ...] = ("healthy", "moderate", "low", "critical")
HEALTHY, MODERATE, LOW, CRITICAL = range(4)


class Rules(Struct, frozen=True):
    exploration: str
    max_subagents: int
    validation: str
    broad_refactor: str
    checkpoint: bool = False
    continuation_plan: bool = False


TABLE = (
    Rules("normal", 4, "comprehensive", "yes"),
    Rules("focused", 2, "targeted + critical integration", "strong justification"),
    Rules("targeted", 1, "targeted", "no", checkpoint=True),
    Rules("current task only", 0, "essential only", "no", checkpoint=True, continuation_plan=True),
)


class Policy(Struct, frozen=True):
    mode: Mode
    rules: Rules
    most_restrictive: str | None
    remaining_pct: float | None


def _mode(remaining_pct: float) -> int:
    if remaining_pct > 60:
        return HEALTHY
    return MODERATE if remaining_pct >= 30 else LOW if remaining_pct >= 10 else CRITICAL


def decide(
    m: Moment,
    windows: Windows,
    context_left_pct: float | None,
    task_size: TaskSize,
    max_age_s: float,
    weeks_left: dict[str, float],
) -> Policy:
    """`weeks_left` stands in for what those windows have left."""
    fresh: list[tuple[str, float]] = []
    stale: list[tuple[str, float]] = []
    for name, window in windows.items():
        (stale if m.now - window.seen_at > max_age_s else fresh).append(
            (name, round(weeks_left.get(name, 100 - window.used_pct), 4))
        )
    if context_left_pct is not None:
        fresh.append(("context", context_left_pct))
    # Usage only rises within a window, so a stale reading can tighten the policy but never loosen it.
    signals = fresh + [signal for signal in stale if fresh or _mode(signal[1]) >= MODERATE]
    name_of_least, remaining_pct = min(signals, key=lambda signal: signal[1], default=(None, None))
    mode = MODERATE if remaining_pct is None else _mode(remaining_pct)
    if task_size in ("large", "open-ended") and mode < LOW:
        mode += 1
    rules = TABLE[mode]
    if task_size == "small" and mode < LOW:
        rules = replace(rules, validation="targeted")
    if task_size == "open-ended":
        rules = replace(rules, checkpoint=True)
    return Policy(MODES[mode], rules, name_of_least, remaining_pct)
