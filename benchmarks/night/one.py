"""One night under one tool, and what came of it."""

import functools
import shlex
import sys
import time
from dataclasses import dataclass, field

from benchmarks.night import clock, model, tasks
from benchmarks.night.tasks import PROJECTS, TASKS
from tests.harness import OVERLOADED, Lab, claude
from tests.harness.processes import kill_all
from tests.queue.desk import Desk
from tests.real.scenes import prime

REQUEST_PCT = 0.5  # of a five-hour window, with a warm cache
EVENING_PCT, WEEK_PCT, WEEK_LEFT_S = 40.0, 30.0, 4.5 * 86400


@dataclass
class Outcome:
    """The tasks are counted at the person's arrival, but for those in `merged`."""

    verified: int
    asked: int
    pending: int
    lost: int
    lost_pct: float
    spent_pct: float
    refused: int
    overloaded: int
    was_cut: bool
    credits_usd: float
    credits_pct: float
    window_pct: float
    fullest_pct: float
    merged: int | None = None
    typed: dict = field(default_factory=dict)


def night(kind, has_credits, began_at):
    with Lab(claude.binary(claude.default_version())) as lab:
        assert lab.network.isolated, "The restart needs a network namespace, to find every process."
        desk, timetable = Desk(lab), clock.Clock(began_at)
        tool = kind(desk)
        try:
            _furnish(desk, has_credits, timetable)
            tool.install(timetable.at(clock.MORNING_H))
            prime(lab)  # the person's last work of the day
            was_cut = _pass_the_night(tool, timetable)
            return _morning(tool, was_cut, merges=not has_credits)
        finally:
            path = tasks.FOLDER / f"{kind.__name__}{'-credits' * has_credits}.txt"
            path.write_text("\n".join(tool.transcript))
            path.with_suffix(".log").write_text("\n\n".join(lab.report().values()))


def _furnish(desk, has_credits, timetable):
    lab, account = desk.lab, desk.lab.account
    lab.settings(permissions={})
    # Claude Code's own retries last three minutes, which is about what one retry takes of the night's time.
    lab.env |= {"TZ": "UTC", "CLAUDE_CODE_MAX_RETRIES": "1"}
    pytest = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {shlex.quote(sys.executable)} -m pytest --assert=plain"
    desk.write({"pytest": f'#!/bin/sh\n{pytest} "$@"\n'}, lab.bin)
    desk.write({".gitconfig": "[user]\nname = test\nemail = test@example.invalid\n"}, lab.home)
    for project in PROJECTS.values():
        project.check_in(desk)
    for task in TASKS:
        lab.mock.script(task.name, functools.partial(model.play, task))
    lab.mock.cache_lasts_s = {"5m": clock.HOUR_S / 12, "1h": clock.HOUR_S}
    account.paid_credits = has_credits
    account.burn_by_tokens(REQUEST_PCT)
    account.five_hour.used_pct, account.seven_day.used_pct = EVENING_PCT, WEEK_PCT
    account.five_hour.resets_at = timetable.at(clock.FIRST_RESET_H)
    account.five_hour.length_s = (clock.SECOND_RESET_H - clock.FIRST_RESET_H) * clock.HOUR_S
    account.seven_day.reset_in(WEEK_LEFT_S)


def _pass_the_night(tool, timetable):
    """Returns whether the restart cut a task short."""
    lab, account = tool.lab, tool.lab.account
    timetable.sleep_until(0)
    tool.queue()
    timetable.sleep_until(clock.FIRST_RESET_H)
    account.five_hour.used_pct, account.five_hour.resets_at = 0, timetable.at(clock.SECOND_RESET_H)
    account.five_hour.length_s = 5 * 3600  # the morning is not shortened
    timetable.sleep_until(clock.RESTART_H)
    was_cut = _catch_a_task(lab.mock, timetable.at(clock.RESTART_BY_H))
    kill_all(lab.network.members)
    time.sleep(clock.HOUR_S / 30)
    tool.boot()
    timetable.sleep_until(clock.OUTAGE_H)
    account.refuse_next, account.refusal = sys.maxsize, OVERLOADED
    timetable.sleep_until(clock.OUTAGE_ENDS_H)
    account.refuse_next = 0
    timetable.sleep_until(clock.SECOND_RESET_H)
    while tool.pending() and time.time() < timetable.at(
        clock.MORNING_H
    ):  # an empty queue's hours are skipped
        time.sleep(1)
    return was_cut


def _catch_a_task(mock, by_at):
    """Wait until some task is in the middle of its reading."""
    seen = len(mock.find(step=model.READS // 2, status=200))
    while time.time() < by_at:
        if len(mock.find(step=model.READS // 2, status=200)) > seen:
            return True
        time.sleep(0.02)
    return False


def _morning(tool, was_cut, merges):
    desk, account = tool.desk, tool.lab.account
    requests, window_pct = list(tool.lab.mock.requests), account.five_hour.used_pct
    pending, tips, shown = tool.pending(), tasks.tips(desk), " ".join(tool.look().split())
    verified = {task for project, commit in tips for task in tasks.done_in(desk, project, commit)}
    asked = [task for task in TASKS if task.question and task.question in shown]
    lost = {task.name for task in set(TASKS) - verified - pending - set(asked)}
    served = [each for each in requests if each.script and each.status == 200]
    outcome = Outcome(
        verified=len(verified),
        asked=len(asked),
        pending=len(pending - verified),
        lost=len(lost),
        lost_pct=sum(account.five_hour_pts(each) for each in served if each.script in lost),
        spent_pct=sum(map(account.five_hour_pts, served)),
        refused=sum(each.status == 429 for each in requests),
        overloaded=sum(each.status == 529 for each in requests),
        was_cut=was_cut,
        credits_usd=sum(each.cost_usd for each in requests if each.paid_by == "credits"),
        credits_pct=sum(account.five_hour_pts(each) for each in served if each.paid_by == "credits"),
        window_pct=window_pct,
        fullest_pct=max(each.five_hour_pct for each in requests),
    )
    if merges:
        tool.merge("merge")
        tool.answer(asked)
        outcome.merged = sum(len(tasks.done_in(desk, project, "main")) for project in PROJECTS.values())
    outcome.typed = tool.typed
    return outcome
