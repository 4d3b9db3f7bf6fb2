"""What the difference between two snapshots means, and when it means nothing."""

from collections.abc import Collection
from typing import Literal

import msgspec

from paced.context.snapshot import DEFERRED_TOOLS, Snapshot

Effect = Literal["removes_weight", "saves_nothing", "blocks_only", "cannot_remove", "costs_more"]
Listing = Literal["skills", "mcp_tools", "memory_files", "agents"]

LISTINGS: dict[Listing, str] = {
    "skills": "skill listing",
    "mcp_tools": "list of MCP tools",
    "memory_files": "set of memory files",
    "agents": "list of agents",
}
# The most that counts as no change: a deferred tool's name in a list, or one step of a rounded total.
NEGLIGIBLE_TOKENS = {"exact": 15, "rounded": 100}


class Saving(msgspec.Struct, frozen=True, kw_only=True):
    effect: Effect | Literal["incomparable"]
    saves_tokens: int | None  # on every request; negative is a cost, and None is unknown
    deferred_tokens: int | None = None  # what left the pool of tools that load on demand
    note: str = ""


def unknown(note: str) -> Saving:
    return Saving(effect="incomparable", saves_tokens=None, note=note)


def compare(before: Snapshot, after: Snapshot, may_change: Collection[Listing] = ()) -> Saving:
    """The saving, if nothing differs between the runs but what was meant to."""
    for what in ("version", "binary", "model", "precision"):
        if (old := getattr(before, what)) != (new := getattr(after, what)):
            return unknown(f"the {what} differs: {old}, then {new}")
    for listing, title in LISTINGS.items():
        # Never the skills: some versions take their listing out of the tools' figure, and some move a
        # missing skill's text into a tool.
        is_expected = listing in may_change and listing != "skills"
        if not is_expected and set(getattr(before, listing)) != set(getattr(after, listing)):
            old, new = listed_tokens(before, listing), listed_tokens(after, listing)
            return unknown(f"the {title} differs: {old:,} tokens, then {new:,}")

    tokens = before.total_tokens - after.total_tokens
    deferred = _deferred_tokens(before) - _deferred_tokens(after)
    effect: Effect = "removes_weight" if tokens > 0 else "costs_more"
    note = ""
    if abs(tokens) <= NEGLIGIBLE_TOKENS[before.precision]:
        effect = "saves_nothing"
        note = "too little for rounded figures to show" if before.precision == "rounded" else ""
    if added := sorted({*after.builtin_tools} - {*before.builtin_tools}):
        note = f"brings in {', '.join(added)}"
    elif before.category_tokens(DEFERRED_TOOLS) and not after.category_tokens(DEFERRED_TOOLS) and tokens < 0:
        note = "every deferred tool is then loaded at the start"
    return Saving(effect=effect, saves_tokens=tokens, deferred_tokens=deferred, note=note)


def listed_tokens(snapshot: Snapshot, listing: Listing) -> int:
    return sum(item.tokens for item in getattr(snapshot, listing))


def _deferred_tokens(snapshot: Snapshot) -> int:
    return sum(category.tokens for category in snapshot.categories if category.deferred)
