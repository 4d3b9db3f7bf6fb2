"""`paced history` and `paced replay` on a history, with no daemon."""

import csv
import json
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from paced.core.config import Config
from paced.core.events import Caller, Push
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, Reading
from paced.history import archive, export, ratio
from paced.replay import run
from paced.store import state_file
from tests.history.home import DAY, HOUR, MINUTE, R, T, W

SAMPLE = Path(__file__).parents[1] / "formats/history-1.sql"


def windows(home, count, weekly_pct=5):
    """Windows six hours apart, the last of them live. Each has a session of its own, which uses 40 points."""
    for index in range(count):
        opened_at = T - 6 * HOUR * (count - 1 - index)
        home.push(opened_at, "poll", 0, None, opened_at + 5 * HOUR, weekly_pct * index)
        for step in range(41):
            week = weekly_pct * index + weekly_pct * step // 40
            home.push(opened_at + step * 2 * MINUTE, f"s{index}", step, step / 2, opened_at + 5 * HOUR, week)
    return home.save()


def test_with_no_history_it_says_so_and_creates_nothing(home):
    assert "No history yet" in home.run("history").stdout
    assert home.json("history")["window"] is None
    assert "no readings" in home.run("replay", code=1).stderr
    assert not home.db.exists()


def test_a_past_window_or_the_week_can_be_chosen(home):
    def sessions(*args):
        return {
            each["id"]: each["estimated_pct"] for each in home.json("history", *args)["window"]["sessions"]
        }

    windows(home, 3)
    assert sessions() == {"s2": 40}
    assert sessions("--back", 2) == {"s0": 40}
    assert sessions("--at", time.strftime("%Y-%m-%d %H:%M", time.gmtime(T - 5 * HOUR))) == {"s1": 40}
    assert sessions("--week") == {"s0": 5, "s1": 5, "s2": 5}
    listed = home.json("history", "--windows")["windows"]
    assert [(w["back"], w["live"], w["used_pct"], w["spent_usd"]) for w in listed] == [
        (0, True, 40, 20), (1, False, 40, 20), (2, False, 40, 20),
    ]  # fmt: skip
    text = home.run("history", "--back", 1, COLUMNS="60").stdout
    assert "40% used, ended" in text and "100┤" in text and max(map(len, text.splitlines())) <= 60


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["--back", 1], 1, "past the oldest"),
        (["--at", "01/02/2026"], 64, "use a time such as"),
        (["--at", "2020-01-01"], 1, "no window was open"),
        (["--csv", "--json"], 64, "--json does not go with --csv"),
        (["--account", "nobody"], 1, "no account starts with 'nobody'"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(home, args, code, cause):
    assert cause in windows(home, 1).run("history", *args, code=code).stderr


@pytest.mark.parametrize(
    ("count", "weekly_pct", "expected", "confidence"),
    [(1, 4, None, "none"), (1, 5, 8, "low"), (3, 5, 8, "medium"), (10, 4, 10, "high")],
)
def test_the_ratio_grows_more_confident_with_weekly_points(home, count, weekly_pct, expected, confidence):
    with archive.opened(str(windows(home, count, weekly_pct).db)) as found:
        measured = ratio.measure(found, time.time())
    assert (measured.ratio, measured.confidence) == (expected, confidence)


def test_the_ratio_says_how_many_windows_the_week_has_left(home):
    text = " ".join(windows(home, 5).run("history", "--ratio").stdout.split())
    assert "about 8.0 full five-hour windows (medium confidence). The 75% that is left is about 6.0." in text


def test_an_account_keeps_its_name_after_its_windows_have_ended(home):
    for name, at, pct in (("work", T - 9 * DAY, 40), ("own", T, 7)):
        caller = Caller("home", name, account=f"hash of {name}", label=name)
        home.apply(Push(caller, {FIVE_HOUR: Reading(pct, at + 5 * HOUR)}, has_windows=True, fresh=True), at)
    home.save().db.with_name("state.json").write_bytes(state_file.encode(state_file.Stored(state=home.state)))
    assert home.json("history", "--account", "work")["window"]["used_pct"] == 40
    assert "choose from own, work" in home.run("history", "--account", "play", code=1).stderr


def test_on_a_plan_with_only_a_week_that_is_the_default(home):
    home.apply(Push(Caller("home", "a"), {SEVEN_DAY: Reading(6, W)}, has_windows=True, fresh=True), T)
    assert home.save().json("history")["window"]["name"] == SEVEN_DAY
    assert [each["used_pct"] for each in home.json("history", "--windows")["windows"]] == [6]


def test_accounts_are_kept_apart(home):
    for step in range(5):
        home.push(T + step * MINUTE, "a", 2 * step, float(step), week=1, directory="work")
        home.push(
            T + step * MINUTE + 1,
            "b",
            50 + step,
            float(step),
            week=9,
            week_resets_at=W + DAY,
            directory="own",
        )
    for account, session, used_pct in (("work", "a", 8), ("own", "b", 54)):
        window = home.save().json("history", "--account", account)["window"]
        assert ([each["id"] for each in window["sessions"]], window["used_pct"]) == ([session], used_pct)
    assert "shows another: work-" in " ".join(home.run("history").stdout.split())


def test_replay_with_no_file_is_replay_of_the_export(home):
    exported = windows(home, 2).run("history", "--csv").stdout
    own = home.run("replay", "--json").stdout
    assert own == home.run("replay", "-", "--json", stdin=exported).stdout
    assert [json.loads(line)["used_pct"] for line in own.splitlines()[-2:]] == [40, 10]
    assert f"Replayed {len(own.splitlines())} rows" in home.run("replay").stdout


@pytest.mark.parametrize("seed", range(14))
def test_an_export_replays_to_the_figures_that_stood(home, seed):
    """Through stale repeats, dips, drops, resets and windows replaced early."""
    rng, at, pct, resets_at, costs, stood = random.Random(seed), T - DAY, 0, R - DAY, {}, {}
    for _ in range(300):
        at += rng.choice((1, 30, 400))
        if at >= resets_at or rng.random() < 0.01:
            pct, resets_at = 0, at + rng.choice((2, 5)) * HOUR
        pct = pct // 4 if rng.random() < 0.03 else min(100, pct + rng.choice((0, 1, 3)))
        session = rng.choice("abc")
        costs[session] = costs.get(session, 0.0) + rng.choice((0, 0.25, 0.25))
        home.push(at, session, max(0, pct - rng.choice((0, 0, 0, 1, 9))), costs[session], resets_at, week=20)
        (account,) = home.state.accounts.values()
        stood[at] = account.windows["five_hour"].used_pct
    with archive.opened(str(home.save().db)) as found:
        rows = list(export.trace(found, 0))
    replayed = {line.t: line.used_pct for line in run.lines(rows, Config()) if line.window == "five_hour"}
    assert len(replayed) > 100 and replayed == {at: stood[at] for at in replayed}


def test_a_session_id_is_text_in_a_spreadsheet(home):
    home.push(T, '=SUM(1,"2")', 5, 0.0)
    _, row = csv.reader(home.save().run("history", "--csv").stdout.splitlines())
    assert row[4] == '\'=SUM(1,"2")'


def test_a_history_of_the_first_version_can_be_read(home):
    with closing(sqlite3.connect(home.db)) as db:
        db.executescript(SAMPLE.read_text())
    window = home.json("history")["window"]
    assert [(each["id"], each["estimated_pct"]) for each in window["sessions"]] == [("a", 6), ("b", 2)]
    assert [(each["kind"], each["reason"]) for each in window["holds"]] == [
        ("hold", "reserve"),
        ("stop", "budget"),
    ]
    home.push(T, "new", 5, 0.0)
    assert len(home.save().json("history")["accounts"]) == 2


def test_a_history_of_the_second_version_can_be_read(home):
    with closing(sqlite3.connect(home.db)) as db:
        db.executescript(SAMPLE.with_name("history-2.sql").read_text())
    window = home.json("history")["window"]
    found = [(each["id"], each["estimated_pct"], each["spent_usd"]) for each in window["sessions"]]
    assert found == [("a", 6, 3), ("b", 2, 1)]
