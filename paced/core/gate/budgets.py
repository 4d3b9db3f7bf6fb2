"""Spending limits for a task, a run or a pool."""

import math

from paced.core import sessions
from paced.core.effects import TURN, BudgetChanged, Changed
from paced.core.events import BudgetSpec, SetBudget
from paced.core.gate import budgeting, holds
from paced.core.state import POOL, Account, Budget, Hold, Moment, Refusal, Session, Ticket
from paced.core.usage import accounts, pricing, rates, standing
from paced.core.usage.intake import Added
from paced.core.windows import FULL_PCT, KINDS, WindowName

MAX_BUDGETS = 2000  # past that, the one that has gone unused for longest is forgotten
GROWTH = 1.15  # each request carries more context than the one before
COLD_SHARE = 0.15  # a warm request may turn out cold, but at most this share of a budget is kept for that
UNPRICED_USD = 3.0  # held back for a request in flight until one like it has been priced
SETTLED_DOUBT = 0.1
MAX_OPENINGS = 64


def keys(m: Moment, session: Session) -> tuple[str, ...]:
    pool, own = session.caller.terms.pool, budgeting.of(m, session.id).budget
    return tuple(key for key in (own, pool and POOL + pool) if key and key in m.state.budgets)


def adopt(m: Moment, session: Session) -> None:
    _open_from_terms(m, session)
    size(m, session)


def _open_from_terms(m: Moment, session: Session) -> None:
    """Open the budget that a session's environment asks for, unless it is open already."""
    if not session.pause.grants:
        budgeting.inherit(m, session)
    budgeting.note_pool(m, session)
    terms, budgets, own = session.caller.terms, m.state.budgets, budgeting.of(m, session.id)
    if terms.budget_off and not own.is_chosen:
        budgeting.assign(m, session, None, is_chosen=False)
    if terms.budget is None or own.is_chosen:
        return
    if terms.pool:
        if POOL + terms.pool not in budgets:
            _open(m, POOL + terms.pool, terms.budget)
        if budgets[POOL + terms.pool].spec == terms.budget:
            return
    current = budgets.get(own.budget or "")
    if current is None or current.spec != terms.budget:  # the same spec on `--resume` is the same budget
        run = terms.run if terms.run_budget else None
        key = f"run:{run.partition('.')[0]}" if run else f"session:{session.id}"
        if not (run and key in budgets):
            _open(m, key, terms.budget)
        budgeting.assign(m, session, key, is_chosen=False)


def _open(m: Moment, key: str, spec: BudgetSpec) -> None:
    if key not in m.state.budgets and len(m.state.budgets) >= MAX_BUDGETS:
        in_use = {
            budgeting.of(m, each.id).budget for each in m.state.sessions.values() if sessions.is_open(each)
        }
        spare = [each for each in m.state.budgets if each not in in_use and not each.startswith(POOL)]
        if not spare:
            raise Refusal(f"{MAX_BUDGETS} budgets are open, which is the limit; remove a pool first")
        oldest = min(spare, key=lambda each: m.state.budgets[each].used_at)
        del m.state.budgets[oldest]
        budgeting.forget(m, oldest)
    m.state.budgets[key] = Budget(spec, m.now, m.now, spec.amount)
    m.effects.append(BudgetChanged())


def set_budget(m: Moment, event: SetBudget) -> None:
    if event.pool:
        if event.spec:
            _open(m, POOL + event.pool, event.spec)
        elif m.state.budgets.pop(POOL + event.pool, None) is None:
            raise Refusal(f"there is no pool named {event.pool!r}")
        affected = [each for each in m.state.sessions.values() if each.caller.terms.pool == event.pool]
        for session in () if event.spec else affected:
            # Otherwise the session's environment would open the pool again, full.
            budgeting.assign(m, session, budgeting.of(m, session.id).budget, is_chosen=True)
    else:
        session = sessions.named(m, event.session or "")
        if event.spec and (problem := _why_not_metered(session, event.spec)):
            raise Refusal(problem)
        if event.spec and (window := _missing_window(m, session, event.spec)):
            raise Refusal(lacks(window))
        if event.spec:
            _open(m, f"session:{session.id}", event.spec)
        budgeting.assign(m, session, f"session:{session.id}" if event.spec else None, is_chosen=True)
        affected = [session]
    for session in affected:
        if session.stop and holds.REASONS[session.stop.reason].is_final == "always":
            holds.lift_stop(session)
        size(m, session)


def _why_not_metered(session: Session, spec: BudgetSpec) -> str | None:
    if session.route != "mod":
        return "a budget needs paced's mod, which is not running in that session; see `paced doctor`"
    if spec.window and not sessions.is_subscribed(session):
        return "that session reports no usage windows, so only a budget in dollars can be enforced"
    return None


def _missing_window(m: Moment, session: Session, spec: BudgetSpec) -> WindowName | None:
    """The spec's window, if the session's plan has turned out to have only others."""
    if not (spec.window and session.account and session.feed.heard) or spec.window in session.feed.heard:
        return None
    return None if spec.window in standing.windows(m, accounts.find(m, session.caller)) else spec.window


def lacks(window: WindowName) -> str:
    return (
        f"this plan reports no {KINDS[window].label} window, so give it in dollars or another window's points"
    )


def size(m: Moment, session: Session) -> None:
    """Fix the limit of a budget of "what the window has left", once there is a reading."""
    for key in keys(m, session):
        budget = m.state.budgets[key]
        if budget.spec.window and (account := accounts.find(m, session.caller)):
            budget.account = budget.account or account.id
            window = standing.live(m, standing.windows(m, account)).get(budget.spec.window)
            if budget.limit is None and window:
                budget.limit = max(0.0, FULL_PCT - window.used_pct)
                m.effects.append(Changed())


def _account(m: Moment, budget: Budget) -> Account:
    return m.state.accounts.get(budget.account or "") or Account("")


def spent(m: Moment, budget: Budget) -> float:
    if budget.spec.window is None:
        return budget.spent_usd
    return budget.settled_pct + rates.points(_account(m, budget).rates, budget.spec.window, budget.unsettled)


def per_usd(m: Moment, budget: Budget, upper: bool = False) -> float:
    """A dollar of this budget's own work, in the budget's unit."""
    window, account = budget.spec.window, _account(m, budget)
    if window is None:
        return 1.0
    rate = (budget.spent_usd and spent(m, budget) / budget.spent_usd) or pricing.pct_per_usd(account, window)
    doubt = rates.doubt(account.rates, window, budget.unsettled) if upper and budget.unsettled else 0.0
    return rate * math.exp(min(0.5, doubt))


def note_dispatched(m: Moment, parent: Session, prefixes: tuple[str, ...]) -> None:
    """A `--bg` session may have begun to spend before its parent can name it."""
    for child in budgeting.dispatch(m, parent, prefixes):
        before = keys(m, child)
        budgeting.hand_down(m, parent, child)
        charge(m, child, Added(child.feed.spent_usd, child.feed.load), but=before)


def charge(m: Moment, session: Session, spend: Added, but: tuple[str, ...] = ()) -> None:
    """A share of a window is charged from the task's own tokens, so a neighbour's burn is not its cost."""
    for key in (each for each in keys(m, session) if each not in but):
        budget = m.state.budgets[key]
        budget.spent_usd, budget.used_at = budget.spent_usd + spend.usd, m.now
        m.effects.append(BudgetChanged())
        if (window := budget.spec.window) and (account := accounts.of_session(m, session)):
            budget.account, budget.unsettled = account.id, rates.combine(budget.unsettled, spend.load)
            if rates.doubt(account.rates, window, budget.unsettled) < SETTLED_DOUBT:
                budget.settled_pct, budget.unsettled = spent(m, budget), {}


def count_request(m: Moment, session: Session, opening: str | None, usd: float, warm_usd: float) -> None:
    for key in keys(m, session):
        budget = m.state.budgets[key]
        budget.requests += 1
        budget.dearest_usd = max(budget.dearest_usd, warm_usd)
        budget.coldest_usd = max(budget.coldest_usd, usd)
        if opening and usd > 0:
            openings = budget.openings_usd
            openings[opening] = max(openings.pop(opening, 0.0), usd)
            if len(openings) > MAX_OPENINGS:
                del openings[next(iter(openings))]


def next_request(m: Moment, budget: Budget, known_usd: float = 0.0) -> float:
    """What is held back for one request, in the budget's unit."""
    unit = GROWTH * per_usd(m, budget, upper=True)
    cold = unit * budget.coldest_usd
    # A cold request's cost is held back in full only after a task's first request, or while the rates are rough.
    if (budget.requests > 1 or not budget.openings_usd) and not budget.unsettled:
        cold = min(cold, COLD_SHARE * (budget.limit or 0.0))
    return max(unit * max(budget.dearest_usd, known_usd), cold)


def _held_back(m: Moment, budget: Budget, ticket: Ticket, known_usd: float) -> float:
    return next_request(m, budget, max(known_usd, budget.openings_usd.get(ticket.opening or "", 0.0)))


def _fits(m: Moment, budget: Budget, amount: float) -> bool:
    return budget.limit is None or (budget.limit > 0 and spent(m, budget) + amount <= budget.limit)


def obstacle(m: Moment, session: Session) -> Hold | None:
    """Why no request of this session can go, whatever it costs."""
    terms = session.caller.terms
    if terms.faulty and not budgeting.of(m, session.id).is_chosen:
        return Hold("no_meter")
    if terms.pool and POOL + terms.pool not in m.state.budgets:
        return Hold("no_pool", budget=POOL + terms.pool)
    for key in keys(m, session):
        budget = m.state.budgets[key]
        if window := _missing_window(m, session, budget.spec):
            return Hold("no_meter", window, budget=key)
        never_sized = budget.limit is None and budget.requests  # replies come without its window
        if never_sized or _why_not_metered(session, budget.spec):
            return Hold("no_meter", budget=key)
        if session.stop and (session.stop.reason, session.stop.budget) == ("budget", key):
            return session.stop
        if budget.stopped:
            return Hold("budget", budget=key)
    return None


def shortfall(m: Moment, session: Session, ticket: Ticket, known_usd: float) -> Hold | None:
    """Why one more request does not fit in a budget, beside what is held back for each one in flight."""
    for key in keys(m, session):
        budget = m.state.budgets[key]
        flying = [each for each in m.state.flying.values() if key in each.budgets]
        wanted = _held_back(m, budget, ticket, known_usd)
        if not flying and not _fits(m, budget, wanted):
            return Hold("budget", budget=key, request_usd=wanted / per_usd(m, budget, upper=True))
        # An unpriced request may always go beside priced ones, since only sending it can price it.
        unpriced = [each for each in flying if _is_unpriced(budget, each)]
        guess = len(unpriced) * UNPRICED_USD * per_usd(m, budget, upper=True)
        is_alike = any(not budget.requests or each.opening == ticket.opening for each in unpriced)
        held_back = sum(_held_back(m, budget, each, each.cold_usd) for each in flying) + is_alike * guess
        if flying and not _fits(m, budget, held_back + wanted):
            return Hold(TURN, budget=key)
    return None


def _is_unpriced(budget: Budget, ticket: Ticket) -> bool:
    return not budget.requests or (ticket.opening is not None and ticket.opening not in budget.openings_usd)


def close(m: Moment, hold: Hold) -> None:
    """A budget that has stopped a request stops all. But one session's cold cache does not close a pool."""
    if hold.request_usd is not None and hold.budget and (budget := m.state.budgets.get(hold.budget)):
        budget.stopped = not (hold.budget.startswith(POOL) and _fits(m, budget, next_request(m, budget)))
