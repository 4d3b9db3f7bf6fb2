"""The week's plan: the last climb, the falling reserve, and the person's hours. test_share.py has the share."""

import math
import random
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from paced.core import events as ev
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Moment
from paced.core.usage import habit, person
from paced.store import state_file
from paced.store.state_file import Stored
from tests.core.gate_world import HOUR, START, Gate

DAY, WEEK = 24 * HOUR, 168 * HOUR
RATIO, COST_PCT = 0.125, 0.5  # weekly points for a five-hour point, and five-hour points for a request


class Week(Gate):
    """A gate in front of a true meter. The person has just used the week up to `used_pct`."""

    def __init__(self, gone_days, used_pct, *, five_hour=True, now=START, **config):
        super().__init__(**config)
        self.now, self.has_five_hour = now, five_hour
        self.week_resets_at, self.five_hour_resets_at = now + WEEK - gone_days * DAY, 0.0
        self.week_pct, self.hours_pct = used_pct, 0.0
        self.join("person", priority="foreground")
        self.send("person")

    def send(self, name):
        """One request, if the gate lets it go."""
        if self.ask(name) != "go":
            return False
        while self.now >= self.week_resets_at:
            self.week_resets_at, self.week_pct = self.week_resets_at + WEEK, 0.0
        if self.now >= self.five_hour_resets_at:
            self.five_hour_resets_at, self.hours_pct = self.now + 5 * HOUR, 0.0
        self.hours_pct, self.week_pct = self.hours_pct + COST_PCT, self.week_pct + RATIO * COST_PCT
        hours_pct = math.floor(self.hours_pct) if self.has_five_hour else None
        self.report(name, hours_pct, math.floor(self.week_pct), usd=0.2)
        return True

    def spend(self, name, most_pct=math.inf):
        """Work until held. Returns the weekly points that it got."""
        count = 0
        while count * RATIO * COST_PCT < most_pct and self.send(name):
            count += 1
        return count * RATIO * COST_PCT

    def skip_to(self, at):
        for name in list(self._asks):
            self.step(ev.Withdraw(self._who(name)[0]))
            del self._asks[name]
        self.now = at

    def visit(self, days, hour):
        """The person comes at this hour in UTC, on each of the next days."""
        for _ in range(days):
            self.skip_to((self.now - hour * HOUR) // DAY * DAY + DAY + hour * HOUR)
            self.spend("person", 0.5)

    @property
    def hold(self):
        return self.admission.hold

    @property
    def account(self):
        return next(iter(self.state.accounts.values()))

    def line(self, name="seven_day", **claim):
        m = Moment(self.state, self.config, self.now)
        return line.line_pct(m, self.account, self.account.windows[name], Claim(**claim))


@pytest.mark.parametrize("five_hour", [True, False])
def test_a_fleet_gets_the_rest_at_the_end(five_hour):
    week = Week(6.97, 91, five_hour=five_hour)
    week.spend("fleet")
    assert week.hold.window == "seven_day" and 97 <= week.week_pct <= 98


def test_the_last_climb_starts_earlier_where_it_has_to_pass_through_five_hour_windows():
    assert Week(6.25, 10).line() > 70 and Week(6.25, 10, five_hour=False).line() < 50


def test_a_new_install_runs_a_fleet_to_the_five_hour_line_just_after_its_person():
    week = Week(4, 30)
    week.spend("fleet")
    assert (week.hold.reason, week.hold.window, week.hours_pct >= 88) == ("reserve", "five_hour", True)


@pytest.mark.parametrize("seed", range(12))
def test_a_hold_ends_when_it_says_and_then_leaves_room_for_many_requests(seed):
    dice = random.Random(seed)
    week = Week(dice.uniform(0, 6.5), dice.randrange(5, 80), five_hour=False, max_wait_s=8 * DAY)
    week.spend("person", dice.choice([1, 8]))
    week.join("fleet", priority=dice.choice(["background", "idle"]))
    week.spend("fleet")
    for _ in range(3):
        until_at = week.hold.until_at
        if until_at >= week.week_resets_at:
            break
        before_pct = week.line(priority=week.state.sessions["fleet"].caller.terms.priority)
        week.now = until_at - 1
        assert week.spend("fleet") <= 2 * RATIO * COST_PCT or before_pct < week.line()  # at most a probe
        week.now = week.hold.until_at
        assert week.spend("fleet") >= 0.75


def test_the_line_only_rises_and_only_in_lumps():
    week = Week(0, 0)
    week.spend("person", 9)
    m = Moment(week.state, week.config, week.now)
    steps = line.schedule(m, week.account, week.account.windows["seven_day"], Claim())
    assert all(after[0] > before[0] and after[1] >= before[1] + 2 for before, after in pairwise(steps))
    assert steps[-1] == (week.week_resets_at - HOUR, 98)


def test_the_last_climb_gives_way_while_the_person_is_busy():
    rested, busy = Week(6.75, 22, five_hour=False), Week(6.75, 10, five_hour=False)
    busy.spend("person", 12)
    assert busy.line() <= rested.line() - 6
    busy.skip_to(busy.week_resets_at - HOUR)
    assert busy.line() == 98


@pytest.mark.parametrize(
    ("config", "terms", "action"),
    [({}, {}, "wait"), ({"max_wait_s": 6 * HOUR}, {}, "stop"), ({}, {"max_wait_s": HOUR}, "stop")],
)
def test_the_plan_stops_a_background_run_only_if_the_user_has_limited_its_wait(config, terms, action):
    week = Week(0.5, 10, five_hour=False, **config)
    week.join("job", **terms)
    week.spend("job")
    assert (week.admission.action, week.hold.reason) == (action, "pace")


@pytest.mark.parametrize(
    ("config", "early_pct", "late_pct", "five_hour_pct"),
    [
        ({}, 90, 98, 90),
        ({"reserve_pct": 10}, 90, 90, 90),
        ({"week_reserve_pct": 25}, 75, 75, 90),
        ({"reserve_pct": 20, "week_reserve_pct": 1}, 99, 99, 80),
        ({"week_plan": False}, 90, 90, 90),
    ],
)
def test_only_the_default_reserve_falls_near_the_reset(config, early_pct, late_pct, five_hour_pct):
    week = Week(3, 20, **config)
    assert (week.line(is_fixed=True), week.line("five_hour")) == (early_pct, five_hour_pct)
    week.skip_to(week.week_resets_at - HOUR)
    assert week.line(is_fixed=True) == late_pct
    assert week.line() == min(98, late_pct)


@pytest.mark.parametrize("priority", ["background", "idle"])
def test_a_sessions_own_reserve_or_no_plan_gives_the_fixed_line(priority):
    assert Week(0.5, 5).line(priority=priority, reserve_pct=20) == 80
    assert Week(0.5, 5, week_plan=False).line(priority=priority) == 90


def test_a_release_lifts_the_plan_but_not_the_reserve():
    week = Week(0.5, 82, five_hour=False, max_wait_s=8 * DAY)
    week.spend("job")
    week.step(ev.Release("job"))
    week.spend("job")
    assert (week.hold.reason, math.ceil(week.week_pct)) == ("reserve", 90)


def work_for(week, days, every_s=6 * HOUR):
    until_at = week.now + days * DAY
    while week.now < until_at:
        week.spend("fleet")
        week.skip_to(week.now + every_s)


def test_after_a_week_of_only_background_work_it_runs_at_once_to_the_reserve():
    week = Week(0, 0, five_hour=False)
    work_for(week, 7)
    week.spend("fleet")
    assert (week.hold.reason, week.week_pct >= 89) == ("reserve", True)
    # The agents' week taught nothing of a person.
    assert habit.week_pct(week.account.habits["seven_day"]) < 30


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_person_who_has_been_there_this_week_is_planned_for(is_elsewhere):
    week = Week(0, 0, five_hour=False)
    work_for(week, 4)
    if is_elsewhere:
        week.week_pct += 4
    else:
        week.send("person")
    work_for(week, 3)
    assert week.spend("fleet") < 15
    assert week.hold.reason == "pace"


def test_a_regular_keeps_their_week_however_long_they_are_away():
    week = Week(0, 0, five_hour=False)
    week.visit(3, hour=9)
    for weeks in (2, 4, 30):
        week.skip_to(START + weeks * WEEK + DAY / 2)
        assert week.spend("fleet") == pytest.approx(12, abs=1)


def test_the_week_is_shared_out_between_the_person_here_and_elsewhere_and_the_agents():
    week = Week(3.5, 5, five_hour=False)
    week.spend("person", 6)
    week.spend("fleet", 10)
    week.skip_to(week.now + DAY)
    week.week_pct += 7
    week.spend("fleet", 4)
    agents_pct = person.agents_used_pct(week.account, week.account.windows["seven_day"], week.now)
    assert agents_pct == pytest.approx(14, abs=1.5)


def test_hooked_agents_that_bring_no_readings_still_use_up_the_share():
    week = Week(0.5, 10)
    week.spend("person", 8)
    sent = 0
    while week.ask("hooked", route="hook") == "go":
        week.lose_report("hooked", usd=0)
        week.week_pct, sent = week.week_pct + RATIO * COST_PCT, sent + 1
        if sent % 8 == 0:
            week.send("person")
    assert (week.hold.reason, sent * RATIO * COST_PCT) == ("pace", pytest.approx(12, abs=2))


def test_slow_agents_are_given_longer_for_the_last_climb():
    fast, slow = Week(3.5, 10, five_hour=False), Week(3.5, 10, five_hour=False)
    for week, gap_s in ((fast, 10), (slow, 115)):
        for _ in range(200):
            week.send("fleet")
            week.now += gap_s
        week.skip_to(week.week_resets_at - DAY)
    assert slow.line() >= fast.line() + 15


def test_the_plan_survives_the_state_file():
    week = Week(0.5, 60)
    week.visit(3, hour=9)
    week.spend("job")
    before = week.account
    week.state = state_file.decode(state_file.encode(Stored(state=week.state)), "").state
    assert (week.account.person, week.account.weeks) == (before.person, before.weeks)
    assert week.ask("job") == "pace"


# Hours

BERLIN = ZoneInfo("Europe/Berlin")


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def overnight(week, until_at):
    """A fleet works whenever it may. Returns the five-hour points that it got, and the window's use at the end."""
    got_pct = 0.0
    while week.now < until_at:
        got_pct += week.spend("fleet") / RATIO
        week.now = min(week.hold.until_at, week.now + 0.5 * HOUR)
    return got_pct, week.hours_pct * (week.five_hour_resets_at > until_at)


@pytest.mark.parametrize("priority", ["background", "idle"])
@pytest.mark.parametrize("evening", ["2027-03-26 20:10", "2027-03-27 22:00", "2027-10-30 23:30"])
def test_a_fleet_that_runs_all_night_leaves_a_roomy_window_for_the_working_day(priority, evening):
    week = Week(1, 5, now=berlin(evening), week_plan=False, work_hours="09:00-18:00", zone=BERLIN)
    week.join("fleet", priority=priority)
    morning = datetime.fromtimestamp(week.now + DAY / 2, BERLIN).replace(hour=9, minute=0).timestamp()
    got_pct, found_pct = overnight(week, morning)
    assert got_pct >= 100 and 20 <= found_pct <= 25


@pytest.mark.parametrize(("priority", "until"), [("background", "10:00"), ("idle", "12:00")])
def test_background_work_goes_on_an_hour_into_the_day_and_idle_work_waits_it_out(priority, until):
    week = Week(1, 5, now=berlin("2027-01-18 08:00"), week_plan=False, work_hours="Mon 9-12", zone=BERLIN)
    week.join("fleet", priority=priority)
    week.spend("fleet")
    assert (week.hold.reason, week.hold.window) == ("pace", "five_hour")
    assert week.hold.until_at == berlin(f"2027-01-18 {until}")
    week.skip_to(week.hold.until_at)
    assert week.spend("fleet") / RATIO > 60


def test_the_persons_own_work_is_not_kept_out_of_the_window_that_is_kept_for_them():
    week = Week(1, 5, now=berlin("2027-01-18 09:15"), work_hours="Mon-Fri 9-18", zone=BERLIN)
    week.join("typed", typed_at=week.now)
    week.spend("typed")
    assert (week.hold.reason, week.hours_pct >= 88) == ("reserve", True)


@pytest.mark.parametrize(("work_hours", "is_open"), [("Mon-Fri 9-18", True), ("9-18", False), ("", False)])
def test_agents_get_the_rest_of_a_week_whose_last_days_are_off(work_hours, is_open):
    """It is Saturday morning, and the week resets at 06:00 on Monday."""
    week = Week(
        5 + 1 / 6, 40, five_hour=False, now=berlin("2027-01-16 10:00"), work_hours=work_hours, zone=BERLIN
    )
    assert (week.spend("fleet") > 45) == is_open


def test_a_day_off_is_not_kept_free():
    week = Week(1, 5, now=berlin("2027-01-17 08:00"), week_plan=False, work_hours="Mon-Fri 9-18", zone=BERLIN)
    assert week.line("five_hour", priority="idle") == 90


def test_until_binds_only_the_run_that_asked_and_only_in_the_window_of_that_time():
    week = Week(1, 5, week_plan=False)
    week.join("fleet", until_at=START + 8 * HOUR)
    got_pct, found_pct = overnight(week, START + 8 * HOUR)
    assert got_pct >= 100 and 20 <= found_pct <= 25
    assert week.spend("other", 1) == 1
    week.skip_to(week.five_hour_resets_at)
    assert week.spend("fleet") / RATIO > 80


def test_background_work_that_only_the_climb_lets_go_keeps_out_of_a_regulars_window():
    week = Week(0, 0, agents_pct=0, agents_daily_pct=0)
    week.visit(7, hour=9)
    week.spend("fleet")
    assert (week.hold.window, 22 <= week.hours_pct <= 25) == ("five_hour", True)
    week.step(ev.Allow(week.account.id, 20))
    week.spend("fleet")
    assert week.hours_pct >= 88


def test_idle_work_learns_when_the_person_comes():
    week = Week(0, 0, week_plan=False)
    week.visit(20, hour=9)
    week.join("fleet", priority="idle")
    midnight = week.now // DAY * DAY + DAY
    week.skip_to(midnight - 2 * HOUR)
    week.spend("fleet")
    assert week.hold.until_at <= week.five_hour_resets_at - HOUR  # nobody comes at night
    week.skip_to(midnight + 5 * HOUR)
    week.spend("fleet")
    assert week.hours_pct <= 25 and week.hold.until_at >= week.five_hour_resets_at - HOUR / 3
    assert week.spend("background job", 1) == 1
