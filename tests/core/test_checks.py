"""Checks, errands and logins, against a service that answers in headers."""

from dataclasses import dataclass, field

import pytest

from paced.api.jsonrpc import RpcError
from tests.core.desk import HEADLESS, Desk, R, W, _iso

CAN_CHECK = ["probe", "check", "headers"]
CHECK_PCT = 0.0005


@dataclass
class Login:
    five_hour: float
    week: float = 30
    resets_at: float = R
    week_resets_at: float = W
    requests: int = 0
    checks: int = 0
    more: dict = field(default_factory=dict)

    def serve(self, pct):
        self.five_hour += pct
        self.week += pct / 9
        windows = [("five_hour", "5h", self.five_hour, self.resets_at)]
        windows += [("seven_day", "7d", self.week, self.week_resets_at)]
        headers = dict(self.more)
        for _, short, used, reset in windows:
            headers[f"anthropic-ratelimit-unified-{short}-utilization"] = str(int(used) / 100)
            headers[f"anthropic-ratelimit-unified-{short}-reset"] = str(int(reset))
        limits = [
            {"kind": name, "percentUsed": int(used), "resetsAt": _iso(at)} for name, _, used, at in windows
        ]
        return {"status": 200, "headers": headers}, limits


def send(desk, session, login, traits=CAN_CHECK, env=HEADLESS, pct=0.1, model="m"):
    """One request as the mod makes it. Returns whether it went."""
    about = {"session": session, "traits": traits}
    for _ in range(4):
        answer = desk.ask(session, env=env, traits=traits, model=model)
        if not answer.get("check"):
            break
        desk.now += 0.5
        login.checks += 1
        desk.call("checked", env, **about, response=login.serve(CHECK_PCT)[0], duration_s=0.5)
    if answer["action"] != "go":
        return False
    desk.now += 2
    login.requests += 1
    desk.costs[session] += pct
    response, limits = login.serve(pct)
    usage = {"cost": {"usd": desk.costs[session]}, "rateLimits": limits}
    facts = {"model": model, "tokens": {"output_tokens": pct * 1e4}, "response": response, "duration_s": 2}
    desk.call("report", env, **about, request=desk.request, usage=usage, **facts)
    return True


def run_once(desk, session, login, **more):
    went = send(desk, session, login, **more)
    desk.call("end", more.get("env", HEADLESS), session=session)
    desk.now += 1
    return went


@pytest.mark.parametrize(
    ("traits", "most_pct"),
    [(CAN_CHECK, 91), (["probe"], 91.5), ([*CAN_CHECK, "terminal"], 94.5), (["probe", "terminal"], 95)],
)
def test_a_thousand_short_runs_in_a_loop_leave_the_reserve(traits, most_pct):
    desk, login = Desk(), Login(80)
    went = [run_once(desk, f"s{number}", login, traits=traits) for number in range(1000)]
    assert all(went[:80]) and not any(went[200:])
    assert 88 <= login.five_hour <= most_pct
    assert len(desk.call("status")["sessions"]) <= 10


def test_an_errand_goes_past_the_line_for_three_requests():
    desk, login = Desk(), Login(92)
    run_once(desk, "first", login)
    assert [send(desk, "errand", login, [*CAN_CHECK, "terminal"]) for _ in range(4)] == [True] * 3 + [False]


def test_a_run_with_a_priority_is_no_errand():
    desk, login = Desk(), Login(92)
    run_once(desk, "first", login)
    assert not send(desk, "job", login, [*CAN_CHECK, "terminal"], HEADLESS | {"PACED_PRIORITY": "background"})


@pytest.mark.parametrize("week_resets_at", [W, W + 86400])
def test_two_logins_in_one_folder_take_turns_and_only_the_full_one_is_held(week_resets_at):
    desk, full, empty = Desk(), Login(95, 60), Login(3, 5, R + 3000, week_resets_at)
    run_once(desk, "first", full)
    for turn in range(5):
        assert run_once(desk, f"b{turn}", empty)
        assert not run_once(desk, f"a{turn}", full)
    assert full.requests == 1
    assert len(desk.call("status")["accounts"]) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"five_hour": 0, "week": 0},
        {"five_hour": 0, "week": 0, "resets_at": R + 3 * 3600, "week_resets_at": W + 3 * 86400},
        {"week_resets_at": W - 86400},
        {"resets_at": R + 3600},
    ],
)
def test_an_account_stays_one_whatever_the_provider_does_to_its_windows(change):
    desk, login = Desk(), Login(40)
    for number in range(5):
        run_once(desk, f"s{number}", login)
    before = desk.call("status")["account"]
    vars(login).update(change)
    assert all(run_once(desk, f"t{number}", login) for number in range(5))
    status = desk.call("status")
    assert [each["id"] for each in status["accounts"]] == [before]
    assert status["windows"]["five_hour"]["used_pct"] == int(login.five_hour)
    assert status["windows"]["seven_day"]["resets_at"] == login.week_resets_at


def test_one_check_in_ten_minutes_serves_every_held_session():
    desk, login = Desk(), Login(92)
    run_once(desk, "first", login)
    held = [f"s{number}" for number in range(8)]
    assert not any(send(desk, each, login) for each in held)
    login.checks, ends_at = 0, desk.now + 3600
    while desk.now < ends_at:
        desk.now += 20
        assert not any(send(desk, each, login) for each in held)
    assert 5 <= login.checks <= 7


def test_pools_whose_names_differ_late_are_two():
    desk, names = Desk(), ["p" * 64 + "a", "p" * 64 + "b"]
    desk.respond("meter", 5)
    for name, spec in zip(names, ("$1", "$2"), strict=True):
        desk.call("budget", spec=spec, pool=name)
    desk.work("A", 5, env=HEADLESS | {"PACED_POOL": names[1]})
    assert sorted(each["spent_usd"] for each in desk.call("status")["pools"]) == [0, pytest.approx(0.1)]


def refuse(desk, session, claim, resets_at, model, status=429, agent="main", parent=None, **headers):
    """The service names a full window in its answer to one request."""
    assert desk.ask(session, agent, traits=CAN_CHECK, model=model, parent=parent)["action"] == "go"
    response, limits = Login(20).serve(0)
    said = {"status": "rejected", "representative-claim": claim, "reset": str(int(resets_at))} | headers
    response["headers"] |= {f"anthropic-ratelimit-unified-{name}": text for name, text in said.items()}
    facts = {"tokens": {"output_tokens": 1}} if status == 200 else {"refused": True}
    return desk.call(
        "report", HEADLESS, session=session, agent=agent, traits=CAN_CHECK, request=desk.request, model=model,
        usage={"rateLimits": limits}, response=response | {"status": status}, **facts,
    )  # fmt: skip


def test_a_hold_on_credits_offers_only_the_way_out_that_works():
    desk, paid = Desk(), {"overage-status": "allowed", "overage-in-use": "true"}
    refuse(desk, "A", "five_hour", R, "m", 200, **paid)
    told = [desk.ask("A", model="m")["text"], desk.call("release", session="A")["text"]]
    for text in (*told, desk.session("A")["hold"]["way_out"]):
        assert "spend_credits = true" in text and "release" not in text.lower()


def test_a_full_window_promises_only_another_try():
    desk = Desk()
    refuse(desk, "A", "five_hour", R, "m")
    assert desk.ask("A", model="m")["text"].endswith("is full. To try now: `paced release A`.")


def test_a_terminal_that_is_kept_off_credits_is_not_told_to_type():
    desk = Desk(hold_on_credits=True)
    desk.work("A", 100, env={})
    desk.call("prompt", session="A", by_person=True)
    assert desk.ask("A", env={})["text"].endswith("To try now: `paced release A`.")
    desk.call("release", session="A")
    assert desk.ask("A", env={})["action"] == "go"


@pytest.mark.parametrize("spec", ["10% 5h", "5h"])
def test_a_budget_in_a_window_that_the_plan_lacks_is_refused(spec):
    desk, env = Desk(), HEADLESS | {"PACED_BUDGET": spec}
    desk.work("A", week=20, env=env)
    refusal = desk.ask("A", env=env)
    assert refusal["action"] == "stop" and "this plan reports no 5-hour window" in refusal["text"]
    with pytest.raises(RpcError, match="no 5-hour window"):
        desk.call("budget", session="A", spec=spec)
    desk.call("budget", session="A", spec="5% week")
    assert desk.ask("A", env=env)["action"] == "go"


def test_a_loop_of_runs_that_ask_for_fast_mode_and_do_not_get_it_leaves_the_reserve():
    desk, login = Desk(), Login(91, more={"anthropic-ratelimit-unified-overage-status": "allowed"})
    went = [
        run_once(desk, f"s{number}", login, traits=[*CAN_CHECK, "fast"], pct=0.25) for number in range(40)
    ]
    assert went[1] and not went[-1] and login.five_hour <= 95


def test_a_subagents_refusal_is_not_called_a_stop_of_the_run():
    desk = Desk()
    note = refuse(desk, "A", "seven_day_sonnet", W, "sonnet", agent="helper")["note"]
    assert note.startswith("A subagent has failed: the Sonnet weekly window is full")
    assert desk.ask("A", model="opus")["action"] == "go"


@pytest.mark.parametrize(("parent", "is_sent_again"), [(None, True), ("terminal", False)])
def test_a_run_does_not_wait_out_a_full_window_while_a_persons_session_waits_for_it(parent, is_sent_again):
    desk = Desk()
    desk.call("prompt", session="terminal", by_person=True)
    desk.now += 1
    assert refuse(desk, "A", "five_hour", R, "m", parent=parent).get("retry", False) == is_sent_again


@pytest.mark.parametrize(("overage", "requests"), [("allowed", 1), ("rejected", 2)])
def test_where_credits_would_pay_an_old_reading_is_checked_first(overage, requests):
    desk, login = Desk(), Login(40, more={"anthropic-ratelimit-unified-overage-status": overage})
    run_once(desk, "A", login)
    desk.now += 3600
    login.five_hour = 100
    run_once(desk, "B", login)
    assert login.requests == requests


@pytest.mark.parametrize("pct", [0.3, 1, 1.5])
@pytest.mark.parametrize("at_once", [1, 8])
def test_errands_keep_to_their_share_even_when_they_cost_far_more_than_their_tokens_suggest(pct, at_once):
    desk, login, traits = Desk(), Login(91), [*CAN_CHECK, "terminal"]
    run_once(desk, "first", login, pct=0.005)
    for batch in range(20):
        asked = [
            (name, desk.ask(name, traits=traits, model="m"), desk.request)
            for name in (f"s{batch}-{n}" for n in range(at_once))
        ]
        for name, _, request in (each for each in asked if each[1]["action"] == "go"):
            desk.report(name, int(login.five_hour + pct), 30, usd=0.005, request=request)
            login.five_hour += pct
        for name, *_ in asked:
            desk.call("end", HEADLESS, session=name)
    assert 92 < login.five_hour <= 95.5


def test_errands_that_must_wait_for_each_others_cost_only_queue():
    desk = Desk()
    run_once(desk, "first", Login(91), pct=0.005)
    answers = [desk.ask(f"s{number}", traits=[*CAN_CHECK, "terminal"], model="m") for number in range(8)]
    assert {each.get("reason") for each in answers} == {None, "queue"}


def fable_week(used_pct):
    prefix = "anthropic-ratelimit-unified-7d_oi-"
    return {f"{prefix}utilization": str(used_pct / 100), f"{prefix}reset": str(int(W))}


@pytest.mark.parametrize("model", ["fable", "opus"])
def test_a_models_week_is_forgotten_when_the_provider_empties_the_whole_week(model):
    desk, login = Desk(), Login(20, more=fable_week(96))
    run_once(desk, "first", login)
    refuse(desk, "refused", "seven_day_opus", W, "opus")
    login.more = {}
    assert not run_once(desk, "before", login, model=model)
    login.week = 0
    assert all(run_once(desk, f"other{number}", login) for number in range(2))
    assert run_once(desk, "after", login, model=model)


def test_no_checks_are_spent_on_a_doubt_that_they_cannot_settle():
    desk, login = Desk(), Login(20, more=fable_week(96))
    run_once(desk, "first", login)
    login.more = fable_week(0)
    run_once(desk, "person", login, env={})
    login.more = {}
    send(desk, "job", login, model="fable")
    assert login.checks <= 1 and desk.ask("job", traits=CAN_CHECK, model="fable")["action"] != "wait"
