"""Spending limits for a task, a run or a pool, kept on the same ledger as the gate."""

from paced.core import accounts, ledger, sessions, usage
from paced.core.events import BudgetSpec, SetBudget, Tokens
from paced.core.state import Account, Budget, Hold, Moment, Refusal, Session, Ticket

MAX_BUDGETS = 2000
FORGET_S = 14 * 86400.0
GROWTH = 1.15  # each request carries more context than the one before
COLD_SHARE = 0.15  # of a budget: the most that a past cold request holds back for a warm one
MAX_OPENINGS = 64
LAST_POINT_PCT = 99.0  # a reading can be a point below the truth
POOL = "pool:"


def keys(m: Moment, session: Session) -> tuple[str, ...]:
    pool = session.caller.terms.pool
    if not (pool or session.budget):
        return ()
    return tuple(key for key in (session.budget, pool and POOL + pool) if key and key in m.state.budgets)


def adopt(m: Moment, session: Session) -> None:
    """Open the budget that a session's environment asks for, unless it is open already."""
    terms, budgets = session.caller.terms, m.state.budgets
    if terms.budget_off and session.budget and not session.budget_chosen:
        session.budget, m.durable = None, True
    if terms.budget is None or session.budget_chosen:
        return
    if terms.pool:
        if POOL + terms.pool not in budgets:
            _open(m, POOL + terms.pool, terms.budget)
        if budgets[POOL + terms.pool].spec == terms.budget:
            return
    current = budgets.get(session.budget or "")
    if current is None or current.spec != terms.budget:  # the same spec on `--resume` is the same budget
        run = terms.run if terms.run_budget else None
        session.budget = f"run:{run.partition('.')[0]}" if run else f"session:{session.id}"
        if not (run and session.budget in budgets):
            _open(m, session.budget, terms.budget)
        m.changed = m.durable = True


def _open(m: Moment, key: str, spec: BudgetSpec) -> None:
    if key not in m.state.budgets and len(m.state.budgets) >= MAX_BUDGETS:
        in_use = {each.budget for each in m.state.sessions.values()}
        spare = [each for each in m.state.budgets if each not in in_use and not each.startswith(POOL)]
        if not spare:
            raise Refusal(f"{MAX_BUDGETS} budgets are open, which is the limit; remove a pool first")
        del m.state.budgets[spare[0]]
    m.state.budgets[key] = Budget(spec, m.now, m.now, spec.amount)
    m.changed = m.durable = True


def set_budget(m: Moment, event: SetBudget) -> None:
    if event.pool:
        if event.spec:
            _open(m, POOL + event.pool, event.spec)
        elif m.state.budgets.pop(POOL + event.pool, None) is None:
            raise Refusal(f"there is no pool named {event.pool!r}")
        affected = [each for each in m.state.sessions.values() if each.caller.terms.pool == event.pool]
        for session in affected:
            session.budget_chosen |= not event.spec  # or its environment would open the pool again, full
    else:
        session = sessions.named(m, event.session or "")
        if event.spec and (problem := _why_not_metered(session, event.spec)):
            raise Refusal(problem)
        if event.spec:
            _open(m, f"session:{session.id}", event.spec)
        session.budget = f"session:{session.id}" if event.spec else None
        session.budget_chosen = True
        affected = [session]
    for session in affected:
        if session.stop and session.stop.reason in ("budget", "no_pool", "no_meter"):
            session.stop = None
        size(m, session)
    m.changed = m.durable = True


def _why_not_metered(session: Session, spec: BudgetSpec) -> str | None:
    if session.route != "mod":
        return "a budget needs paced's mod, which is not running in that session; see `paced doctor`"
    if spec.window and not sessions.is_subscribed(session):
        return "that session reports no usage windows, so only a budget in dollars can be enforced"
    return None


def size(m: Moment, session: Session) -> None:
    """Fix the limit of a budget of "what the window has left", once there is a reading."""
    for key in keys(m, session):
        budget = m.state.budgets[key]
        if budget.spec.window and (account := accounts.find(m, session.caller)):
            budget.account = budget.account or account.id
            window = usage.live(m, usage.standing(m, account)).get(budget.spec.window)
            if budget.limit is None and window:
                budget.limit, m.changed = max(0.0, LAST_POINT_PCT - window.used_pct), True


def per_usd(m: Moment, budget: Budget, upper: bool = False) -> float:
    """A dollar in the budget's own unit."""
    if budget.spec.window is None:
        return 1.0
    account = m.state.accounts.get(budget.account or "") or Account("")
    return ledger.pct_per_usd(account, budget.spec.window, upper)


def spent(m: Moment, budget: Budget) -> float:
    if budget.spec.window is None:
        return budget.spent_usd
    return budget.settled_pct + budget.unsettled_usd * per_usd(m, budget)


def charge(m: Moment, session: Session, account: Account | None, usd: float) -> None:
    """A share of a window is charged from the task's own dollars, so a neighbour's burn is not its cost."""
    for key in keys(m, session):
        budget = m.state.budgets[key]
        budget.spent_usd += usd
        budget.used_at, m.durable = m.now, True
        if (window := budget.spec.window) and account:
            budget.account = account.id
            budget.unsettled_usd += usd
            if ledger.meter(account, window).points >= ledger.MEMORY_PCT / 2:
                budget.settled_pct, budget.unsettled_usd = spent(m, budget), 0.0


def count_request(m: Moment, session: Session, ticket: Ticket | None, usd: float, tokens: Tokens) -> None:
    """What a request pays to write its whole prompt to the cache, those that read it will not pay again."""
    cold = ticket is not None and bool(ticket.opening or ticket.cold_usd)
    warm_usd = usd * (1 - tokens.written / tokens.weight) if cold and tokens.weight else usd
    for key in keys(m, session):
        budget = m.state.budgets[key]
        budget.requests += 1
        budget.dearest_usd = max(budget.dearest_usd, warm_usd)
        budget.coldest_usd = max(budget.coldest_usd, usd)
        if ticket and ticket.opening and usd > 0:
            openings = budget.openings_usd
            openings[ticket.opening] = max(openings.pop(ticket.opening, 0.0), usd)
            if len(openings) > MAX_OPENINGS:
                del openings[next(iter(openings))]


def next_request(m: Moment, budget: Budget, known_usd: float = 0.0) -> float:
    """What is held back for one request, in the budget's unit."""
    unit = GROWTH * per_usd(m, budget, upper=True)
    cold = unit * budget.coldest_usd
    # It is all the margin there is just after a task's first request, and while the rate is rough.
    if (budget.requests > 1 or not budget.openings_usd) and not budget.unsettled_usd:
        cold = min(cold, COLD_SHARE * (budget.limit or 0.0))
    return max(unit * max(budget.dearest_usd, known_usd), cold)


def _held_back(m: Moment, budget: Budget, ticket: Ticket, known_usd: float) -> float:
    return next_request(m, budget, max(known_usd, budget.openings_usd.get(ticket.opening or "", 0.0)))


def _fits(m: Moment, budget: Budget, amount: float) -> bool:
    return budget.limit is None or (budget.limit > 0 and spent(m, budget) + amount <= budget.limit)


def obstacle(m: Moment, session: Session) -> Hold | None:
    """Why no request of this session can go, whatever it costs."""
    terms = session.caller.terms
    if terms.faulty and not session.budget_chosen:
        return Hold("no_meter")
    if terms.pool and POOL + terms.pool not in m.state.budgets:
        return Hold("no_pool", budget=POOL + terms.pool)
    for key in keys(m, session):
        budget = m.state.budgets[key]
        never_sized = budget.limit is None and budget.requests  # replies come without its window
        if never_sized or _why_not_metered(session, budget.spec):
            return Hold("no_meter", budget=key)
        if session.stop and session.stop == Hold("budget", budget=key):
            return session.stop
        if budget.stopped:
            return Hold("budget", budget=key)
    return None


def check(m: Moment, session: Session, ticket: Ticket, known_usd: float) -> Hold | None:
    """Whether one more request fits every budget, beside a reserve for each one in flight."""
    if found := obstacle(m, session):
        return found
    for key in keys(m, session):
        budget = m.state.budgets[key]
        flying = [each for each in m.state.flying.values() if key in each.budgets]
        # Nothing can price a request before it is sent, so widen only as costs become known.
        unpriced = ticket.opening and ticket.opening not in budget.openings_usd
        if len(flying) >= max(1, budget.requests) or (
            unpriced and any(each.opening == ticket.opening for each in flying)
        ):
            return Hold("queue")
        held_back = sum(_held_back(m, budget, each, each.cold_usd) for each in flying)
        wanted = _held_back(m, budget, ticket, known_usd)
        if not _fits(m, budget, held_back + wanted):
            if flying:
                return Hold("queue")
            # One session's cold cache does not close a pool to the others.
            budget.stopped = not (key.startswith(POOL) and _fits(m, budget, next_request(m, budget)))
            m.changed = m.durable = True
            return Hold("budget", budget=key, request_usd=wanted / per_usd(m, budget, upper=True))
    return None


def forget_old(m: Moment) -> None:
    for key, budget in list(m.state.budgets.items()):
        old = m.now - budget.used_at > FORGET_S and not key.startswith(POOL)
        if old and all(each.budget != key for each in m.state.sessions.values()):
            del m.state.budgets[key]
            m.changed = True
