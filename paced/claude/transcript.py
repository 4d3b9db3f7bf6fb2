"""What paced needs from Claude Code's own record of a session: its folder, its models and how it ended."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from paced_client import paths

EDITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_SUBJECTS = ("command", "file_path", "url", "query", "pattern", "description")
_LOGIN_ERRORS = ("authentication_failed", "oauth_org_not_allowed")
_PASSING_ERRORS = ("server_error", "overloaded")  # overload, server and connection errors
_DELEGATING_TOOLS = ("Agent", "Task", "Workflow")
_BY_RULE = ("permission-rule", "automode-")  # the other kinds of denial include calls that a crash cut short
_DISABLED = b"is disabled for this session"
_NO_MODEL = (None, "<synthetic>")
_PRICES = {"fable": 10.0, "opus": 5.0, "sonnet": 3.0, "haiku": 1.0}  # dollars for a million input tokens
_TOKEN_WEIGHTS = {
    "input_tokens": 1.0, "output_tokens": 5.0, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1,
}  # fmt: skip


class _Cost(msgspec.Struct):
    usd: float = msgspec.field(default=0.0, name="costUSD")


class _Block(msgspec.Struct):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: msgspec.Raw = msgspec.Raw(b"{}")
    tool_use_id: str = ""
    is_error: bool | None = None
    content: msgspec.Raw = msgspec.Raw(b"")  # a tool's whole output, which is not worth decoding


class _Message(msgspec.Struct):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    content: str | list[_Block] = ""
    usage: dict[str, Any] | None = None

    @property
    def blocks(self) -> list[_Block]:
        return [_Block("text", self.content)] if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.text)


class _Row(msgspec.Struct, rename="camel"):
    type: str = ""
    cwd: str | None = None
    timestamp: datetime | None = None
    message: _Message | None = None
    error: Any = None
    is_meta: bool = False
    model_usage: dict[str, _Cost] | None = None
    tool_denial_kind: str | None = None
    api_error: str | None = None
    api_error_is_transient: bool = False


_decode = msgspec.json.Decoder(_Row).decode


def _projects(claude_dir: str | None) -> Path:
    return Path(claude_dir or paths.claude_dir(), "projects")


def find(prefix: str, claude_dir: str | None = None) -> dict[str, Path]:
    """The transcripts of the sessions whose id starts so, by id."""
    found = _projects(claude_dir).glob(f"*/{glob.escape(prefix)}*.jsonl")
    return {path.stem: path for path in sorted(found, key=lambda path: path.stat().st_mtime)}


def of_session(session: str | None, claude_dir: str | None = None) -> Path | None:
    return find(session, claude_dir).get(session) if session else None


def latest_in(folder: str) -> str | None:
    """The session that `claude --continue` would take up in this folder now."""
    # Claude Code shortens a long folder's name, and adds a hash to it.
    name = re.sub(r"[^a-zA-Z0-9]", "-", folder)
    found = _projects(None).glob(f"{name}/*.jsonl" if len(name) <= 200 else f"{name[:200]}*/*.jsonl")
    newest_first = sorted(found, key=lambda path: -path.stat().st_mtime)
    return next(
        (path.stem for path in newest_first if first_prompt(path) and directory(path) == folder), None
    )


def directory(path: Path) -> str | None:
    """Where the session belongs. Its rows also name every folder that its shell has been in."""
    first = None
    for row in _rows(path):
        if row.cwd and re.sub(r"[^a-zA-Z0-9]", "-", row.cwd) == path.parent.name:
            return row.cwd
        first = first or row.cwd
    return first


def first_prompt(path: Path) -> str | None:
    messages = (row.message for row in _rows(path) if row.type == "user" and not row.is_meta)
    return next((each.text for each in messages if each and each.text and each.text[0] != "<"), None)


class Responses:
    """Counts the model's replies. They show a session at work even where paced is not set up."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._count = path, -1, 0

    def count(self) -> int:
        if (size := self._path.stat().st_size) != self._size:
            self._size, self._count = size, sum(map(_is_reply, _rows(self._path)))
        return self._count


@dataclass(slots=True)
class Conversation:
    """How a stretch of a session went."""

    prompted: bool = False
    replied: bool = False
    ended_turn: bool = False
    finished: bool = False  # the model ended its turn, and no subagent can have been at work
    runs_tool: bool = False  # some agent has called a tool, and has no result yet
    last_message: str | None = None
    error: str | None = None  # of the last request, in Claude Code's word
    error_detail: str | None = None  # a finer word, if it has one
    is_passing: bool = False  # that error is the service's, and is likely to pass
    wrote: bool = False
    denied: Counter[str] = field(default_factory=Counter)  # by tool

    @property
    def logged_out(self) -> bool:
        return self.error in _LOGIN_ERRORS


def read(path: Path, since_at: float = 0.0) -> Conversation:
    """The session from that time on, with its subagents."""

    def rows(file: Path) -> Iterator[_Row]:
        spoken = (row for row in _rows(file) if row.message and not row.is_meta)
        return (row for row in spoken if (row.timestamp.timestamp() if row.timestamp else 0.0) >= since_at)

    found = Conversation()
    for row in rows(path):
        assert row.message
        found.prompted = found.prompted or row.type == "user"
        found.replied = found.replied or _is_reply(row)
        found.ended_turn = _is_reply(row) and row.message.stop_reason == "end_turn"
        if row.type == "assistant":
            found.error = row.error if isinstance(row.error, str) else None
            found.error_detail = row.api_error
            found.is_passing = found.error in _PASSING_ERRORS or row.api_error_is_transient
            if _is_reply(row) or found.error:
                found.last_message = row.message.text or found.last_message
    subagents = _subagents(path)
    # paced's own stop is worded as a last reply.
    found.ended_turn = found.ended_turn and not (found.last_message or "").startswith("[paced]")
    found.finished = found.ended_turn and not subagents
    for each in (path, *subagents):
        _judge_tools(found, rows(each))
    return found


def _judge_tools(found: Conversation, rows: Iterator[_Row]) -> None:
    """A call that nobody was there to allow always counts as denied. One that the user's own rule or hook
    turned away does not, if the agent then found a way to use that tool."""
    names: dict[str, str] = {}
    by_rule: Counter[str] = Counter()
    for row in rows:
        for block in row.message.blocks if row.message else ():
            tool = names.pop(block.tool_use_id, "a tool")
            if block.type == "tool_use":
                names[block.id] = block.name
            elif block.type != "tool_result":
                continue
            elif not block.is_error:
                found.wrote = found.wrote or tool in EDITING_TOOLS
                del by_rule[tool]
            elif row.tool_denial_kind == "user-rejected":
                found.denied[tool] += 1
            elif (row.tool_denial_kind or "").startswith(_BY_RULE) or _DISABLED in bytes(block.content):
                by_rule[tool] += 1
    found.denied += by_rule
    found.runs_tool = found.runs_tool or any(name not in _DELEGATING_TOOLS for name in names.values())


def size_bytes(path: Path) -> int:
    """With its subagents'. It grows whenever any agent does something."""
    return sum(each.stat().st_size for each in (path, *_subagents(path)))


def progress(path: Path, from_bytes: int) -> tuple[list[str], int]:
    """The steps since that point, and the point reached. The final reply is left out, since `claude` prints it."""
    said: list[str] = []
    for line in _lines(path, from_bytes):
        if not line.endswith(b"\n"):
            break
        from_bytes += len(line)
        row = _parse(line)
        if row and row.tool_denial_kind:
            said.append("[denied]")
        elif row and row.message and _is_reply(row) and row.message.stop_reason != "end_turn":
            said += [each.text or _call(each) for each in row.message.blocks if each.text or each.name]
    return said, from_bytes


def _call(block: _Block) -> str:
    """A tool's name, and the first line of the command, file or address that it was given."""
    given = msgspec.json.decode(block.input)
    subject = next((given[key] for key in _SUBJECTS if isinstance(given, dict) and key in given), "")
    return f"[{block.name}] {subject}".splitlines()[0].rstrip()


def models(path: Path) -> dict[str, float]:
    """Each model's share of the session's cost, subagents included.

    Claude Code writes the dollars down when a session ends. Until then, tokens and list prices stand in for them.
    """
    replies: dict[str | None, tuple[str, dict[str, Any]]] = {}  # a reply has a row for each of its blocks
    dollars: dict[str, float] = {}
    for each in (*_subagents(path), path):
        for row in filter(
            None, (_parse(line) for line in _lines(each, 0) if re.search(rb'"(u|modelU)sage":', line))
        ):
            if row.model_usage:
                dollars = {model: usage.usd for model, usage in row.model_usage.items()}
            elif _is_reply(row) and row.message and row.message.model and row.message.usage:
                replies[row.message.id], dollars = (row.message.model, row.message.usage), {}
    weights: dict[str, float] = defaultdict(float)
    for model, amount in dollars.items() or (
        (model, _weight(model, usage)) for model, usage in replies.values()
    ):
        weights[model.partition("[")[0]] += amount
    return {model: weight / sum(weights.values()) for model, weight in weights.items() if weight > 0}


def _weight(model: str, usage: dict[str, Any]) -> float:
    price = next((price for family, price in _PRICES.items() if family in model), _PRICES["sonnet"])
    return price * sum(weight * (usage.get(kind) or 0) for kind, weight in _TOKEN_WEIGHTS.items())


def _is_reply(row: _Row) -> bool:
    return row.type == "assistant" and row.message is not None and row.message.model not in _NO_MODEL


def _subagents(path: Path) -> list[Path]:
    return sorted((path.with_suffix("") / "subagents").rglob("*.jsonl"))


def _lines(path: Path, from_bytes: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(from_bytes, os.SEEK_SET)
        yield from file


def _parse(line: bytes) -> _Row | None:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):  # half written, or of another kind
        return None


def _rows(path: Path) -> Iterator[_Row]:
    return filter(None, map(_parse, _lines(path, 0)))
