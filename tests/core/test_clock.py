"""Whose clock is believed, and what a wrong one may not do."""

import time

import pytest

from paced.core import events as ev
from paced.core import machine
from tests.core.service_world import PATIENT, Service
from tests.harness.account import Account

HOUR, DAY = 3600, 86400
KEY = PATIENT | {"ANTHROPIC_API_KEY": "1"}


@pytest.fixture
def service(monkeypatch):
    return Service(monkeypatch)


def tick(service):
    machine.step(service.state, ev.Tick(), service.config, service.now)


@pytest.mark.parametrize("has_windows", [False, True])
def test_the_clock_of_an_api_keys_gateway_moves_nothing(service, has_windows):
    service.prime(91)
    gateway = Account()
    gateway.windows, gateway.clock_offset_s = gateway.windows * has_windows, 3 * HOUR
    gateway.seven_day.clock_offset_s = 3 * HOUR
    before = service.call("status")
    assert service.keep_sending(["key"], 600, env=KEY, account=gateway) == ["go"]
    status = service.call("status")
    assert status["windows"]["five_hour"]["resets_at"] == before["windows"]["five_hour"]["resets_at"]
    assert (service.send("a"), status["clock_skew_s"], len(status["accounts"])) == ("reserve", 0, 1)


def test_a_clock_is_believed_only_for_the_account_whose_windows_came_with_it(service):
    service.prime(91)
    other = Account()
    other.seven_day.resets_at += DAY
    other.clock_offset_s = 4 * HOUR
    assert service.send("b", account=other, env=PATIENT | {"CLAUDE_CONFIG_DIR": "/other"}) == "go"
    assert (
        service.send("a") == "reserve" and service.answer["until_at"] == service.account.five_hour.resets_at
    )


def test_a_date_that_its_own_resets_contradict_is_not_believed(service):
    service.garble = lambda headers, is_check: (
        headers | {"date": "Fri, 15 Jan 2027 14:00:00 GMT"}
    )  # six hours on
    service.prime(91)
    assert (
        service.send("a") == "reserve" and service.answer["until_at"] == service.account.five_hour.resets_at
    )


@pytest.mark.parametrize(
    "form", ["%a, %d %b %Y %H:%M:%S -0000", "%a %b %d %H:%M:%S %Y", "%A, %d-%b-%y %H:%M:%S GMT"]
)
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Europe/Paris"])
def test_a_date_is_in_utc_whatever_its_form(service, monkeypatch, form, zone):
    service.garble = lambda headers, is_check: (
        headers | {"date": time.strftime(form, time.gmtime(service.now))}
    )
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        service.prime(91)
    time.tzset()
    assert (
        service.send("a") == "reserve" and service.answer["until_at"] == service.account.five_hour.resets_at
    )


@pytest.mark.parametrize("leap_s", [20 * DAY, 500 * DAY])
def test_a_leap_that_the_service_contradicts_loses_and_refills_nothing(service, leap_s):
    spent = PATIENT | {"PACED_BUDGET": "$0.5"}
    assert service.keep_sending(["budgeted"], 100, 10, env=spent) == ["stop"]
    service.call("hold", session="budgeted")
    lease = service.call("acquire", agents=1)["lease"]
    service.prime(95)
    assert service.send("held") == "reserve"
    (account,) = service.state.accounts.values()
    sessions, habits = set(service.state.sessions), repr(account.habits["five_hour"])

    service.now, service.true_offset_s = service.now + leap_s, -leap_s
    tick(service)
    assert service.send("held") == "reserve"
    service.prime()
    service.now += 61
    tick(service)
    assert service.state.believed_at < service.now - leap_s + 2 * HOUR
    service.now, service.true_offset_s = service.now - leap_s, 0
    service.prime()

    assert set(service.state.sessions) == sessions and repr(account.habits["five_hour"]) == habits
    assert len(service.state.accounts) == 1 and service.call("end_lease", lease=lease)["released"]
    assert (
        service.send("held") == "reserve"
        and service.answer["until_at"] == service.account.five_hour.resets_at
    )
    assert not any(each.session == "held" and not each.is_check for each in service.sent)
    service.call("release", session="budgeted")
    assert service.send("budgeted", env=spent) == "stop" and "budget" in service.answer["text"]


def test_time_that_the_service_confirms_is_believed(service):
    service.send("old")
    service.call("end", PATIENT, session="old")
    service.now += 3 * DAY
    service.prime()
    service.now += 61
    tick(service)
    assert "old" not in service.state.sessions


@pytest.mark.parametrize("terms", [{"PACED_BUDGET": "$0.5"}, {"PACED_BUDGET": "$0.5", "PACED_POOL": "p"}])
@pytest.mark.parametrize("is_named_again", [True, False])
def test_a_spent_budget_lasts_as_long_as_its_conversation(service, terms, is_named_again):
    assert service.keep_sending(["a"], 100, 10, env=PATIENT | terms | {"CLAUDE_PID": "1"}) == ["stop"]
    service.call("end", PATIENT | terms, session="a")
    for _ in range(6):
        service.now += 30 * DAY
        service.prime()
        tick(service)
    assert "a" not in service.state.sessions
    assert service.send("a", env=PATIENT | (terms if is_named_again else {}) | {"CLAUDE_PID": "2"}) == "stop"


@pytest.mark.parametrize("by_s", [DAY, -DAY])
def test_a_week_whose_reset_moves_while_the_five_hours_go_on_is_one_account(service, by_s):
    service.account.five_hour.burn_pct = 0
    service.prime(44)
    service.push("idle", (44, service.account.five_hour.resets_at), (30, service.account.seven_day.resets_at))
    service.account.seven_day.resets_at += by_s
    for five_hour_pct, week_pct in ((45, 30), (60, 32), (78, 35), (94, 38)):
        service.account.seven_day.used_pct = week_pct
        service.prime(five_hour_pct)
    assert len(service.call("status")["accounts"]) == 1
    assert service.used(session="idle") == 94 and service.used("seven_day", "idle") == 38
