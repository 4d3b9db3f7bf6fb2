"""Measures a set of levers together, without changing a file. Their savings overlap, so are never summed."""

from collections.abc import Sequence

import msgspec

from paced.context import ContextError, levers, probe, saving
from paced.context.audit import known_tool
from paced.context.levers import Lever
from paced.context.probe import Claude
from paced.context.saving import Saving
from paced.context.snapshot import Snapshot


class Trial(msgspec.Struct, frozen=True):
    levers: list[Lever]
    before: Snapshot
    after: Snapshot
    saving: Saving

    @property
    def pays(self) -> bool:
        if self.saving.saves_tokens is not None:
            return self.saving.effect == "removes_weight"
        # The totals give no figure here, but they still show a shorter listing that costs more elsewhere.
        growth = self.after.total_tokens - self.before.total_tokens
        return (
            "skills" in levers.changes_of(self.levers)
            and "Skill" in self.after.builtin_tools
            and saving.listed_tokens(self.after, "skills") < saving.listed_tokens(self.before, "skills")
            and growth <= saving.NEGLIGIBLE_TOKENS[self.before.precision]
        )


async def try_levers(claude: Claude, chosen: Sequence[Lever]) -> Trial:
    for lever in chosen:
        if not lever.setting:
            raise ContextError(f"{lever.name} has no setting to measure or apply. {lever.does}")
    before = await probe.measure(claude)
    checked = [_checked(lever, before) for lever in chosen]
    after = await probe.measure(claude, levers.settings_of(checked), like=before)
    found = saving.compare(before, after, levers.changes_of(checked))
    if found.effect == "saves_nothing" and all(lever.effect == "blocks_only" for lever in checked):
        found = msgspec.structs.replace(found, effect="blocks_only")
    return Trial(checked, before, after, found)


def _checked(lever: Lever, base: Snapshot) -> Lever:
    """A misspelt name would do nothing, and pass unnoticed among levers that do save."""
    kind, _, argument = lever.name.partition(":")
    if lever.effect == "blocks_only":
        return lever
    if kind == "deny" and not argument.startswith("mcp__"):
        return levers.choose(f"deny:{known_tool(base, argument)}")
    present = {
        "deny": [tool.name for tool in base.mcp_tools],
        "skill": [skill.name for skill in base.skills],
        "mcp": base.mcp_servers,
        "memory": [file.name for file in base.memory_files] if "*" not in argument else None,
    }.get(kind)
    if present is not None and argument not in present:
        others = f". Choose from {', '.join(present)}" if present else ", and nothing else of its kind"
        raise ContextError(f"{lever.name}: nothing of that name is loaded here{others}.")
    return lever
