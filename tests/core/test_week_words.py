"""What a person is told of their week: status, the verdict, the policy, the notice and `plan`."""

import re

import click
import msgspec
import pytest
from rich.console import Console

from paced.charts import plan as chart
from paced.claude.environment import identify
from paced.cli import allow
from paced.core import events as ev
from paced.core.effects import WeekRunsOut
from paced.shapes import PlanAnswer, Status
from paced.words import status as status_text
from paced.words.text import display_width
from tests.core.desk import HEADLESS, START, Desk
from tests.core.gate_world import HOUR
from tests.core.test_plan import DAY, WEEK, Week, work_for


def desk_at(week_pct, left_s, five_hour=10, **config):
    """It is Friday 08:00 in UTC."""
    desk = Desk(**config)
    desk.respond("person", five_hour, (week_pct, START + left_s))
    return desk


def desk_of(week):
    desk = Desk()
    desk.state, desk.config, desk.now = week.state, week.config, week.now
    week.account.directories.append(identify({"HOME": "/home/u"}, week.config).caller.directory)
    return desk


def said(desk):
    return status_text.render(msgspec.convert(desk.call("status"), Status), "UTC")


@pytest.mark.parametrize(
    ("week_pct", "left_s", "opening", "agents", "verdict"),
    [
        (30, 3 * DAY, r"Your week lasts, with about \d\d points to spare\.", "20 points", "GO"),
        (
            45,
            6 * DAY,
            r"At this pace the week runs out on Sat \d\d:\d\d\. It resets on Thu 08:00\.",
            "2 points",
            "PACE",
        ),
        (93, HOUR, r"Your week lasts, with about \d points to spare\.", "5 points", "GO"),
        (86, DAY, r"Your week should just last\.", "no more", "PACE"),
        (100, 2 * DAY, r"Your week is used up until Sun 08:00\.", None, "STOP"),
    ],
)
@pytest.mark.parametrize("five_hour", [10, None])
def test_status_opens_with_whether_the_week_lasts_and_what_agents_may_use(
    week_pct, left_s, opening, agents, verdict, five_hour
):
    desk = desk_at(week_pct, left_s, five_hour)
    first, second, *_ = (text := said(desk)).splitlines()
    assert re.fullmatch(opening, first) and f"\n{verdict}" in text
    assert re.match(f"Agents may (still )?use {agents}" if agents else "$", second)
    assert not re.search("healthy|moderate|critical|all but|about 0", text)
    assert text.count("if this pace holds") == (five_hour is not None)
    assert desk.call("command", session="person")["text"].startswith(first)


def test_status_says_how_far_a_fixed_line_lets_agents_go():
    assert "Agents may still use 50 points." in said(desk_at(40, 3 * DAY, None, week_plan=False))


def test_every_screen_has_the_same_figure_for_what_agents_may_use():
    week = Week(2.5, 20, five_hour=False)
    week.spend("fleet", 5)
    desk = desk_of(week)
    (account,), plan = desk.call("status")["accounts"], desk.call("plan")["weeks"]["seven_day"]["week"]
    assert round(account["weeks"]["seven_day"]["left_pct"]) == round(plan["left_pct"]) == 11
    assert "Agents may still use 11 points" in said(desk)
    assert "agents 11" in desk.push("person", week=(25, week.week_resets_at))
    assert desk.call("allow", points=0)["text"].endswith("Agents may still use 11 points.")


def test_what_fast_agents_use_within_an_hour_is_not_drawn_as_the_persons():
    week = Week(3.5, 5, five_hour=False)
    week.spend("fleet")
    plan = desk_of(week).call("plan")["weeks"]["seven_day"]
    assert plan["used_pct"] > 20 and max(each["own_pct"] for each in plan["curve"]) <= 6


def test_the_spare_points_the_need_and_the_use_add_up_to_the_lines_top():
    (account,) = desk_at(30, 3 * DAY).call("status")["accounts"]
    week = account["weeks"]["seven_day"]
    assert 30 + week["need_pct"] + week["spare_pct"] == pytest.approx(98, abs=0.11)
    assert account["windows"]["seven_day"]["forecast"]["expected_pct"] == pytest.approx(
        30 + week["need_pct"], abs=0.2
    )


def test_while_the_plan_holds_work_status_says_until_when_and_how_to_go_on():
    week = Week(3.5, 20, five_hour=False)
    week.spend("fleet")
    text = said(desk_of(week))
    assert re.search(r"is held until \d\d:\d\d: .*`paced allow 20`", text)
    assert "\nPACE" in text


def test_a_dear_request_that_the_plan_holds_turns_the_verdict_though_a_usual_one_fits():
    week = Week(3.5, 20, five_hour=False)
    week.spend("fleet", 17)
    assert desk_of(week).call("verdict")["verdict"] == "GO"
    assert week.ask("fleet/big", context_tokens=3_000_000) == "pace"
    assert desk_of(week).call("verdict")["verdict"] == "PACE"


def test_a_week_that_is_expected_to_run_out_is_announced_once():
    week = Week(1, 20, five_hour=False)

    def notices():
        week.step(ev.Tick())
        return [each for each in week.effects if isinstance(each, WeekRunsOut)]

    assert notices() == []
    for _ in range(2):
        week.week_pct += 25
        week.send("person")
        assert [week.now < each.runs_out_at < week.week_resets_at for each in notices()] == [True]
    week.skip_to(week.week_resets_at + DAY)
    week.send("person")
    week.week_pct = 50
    week.send("person")
    assert len(notices()) == 2


def test_a_week_that_agents_fill_is_not_said_to_run_out():
    week = Week(0, 0, five_hour=False)
    work_for(week, 8)
    assert week.week_pct >= 89
    assert "runs out" not in said(desk_of(week))
    assert "Only agents have worked lately" in said(desk_of(week))


def test_points_that_would_expire_do_not_tighten_the_policy():
    assert desk_at(93, HOUR).policy("person")["mode"] == "healthy"
    assert desk_at(93, 3 * DAY).policy("person")["mode"] == "critical"
    assert desk_at(93, HOUR, week_plan=False).policy("person")["mode"] == "critical"


def test_work_that_the_plan_is_about_to_hold_is_told_to_checkpoint_but_the_person_is_not():
    week = Week(0.5, 5, five_hour=False)
    week.spend("fleet", 11)
    desk = desk_of(week)
    fleet, person = (desk.policy(name, env) for name, env in (("fleet", HEADLESS), ("person", None)))
    assert (fleet["mode"], fleet["most_restrictive"], fleet["checkpoint"]) == ("low", "seven_day", True)
    assert (person["mode"], person["max_subagents"]) == ("healthy", 4)


def test_a_lease_is_cut_to_the_share_and_says_when_that_grows():
    answer = desk_at(10, 5.5 * DAY, None).call("acquire", agents=100)
    assert answer["granted"] == 60  # 14 points, at 0.23 an agent
    assert answer["retry_at"] == START + DAY / 2


def test_a_lease_from_where_the_person_is_typing_is_not_cut_to_the_share():
    desk = desk_at(60, 6.5 * DAY, None)
    assert desk.call("acquire", agents=5)["granted"] == 0
    assert desk.call("acquire", {"PACED_TYPED_AT": str(int(START))}, agents=5)["granted"] == 5
    desk.call("prompt", session="person", by_person=True)
    assert desk.call("acquire", {"CLAUDE_CODE_SESSION_ID": "person"}, agents=5)["granted"] == 5


@pytest.fixture(scope="module")
def midweek():
    week = Week(0.2, 0)
    for _ in range(4):
        week.spend("person", 4)
        week.now += HOUR
        week.spend("fleet", 3)
        week.skip_to(week.now + 23 * HOUR)
    return week


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_the_plans_days_cover_the_week_and_add_up(midweek, zone):
    plan = desk_of(midweek).call("plan", {"TZ": zone})["weeks"]["seven_day"]
    days, week = plan["days"], plan["week"]
    assert sum(day["to_at"] - day["from_at"] for day in days) == WEEK
    assert {day["to_at"] % DAY for day in days[:-1]} == {0 if zone == "UTC" else 15 * HOUR}
    assert [week["own_pct"], week["agents_pct"]] == pytest.approx([16, midweek.week_pct - 16], abs=1.5)
    for part, whole in (("own", "own"), ("agents", "agents"), ("need", "need"), ("room", "spare")):
        assert sum(day[f"{part}_pct"] for day in days) == pytest.approx(week[f"{whole}_pct"], abs=1)
    assert days[0]["line_pct"] is None and days[-1]["line_pct"] == 98


@pytest.mark.parametrize("width", [20, 40, 80, 200])
def test_the_plan_is_drawn_to_fit(midweek, width):
    answer = msgspec.convert(desk_of(midweek).call("plan"), PlanAnswer)
    console = Console(width=width)
    with console.capture() as capture:
        for part in chart.draw("seven_day", answer.weeks["seven_day"], answer.now, "UTC", width):
            console.print(part)
    text = capture.get()
    assert max(map(display_width, text.splitlines())) <= width
    assert "Today" in text and ("╌" in text) == (width >= 40)


def test_with_two_accounts_a_hold_offers_the_command_for_its_own():
    desk = Desk(agents_pct=0, check=False)
    work = {"CLAUDE_CONFIG_DIR": "/home/u/work", "PACED_ACCOUNT": "work"}
    desk.respond("person", 10, (14, START + 6.5 * DAY))
    desk.respond("colleague", (20, START + HOUR), (14, START + 6.6 * DAY), env=work)
    held = desk.ask("run", env=HEADLESS | work | {"PACED_PRIORITY": "background"})
    assert "`paced allow 20 --account work`" in held["text"]
    assert "Session run on account work was stopped" in said(desk)
    assert "Agents on account work may still use 20" in desk.call("allow", work, points=20)["text"]


def test_a_hold_at_the_share_and_the_share_give_one_time():
    text = said(desk_at(74, 3 * DAY))
    assert "Background work waits until" in text and "They get more" not in text


@pytest.mark.parametrize(
    ("typed", "points"), [("20", 20), ("20%", 20), ("0.5", 0.5), ("nan", None), ("-5", None), ("101", None)]
)
def test_points_are_read_as_people_type_them(typed, points):
    if points is None:
        with pytest.raises(click.UsageError, match="give a number from 0 to 100"):
            allow.command.make_context("allow", [typed])
    else:
        assert allow.command.make_context("allow", [typed]).params["points"] == points
