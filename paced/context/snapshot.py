"""One session's start-up context, read from Claude Code's exact answer or its rounded table."""

import re
from typing import Any, Literal

import msgspec

Precision = Literal["exact", "rounded"]

LOADED_TOOLS = "System tools"
DEFERRED_TOOLS = "System tools (deferred)"
_UNUSED = re.compile(r"Free space|\w+ buffer")
_FIGURE = re.compile(r"(?:~|< ?)?(\d+(?:\.\d+)?)([km]?)", re.IGNORECASE)


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    tokens: int
    source: str = ""
    deferred: bool = False  # loaded on demand, and so outside the total


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    precision: Precision
    model: str
    total_tokens: int
    categories: list[Item]
    skills: list[Item]
    mcp_tools: list[Item]
    memory_files: list[Item]
    agents: list[Item]


class Snapshot(Figures, frozen=True, kw_only=True):
    taken_at: float
    version: str
    binary: str
    builtin_tools: list[str]
    mcp_servers: list[str]  # those that the figures include
    missing_servers: list[str]  # configured, but not connected in time

    def category_tokens(self, name: str) -> int:
        return sum(category.tokens for category in self.categories if category.name == name)


class _Row(msgspec.Struct, rename="camel"):
    """A row of any list in the answer. Each list has its own words for a name and a source."""

    tokens: int
    name: str = ""
    agent_type: str = ""
    path: str = ""
    source: str = ""
    server_name: str = ""
    type: str = ""


class _Skills(msgspec.Struct, rename="camel"):
    skill_frontmatter: list[_Row] = []


class _Answer(msgspec.Struct, rename="camel"):
    model: str
    total_tokens: int
    categories: list[_Row]
    mcp_tools: list[_Row]
    memory_files: list[_Row]
    agents: list[_Row]
    skills: _Skills = msgspec.field(default_factory=_Skills)


def from_answer(answer: Any) -> Figures:
    """Read the answer to `get_context_usage`. Raises ValidationError if it has another shape."""
    found = msgspec.convert(answer, _Answer)

    def items(rows: list[_Row]) -> list[Item]:
        return [
            Item(
                row.name or row.agent_type or row.path, row.tokens, row.source or row.server_name or row.type
            )
            for row in rows
        ]

    return Figures(
        precision="exact",
        model=found.model,
        total_tokens=found.total_tokens,
        categories=_categories(items(found.categories)),
        skills=items(found.skills.skill_frontmatter),
        mcp_tools=items(found.mcp_tools),
        memory_files=items(found.memory_files),
        agents=items(found.agents),
    )


def from_markdown(text: str) -> Figures:
    """Read what `/context` prints. Raises ValueError if the text is anything else."""
    head = re.search(r"\*\*Model:\*\* (\S+)\s+\*\*Tokens:\*\* (\S+) /", text)
    if not head:
        raise ValueError("it printed no table; a skill or command of yours named `context` would hide it")
    tables = dict(re.findall(r"^### (.+)\n+((?:\|.*\n?)+)", text, re.MULTILINE))

    def items(title: str, name: str, source: str = "") -> list[Item]:
        lines = [
            line.strip().removeprefix("| ").removesuffix(" |") for line in tables.get(title, "").splitlines()
        ]
        rows = [dict(zip(lines[0].split(" | "), line.split(" | "), strict=True)) for line in lines[2:]]
        try:
            return [Item(row[name], _tokens(row["Tokens"]), row.get(source, "")) for row in rows]
        except KeyError as error:
            raise ValueError(f"its table {title!r} has no column {error}") from error

    return Figures(
        precision="rounded",
        model=head[1],
        total_tokens=_tokens(head[2]),
        categories=_categories(items("Estimated usage by category", "Category")),
        skills=items("Skills", "Skill", "Source"),
        mcp_tools=items("MCP Tools", "Tool", "Server"),
        memory_files=items("Memory Files", "Path", "Type"),
        agents=items("Custom Agents", "Agent Type", "Source"),
    )


def _categories(rows: list[Item]) -> list[Item]:
    used = [row for row in rows if not _UNUSED.fullmatch(row.name)]
    if not used:
        raise ValueError("it lists no categories")
    return [Item(row.name, row.tokens, deferred=row.name.endswith("(deferred)")) for row in used]


def _tokens(figure: str) -> int:
    if not (found := _FIGURE.fullmatch(figure)):
        raise ValueError(f"{figure!r} is not a number of tokens")
    return round(float(found[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2].lower()])
