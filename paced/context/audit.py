"""Attributes the start-up context to the built-in tools, by running once without each."""

from collections.abc import Callable, Sequence

import anyio
import msgspec

from paced.context import ContextError, levers, probe, saving
from paced.context.levers import Lever
from paced.context.probe import Claude
from paced.context.saving import Saving
from paced.context.snapshot import LOADED_TOOLS, Snapshot

PARALLEL_RUNS = 3
MAX_FAILED_RUNS = 3  # then the cause is not a passing one, and the rest are not tried
JITTER_TOKENS = 2  # between two counts of the same tools

Progress = Callable[[int, int], None]  # runs done, runs in all


class Finding(Saving, frozen=True, kw_only=True):
    name: str
    deferred: bool = False
    loses: str = ""  # what the user gives up


class Audit(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    tools: list[Finding]
    levers: list[Finding]
    drift_tokens: int | None  # how far the unchanged session moved during the audit


async def audit(claude: Claude, only_tools: Sequence[str], progress: Progress) -> Audit:
    """Measure `only_tools`, or else every tool and every saving lever that takes no argument."""
    base = await probe.measure(claude)
    names = list(dict.fromkeys(known_tool(base, name) for name in only_tools)) or base.builtin_tools
    tools = {name: levers.choose(f"deny:{name}") for name in names}
    plain = {
        lever.name: lever
        for lever in levers.catalogue()
        if lever.effect == "removes_weight" and ":" not in lever.name and not only_tools
    }
    runs = len(tools) + len(plain) + 2
    findings: dict[str, Finding] = {}
    failures: list[str] = []
    # Two copies of an MCP server may fight over a port or a lock.
    limiter = anyio.CapacityLimiter(1 if base.mcp_servers or base.missing_servers else PARALLEL_RUNS)

    async def run(lever: Lever | None) -> Snapshot | None:
        async with limiter:
            try:
                if len(failures) < MAX_FAILED_RUNS:
                    return await probe.measure(claude, lever.setting if lever else None, like=base)
            except ContextError as error:
                failures.append(str(error))
            return None

    async def find(name: str, lever: Lever) -> None:
        if not (after := await run(lever)):
            findings[name] = _named(name, saving.unknown(f"not measured. {failures[-1]}"))
        elif name in tools:
            findings[name] = attribute(name, base, after)
        else:
            findings[name] = _named(name, saving.compare(base, after, lever.changes))
        findings[name] = msgspec.structs.replace(findings[name], loses=lever.loses)
        progress(1 + len(findings), runs)

    progress(1, runs)
    async with anyio.create_task_group() as group:
        for name, lever in (tools | plain).items():
            group.start_soon(find, name, lever)
    again = await run(None)
    progress(runs, runs)
    return Audit(
        base,
        _ranked([findings[name] for name in tools]),
        _ranked([findings[name] for name in plain]),
        again.total_tokens - base.total_tokens if again else None,
    )


def known_tool(base: Snapshot, name: str) -> str:
    spellings = {tool.lower(): tool for tool in base.builtin_tools}
    if found := spellings.get(probe.tool_name(name).lower()):
        return found
    raise ContextError(
        f"A session here has no built-in tool {name!r}; it may be denied already."
        f" The tools are {', '.join(base.builtin_tools)}."
    )


def attribute(name: str, base: Snapshot, without: Snapshot) -> Finding:
    if name in without.builtin_tools:
        return Finding(name=name, effect="cannot_remove", saves_tokens=0, note="it stays when denied")
    found = saving.compare(base, without)
    # Bash takes a deferred tool with it, and ToolSearch the whole pool, but both move the loaded tools too.
    is_deferred = (
        (found.deferred_tokens or 0) > 0
        and abs(base.category_tokens(LOADED_TOOLS) - without.category_tokens(LOADED_TOOLS)) <= JITTER_TOKENS
        and {*without.builtin_tools} <= {*base.builtin_tools}
    )
    return _named(name, found, is_deferred)


def _named(name: str, found: Saving, deferred: bool = False) -> Finding:
    return Finding(name=name, deferred=deferred, **msgspec.structs.asdict(found))


def _ranked(findings: list[Finding]) -> list[Finding]:
    def rank(found: Finding) -> tuple[bool, bool, int]:
        tokens = found.deferred_tokens if found.deferred else found.saves_tokens
        return found.deferred, tokens is None, -(tokens or 0)

    return sorted(findings, key=rank)
