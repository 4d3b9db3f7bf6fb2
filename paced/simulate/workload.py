"""The requests that simulated agents make: recorded ones from a file, or ones drawn from a model of those."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import IO, NamedTuple

from paced.core.events import Tokens
from paced.replay import table

FITTED_SIGMA = 0.8  # the spread of cost that the fitted figures give
MAX_GAP_S = 60.0  # a longer gap in a recording was a person's, and an unattended agent would not leave it
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_write_5m_tokens",
    "cache_write_1h_tokens",
    "cache_read_tokens",
)
# Medians and log spreads, fitted to 34,529 requests in public Claude Code transcripts
_TASK_REQUESTS, _OPENING, _WRITTEN, _OUTPUT = (41, 1.1), (19_000, 0.7), (850, 1.15), (320, 1.1)
_SYSTEM_TOKENS, _COMPACT_AT, _MISS_SHARE = 13_700, 400_000, 0.007
_MODELS = {
    "claude-opus-4-7": 0.87,
    "claude-sonnet-4-6": 0.07,
    "claude-fable-5": 0.03,
    "claude-haiku-4-5": 0.03,
}


class Request(NamedTuple):
    model: str
    tokens: Tokens
    duration_s: float
    gap_s: float = 0.0  # before it, while a tool ran
    at: float = 0.0  # when a recorded one began
    human: bool = False  # a person's prompt came just before


Task = list[Request]  # one agent's requests, in order


def read(file: IO[bytes]) -> dict[tuple[str, str, str], Task]:
    """A workload file's tasks, by owner, session and agent. Raises TableError."""
    parsers: table.Parsers = {
        "t": table.instant,
        "duration_s": lambda cell: table.number(cell, "use seconds, such as 6.5"),
        "human": lambda cell: cell.lower() not in ("0", "false", "no"),
        **dict.fromkeys(("owner", "session", "agent", "model"), str),
        **dict.fromkeys(_COUNTS, table.count),
    }
    required = ("t", "model", "input_tokens", "output_tokens", "cache_read_tokens")
    tasks: dict[tuple[str, str, str], Task] = {}
    rows = list(table.read(file, lambda delimiter: parsers, required))
    for line, row in rows:
        if missing := [name for name in required if row[name] is None]:
            raise table.TableError(f"line {line} has no {missing[0]}; fill it in, or remove the line")
    for _, row in sorted(rows, key=lambda each: each[1]["t"]):
        task = tasks.setdefault((row["owner"] or "", row["session"] or "", row["agent"] or "main"), [])
        sent, output, short, long, cached = (row[name] or 0 for name in _COUNTS)
        duration_s = max(0.1, min(600.0, row["duration_s"] or 6.0))
        at = row["t"] - duration_s
        gap_s = min(MAX_GAP_S, max(0.0, at - task[-1].at - task[-1].duration_s)) if task else 0.0
        tokens = Tokens(sent, output, short + long, cached)
        task.append(Request(row["model"], tokens, duration_s, gap_s, at, bool(row["human"])))
    if not any(each.tokens.context for task in tasks.values() for each in task):
        raise table.TableError("it has no request with any tokens")
    return tasks


def draw(dice: random.Random, sigma: float = FITTED_SIGMA) -> Task:
    """A made-up task. Its context grows with each request, and now and then the cache is lost."""
    spread = sigma / FITTED_SIGMA

    def some(fit: tuple[float, float]) -> float:
        return fit[0] * math.exp(dice.gauss(0, fit[1] * spread))

    model = dice.choices(list(_MODELS), list(_MODELS.values()))[0] if sigma else next(iter(_MODELS))
    task, context = [], float(_SYSTEM_TOKENS)
    for number in range(math.ceil(some(_TASK_REQUESTS))):
        output, written = (
            min(32_000, some(_OUTPUT)),
            min(60_000, some(_WRITTEN if number or not sigma else _OPENING)),
        )
        lost = context - _SYSTEM_TOKENS if dice.random() < _MISS_SHARE * spread else 0.0
        duration_s = 8.4 * (output / _OUTPUT[0]) ** 0.55 * dice.lognormvariate(0, 0.45)
        gap_s = min(MAX_GAP_S, dice.lognormvariate(-0.9, 2.5))
        task.append(Request(model, Tokens(3, output, written + lost, context - lost), duration_s, gap_s))
        context += written * bool(sigma)
        if context > _COMPACT_AT:
            break
    return task


def tasks(dice: random.Random, recorded: list[Task] | None, sigma: float) -> Iterator[Task]:
    """An endless backlog."""
    return (dice.choice(recorded) if recorded else draw(dice, sigma) for _ in itertools.count())
