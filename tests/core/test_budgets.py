"""Budgets: as typed, and as enforced."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paced.api.jsonrpc import RpcError
from paced.claude import budget_spec
from paced.core.events import BudgetSpec
from paced.core.gate import runs
from paced.words import budget as budget_text
from tests.core.desk import HEADLESS, Desk

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("texts", "window", "amount"),
    [
        (["$3", "3$", " 3 $ ", "3 USD", "usd 3", "3 dollars", "US$3", "＄３"], None, 3),
        (["$ 3.50", "$3,50", "3.5$", "$3.50 USD"], None, 3.5),
        (["$.50"], None, 0.5),
        (["$1,000.50"], None, 1000.5),
        (["10% 5h", "10 % 5H", "10%5h", "10% of the 5-hour", "5h 10%", "10 pts 5 hours"], "five_hour", 10),
        (
            ["5% week", "5% weekly", "5% 7d", "5 percent of my week", "5%/week", "5% of my weekly limit"],
            "seven_day",
            5,
        ),
        (["5h", "5H", "5-hour window"], "five_hour", None),
        (["week", "Weekly"], "seven_day", None),
    ],
)
def test_budgets_as_people_type_them(texts, window, amount):
    assert {budget_spec.parse(text) for text in texts} == {BudgetSpec(window, amount)}


@pytest.mark.parametrize(
    "text",
    [
        "3",
        "10%",
        "$0",
        "$-3",
        "101% 5h",
        "$1,000",
        "3h",
        "$3 10% 5h",
        "5h week",
        "€3",
        "$3k",
        "$nan",
        "",
        "$1e3",
    ],
)
def test_an_ambiguous_budget_gets_the_forms(text):
    with pytest.raises(ValueError, match=r"Write \$3, 10% 5h, 5% week"):
        budget_spec.parse(text)


@pytest.mark.parametrize("left", ["", "--", "0", ".50"])
def test_what_a_shell_leaves_of_an_unquoted_dollar_amount_is_told_to_quote_it(left):
    with pytest.raises(ValueError, match="quote a dollar sign"):
        budget_spec.parse(left)


def test_the_task_after_a_budget_stays_as_it_was_typed():
    assert budget_spec.split("$3 Fix 2 bugs\nin ｆull ²") == (BudgetSpec(None, 3), "Fix 2 bugs\nin ｆull ²")
    assert budget_spec.split("5h limit the retries")[1] == "limit the retries"


@SEEDED
@given(st.text("0123456789$%., hHweklyusd５\n-", max_size=12) | st.text(max_size=100))
def test_any_text_is_a_sane_budget_that_reads_back_or_a_clear_error(text):
    with contextlib.suppress(ValueError):
        spec = budget_spec.parse(text)
        assert spec.amount is None or 0 < spec.amount <= (100 if spec.window else budget_spec.MAX_USD)
        again = budget_spec.parse(budget_text.name(spec))
        assert (again.window, again.amount) == (spec.window, pytest.approx(spec.amount, abs=0.005))


def run_out(desk, session, env, used=10):
    sent = 0
    while sent < 20 and desk.ask(session, env=env)["action"] == "go":
        desk.report(session, used, env=env)
        sent += 1
    return sent


def test_a_reserve_is_held_back_for_each_request_in_flight():
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$1"}
    for agent in ("main", *"abcde"):
        desk.work("A", 10, agent=agent, env=env)
    assert [desk.ask("A", agent, env)["action"] for agent in "abcde"] == ["go", "go", "go", "wait", "wait"]


def test_one_subagent_shows_what_a_first_request_costs_before_the_others_go():
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$1"}
    for _ in range(6):
        desk.work("A", 10, env=env, usd=0.001)
    assert [desk.ask("A", agent, env)["action"] for agent in "abcde"] == ["go", *["wait"] * 4]
    desk.report("A", 10, agent="a", env=env, usd=0.3, request="r6")
    assert set(desk.state.flying) == {"A/b", "A/c"}


@pytest.mark.parametrize(
    ("kind", "spent_usd"), [("cache_creation_input_tokens", 1.75), ("output_tokens", 1.15)]
)
def test_a_dear_first_request_stays_held_back_only_if_it_may_come_again(kind, spent_usd):
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$2"}
    desk.ask("A", env=env)
    desk.costs["A"] = 0.75
    desk.call("report", env, session="A", request="r0", tokens={kind: 1e5}, usage={"cost": {"usd": 0.75}})
    run_out(desk, "A", env)
    assert desk.costs["A"] == pytest.approx(spent_usd)


def test_a_change_of_model_counts_as_a_cold_cache():
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$0.50"}
    desk.ask("A", env=env, model="small")
    desk.call("report", env, session="A", request=desk.request, tokens={"cache_read_input_tokens": 100_000})
    assert [desk.ask("A", env=env, model=each)["action"] for each in ("small", "large")] == ["go", "stop"]


def test_sessions_of_a_pool_stop_together_and_a_new_budget_starts_afresh():
    desk, env = Desk(), HEADLESS | {"PACED_POOL": "nightly"}
    desk.call("budget", spec="$1", pool="nightly")
    for session in "ABC":
        desk.work(session, 10, env=env)
    assert [run_out(desk, session, env) for session in "ABC"] == [6, 0, 0]
    assert desk.call("prompt", env, session="B")["refusal"].startswith("[paced] Stopped")
    desk.call("budget", spec="$1", pool="nightly")
    assert run_out(desk, "C", env) == 9


def test_a_session_that_opened_a_pool_does_not_refill_it_when_it_is_removed():
    desk, env = Desk(), HEADLESS | {"PACED_POOL": "nightly", "PACED_BUDGET": "$1"}
    desk.work("A", 10, env=env)
    desk.call("budget", spec="off", pool="nightly")
    refusal = desk.ask("A", env=env)
    assert (refusal["action"], refusal["reason"]) == ("stop", "no_pool")


def test_a_cold_cache_that_does_not_fit_stops_its_own_session_and_not_the_pool():
    desk, env = Desk(), HEADLESS | {"PACED_POOL": "nightly"}
    desk.call("budget", spec="$1", pool="nightly")
    usage = {"context": {"tokens": 160_000}}
    refusal = desk.call("admit", env, session="resumed", request="r", usage=usage)
    assert "no room for another request (up to $1.15), with $0.00 of $1.00" in refusal["text"]
    assert desk.ask("resumed", "subagent", env)["action"] == "stop"
    assert run_out(desk, "fresh", env) == 9


@pytest.mark.parametrize(
    ("terms", "cure", "resume"),
    [
        ({}, "--session A", "To resume: claude --resume A"),
        ({"PACED_RUN": "r"}, "--session A", "To resume: paced run -- claude --resume A"),
        ({"PACED_POOL": "a b"}, "--pool 'a b'", "To resume: paced run --pool 'a b' -- claude --resume A"),
    ],
)
def test_a_stop_names_the_commands_that_let_the_work_go_on(terms, cure, resume):
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$1"} | terms
    run_out(desk, "A", env)
    text = desk.ask("A", env=env)["text"]
    assert f"`paced budget {cure} '$1.00'` starts it afresh" in text
    assert text.endswith(resume)
    assert cure in desk.session("A")["hold"]["why"]
    assert resume.endswith(f": {desk.session('A')['resume']}")


def test_a_terminal_in_a_pool_is_not_offered_a_command_that_leaves_the_pool_as_it_is():
    desk, env = Desk(), {"PACED_BUDGET": "$1", "PACED_POOL": "p"}
    run_out(desk, "A", env)
    told = desk.call("withdraw", env, session="A", done=True)
    assert (told["status"], told["note"]) == (
        "STOPPED · $0.90 of $1.00 (pool p)",
        "Spent $0.90. Its pool has spent $0.90 of $1.00 (pool p).",
    )
    assert "/paced budget" not in desk.call("prompt", env, session="A", by_person=True)["refusal"]


def test_a_session_with_another_budget_inside_a_run_leaves_the_runs_as_it_is():
    desk, run = Desk(), HEADLESS | {"PACED_RUN": "r", "PACED_RUN_BUDGET": "$1", "PACED_BUDGET": "$1"}
    for _ in range(4):
        desk.work("outer", 10, env=run)
    assert [run_out(desk, each, run | {"PACED_BUDGET": "$0.55"}) for each in ("inner", "next")] == [5, 5]
    assert run_out(desk, "sibling", run) == 5
    assert run_out(desk, "outer", run) == 0


def test_a_pool_and_a_sessions_own_budget_both_bind():
    desk = Desk()
    desk.call("budget", spec="$1", pool="p")
    assert run_out(desk, "A", HEADLESS | {"PACED_POOL": "p", "PACED_BUDGET": "$0.55"}) == 5
    assert run_out(desk, "B", HEADLESS | {"PACED_POOL": "p", "PACED_BUDGET": "$5"}) == 4


def test_a_neighbours_burn_does_not_use_up_a_share_of_the_window():
    desk, env, used = Desk(), HEADLESS | {"PACED_BUDGET": "10% 5h"}, 10.0
    own = 0.0
    while desk.ask("A", env=env)["action"] == "go":
        desk.report("A", int(used := used + 0.25), env=env)
        desk.work("neighbour", int(used := used + 1), usd=0.4)
        own += 0.25
    assert 8.5 <= own <= 10


def test_what_a_window_has_left_is_sized_once_from_the_first_reading():
    desk, env = Desk(), {"PACED_BUDGET": "week"}
    desk.work("A", 10, 60, env=env)
    desk.work("A", 10, 70, env=env)
    assert desk.session("A")["budget"]["limit"] == 39


def test_what_a_window_has_left_does_not_run_unbounded_if_that_window_is_never_reported():
    desk = Desk()
    assert run_out(desk, "A", HEADLESS | {"PACED_BUDGET": "week"}) == 1
    assert "this plan reports no weekly window" in desk.session("A")["hold"]["why"]


def test_the_window_bounds_a_budget_and_the_meter_names_it():
    desk, env = Desk(), {"PACED_BUDGET": "$500"}
    for used in range(85, 95):
        desk.work("A", used, env=env)
    assert "set by the 5h limit" in desk.work("A", 95, env=env)["context"]
    desk.work("A", 99, env=env)
    assert "bounded by the 5-hour window" in desk.ask("A", env=env)["text"]
    hold = desk.session("A")["hold"]
    assert runs.passes_with_time(hold["reason"], hold["window"])


@pytest.mark.parametrize("terms", [{}, {"PACED_AT_RESERVE": "park", "PACED_MAX_WAIT": "1m"}])
def test_a_reserve_that_only_pauses_the_work_does_not_lower_the_tier(terms):
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$500"} | terms
    told = [desk.work("B", used, env=env) for used in range(70, 80)][-1]["context"]
    assert "reserve is nearer, where paced pauses and then resumes | tier HIGH" in told


def test_spend_from_before_a_budget_is_not_charged_to_it():
    desk = Desk()
    desk.costs["A"] = 7.0
    desk.work("A", 10, env={})
    desk.call("command", session="A", args="budget $1", usage={"cost": {"usd": 7.5}})
    assert desk.session("A")["budget"]["spent"] == 0


def test_a_budget_is_refused_where_nothing_could_enforce_it():
    desk = Desk()
    desk.respond("no-mod", 10)
    with pytest.raises(RpcError, match="needs paced's mod"):
        desk.call("budget", spec="$3", session="no-mod")
    answer = desk.call("command", session="A", args="budget 10% fix it")
    assert (answer["failed"], answer["task"]) == (True, None)


@pytest.mark.parametrize(
    ("by_hand", "on_resume", "sent"),
    [
        (None, None, 7),
        (None, "$1", 7),
        (None, "$0.55", 5),
        (None, "off", 20),
        ("off", "$1", 9),
        ("off", "10%", 0),
        ("$5", "$0.55", 5),
        ("$0.55", None, 5),
    ],
)
def test_a_resume_keeps_the_budget_unless_its_command_names_another(by_hand, on_resume, sent):
    desk = Desk()
    for _ in range(2):
        desk.work("A", 10, env=HEADLESS | {"CLAUDE_PID": "1", "PACED_BUDGET": "$1"})
    desk.call("budget", spec=by_hand, session="A")
    assert run_out(desk, "A", HEADLESS | {"CLAUDE_PID": "2", "PACED_BUDGET": on_resume or ""}) == sent


def test_a_background_session_that_is_woken_keeps_the_budget_set_by_hand():
    desk, env = Desk(), HEADLESS | {"PACED_RUN": "r", "PACED_BUDGET": "$1"}
    desk.work("A", 10, env=env | {"CLAUDE_PID": "1"})
    desk.call("budget", spec="$0.55", session="A")
    assert run_out(desk, "A", env | {"CLAUDE_PID": "2"}) == 5


def test_rates_that_are_still_a_guess_set_no_tier():
    assert Desk().work("A", 5, env={"PACED_BUDGET": "$100"})["context"].endswith("tier HIGH")


def test_a_large_pool_makes_nobody_queue():
    desk, env = Desk(), HEADLESS | {"PACED_POOL": "p"}
    for used_pct in range(5, 10):
        desk.work("meter", used_pct)
    desk.call("budget", spec="$1000", pool="p")
    assert {desk.ask(f"s{number}", env=env, model="m")["action"] for number in range(30)} == {"go"}


def test_releasing_a_spent_budget_says_what_does_lift_it():
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$1"}
    run_out(desk, "A", env)
    answer = desk.call("release", session="A")
    assert answer["sessions"] == [] and "Released" not in answer["text"]
    assert "`paced budget --session A '$1.00'` starts it afresh" in answer["text"]


def test_a_held_subagents_cache_lasts_five_minutes_and_costs_a_quarter_more_to_write():
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": "$1"}
    usage = {"promptCache": {"ttl": "1h"}}
    for agent in ("main", "helper"):
        desk.ask("A", agent, env, model="m")
        tokens = {"cache_read_input_tokens": 200_000}
        desk.call("report", env, session="A", agent=agent, request=desk.request, model="m", tokens=tokens)
    desk.now += 600
    main, helper = (
        desk.call("admit", env, session="A", agent=agent, request="next", model="m", usage=usage)
        for agent in ("main", "helper")
    )
    assert (main["action"], helper["action"]) == ("go", "wait")
    assert desk.state.waiting["A/helper"].cold_usd == pytest.approx(200_000 * 1.25 * 5e-6)


@pytest.mark.parametrize("how", ["resume", "fork", "child"])
@pytest.mark.parametrize(
    ("env", "action"),
    [
        (HEADLESS, "stop"),
        (HEADLESS | {"PACED_BUDGET": "$5"}, "stop"),
        (HEADLESS | {"PACED_BUDGET": "off"}, "go"),
        (HEADLESS | {"PACED_POOL": "other"}, "go"),
        ({}, "go"),  # a person has opened it
    ],
)
def test_unattended_work_stays_in_the_pool_that_it_came_from(how, env, action):
    desk, pooled = Desk(), HEADLESS | {"PACED_POOL": "p", "CLAUDE_PID": "1"}
    for pool in ("p", "other"):
        desk.call("budget", spec="$1", pool=pool)
    assert run_out(desk, "A", pooled) == 9
    usage = {"startedAt": desk.now, "cost": {"usd": 0.9}}
    desk.call("end", pooled, session="A", usage=usage)
    desk.now += 1
    origin = {"resume": {"session": "A"}, "fork": {"usage": usage}, "child": {"parent": "A"}}[how]
    for request in "12":
        answer = desk.call("admit", env | {"CLAUDE_PID": "2"}, request=request, **{"session": "B"} | origin)
        assert answer["action"] == action


@pytest.mark.parametrize("terms", [{"PACED_BUDGET": "$1"}, {"PACED_BUDGET": "$1", "PACED_POOL": "p"}])
@pytest.mark.parametrize("early", [0, 2])
@pytest.mark.parametrize("has_variables", [False, True])
def test_a_background_session_shares_the_budget_of_the_one_that_started_it(terms, early, has_variables):
    desk, service = Desk(), HEADLESS | {"CLAUDE_CODE_ENTRYPOINT": "cli"}
    env = service | terms if has_variables else service
    desk.work("00000000-older", 10, env=service)
    desk.work("A", 10, env=HEADLESS | terms)
    for _ in range(early):
        desk.work("0123abcd-child", 10, env=env)
    desk.call("dispatched", HEADLESS | terms, session="A", ids=["0123abcd", "00000000"])
    assert run_out(desk, "0123abcd-child", env) == 8 - early
    assert run_out(desk, "00000000-older", service) == run_out(desk, "stranger", service) == 20
