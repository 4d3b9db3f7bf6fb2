"""A real daemon keeps history, and serves on whatever becomes of the file."""

import json
import resource
import sqlite3
import time
from contextlib import closing

import pytest

from paced.history import database, writer
from tests.harness.waiting import wait_until
from tests.history.home import DAY, R, T, W

FIGURES = "SELECT read_pct FROM readings JOIN windows ON id = window_id WHERE name = 'five_hour' ORDER BY at"


def wait_for_figures(home, *figures):
    wait_until(lambda: home.rows(FIGURES) == [(each,) for each in figures], f"{figures} in the history")


def test_history_names_live_sessions_but_stores_no_title_or_folder(home):
    private = {"session_name": "Secret \x1b]0;x\x07[bold]plan", "cwd": "/clients/acme"}
    with home.daemon():
        for session, pct, usd in (("a", 10, 0), ("b", 10, 0), ("a", 16, 3), ("b", 18, 1)):
            home.send(session, pct, usd, **private)
        wait_for_figures(home, 10, 16, 18)
        text = home.run("history").stdout
        stored = b"".join(path.read_bytes() for path in home.db.parent.glob("history.db*"))
    assert "Secret [bold]plan" in text and "\x1b" not in text and "estimates" in text
    assert b"Secret" not in stored and b"acme" not in stored
    assert home.db.stat().st_mode & 0o077 == 0
    sessions = home.json("history")["window"]["sessions"]
    assert [(each["id"], each["label"], each["estimated_pct"]) for each in sessions] == [
        ("a", None, 6),
        ("b", None, 2),
    ]


def test_what_came_just_before_a_shutdown_is_kept(home):
    with home.daemon():
        home.send("a", 10, 0)
    assert home.rows(FIGURES) == [(10,)]


def test_a_hold_is_kept_with_its_reason_and_its_end(home):
    with home.daemon():
        home.send("a", 95, 0)
        assert home.ask_gate("worker") == "wait"
        home.run("release", "worker")
    (hold,) = home.json("history")["window"]["holds"]
    assert (hold["session"], hold["reason"], hold["window"]) == ("worker", "reserve", "five_hour")
    assert hold["began_at"] <= hold["ended_at"] < hold["until_at"]
    assert "to keep the five-hour reserve" in home.run("history").stdout


def test_a_stop_is_listed_only_under_the_account_that_it_was_for(home):
    home.push(T + 60, "elsewhere", 5, 0.0, week=3, week_resets_at=W + DAY, directory="other")
    home.save()
    with home.daemon():
        home.send("a", 95, 0)
        env = home.env | {"PACED_PRIORITY": "background", "PACED_AT_RESERVE": "stop"}
        assert home.call("admit", env=env, session="new", request="r1")["action"] == "stop"
    # 0.1.0 wrote such a row with no account.
    with closing(sqlite3.connect(home.db)) as db, db:
        db.execute(
            "INSERT INTO spend SELECT ?, account, 'old', 1 FROM windows WHERE account LIKE 'other%'", [T + 60]
        )
        for session in ("old", "unknown"):
            db.execute(
                "INSERT INTO holds VALUES (?, NULL, ?, 'stop', 'budget', NULL, NULL)", (T + 90, session)
            )
    for options, stopped in (([], "new"), (["--account", "other"], "old")):
        holds = home.json("history", *options)["window"]["holds"]
        assert [each["session"] for each in holds if each["kind"] == "stop"] == [stopped]
        assert home.json("history", "--windows", *options)["windows"][0]["stops"] == 1


def test_another_monitor_s_readings_are_kept_once(home):
    def write(pct, at):
        limits = {"five_hour": {"used_percentage": pct, "resets_at": R}}
        (home.folder / "monitor.json").write_text(json.dumps({"updated_at": at, "rate_limits": limits}))

    write(10, T + 60)
    with home.daemon():
        write(14, T + 120)
        home.call("status")
    with home.daemon():
        home.call("status")
    assert home.rows(FIGURES) == [(10,), (14,)]
    assert home.json("history")["window"]["elsewhere_estimated_pct"] == 14


def test_a_newer_history_is_left_untouched(home):
    with closing(sqlite3.connect(home.db)) as db:
        db.executescript(f"CREATE TABLE future (x); PRAGMA user_version={database.VERSION + 1}")
    before = home.db.read_bytes()
    with home.daemon():
        home.send("a", 10, 0)
        assert "upgrade paced" in wait_until(lambda: home.faults().get("history.db"))
    assert "upgrade paced" in home.run("history", code=1).stderr
    assert home.db.read_bytes() == before


@pytest.mark.parametrize("damage", [lambda raw: b"not a database" * 99, lambda raw: raw[: len(raw) // 2]])
def test_a_damaged_history_is_set_aside_and_a_new_one_begun(home, damage):
    home.push(T, "old", 5, 0.0)
    home.db.write_bytes(damaged := damage(home.save().db.read_bytes()))
    assert "is damaged" in home.run("history", code=1).stderr
    with home.daemon():
        home.send("a", 10, 0)
        wait_for_figures(home, 10)
        assert "set aside" in wait_until(lambda: home.faults().get("history.corrupt"))
    assert damaged in [path.read_bytes() for path in home.db.parent.glob("history.db.corrupt-*")]


def test_a_locked_history_delays_rows_but_no_answer(home):
    with home.save().daemon(), closing(sqlite3.connect(home.db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        home.send("a", 10, 0)
        assert "locked" in wait_until(lambda: home.faults().get("history.db"))
        assert "12%" in home.send("a", 12, 1)["line"]
        other.execute("ROLLBACK")
        wait_for_figures(home, 10, 12)
        wait_until(lambda: not home.faults(), "the fault to clear")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_rows_wait_out_a_full_disk(home):
    with home.daemon() as daemon:
        before = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (10_000, before[1]))
        home.send("a", 10, 0)
        wait_until(lambda: "history.db" in home.faults(), "a fault")
        assert "12%" in home.send("a", 12, 1)["line"]
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, before)
        wait_for_figures(home, 10, 12)
    assert not list(home.db.parent.glob("*corrupt*"))


def test_a_deleted_history_is_begun_again(home):
    with home.daemon():
        home.send("a", 10, 0)
        wait_for_figures(home, 10)
        home.db.unlink()
        home.send("a", 12, 1)
        wait_for_figures(home, 12)


def test_rows_past_history_days_are_deleted(home):
    (home.folder / "config.toml").write_text("history_days = 2\n")
    for days, pct in ((5, 50), (1, 10)):
        home.push(T - days * DAY, "a", pct, None, R - days * DAY)
    with home.save().daemon():
        wait_for_figures(home, 10)
    assert home.rows("SELECT count(*) FROM windows") == [(1,)]


def test_the_oldest_rows_go_when_there_are_too_many(home, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ROWS", {"readings": 3, "spend": 2})
    monkeypatch.setattr(writer, "PRUNE_ROWS", 2)
    for step in range(9):
        home.push(T + step, "a", step, float(step))
    with closing(database.open_to_write(str(home.save().db), 1)) as db:
        while writer.prune(db, time.time() - DAY):
            pass
    assert home.rows(FIGURES) == [(6,), (7,), (8,)]
    assert home.rows("SELECT at FROM spend") == [(T + 7,), (T + 8,)]
