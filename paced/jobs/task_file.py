"""Reads a file of tasks: each item of a Markdown list or, with no list, each line."""

import re
import textwrap
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from paced.store.job_record import JobError

MAX_BYTES = 4 << 20
# Bullets that people type or paste, and that Markdown does not know.
_LOOSE_BULLET = re.compile(r"^(?:[•◦▪●‣–—]|-(?=[^\s-]))")
_MARKER = re.compile(r"\s*(?:[-*+•◦▪●‣–—]|\d+[.)])\s?")
_BOX = re.compile(r"\[([ xX]?)\](?:\s+|$)")


@dataclass
class Tasks:
    prompts: list[str] = field(default_factory=list)
    ticked: int = 0
    unused_lines: list[int] = field(default_factory=list)  # where text outside the list begins


def read(raw: bytes, source: str) -> Tasks:
    if len(raw) > MAX_BYTES:
        raise JobError(f"{source} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise JobError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    text = re.sub(r"\r*\n|\r", "\n", text).rstrip("\x1a")
    text = re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\xa0", " ")  # as pasted from a terminal or a web page
    text = re.sub(r"\A---\n\w+:.*?\n---\n", lambda found: "\n" * found[0].count("\n"), text, flags=re.DOTALL)
    lines = textwrap.dedent(text).split("\n")
    parsed = (_LOOSE_BULLET.sub("- ", line) for line in lines)
    tokens = MarkdownIt("commonmark").disable(["inline", "reference"]).parse("\n".join(parsed))
    blocks = [(each.type, each.level, each.map[0], each.map[1]) for each in tokens if each.map]

    tasks = Tasks()
    items = [lines[start:end] for kind, level, start, end in blocks if (kind, level) == ("list_item_open", 1)]
    prose = [
        (start, end)
        for kind, level, start, end in blocks
        if level == 0 and kind not in ("bullet_list_open", "ordered_list_open", "hr")
        if not (kind == "heading_open" and end - start <= 2) and not lines[start].lstrip().startswith("<!--")
    ]
    if items:
        tasks.unused_lines = [start + 1 for start, _ in prose]
        found = [_item(*item) for item in items]
    else:
        found = [line.strip() for start, end in prose for line in lines[start:end] if not _is_rule(line)]
    for prompt in found:
        box = _BOX.match(prompt)
        if box and box[1].strip():
            tasks.ticked += 1
        elif prompt := prompt[box.end() if box else 0 :]:
            tasks.prompts.append(prompt)
    if not tasks.prompts:
        raise JobError(f"{source} has no task{' that is not ticked off' * bool(tasks.ticked)}.")
    return tasks


def _item(first: str, *rest: str) -> str:
    """Its text as it was typed, with whatever is nested under it."""
    return "\n".join([_MARKER.sub("", first, 1).rstrip(), textwrap.dedent("\n".join(rest))]).strip()


def _is_rule(line: str) -> bool:
    return not line.strip(" \t-=`")
