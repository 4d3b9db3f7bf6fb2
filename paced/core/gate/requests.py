"""The life of one request: asked for, granted or held, then reported, withdrawn or forgotten."""

from typing import Literal

from msgspec import Struct

from paced.core import sessions
from paced.core.config import Effort
from paced.core.effects import Wake
from paced.core.events import MAIN, Admit, Report, Withdraw, write_weight
from paced.core.gate import advice, budgets, errands, holds, leases, probes, rules, turns
from paced.core.gate.advice import Advice
from paced.core.gate.headroom import Headroom
from paced.core.outlook.line import Claim
from paced.core.state import Agent, Hold, Moment, Session, Ticket
from paced.core.usage import accounts, intake, pricing, rates, service
from paced.core.usage.intake import Added

SILENT_AGENT_S = 900.0  # longer than a tool call or a stall may last
IDLE_AGENTS_S = 120.0  # longer than a new agent usually takes to reach its first tool
ENDING_S = 5.0  # a subagent that has finished may still be listed as running
MAX_REFUSALS = 5  # in a row, each of which named a reset


class Admission(Struct, frozen=True):
    action: Literal["go", "wait", "stop"]
    hold: Hold | None = None
    question: Literal["reserve", "go on"] | None = None  # to put to the person
    is_long: bool = False  # it has waited its turn for long enough to be told why
    check: bool = False  # send a check, and then ask again
    effort_cap: Effort | None = None
    advice: tuple[Advice, ...] = ()


class Receipt(Struct, frozen=True):
    retry: bool = False  # ask again, and send the same request when it is granted
    advice: tuple[Advice, ...] = ()
    began_credits: bool = False
    stop: Hold | None = None  # why a refused request is not sent again
    is_calm: bool = False


def spend(m: Moment, session: Session, cost_usd: float | None, but: str | None = None) -> None:
    """Take in a session's running total. The request of the agent `but` will not be reported."""
    if cost_usd != session.feed.cost_usd:
        charge(m, session, intake.spend(m, session, cost_usd, will_report(m, session, but)))


def will_report(m: Moment, session: Session, but: str | None = None) -> bool:
    return session.route == "mod" and turns.is_flying(m, session, but)


def charge(m: Moment, session: Session, spent: Added) -> None:
    if spent.usd or spent.load:
        budgets.charge(m, session, spent)
        leases.charge(m, session, spent.load)


def ask(m: Moment, session: Session, event: Admit) -> None:
    key = turns.key_of(session.id, event.agent)
    ticket = m.state.flying.get(key) or m.state.waiting.get(key)
    is_new = ticket is None or ticket.request != event.request or (ticket.collected and event.route == "hook")
    spend(m, session, event.cost_usd, but=event.agent if is_new else None)
    budgets.adopt(m, session)
    if is_new:
        agent = sessions.agent(session, event.agent)
        agent.busy = False
        if agent.model != event.model:
            agent.model, agent.last_at = event.model, None
        leases.join(m, session)
        turns.enter(m, session, agent, event)
    elif ticket:
        turns.hear_again(m, ticket)


def begin_work(m: Moment, session: Session, agent_id: str) -> None:
    agent = sessions.agent(session, agent_id)
    agent.busy, agent.busy_at = True, m.now


def note_busy(m: Moment, session: Session, is_busy: bool) -> None:
    agent = sessions.agent(session, MAIN)
    if is_busy and not agent.busy:
        agent.busy_at = m.now
    agent.busy = is_busy


def answer(m: Moment, session: Session, event: Admit) -> Admission:
    key = turns.key_of(session.id, event.agent)
    ticket, wants_check = turns.hear(m, key)
    hold = ticket.hold
    if hold is None:
        begin_work(m, session, event.agent)
        said = advice.advise(m, session, event.agent) if event.route == "hook" else ()
        return Admission("go", effort_cap=m.config.effort_cap if ticket.budgets else None, advice=said)
    if ticket.is_final:
        turns.drop(m, key)
        return Admission("stop", hold)
    return Admission("wait", hold, holds.question(session, hold), ticket.is_long, wants_check)


def report(m: Moment, session: Session, event: Report) -> Receipt:
    key, agent = turns.key_of(session.id, event.agent), sessions.agent(session, event.agent)
    if event.request and agent.reported == event.request:  # delivered twice: by socket, and by inbox
        return Receipt(retry=event.refused and agent.refusals > 0)
    agent.reported = event.request
    ticket = m.state.flying.get(key)
    ticket = turns.drop(m, key) if ticket and ticket.request == event.request else None
    was_on_credits = session.feed.on_credits
    read_before = errands.last_readings(m, ticket) if ticket else {}
    spent = intake.report(m, session, event, ticket)
    charge(m, session, spent)
    budgets.size(m, session)
    if event.tokens:
        _remember(m, session, event, ticket, spent)
    if ticket and (account := accounts.of_session(m, session)):
        errands.charge(m, account, ticket, spent.load, read_before)
        if account.id != ticket.account and ticket.account in m.state.accounts:
            probes.refund(m.state.accounts[ticket.account], ticket)
    agent.refusals, agent.refused_at = (agent.refusals + 1, m.now) if event.refused else (0, 0.0)
    if event.refused:
        return _refused(m, session, event)
    said, is_calm = advice.survey(m, session, event.agent) if event.continues else ((), False)
    began_credits = session.feed.on_credits and not was_on_credits
    return Receipt(advice=said, began_credits=began_credits, is_calm=is_calm)


def _refused(m: Moment, session: Session, event: Report) -> Receipt:
    """Send it again if waiting can cure it, and the wait is allowed. Otherwise Claude Code shows the refusal."""
    agent, account = session.agents[event.agent], accounts.of_session(m, session)
    if account is None or (event.service and not event.service.is_refusal):  # it is no usage limit
        agent.refusals = 0
        return Receipt()
    if event.service:
        hold = service.limit(m, account, event.service, event.model) or Hold("uncovered")
    else:
        headroom = Headroom(m, account)
        hold = rules.full(headroom, Claim(), headroom.rooms(Claim(), event.model)) or Hold("retry")
    agent.refused_until_at = None if hold.window else hold.until_at
    # A main thread with a person is left to Claude Code's own auto-continue. Nor does a run keep one waiting.
    waiter = sessions.awaited_by(m, session) or session
    is_ours = event.agent != MAIN or waiter.caller.headless
    has_tries = agent.refusals <= (MAX_REFUSALS if hold.reason == "limit" else len(rules.RETRY_WAITS_S))
    if is_ours and has_tries and not holds.is_final(m, session, hold, m.now):
        return Receipt(retry=True)
    agent.refusals = 0
    holds.stop(m, session, hold)
    return Receipt(stop=hold)


def _remember(m: Moment, session: Session, event: Report, ticket: Ticket | None, spent: Added) -> None:
    """Keep what this request says about the agent's next one."""
    agent, tokens, usd = session.agents[event.agent], event.tokens, spent.request_usd
    assert tokens
    agent.spent_usd, agent.load = agent.spent_usd + usd, rates.combine(agent.load, spent.load)
    agent.last_usd = max(0.0, usd - ticket.cold_usd) if ticket else usd
    agent.last_at, agent.context_tokens = m.now, tokens.context
    # What a request pays to write its whole prompt to the cache, those that read it will not pay again.
    written = 0.0
    if ticket and (ticket.opening or ticket.cold_usd) and event.list_tokens:
        written = min(1.0, tokens.written * write_weight(ticket.cache_ttl_s) / event.list_tokens)
    budgets.count_request(m, session, ticket.opening if ticket else None, usd, usd * (1 - written))


def note_refusal(m: Moment, session: Session) -> None:
    """Record the session as stopped. The window stays as it is, since refusals below 100% happen."""
    if sessions.is_subscribed(session):  # an API key's rate limit is no usage limit
        headroom = Headroom(m, accounts.ensure(m, session.caller))
        holds.stop(m, session, rules.full(headroom, Claim(), headroom.rooms(Claim())) or Hold("retry"))


def forget_refusals(session: Session) -> None:
    for agent in session.agents.values():
        agent.refusals = 0


def withdraw(m: Moment, session: Session, event: Withdraw) -> None:
    turns.drop(m, turns.key_of(session.id, event.agent))
    spend(m, session, event.cost_usd)
    if event.done and session.route == "hook":
        sessions.agent(session, event.agent).done_at = m.now
        m.effects.append(Wake(turns.key_of(session.id, MAIN)))
    if agent := session.agents.get(event.agent):
        agent.busy = False
    if event.done and event.agent != MAIN:
        retire(m, session, event.agent)


def abandon(m: Moment, session: Session) -> None:
    """The process behind its requests has gone."""
    for key in turns.keys_of(m, session):
        turns.drop(m, key)
    for agent in session.agents.values():
        agent.busy = False


def compacted(session: Session, agent_id: str) -> None:
    if agent := session.agents.get(agent_id):
        agent.context_tokens = 0
        advice.forget(agent)


def awaits_subagents(m: Moment, session: Session, unwatched: list[str]) -> bool:
    """Whether a main thread without the mod should keep its turn open while its subagents run.

    Ten minutes after that turn, `claude -p` abandons them and exits 0. The hook itself gives way to any input
    for the main thread, such as a subagent's end, so silence is only a backstop. A hook with no transcript
    cannot see that input. It names the `unwatched` tasks, and the wait is over when one of them seems to have ended.
    """
    if unwatched and _has_one_ended(m, session, unwatched):
        return False
    is_active = session.hold is not None or not m.older(session.active_at, SILENT_AGENT_S)
    return session.caller.headless and sessions.is_subscribed(session) and is_active


def _has_one_ended(m: Moment, session: Session, tasks: list[str]) -> bool:
    """A subagent's task has the agent's id. A workflow's end raises no hook, and shows only as idleness."""
    agents = session.agents
    since_at = agents.get(MAIN, Agent()).done_at - ENDING_S
    if any(agents[name].done_at > since_at for name in tasks if name in agents):
        return True
    is_at_work = session.pause.holds or any(each.busy for each in agents.values())
    return not is_at_work and all(m.older(each.done_at, IDLE_AGENTS_S) for each in agents.values())


def retire(m: Moment, session: Session, agent_id: str) -> None:
    """Learn what an agent costs from one that has finished."""
    agent, account = session.agents.get(agent_id), m.state.accounts.get(session.account or "")
    if agent and account and agent.load:
        pricing.count_agent(account, agent)
        agent.spent_usd, agent.load = 0.0, {}
