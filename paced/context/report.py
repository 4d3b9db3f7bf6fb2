"""What `paced context` prints. Names come from other people's files, so all text goes through `_text`."""

import json
import time
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from paced.context import share
from paced.context.audit import Audit, Finding
from paced.context.ledger import Entry
from paced.context.levers import Lever
from paced.context.saving import Saving
from paced.context.snapshot import Item, Snapshot
from paced.context.trial import Trial
from paced.shapes import RatesView
from paced.words.text import printable

Lines = Iterator[RenderableType]

BAR_COLUMNS = 20
LISTED_ITEMS = 8
EFFECTS = {
    "removes_weight": "removes weight",
    "saves_nothing": "saves nothing here",
    "blocks_only": "blocks without saving",
    "cannot_remove": "cannot be removed",
    "costs_more": "costs more than it saves",
    "incomparable": "incomparable",
}
# Their weight is shown like any other's, but no coding session does without them.
ESSENTIAL_TOOLS = {"Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "ToolSearch", "Write"}


def audit(found: Audit, rates: RatesView) -> Lines:
    base = found.snapshot
    yield from _stamp(base)
    yield _heading(f"Every request starts with {_tokens(base.total_tokens, base)} tokens")
    yield _chart([(item.name, item.tokens, "") for item in base.categories if not item.deferred], base)
    if pools := [f"{item.name} {_tokens(item.tokens, base)}" for item in base.categories if item.deferred]:
        yield Padding(_text(f"Not sent until loaded: {', '.join(pools)}", "dim"), (0, 2), expand=False)
    for title, items in (
        ("Skills", base.skills),
        ("MCP tools", base.mcp_tools),
        ("Memory files", base.memory_files),
        ("Agents", base.agents),
    ):
        if items:
            yield _heading(title)
            yield _chart(_heaviest(items), base)

    loaded = [tool for tool in found.tools if not tool.deferred]
    savers = [tool for tool in loaded if tool.effect == "removes_weight"]
    if savers:
        yield _heading("Built-in tools: tokens saved on every request by denying each alone")
        yield _chart([(tool.name, tool.saves_tokens, _aside(tool, rates)) for tool in savers], base)
    if others := [tool for tool in loaded if tool not in savers]:
        yield _heading("Built-in tools that are no saving")
        yield _grid(*((tool.name, _outcome(tool, base)) for tool in others))
    if deferred := [tool for tool in found.tools if tool.deferred]:
        yield _heading("Deferred tools: their size once loaded. Until then a request has only their names")
        yield _chart([(tool.name, tool.deferred_tokens, "") for tool in deferred], base, "dim")
    if found.levers:
        yield _heading("Other levers")
        yield _grid(
            *((lever.name, f"{_outcome(lever, base)}; you lose {lever.loses}") for lever in found.levers)
        )

    yield Text()
    if found.drift_tokens:
        yield _text(
            f"The unchanged session moved by {found.drift_tokens:+,} tokens during the audit, so each saving"
            " may be out by as much. Run it again when nothing here is being edited.",
            "yellow",
        )
    if savers:
        yield _text(_WINDOW_NOTE if _aside_share(savers[0], rates) else _NOT_LEARNED, "dim")
    yield _text(
        "Savings overlap. Choose what you can do without, measure that set, then apply it for yourself:"
    )
    for verb in ("measure", "fix"):
        yield Text("  ") + _text(f"paced context {verb} TOOL_OR_LEVER...")


def catalogue(levers: Sequence[Lever]) -> Lines:
    for lever in levers:
        yield _text(lever.name, "bold") + Text(f"  {EFFECTS[lever.effect]}", "not bold cyan")
        setting = json.dumps(lever.setting).replace("$ARG", lever.name.partition(":")[2])
        details = [
            lever.does,
            *([f"You lose {lever.loses}.", setting] if lever.setting else []),
            lever.source,
        ]
        yield Padding(Text("\n".join(details)), (0, 0, 1, 2), expand=False)


def trial(tried: Trial, rates: RatesView) -> Lines:
    yield from _stamp(tried.before)
    yield Text()
    yield _grid(*((lever.name, f"{lever.does} You lose {lever.loses}.") for lever in tried.levers))
    yield Text()
    yield from _result("Measured in one run", tried.saving, tried.before, tried.after, rates)


def entry(made: Entry, rates: RatesView) -> Lines:
    yield from _result("Entered in the ledger", made, made.before, made.after, rates)


def ledger(entries: Sequence[Entry], damaged: int, rates: RatesView) -> Lines:
    if not entries:
        yield _text(
            "This project's ledger is empty. `paced context fix` and `paced context record` add to it."
        )
    for made in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(made.at))
        stamp = made.after or made.before
        yield _text(f"{when} {made.change}" + (f" (Claude Code {stamp.version})" if stamp else ""), "bold")
        aside = _aside_share(made, rates)
        line = f"{_totals(made.before, made.after)}: {_outcome(made, stamp)}" + (
            f", {aside}" if aside else ""
        )
        yield Padding(_text(line), (0, 2), expand=False)
    if damaged:
        yield _text(f"Damaged lines left out: {damaged}.", "yellow")


_WINDOW_NOTE = "Shares of a window are estimates, from your average request and the price of a cache read."
_NOT_LEARNED = "No share of your window yet: paced has not learned what your requests cost."


def _result(
    title: str, found: Saving, before: Snapshot | None, after: Snapshot | None, rates: RatesView
) -> Lines:
    yield _text(f"{title}: {_totals(before, after)}: {_outcome(found, after or before)}.", "bold")
    if found.effect != "removes_weight":
        return
    if not (estimate := share.estimate(found.saves_tokens, rates)):
        yield _text(_NOT_LEARNED, "dim")
        return
    parts = [
        wording.format(_pct(value))
        for value, wording in (
            (estimate.window_pct, "{} of each window that you fill"),
            (estimate.five_hour_pct_per_100_requests, "{} of your five-hour window per 100 requests"),
            (estimate.seven_day_pct_per_100_requests, "{} of your week per 100 requests"),
        )
        if value is not None
    ]
    yield _text(f"Estimate, at the price of a cache read: {'; '.join(parts)}.")


def _stamp(snapshot: Snapshot) -> Lines:
    yield _text(f"Claude Code {snapshot.version} ({snapshot.binary}), {snapshot.model}", "dim")
    if snapshot.precision == "rounded":
        yield _text(
            "Rounded figures from /context, good to about 100 tokens: the exact route failed.", "yellow"
        )
    if snapshot.missing_servers:
        names = ", ".join(snapshot.missing_servers)
        yield _text(f"MCP servers that did not connect, and are not counted: {names}", "yellow")


def _outcome(found: Saving, snapshot: Snapshot | None) -> str:
    words = EFFECTS[found.effect]
    if found.effect == "removes_weight":
        words = f"saves {_tokens(found.saves_tokens, snapshot)} tokens a request"
    elif found.effect == "costs_more":
        words += f", adding {_tokens(-(found.saves_tokens or 0), snapshot)} tokens"
    return words + (f" ({found.note})" if found.note else "")


def _totals(before: Snapshot | None, after: Snapshot | None) -> str:
    return " → ".join(_tokens(side.total_tokens if side else None, side) for side in (before, after))


def _aside(tool: Finding, rates: RatesView) -> str:
    remarks = (
        _aside_share(tool, rates),
        "essential" * (tool.name in ESSENTIAL_TOOLS),
        f"you lose {tool.loses}",
        tool.note,
    )
    return "; ".join(filter(None, remarks))


def _aside_share(found: Saving, rates: RatesView) -> str:
    estimate = share.estimate(found.saves_tokens, rates) if found.effect == "removes_weight" else None
    if estimate and estimate.window_pct is not None:
        return f"est. {_pct(estimate.window_pct)} of a window"
    return ""


def _heaviest(items: list[Item]) -> list[tuple[str, int | None, str]]:
    ranked = sorted(items, key=lambda item: -item.tokens)
    rows: list[tuple[str, int | None, str]] = [
        (item.name, item.tokens, item.source) for item in ranked[:LISTED_ITEMS]
    ]
    if rest := ranked[LISTED_ITEMS:]:
        rows.append((f"{len(rest)} more", sum(item.tokens for item in rest), "--json lists them"))
    return rows


def _chart(
    rows: Sequence[tuple[str, int | None, str]], base: Snapshot, style: str = "cyan"
) -> RenderableType:
    most = max((tokens or 0 for _, tokens, _ in rows), default=0) or 1
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold", min_width=16)
    table.add_column(justify="right", no_wrap=True, min_width=6)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, tokens, aside in rows:
        bar = "█" * round(BAR_COLUMNS * (tokens or 0) / most) or "▏"
        table.add_row(_text(name), _text(_tokens(tokens, base)), Text(bar, style), _text(aside, "dim"))
    return Padding(table, (0, 0, 0, 2), expand=False)


def _grid(*rows: tuple[str, str]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold", min_width=16)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    return Padding(table, (0, 0, 0, 2), expand=False)


def _tokens(tokens: int | None, snapshot: Snapshot | None) -> str:
    if tokens is None:
        return "?"
    return f"{'~' if snapshot and snapshot.precision == 'rounded' else ''}{tokens:,}"


def _pct(value: float) -> str:
    return f"{value:.2g}%" if value < 10 else f"{value:.0f}%"


def _heading(title: str) -> Text:
    return Text(f"\n{title}", "bold")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
