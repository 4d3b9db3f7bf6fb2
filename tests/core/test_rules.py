"""Each rule of the gate is needed, and together they keep the invariant."""

import math
import random

import pytest

from paced.core import events as ev
from paced.core import sessions
from paced.core.gate import probes, queue, rules
from paced.core.state import Refusal
from paced.core.usage import rates
from tests.core.gate_world import Gate, R
from tests.core.test_gate import at

ONE_DOLLAR = ev.BudgetSpec(None, 1.0)


def already_stopped():
    gate = at(80)
    gate.join("a", at_reserve="stop")
    gate.ask("a/dear", context_tokens=2_000_000)
    return gate.ask("a/cheap")


def held_by_hand():
    gate = at(10)
    gate.step(ev.HoldByHand(None))
    return gate.ask("a")


def budget_closed():
    gate = at(10)
    gate.join("a", pool="missing")
    return gate.ask("a")


def over_budget():
    gate = at(10)
    gate.join("a", budget=ONE_DOLLAR)
    gate.work("a", 10, 20, usd=0.6)
    return gate.ask("a")


def rejected():
    gate = at(10)
    gate.ask("first", model="opus")
    gate.report("first", 10, 20, refused=True, service=ev.Service(None, "five_hour", R))
    return gate.ask("second")


def just_refused():
    gate = at(10)
    gate.ask("a")
    gate.report("a", 10, 20, refused=True)
    return gate.ask("a")


def budget_at_the_limit():
    gate = at(100)
    gate.join("me", terminal=True, budget=ONE_DOLLAR)
    return gate.ask("me")


def on_credits():
    return at(100, hold_on_credits=True).ask("teacher")


def held_before():
    return Gate().ask("a", held_until_at=R)


def past_the_line():
    return at(90).ask("a")


def crowded():
    gate = at(80)
    gate.ask("a", context_tokens=600_000)
    return gate.ask("b", context_tokens=600_000)


def out_of_turn():
    gate = at(80)
    gate.ask("a", context_tokens=400_000)
    gate.ask("dear", context_tokens=600_000)
    return gate.ask("cheap")


def blind():
    return Gate().ask_all(*"abcde")[-1]


ANSWERS = {
    already_stopped: "stop",
    held_by_hand: "manual",
    budget_closed: "stop",
    over_budget: "stop",
    rejected: "limit",
    just_refused: "retry",
    budget_at_the_limit: "stop",
    on_credits: "limit",
    held_before: "reserve",
    past_the_line: "reserve",
    crowded: "queue",
    out_of_turn: "queue",
    blind: "queue",
}


@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.__name__)
def test_each_rule_decides_a_case_that_goes_wrong_without_it(rule, monkeypatch):
    case = globals()[rule.__name__]
    assert case() == ANSWERS[case]
    monkeypatch.setattr(rules, "RULES", tuple(each for each in rules.RULES if each is not rule))
    assert case() != ANSWERS[case]


@pytest.mark.parametrize("seed", range(30))
def test_no_background_request_is_granted_beyond_free_pct(seed, monkeypatch):
    dice, gate, grant, checked = random.Random(seed), Gate(max_wait_s=9e5), queue._grant, []

    def checked_grant(key, ticket, view):
        # From the state, not from the view that the rules were given
        m, session = view.m, view.session
        headroom = queue.Headroom(m, m.state.accounts[ticket.account])
        for room in headroom.rooms(view.claim, ticket.model) if sessions.is_gated(m, session) else ():
            name = room.window.name
            checked.append(name)
            free_pct = room.line_pct - room.level_pct - room.in_flight_pct - room.leased_pct
            if headroom.need_pct(room, view.claim, ticket) > free_pct + 1e-9:
                assert ticket.is_probe or name in ticket.errand_in or sessions.may_cross(m, session, name), (
                    f"seed {seed}"
                )
        grant(key, ticket, view)
        account = headroom.account
        for name, each in account.probes.items() if ticket.is_probe else ():
            least = math.exp(-2 * rates.doubt(account.rates, name, account.spending.requests.load))
            assert (
                each.last_at < m.now
                or least * rates.points(account.rates, name, each.load) <= probes.MOST_PCT
            )

    monkeypatch.setattr(queue, "_grant", checked_grant)
    names = [f"s{session}/{agent}" for session in range(6) for agent in range(3)]
    for session, terms in enumerate([{"priority": "foreground"}, {"priority": "idle"}, {"reserve_pct": 25}]):
        gate.join(f"s{session}", **terms)
    five_hour, week = dice.uniform(50, 80), dice.uniform(30, 88)
    for number in range(600):
        name, roll = dice.choice(names), dice.random()
        if gate.now >= gate.five_hour_resets_at:
            five_hour, gate.five_hour_resets_at = 0.0, gate.now + 18000
        if name in gate.collected:
            usd = dice.lognormvariate(-2.5, 1)
            five_hour, week = min(100, five_hour + 2.5 * usd), min(100, week + 0.3 * usd)
            gate.report(name, int(five_hour), int(week), usd=usd, context=dice.randint(0, 300_000))
        elif roll < 0.9:
            gate.ask(name, model=dice.choice(["m"] * 9 + ["other"]))
        elif roll < 0.94:
            gate.wait(dice.choice([5, 700, 4000]), stride_s=700)
        else:
            orders = [
                ev.Acquire(gate.join("script"), f"l{number}", 3, 600),
                ev.Release(name[:2]),
                ev.Release(None),
            ]
            try:
                gate.step(dice.choice(orders))
            except Refusal as error:
                assert "no session id" in str(error)
    assert len(checked) > 20
