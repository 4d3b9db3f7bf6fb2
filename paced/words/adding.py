"""What `paced queue add` says."""

import os
import shlex
from collections.abc import Mapping

from paced.core.jobs.record import Job
from paced.words.jobs import length, plural
from paced.words.text import printable, shorten
from paced.words.wrapping import quote, wrap

MOST_ROWS, MOST_LINE_NUMBERS, MOST_FILES = 30, 6, 3


def added(jobs: list[Job], input_bytes: int, verb: str) -> str:
    if not jobs:
        return f"{verb} nothing."
    job, is_one = jobs[0], len(jobs) == 1
    what = plural(len(jobs), "job") if not is_one or verb != "Added" else f"{job.id} ({job.name})"
    parts = [f"{verb} {what} in {os.path.basename(job.orders.project or job.orders.folder or '') or '/'}"]
    if job.tree:
        follows = job.orders.after or (jobs[-1].orders.after and not is_one)
        start = "the work that it follows" if follows else job.tree.target or job.tree.base[:8]
        parts.append(f"{'on' if is_one else 'each on'} its own branch from {start}")
    elif not is_one:
        parts.append("to run one at a time in this folder")
    parts += [f"verified by `{job.orders.verify}`"] * bool(job.orders.verify)
    parts += [f"with {plural(input_bytes, 'byte')} of input"] * bool(input_bytes)
    parts += [f"to repeat every {length(job.orders.every_s or 0)}"] * bool(job.orders.every_s)
    return f"{', '.join(parts)}."


def left_out(lines: Mapping[str, list[int]], context_lines: list[int], known: int) -> list[str]:
    """`lines` has, for each kind of thing that is in no job, the lines at which those begin."""
    parts = [
        plural(len(found), kind) + f" ({_lines(found)})" * (kind != "ticked item")
        for kind, found in lines.items()
    ]
    parts += [f"{plural(known, 'task')} that the queue has already"] * bool(known)
    said = [f"Left out {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}."] if parts else []
    return said + [f"The text at {_lines(context_lines)} is given as context."] * bool(context_lines)


def _lines(found: list[int]) -> str:
    numbers = ", ".join(map(str, found[:MOST_LINE_NUMBERS])) + ", …" * (len(found) > MOST_LINE_NUMBERS)
    return f"line{'s' * (len(found) > 1)} {numbers}"


def rows(jobs: list[Job], width: int) -> list[str]:
    shown = [shorten(printable(f"{job.id}  {job.name}"), width - 2) for job in jobs[:MOST_ROWS]] * (
        len(jobs) > 1
    )
    return [f"  {each}" for each in shown + [f"and {len(jobs) - MOST_ROWS:,} more"] * (len(jobs) > MOST_ROWS)]


def rehearsal(new: list[tuple[Job, list[str]]], width: int) -> list[str]:
    """Each job with all that it would be told."""
    lines: list[str] = []
    for number, (job, command) in enumerate(new, 1):
        has_task = command[-2:-1] == ["--"]
        if number == 1:
            lines += wrap(
                f"{'Each' if new[1:] else 'It'} runs: {shlex.join(command[: -2 if has_task else None])}",
                width,
            )
            lines += wrap(f"Set up by `{job.orders.setup}`.", width) if job.orders.setup else []
        lines += ["", f"Job {number}", *quote(command[-1], width, "  ")] if has_task else []
    return lines


def uncommitted(files: list[str]) -> list[str]:
    shown = ", ".join(files[:MOST_FILES]) + f" and {len(files) - MOST_FILES:,} more" * (
        len(files) > MOST_FILES
    )
    return [f"Note: a worktree leaves out your uncommitted changes, to {shown}."] * bool(files)


def suggest_verify(command: str) -> str:
    return (
        f"Note: nothing will check the work. Next time, give `--verify {shlex.quote(command)}`, "
        "or set verify under [projects] in config.toml."
    )


def billed(payer: list[str]) -> str:
    unset = " ".join(f"-u {name}" for name in payer)
    return (
        f"Warning: this shell has {payer[0]}, so the work is billed to that, and does not wait for spare quota. "
        f"To use your subscription, cancel it and add it again with `env {unset} paced queue add`."
    )
