"""A budget's protocol, meter and reports."""

from paced.core.events import BudgetSpec
from paced.core.gate.meter import BudgetReading
from paced.core.state import POOL
from paced.core.windows import FIVE_HOUR
from paced.words.amounts import dollars

LEAST = 1.0  # dollars or points
REMOVED = "[budget] The budget has been removed. Its meter and its tiers no longer apply."
PROTOCOL = """\
[paced] This task has a budget of {budget}, shared with any subagents. A [budget] meter follows tool results; \
when it reaches zero, no further request is sent. Ignore any other token countdown.
HIGH: work normally. MEDIUM: keep to what was asked. LOW: add no scope, finish and verify. \
CRITICAL: leave the work in its best verified state and report now.
End with a line `STATUS: COMPLETE` or `STATUS: PARTIAL`, then say what is complete, unfinished and unverified."""


def name(spec: BudgetSpec) -> str:
    """The spec as it could be typed."""
    if spec.window is None:
        return dollars(spec.amount or 0.0)
    window = "5h" if spec.window == FIVE_HOUR else "week"
    return window if spec.amount is None else f"{spec.amount:g}% {window}"


def renewed(spec: BudgetSpec | None) -> str:
    """A budget of the same size, unless that might be too small for one request."""
    spec = spec or BudgetSpec(None, 0.0)
    return name(spec if spec.amount is None else BudgetSpec(spec.window, max(LEAST, spec.amount)))


def amount(reading: BudgetReading, value: float) -> str:
    return dollars(value) if reading.spec.window is None else f"{value:.1f} pts"


def pool(key: str) -> str | None:
    return key.removeprefix(POOL) if key.startswith(POOL) else None


def title(reading: BudgetReading) -> str:
    shared = f" (pool {pool(reading.key)})" if pool(reading.key) else ""
    typed = name(reading.spec)
    return (f"what the {typed} window had left" if reading.spec.amount is None else typed) + shared


def spend(reading: BudgetReading) -> str:
    if reading.limit is None:
        return f"{dollars(reading.spent_usd)} of {title(reading)}"
    if reading.spec.window is None:
        return f"{dollars(reading.spent)} of {title(reading)}"
    return f"about {amount(reading, reading.spent)} ({dollars(reading.spent_usd)}) of {title(reading)}"


def _nearer(reading: BudgetReading) -> str:
    return "5h" if reading.nearer == FIVE_HOUR else "weekly"


def meter(reading: BudgetReading) -> str:
    parts = [f"[budget] spent {spend(reading)}"]
    if reading.left is not None:
        cause = f", set by the {_nearer(reading)} limit" if reading.nearer and not reading.pauses else ""
        parts.append(f"{amount(reading, reading.left)} left before the stop{cause}")
    if reading.pauses:
        parts.append(f"the {_nearer(reading)} reserve is nearer, where paced pauses and then resumes")
    return " | ".join([*parts, f"tier {reading.tier}"])


def left(reading: BudgetReading) -> str:
    if reading.stopped:
        return "budget stopped"
    return f"budget {title(reading)}" if reading.left is None else f"{amount(reading, reading.left)} left"


def status(reading: BudgetReading) -> str:
    """Under the prompt, most important first: Claude Code cuts it at the terminal's width."""
    if reading.stopped:
        return f"STOPPED · {spend(reading)}" + ("" if pool(reading.key) else " · /paced budget off")
    nearer = f" ({_nearer(reading)} limit nearer)" if reading.nearer else ""
    remainder = "" if reading.left is None else f"{left(reading)}{nearer} · "
    return f"tier {reading.tier} · {remainder}budget {title(reading)}"


def closing(reading: BudgetReading, headless: bool, own_usd: float) -> str:
    if pool(reading.key):
        return f"Spent {dollars(own_usd)}. Its pool has spent {spend(reading)}."
    if headless:  # `/paced budget` is out of reach
        return f"Spent {spend(reading)}."
    state = "It has stopped" if reading.stopped else "Follow-up prompts draw on it too"
    return f"Spent {spend(reading)}. {state}; `/paced budget off` removes it."
