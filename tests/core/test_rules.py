"""Each rule of the gate is needed, and so is each exception. tests/test_invariant.py judges them together."""

import ast
from pathlib import Path

import pytest

from paced.core import events as ev
from paced.core.gate import exceptions, rules
from tests.core.gate_world import Gate, R
from tests.core.test_gate import at
from tests.core.test_plan import Week
from tests.core.test_share import a_days_share_for_sleepers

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


def on_a_bill(**config):
    gate = at(10, **config)
    gate.ask("first")
    gate.report("first", service=ev.Service("credits"))
    return gate


def billed():
    return on_a_bill().ask("second")


def rejected():
    gate = at(10)
    gate.ask("first", model="opus")
    gate.report("first", 10, 20, refused=True, service=ev.Service(None, "five_hour", R, is_refusal=True))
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


def window_full():
    return at(100, hold_on_credits=True).ask("teacher")


def held_before():
    return Gate().ask("a", held_until_at=R)


def past_a_line():
    return at(90).ask("a")


def near_the_limit():
    gate = at(99)
    gate.ask("teacher")
    gate.report("teacher", 99, 20, usd=0.3, service=ev.Service("plan", has_credits=True))
    gate.join("a", passes={"five_hour": R})
    return gate.ask("a")


def unchecked():
    gate = at(40)
    gate.ask("teacher")
    gate.report("teacher", 40, 20, service=ev.Service("plan", has_credits=True))
    gate.now += 600
    gate.join("a", traits=("check",))
    return gate.ask("a")


def others_first():
    return "some finish" if a_days_share_for_sleepers().count(4) >= 3 else "each takes a step"


def crowded():
    gate = at(80)
    gate.ask("a", context_tokens=600_000)
    return gate.ask("b", context_tokens=600_000)


def out_of_turn():
    gate = at(80)
    gate.ask("a", context_tokens=200_000)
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
    window_full: "limit",
    held_before: "reserve",
    billed: "limit",
    near_the_limit: "limit",
    unchecked: "queue",
    past_a_line: "reserve",
    others_first: "some finish",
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


def fast():
    gate = at(40)
    gate.ask("a")
    gate.report("a", service=ev.Service("fast"))
    gate.work("teacher", 95, 20)
    return gate.ask("a")


def credits():
    return on_a_bill(spend_credits=True).ask("second")


def a_pass():
    gate = at(92)
    gate.ask("a")
    gate.step(ev.Release("a"))
    return gate.ask("a")


def a_try():
    gate = on_a_bill()
    gate.ask("a")
    gate.step(ev.Release("a"))
    return gate.ask("a")


def errand():
    gate = at(92)
    gate.join("a", typed_at=gate.now)
    return gate.ask("a")


def script():
    return Week(0.5, 60).ask("cron")


def probe():
    gate = at(92)
    gate.join("a", traits=("probe",))
    return gate.ask("a")


@pytest.mark.parametrize("row", exceptions.TABLE, ids=lambda row: row.name)
def test_each_exception_lets_a_request_go_that_waits_without_it(row, monkeypatch):
    case = globals().get(row.name) or globals()[f"a_{row.name}"]
    assert case() == "go"
    monkeypatch.setattr(exceptions, "TABLE", tuple(each for each in exceptions.TABLE if each is not row))
    assert case() in ("reserve", "limit", "stop")


@pytest.mark.parametrize(
    ("name", "writer"),
    [("account", "logins"), ("billing", "service"), ("former", "readings"), ("clock", "clock")],
)
def test_a_record_of_an_account_has_one_writer(name, writer):
    found = {
        path.stem
        for path in Path(rules.__file__).parents[2].rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value) in (name, f"account.{name}")
    }
    assert found == {writer}
