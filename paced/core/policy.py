"""How a session should work, given what is left and how big its task is."""

from dataclasses import dataclass, replace
from typing import Literal

from paced.core import leases, sessions, usage
from paced.core.state import Account, Moment, Session

Mode = Literal["healthy", "moderate", "low", "critical"]
TaskSize = Literal["small", "medium", "large", "open-ended"]
MODES: tuple[Mode, ...] = ("healthy", "moderate", "low", "critical")
HEALTHY, MODERATE, LOW, CRITICAL = range(4)


@dataclass(frozen=True, slots=True)
class Rules:
    exploration: str
    max_subagents: int
    validation: str
    broad_refactor: str
    checkpoint: bool = False
    continuation_plan: bool = False


TABLE = (
    Rules("normal", 4, "comprehensive", "yes"),
    Rules("focused", 2, "targeted + critical integration", "strong justification"),
    Rules("targeted", 1, "targeted", "no", checkpoint=True),
    Rules("current task only", 0, "essential only", "no", checkpoint=True, continuation_plan=True),
)


@dataclass(frozen=True, slots=True)
class Policy:
    mode: Mode
    rules: Rules
    most_restrictive: str | None
    remaining_pct: float | None


def _mode(remaining_pct: float) -> int:
    if remaining_pct > 60:
        return HEALTHY
    return MODERATE if remaining_pct >= 30 else LOW if remaining_pct >= 10 else CRITICAL


def decide(
    m: Moment, windows: usage.Windows, context_left_pct: float | None, task_size: TaskSize, max_age_s: float
) -> Policy:
    fresh: list[tuple[str, float]] = []
    stale: list[tuple[str, float]] = []
    for name, window in windows.items():
        (stale if m.now - window.seen_at > max_age_s else fresh).append(
            (name, round(100 - window.used_pct, 4))
        )
    if context_left_pct is not None:
        fresh.append(("context", context_left_pct))
    # Usage only rises within a window, so a stale reading can tighten the policy but never loosen it.
    signals = fresh + [signal for signal in stale if fresh or _mode(signal[1]) >= MODERATE]
    name_of_least, remaining_pct = min(signals, key=lambda signal: signal[1], default=(None, None))
    mode = MODERATE if remaining_pct is None else _mode(remaining_pct)
    if task_size in ("large", "open-ended") and mode < LOW:
        mode += 1
    rules = TABLE[mode]
    if task_size == "small" and mode < LOW:
        rules = replace(rules, validation="targeted")
    if task_size == "open-ended":
        rules = replace(rules, checkpoint=True)
    return Policy(MODES[mode], rules, name_of_least, remaining_pct)


def others_working(m: Moment, account: Account | None, session: Session | None) -> list[Session]:
    flying = {ticket.session for ticket in m.state.flying.values()}
    return [
        each
        for each in m.state.sessions.values()
        if account and each.account == account.id and each is not session
        if each.id in flying or sessions.is_working(m, each)
    ]


def share_out(
    m: Moment, policy: Policy, account: Account, session: Session | None, others: list[Session]
) -> Policy:
    """Cut `max_subagents` to this session's share of the agents that still fit.

    Shares add up to the allowance: what does not divide evenly goes to those who have spent least.
    """
    if not others:
        return policy
    each, extra = divmod(leases.free_agents(m, account), len(others) + 1)
    own = (session.window_usd, session.id) if session else (0.0, "")
    share = each + (sum((other.window_usd, other.id) < own for other in others) < extra)
    return replace(policy, rules=replace(policy.rules, max_subagents=min(policy.rules.max_subagents, share)))
