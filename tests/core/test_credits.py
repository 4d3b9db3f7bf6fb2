"""No money is spent unasked, whatever shape the service's answers take. The mock's own bill is the judge."""

import random

import pytest

from tests.core.desk import HEADLESS
from tests.core.service_world import FABLE, PATIENT, SONNET, Service
from tests.harness import shapes
from tests.harness.account import Account, Refusal
from tests.harness.shapes import PREFIX

HOUR, DAY = 3600, 86400
RUNS = ["a", "b", "c"]


@pytest.fixture
def service(monkeypatch):
    return Service(monkeypatch)


def fill_elsewhere(service, shape, window="five_hour"):
    service.prime(40)
    service.account.paid_credits, service.account.credits_shape = True, shape
    getattr(service.account, window).used_pct = 100


@pytest.mark.parametrize("shape", shapes.BILLED)
def test_after_the_first_sign_of_credits_nothing_is_paid_until_the_reset_cures_it(service, shape):
    fill_elsewhere(service, shape)
    resets_at = service.account.five_hour.resets_at
    assert service.keep_sending([*RUNS, "later"], 2 * HOUR) == ["limit"] * 4
    assert "spend_credits" in service.answer["text"] and service.answer["until_at"] == resets_at
    assert service.keep_sending(RUNS, 1.2 * HOUR) == ["go"] * 3
    assert len(service.paid()) == 1


def test_a_week_that_was_filled_unseen_costs_one_check_more_and_holds_until_its_reset(service):
    fill_elsewhere(service, "no windows", "seven_day")
    assert service.keep_sending(RUNS, 2.9 * DAY, 1800) == ["limit"] * 3
    assert [each.is_check for each in service.paid()] == [False, True]
    assert service.keep_sending(RUNS, 0.2 * DAY, 1800) == ["go"] * 3


def test_status_says_what_credits_have_paid_and_for_whom(service):
    fill_elsewhere(service, "no windows")
    service.send("a")
    service.prime()
    status = service.call("status")
    assert status["accounts"][0]["credits"] | {"since_at": 0} == {
        "usd": 0.2,
        "background_usd": 0.1,
        "since_at": 0,
    }
    assert service.session("a")["credits_usd"] == 0.1 and service.session("a")["subscription"]
    text = service.call("command", session="person", args="status")["text"]
    assert "Usage credits have paid about $0.20" in text and "$0.10 of it for background work" in text
    assert "billed to paid usage credits" in text and status["verdict"] != "GO"


@pytest.mark.parametrize("shape", shapes.BILLED)
def test_a_person_is_told_once_and_is_not_held(service, shape):
    fill_elsewhere(service, shape)
    service.prime()
    assert "paid usage credits" in service.told["note"] and "Tell the user" in service.told["context"]
    service.prime()
    assert service.told["note"] is None and service.send("a") == "limit"
    assert {each.session for each in service.paid()} == {"person"}


@pytest.mark.parametrize("shape", shapes.BILLED)
def test_spend_credits_lets_them_pay_and_a_budget_in_points_still_bounds_that(monkeypatch, shape):
    service = Service(monkeypatch, spend_credits=True)
    fill_elsewhere(service, shape)
    assert service.keep_sending(RUNS, 900) == ["go"] * 3
    answers = [service.send("b1", env=PATIENT | {"PACED_BUDGET": "1% 5h"}) for _ in range(200)]
    assert answers[0] == "go" and answers[-1] == "stop"


@pytest.mark.parametrize("shape", shapes.BILLED)
def test_a_check_that_credits_pay_for_lifts_no_hold_and_is_the_last(service, shape):
    service.prime(98.95)
    service.account.bills, service.account.credits_shape = ("",), shape
    assert service.keep_sending(RUNS, 2 * HOUR) == ["limit"] * 3
    assert [each.is_check for each in service.sent[1:]] == [True]


def test_where_no_window_is_ever_shown_work_stops_at_once_and_names_the_setting(service):
    service.account.billed_by_use()
    assert service.send("a") == "go"
    service.now += 30 * DAY
    assert [service.send(each) for each in RUNS] == ["stop"] * 3
    assert "spend_credits = true" in service.answer["text"] and len(service.paid()) == 1


def test_a_release_lets_one_request_show_that_the_plan_pays_again(service):
    service.account.billed_by_use()
    assert [service.send("a"), service.send("a")] == ["go", "stop"]
    service.account = Account()
    assert "paced release a" in service.answer["text"] and service.call("release", session="a")["sessions"]
    assert [service.send(each) for each in (*RUNS, "a")] == ["go"] * 4


@pytest.mark.parametrize("shape", ["windows", "no windows"])
def test_a_model_that_always_runs_on_credits_keeps_no_other_back_and_ends_by_needing_you(service, shape):
    service.prime(20)
    service.account.bills, service.account.credits_shape = ("fable",), shape
    assert [service.send("f", FABLE), service.send("f", FABLE), service.send("s", SONNET)] == [
        "go",
        "limit",
        "go",
    ]
    assert service.keep_sending(["f"], 2.9 * DAY, HOUR, model=FABLE) == ["limit"] and len(service.paid()) == 1
    assert service.keep_sending(["f"], 9 * DAY, HOUR, model=FABLE) == ["stop"] and len(service.paid()) == 2
    assert service.send("s", SONNET) == "go"


def test_a_session_that_alone_is_billed_is_released_only_once_by_what_the_plan_pays_for_others(service):
    service.prime(20)
    billed = Account()
    billed.bills, billed.credits_shape = ("",), "no windows"
    for _ in range(5):
        service.send("odd", account=billed)
        service.prime()
    assert len(service.paid()) == 2 and service.send("a") == "go"


@pytest.mark.parametrize("shape", ["windows", "no windows"])
def test_fast_mode_pays_for_itself_and_holds_nobody(service, shape):
    service.account.paid_credits, service.account.credits_shape = True, shape
    service.prime(20)
    assert [service.send("fast", fast=True, traits=["fast"]) for _ in range(5)] == ["go"] * 5
    assert service.send("a") == "go" and service.session("fast")["subscription"]
    service.prime(95)
    assert [service.send("fast", fast=True, traits=["fast"]), service.send("a")] == ["go", "reserve"]


def test_where_headers_cannot_be_seen_a_run_that_loses_its_windows_is_taken_to_be_billed(service):
    service.is_blind = True
    service.send("a")
    fill_elsewhere(service, "no windows")
    assert service.keep_sending(RUNS, 2 * HOUR) == ["limit"] * 3 and len(service.paid()) == 1


def test_no_pass_and_no_errand_takes_a_window_to_where_credits_pay(service):
    service.account.paid_credits, service.account.five_hour.burn_pct = True, 0.3
    service.prime(91)
    service.send("a")
    service.call("release", session="a", spend=True)
    for number in range(60):
        service.send("a")
        service.send(f"errand{number}", traits=["terminal"])
    assert service.account.five_hour.used_pct > 98 and service.paid() == []


@pytest.mark.parametrize("shape", shapes.REFUSED)
@pytest.mark.parametrize("month_left_s", [24 * DAY, 2 * DAY, HOUR])
def test_a_refusal_that_no_reset_cures_needs_you_and_holds_nobody_else(
    service, monkeypatch, shape, month_left_s
):
    monkeypatch.setattr(shapes, "MONTH_LEFT_S", month_left_s)
    service.prime(20)
    service.account.bills, service.account.credits_refused = ("fable",), shape
    assert service.send("f", FABLE) == "refused" and not service.told["retry"]
    assert "no reset of the plan will change that" in service.told["note"]
    assert service.session("f")["hold"] | {"why": ""} == {
        "reason": "uncovered", "window": None, "until_at": None, "why": "", "way_out": None,
        "waits_for_reset": False, "pool": None, "allow": None,
    }  # fmt: skip
    assert service.send("s") == "go"


def test_credits_that_are_refused_at_a_full_window_wait_only_for_that_window(service):
    service.account.paid_credits, service.account.credits_refused = True, "out of credits"
    service.prime(98.95)
    service.account.five_hour.used_pct = 100
    assert (
        service.send("a", env=PATIENT | {"PACED_PRIORITY": "foreground"}) == "refused"
        and service.told["retry"]
    )
    assert service.send("a", env=PATIENT | {"PACED_PRIORITY": "foreground"}) == "limit"
    assert service.answer["until_at"] == service.account.five_hour.resets_at


@pytest.mark.parametrize("status", [404, 500, None])
def test_a_session_whose_checks_fail_sends_a_probe_and_finds_its_own_account(service, status):
    service.prime(95)
    other = Account()
    for window in other.windows:
        window.resets_at += 4000
    other.check_refusal = Refusal("No.", limit_headers=False, status=status or 500)
    if status is None:  # the check is never answered
        call = service.call
        service.call = lambda name, *args, **params: name == "checked" or call(name, *args, **params)
    for number in range(8):
        assert service.keep_sending([f"b{number}"], 60, 20, account=other) == ["go"]
    service.keep_sending(["a"], 120, 20)
    assert service.answer["action"] == "wait" and service.account.five_hour.used_pct < 96


def test_a_check_with_no_limit_headers_is_no_proof_of_an_api_key_but_a_keys_own_headers_are(service):
    service.prime(95)
    service.garble = lambda headers, is_check: {}
    assert service.keep_sending(RUNS, HOUR)[-1] == "reserve" and service.account.five_hour.used_pct < 96
    service.garble = lambda headers, is_check: {"anthropic-ratelimit-requests-remaining": "49"}
    assert service.keep_sending(["console"], HOUR) == ["go"]


def test_doctor_is_given_the_headers_that_paced_does_not_know():
    from paced.claude import headers

    known = shapes.billed("no windows", {}, 0) | shapes.refused("spend cap", 0) | {"date": "x"}
    assert headers.unknown(headers.Response(200, known)) == []
    odd = headers.Response(
        200, {f"{PREFIX}1d-utilization": "0.5", f"{PREFIX}representative-claim": "slow\x1b"}
    )
    assert headers.unknown(odd) == ["1d-utilization", "representative-claim=slow?"]
    assert headers.shape(odd) == "200 1d-utilization representative-claim"


# Headers that are dropped, added and swapped at random

SIGNS = {"overage-in-use": "true", "representative-claim": "overage", "status": "rejected"}


def garbler(dice, service, keeps=()):
    """It drops headers, takes some from other shapes, and swaps resets."""

    def garble(headers, is_check):
        now = service.now
        others = shapes.billed("no windows", {}, now) | dice.choice(
            [{}, shapes.refused(dice.choice(shapes.REFUSED), now)]
        )
        others |= dice.choice(
            [{}, {f"{PREFIX}representative-claim": "five_hour", f"{PREFIX}status": "allowed"}]
        )
        others[f"{PREFIX}new-thing"] = "1"
        drop, add = dice.choice([0, 0.1, 0.5, 1]), dice.choice([0, 0.1, 0.4])
        found = {name: text for name, text in headers.items() if name in keeps or dice.random() >= drop}
        found |= {name: text for name, text in others.items() if name not in keeps and dice.random() < add}
        resets = [name for name in found if name.endswith("reset")]
        if resets[1:] and "date" in found and dice.random() < 0.3:
            one, other = dice.sample(resets, 2)
            found[one], found[other] = found[other], found[one]
        return found

    return garble


@pytest.mark.parametrize("seed", range(150))
def test_no_headers_let_background_work_pay_again_after_a_sign_of_credits(service, seed):
    dice = random.Random(seed)
    fill_elsewhere(service, dice.choice(shapes.BILLED), dice.choice(["five_hour", "seven_day"]))
    service.garble, signed = garbler(dice, service), None
    for _ in range(25):
        service.send(dice.choice([*RUNS, f"new{dice.random()}"]), traits=dice.choice([[], ["terminal"]]))
        service.now += dice.choice([1, 1, 60, 700])
        for number, each in enumerate(service.sent if signed is None else ()):
            says = {name.removeprefix(PREFIX): text for name, text in each.headers.items()}
            if says.get("overage-in-use") == "true" or says.get("representative-claim") == "overage":
                signed = number
                break
        if service.now > service.account.five_hour.resets_at - 800:
            break
    assert signed is None or service.paid(signed + 1) == [], f"seed {seed}"


@pytest.mark.parametrize("seed", range(150))
def test_no_headers_lift_a_hold_that_a_reading_supports(service, seed):
    dice = random.Random(seed)
    service.account.paid_credits = dice.random() < 0.5
    service.prime(dice.choice([92, 95, 98.5]))
    start_pct, service.garble = service.account.five_hour.used_pct, garbler(dice, service)
    service.keep_sending([*RUNS, "d", "e"], 2.5 * HOUR, dice.choice([200, 700]))
    assert service.account.five_hour.used_pct <= start_pct + 1 and service.paid() == [], f"seed {seed}"


@pytest.mark.parametrize("seed", range(150))
def test_no_headers_hold_work_past_its_windows_length(service, seed):
    dice = random.Random(seed)
    service.account.paid_credits, service.account.credits_shape = (
        dice.random() < 0.5,
        dice.choice(shapes.BILLED),
    )
    service.prime(40)
    service.account.five_hour.used_pct = dice.choice([95, 100])
    service.garble = garbler(dice, service)
    for session in RUNS * 3:
        if service.send(session) == "limit":
            length_s = 5 * HOUR if "5-hour" in service.answer["text"] else 7 * DAY
            assert service.answer["until_at"] - service.now <= length_s, f"seed {seed}"
    service.garble = lambda headers, is_check: headers
    service.now += 5 * HOUR
    assert service.keep_sending(["after"], 900, env=HEADLESS) == ["go"], f"seed {seed}"
