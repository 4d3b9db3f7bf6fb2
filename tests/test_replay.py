"""`paced replay`: reading traces, running them causally through the core, and scoring them."""

import io
import json
import random
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from paced.core.config import Config
from paced.core.windows import FIVE_HOUR, SEVEN_DAY
from paced.replay import run
from paced.replay.score import BASELINE, score
from paced.replay.table import TableError
from paced.replay.trace import Row, read_trace
from tests.burns import DAY, HOUR, MINUTE, bursty_windows, steady_window

T, R, W = 1_767_229_200, 1_767_243_600, 1_767_600_000  # T is an hour into the window that resets at R
TRACES = Path(__file__).parents[2] / "shared/traces"
HEADER = "t,window,used,resets_at,session,cost_usd\n"
CLEAN = f"{HEADER}{T},five_hour,42.5,{R},s1,1.25\n{T},seven_day,9,{W},s1,1.25\n{T + 60},five_hour,43,{R},,\n"
ROWS = [
    Row(T, FIVE_HOUR, 42.5, R, "s1", 1.25),
    Row(T, SEVEN_DAY, 9, W, "s1", 1.25),
    Row(T + 60, FIVE_HOUR, 43, R, None, None),
]


def read(text, encoding="utf-8"):
    return read_trace(io.BytesIO(text.encode(encoding)))


def replay(*args, stdin=""):
    command = [sys.executable, "-m", "paced", "replay", *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)


def each_line(text, change):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def each_time(text, spell):
    return re.sub(r"\d{10}", lambda found: spell(int(found[0])), text)


def rows_of(windows):
    """Each window on a day of its own."""
    return [
        Row(R - 5 * HOUR + day * DAY + after_s, FIVE_HOUR, used, R + day * DAY, "s1", None)
        for day, readings in enumerate(windows)
        for after_s, used in readings
    ]


def assert_worth_trusting(users, error_ratio):
    scores = [score(run.standings(rows, Config()))[FIVE_HOUR] for rows in users]
    error, alarms = {}, {}
    for name in ("paced", BASELINE):
        error[name] = sum(each.methods[name].mean_error_pct * each.forecasts for each in scores)
        alarms[name] = sum(each.methods[name].false_alarms for each in scores)
    coverage = sum(each.coverage * each.forecasts for each in scores) / sum(each.forecasts for each in scores)
    assert error["paced"] <= error_ratio * error[BASELINE]
    assert alarms["paced"] <= alarms[BASELINE] / 2
    assert 0.7 <= coverage <= 0.93
    return alarms[BASELINE] / sum(each.windows for each in scores)


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr, and no last newline": CLEAN.replace("\n", "\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title rows": f'My "usage,,,\nused, by window\n\n{CLEAN}',
    "blank rows": CLEAN.replace("\n", "\n,,,,,\n \n"),
    "reordered": each_line(CLEAN, lambda line: ",".join(reversed(line.split(",")))),
    "extra columns": each_line(CLEAN, lambda line: f"time,{line},"),
    "header case": CLEAN.replace(HEADER, " T , Window,Used %,Resets At,SESSION,Cost-USD\n"),
    "all quoted": each_line(CLEAN, lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "units": CLEAN.replace("42.5", "42.5%").replace("1.25", "$1.25"),
    "short rows": CLEAN.replace(",,\n", "\n"),
    "words for unknown": CLEAN.replace(",,\n", ",N/A,null\n"),
    "window names": CLEAN.replace("five_hour", "Five Hour").replace("seven_day", "7d"),
    "joined files": CLEAN.replace(f"\n{T + 60}", f"\n\ufeff{HEADER}{T + 60}"),
    "iso times": each_time(CLEAN, lambda at: f"{datetime.fromtimestamp(at, UTC):%FT%TZ}"),
    "iso offsets": each_time(CLEAN, lambda at: f"{datetime.fromtimestamp(at + 9 * HOUR, UTC):%F %T}+09:00"),
    "milliseconds": each_time(CLEAN, lambda at: str(at * 1000)),
    "thousands": each_time(CLEAN, lambda at: f'"{at:,.2f}"'),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how):
    assert read(SAVED[how]) == ROWS


def test_a_title_in_a_legacy_encoding_does_no_harm():
    assert read(f"Übersicht\n{CLEAN}", "cp1252") == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: found no header"),
        ("Title\n" + CLEAN.replace("used", "spent"), "line 2: the header has no column named used"),
        (CLEAN.replace("session", "used"), "line 1: two columns are named used"),
        (CLEAN.replace(",43,", ",lots,"), "line 4: used is 'lots'"),
        (CLEAN.replace(",43,", ",1e999,"), "line 4: used is '1e999'"),
        (CLEAN.replace("seven_day", "\x1b[2J"), r"line 3: window is '\x1b[2J'"),
        (CLEAN.replace("42.5", "42,5"), "line 2 has 7 values"),
        (CLEAN.replace("1.25", '"1,250"'), "line 2: cost_usd is '1,250'; that comma could"),
        (CLEAN.replace(str(W), "1.7676E+09"), "line 3: resets_at is '1.7676E+09'; a spreadsheet has rounded"),
        (CLEAN.replace(str(W), "2026-01-05 08:00"), "it names no time zone"),
        (CLEAN.replace(str(W), "01/05/2026 08:00"), "line 3: resets_at is '01/05/2026 08:00'"),
        (CLEAN.replace(str(W), "46027.33"), "line 3: resets_at is '46027.33'; use epoch seconds"),
        (CLEAN.replace("seven_day", '"seven_day'), "line 3: unexpected end of data"),
        (CLEAN + "\n,,94.5,,,\n", "line 6 has neither a time nor a window"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause_and_line(text, message):
    with pytest.raises(TableError, match=re.escape(message)):
        read(text)


def test_utf16_is_refused_with_the_cure():
    with pytest.raises(TableError, match="save it as UTF-8"):
        read(CLEAN, "utf-16")


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("paced.store.lines.MAX_BYTES", len(CLEAN) - 1)
    with pytest.raises(ValueError, match="split it"):
        read(CLEAN)


def test_json_is_one_line_for_each_row():
    odd = f"{T + 120},five_hour,{T},{R},,\n{T + 180},five_hour,56.99999999999999,{R},,\n,seven_day,9,{W},,\n"
    result = replay("-", "--json", stdin=CLEAN + odd)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr) == (0, "")
    assert list(lines[0]) == ["t", "window", "used_pct", "expected_pct", "low_pct", "high_pct", "verdict"]
    assert [line["t"] for line in lines] == [T, T, T + 60, T + 120, T + 180, None]
    assert [line["used_pct"] for line in lines] == [42.5, 9, 43, 43, 57, None]
    assert [line["verdict"] for line in lines] == ["PACE"] * 5 + [None]


def test_the_report_sets_the_forecast_beside_both_straight_lines(tmp_path):
    file = tmp_path / "trace.csv"
    file.write_text(
        f"{HEADER}{T},five_hour,30,{R},,\n{T + HOUR},five_hour,30,{R},,\n{T + HOUR},seven_day,,,,\n"
    )
    result = replay(file)
    assert "Replayed 3 rows. 1 had a blank" in result.stdout
    assert "Five-hour: 2 forecasts in 1 window" in result.stdout
    # The average says 100, then 75. The last half-hour says 100, then 30.
    assert re.search(r"window average +57\.5 points +1\.00 +1\n", result.stdout)
    assert re.search(r"last 30 minutes +35\.0 points +0\.61 +1\n", result.stdout)
    assert re.search(r"paced +\d+\.\d points +0\.\d\d +0\n", result.stdout)
    assert "The readings end before 1 window did" in result.stdout


def test_a_refused_file_prints_nothing_but_the_cause():
    result = replay("-", "--json", stdin=CLEAN + "soon,five_hour,44,,,\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert "line 5: t is 'soon'" in result.stderr


def test_no_line_depends_on_a_later_row():
    rng, rows, cost = random.Random(1), [], 0.0
    for minute in range(0, 60, 5):
        batch = []
        for session in rng.sample("abc", rng.randint(1, 3)):
            cost += rng.choice([0, 1])
            paid = None if session == "c" else cost
            batch.append(
                Row(T + minute * MINUTE, FIVE_HOUR, minute // 3 + rng.randrange(3), R, session, paid)
            )
            batch.append(Row(T + minute * MINUTE, SEVEN_DAY, 87 + minute // 5, W, session, paid))
        rows += rng.sample(batch, len(batch))
    whole = run.lines(rows, Config())
    assert {"PACE", "STOP"} <= {line.verdict for line in whole}
    for count in range(len(rows)):
        assert run.lines(rows[:count], Config()) == whole[:count]


def test_rows_out_of_order_get_the_lines_that_they_would_in_order():
    rows = rows_of(bursty_windows(0, count=1))
    assert run.lines(rows[::-1], Config()) == run.lines(rows, Config())[::-1]


@pytest.mark.parametrize(
    ("costs", "week_pct"),
    [((1, 2, 3), 9), ((None, None, None), 9), ((1, 1, 1), 26)],
    ids=["responses", "no cost is fresh", "repeats"],
)
def test_both_rows_of_a_push_are_as_fresh_as_the_push(costs, week_pct):
    rows = [
        Row(T + n * MINUTE, name, used, resets_at, "s1", cost)
        for n, (cost, week) in enumerate(zip(costs, (26, 9, 9), strict=True))
        for name, used, resets_at in ((FIVE_HOUR, 10, R), (SEVEN_DAY, week, W))
    ]
    assert run.lines(rows, Config())[-1].used_pct == week_pct


def test_a_burst_alone_does_not_stop_work():
    readings = [(minute * MINUTE, minute // 12 if minute <= 120 else minute - 110) for minute in range(136)]
    assert run.lines(rows_of([readings]), Config())[-1].verdict == "GO"


def test_the_forecast_alone_can_turn_the_verdict():
    """A late, even burn that the window's average hides, polled too seldom to make a trend."""
    readings = steady_window(60, from_s=190 * MINUTE, every_s=12 * MINUTE)
    lines = run.lines(rows_of([readings]), Config())
    called = next(line for line in lines if line.expected_pct == 100)
    assert (called.verdict, lines[lines.index(called) - 1].verdict) == ("PACE", "GO")
    assert called.used_pct <= 70  # half an hour before the wall


def test_bursty_heavy_users_get_a_forecast_worth_trusting():
    cried_wolf = assert_worth_trusting((rows_of(bursty_windows(seed)) for seed in range(20)), 0.85)
    assert 0.25 < cried_wolf < 0.45  # the simulation is as hard on a straight line as real use is


@pytest.mark.skipif(not TRACES.exists(), reason="the recorded traces are not in ../shared")
@pytest.mark.parametrize("peak_pct", [None, 50, 85], ids=["as recorded", "scaled to 50", "scaled to 85"])
def test_recorded_traces_get_a_forecast_worth_trusting(peak_pct):
    users = []
    for path in TRACES.glob("*.csv"):
        rows = read(path.read_text())
        highest = max(row.used for row in rows if row.window == FIVE_HOUR)
        scale = peak_pct / highest if peak_pct else 1
        users.append([r._replace(used=round(r.used * scale)) if r.window == FIVE_HOUR else r for r in rows])
    assert_worth_trusting(users, 0.7)
