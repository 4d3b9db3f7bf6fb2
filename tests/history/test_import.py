"""claude-pacer's limits-history.jsonl."""

import json

import pytest

from tests.history.home import DAY, HOUR, MINUTE, R, T, W


def line(minute, pct, week=None, **more):
    weekly = {} if week is None else {"sd_pct": week, "sd_resets": W}
    return (
        json.dumps({"ts": (T + minute * MINUTE) * 1000 + 7, "pct": pct, "resets_at": R} | weekly | more)
        + "\n"
    )


def bring(home, text, code=0):
    return home.json("history", "--import", "-", stdin=text, code=code)


def test_importing_twice_or_a_file_that_has_grown_adds_only_what_is_new(home):
    lines = [line(minute, 8 * minute, minute) for minute in range(7)]
    assert bring(home, "".join(lines[2:5]))["added"] == 6
    assert [bring(home, "".join(lines))["added"] for _ in range(2)] == [8, 0]
    assert home.rows("SELECT count(*) FROM readings") == [(14,)]
    answer = home.json("history")
    assert (answer["window"]["used_pct"], answer["ratio"]["ratio"]) == (48, 8)


def test_bad_lines_are_named_and_cost_nothing_beside_them(home):
    text = (
        "\ufeff"
        + line(0, 1).replace("\n", "\r\n")
        + "\n"
        + line(1, "x", 3)
        + line(2, 4, ts=None)
        + line(3, 5)[:20]
    )
    done = home.run("history", "--import", "-", stdin=text)
    assert [each.split(": ", 1)[1].split(";")[0] for each in done.stderr.splitlines()] == [
        'line 3: pct is "x"', "line 4: ts is null", "line 5: it is not a JSON object",
    ]  # fmt: skip
    assert home.rows("SELECT read_pct FROM readings") == [(1,), (3,)]


def test_numbers_saved_as_text_are_the_same_numbers(home):
    bring(home, json.dumps({"ts": str(int(T * 1000)), "pct": "42.5", "resets_at": str(int(R))}) + ",")
    assert home.rows("SELECT at, read_pct, resets_at FROM readings") == [(T, 42.5, R)]


def test_a_file_with_nothing_usable_is_an_error(home):
    assert bring(home, "t,window\n", code=1)["bad_lines"][0][0] == 1
    assert not home.db.exists()


def test_what_retention_would_delete_is_left_out_and_counted(home):
    old = line(-500 * 1440, 5, resets_at=R - 500 * DAY)
    assert "1 older than history_days" in home.run("history", "--import", "-", stdin=old + line(0, 1)).stdout


@pytest.mark.parametrize(("figures", "used_pct"), [([40, 10, 41, 10, 20, 10, 20], 41), ([40, 2, 3, 3, 6], 6)])
def test_an_idle_session_s_repeats_are_not_a_drop_but_a_climb_from_below_is(home, figures, used_pct):
    bring(home, "".join(line(minute, pct) for minute, pct in enumerate(figures)))
    assert home.json("history")["window"]["used_pct"] == used_pct


@pytest.mark.parametrize(("week_resets_at", "accounts", "first_pct"), [(W, 1, 3), (W + DAY, 2, 20)])
def test_an_import_joins_the_account_whose_week_it_shares(home, week_resets_at, accounts, first_pct):
    bring(home, line(1, 3, 1) + line(30, 12, 2))
    home.push(T + HOUR, "a", 20, 0.0, week=3, week_resets_at=week_resets_at)
    answer = home.save().json("history")
    assert (len(answer["accounts"]), answer["window"]["curve"][0][1]) == (accounts, first_pct)
