"""Which budgets a conversation is under.

It keeps them for as long as it can be resumed. A fork, and a `claude` that a session starts, stay under its budget
and in its pool unless they are given others.
"""

from msgspec.structs import replace

from paced.core import sessions
from paced.core.effects import BudgetChanged
from paced.core.events import Caller
from paced.core.state import POOL, Budgeting, Moment, Session

MAX_DISPATCHED = 64
MAX_CONVERSATIONS = 4000
_NONE = Budgeting()


def of(m: Moment, session_id: str | None) -> Budgeting:
    return m.state.budgeting.get(session_id or "", _NONE)


def _put(m: Moment, session_id: str, found: Budgeting) -> None:
    table = m.state.budgeting
    if found == of(m, session_id):
        return
    table.pop(session_id, None)  # the most recently changed comes last
    if found != _NONE:
        table[session_id] = found
    if len(table) > MAX_CONVERSATIONS:
        del table[next(each for each in table if each not in m.state.sessions)]
    m.effects.append(BudgetChanged())


def assign(m: Moment, session: Session, budget: str | None, is_chosen: bool) -> None:
    _put(m, session.id, replace(of(m, session.id), budget=budget, is_chosen=is_chosen))


def note_pool(m: Moment, session: Session) -> None:
    if session.caller.terms.pool:
        _put(m, session.id, replace(of(m, session.id), pool=session.caller.terms.pool))


def forget(m: Moment, budget: str) -> None:
    for session_id in [key for key, each in m.state.budgeting.items() if each.budget == budget]:
        _put(m, session_id, replace(of(m, session_id), budget=None))


def arrive(m: Moment, caller: Caller, before: Session | None) -> None:
    """A conversation has a new process, or has begun. `before` is its record, unless that has been forgotten."""
    assert caller.session
    if not before and (cleared := sessions.cleared_before(m, caller)):
        return _put(m, caller.session, of(m, cleared.id))
    found, run = of(m, caller.session), caller.terms.run
    # Another command's own budget is the later word.
    is_chosen = found.is_chosen and bool(run and before and run == before.caller.terms.run)
    _put(m, caller.session, replace(found, is_chosen=is_chosen, pool=_kept_pool(m, caller, found.pool)))


def _kept_pool(m: Moment, caller: Caller, pool: str | None) -> str | None:
    """Unattended work stays in the pool that it came from, unless it is given another, or its budget is `off`."""
    has_left = caller.attended or caller.terms.pool or caller.terms.budget_off
    return pool if pool and not has_left and POOL + pool in m.state.budgets else None


def inherit(m: Moment, session: Session) -> None:
    """For a session that has sent nothing yet."""
    if not of(m, session.id).budget and (source := _source(m, session)):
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
        if each is not session and (of(m, each.id).budget or each.caller.terms.pool)
        if (lineage and each.caller.lineage == lineage)
        or (session.id.startswith(of(m, each.id).dispatched) and _is_dispatched(session))
    )
    return max(related, key=lambda each: each.seen_at, default=None)


def _is_dispatched(session: Session) -> bool:
    return not (session.caller.attended or session.caller.headless)


def hand_down(m: Moment, source: Session, child: Session) -> None:
    terms, key = child.caller.terms, of(m, source.id).budget
    if of(m, child.id).is_chosen or terms.budget_off:
        return
    budget = m.state.budgets.get(key or "")
    if budget and terms.budget in (None, budget.spec, source.caller.terms.budget):
        assign(m, child, key, is_chosen=True)
    if pool := _kept_pool(m, child.caller, source.caller.terms.pool):
        sessions.join_pool(child, pool)
        note_pool(m, child)


def dispatch(m: Moment, parent: Session, prefixes: tuple[str, ...]) -> list[Session]:
    """Remember the `--bg` sessions that one has started. Returns those that have appeared since its tools began."""
    found = of(m, parent.id)
    new = tuple(each for each in prefixes if each not in found.dispatched)
    _put(m, parent.id, replace(found, dispatched=(*found.dispatched, *new)[-MAX_DISPATCHED:]))
    # A command may only have printed the id of an older one, as from a log.
    since_at = min((each.busy_at for each in parent.agents.values() if each.busy), default=m.now)
    return [
        each
        for each in m.state.sessions.values()
        if each.id.startswith(new) and _is_dispatched(each) and each.started_at >= since_at
    ]
