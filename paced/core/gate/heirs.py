"""A fork, and a `claude` that a session starts, stay under its budget and in its pool unless they are given others."""

from paced.core import sessions
from paced.core.effects import BudgetChanged
from paced.core.state import Moment, Session

MAX_DISPATCHED = 64


def inherit(m: Moment, session: Session) -> None:
    """For a session that has sent nothing yet."""
    if not session.purse.budget and (source := _source(m, session)):
        hand_down(m, source, session)


def _source(m: Moment, session: Session) -> Session | None:
    caller, parent = session.caller, sessions.parent_of(m, session)
    # A terminal may merely have inherited its variables.
    if parent and (caller.headless or caller.pid == parent.caller.pid or caller.terms.budget):
        return parent
    lineage = caller.lineage if session.feed.cost_usd else None
    if not (lineage or _is_dispatched(session)):
        return None
    related = (
        each
        for each in m.state.sessions.values()
        if each is not session and (each.purse.budget or each.caller.terms.pool)
        if (lineage and each.caller.lineage == lineage) or _is_child(session, each)
    )
    return max(related, key=lambda each: each.seen_at, default=None)


def _is_dispatched(session: Session) -> bool:
    return not (session.caller.attended or session.caller.headless)


def _is_child(session: Session, parent: Session) -> bool:
    return session.id.startswith(parent.purse.dispatched) and _is_dispatched(session)


def hand_down(m: Moment, source: Session, heir: Session) -> None:
    terms, budget = heir.caller.terms, m.state.budgets.get(source.purse.budget or "")
    if heir.purse.budget_chosen or terms.budget_off:
        return
    if budget and terms.budget in (None, budget.spec, source.caller.terms.budget):
        heir.purse.budget, heir.purse.budget_chosen = source.purse.budget, True
        m.effects.append(BudgetChanged())
    if not terms.pool:
        sessions.keep_pool(m, heir, source.caller.terms.pool)


def dispatch(m: Moment, parent: Session, prefixes: tuple[str, ...]) -> list[Session]:
    """Remember the `--bg` sessions that one has started. Returns those that have appeared since its tools began."""
    new = tuple(each for each in prefixes if each not in parent.purse.dispatched)
    parent.purse.dispatched = (*parent.purse.dispatched, *new)[-MAX_DISPATCHED:]
    m.effects.append(BudgetChanged())
    # A command may only have printed the id of an older one, as from a log.
    since_at = min((each.busy_at for each in parent.agents.values() if each.busy), default=m.now)
    return [
        each
        for each in m.state.sessions.values()
        if each.id.startswith(new) and _is_dispatched(each) and each.started_at >= since_at
    ]
