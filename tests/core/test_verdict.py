"""GO, PACE, STOP or NO-DATA."""

import json
from pathlib import Path

import pytest

from paced.fallback import calls as offline
from tests.core.desk import START, Desk, R, W

CASES = Path(__file__).parents[3] / "shared/peers/verdict-cases.jsonl"
HOUR, DAY = 3600, 86400


def verdict(five_hour=None, week=None, env=None):
    desk = Desk()
    desk.now -= 1
    desk.push("A", *((pair[0], START + pair[1]) if pair else None for pair in (five_hour, week)))
    return desk.call("verdict", env)


@pytest.mark.parametrize(
    ("five_hour", "week", "expected"),
    [
        ((84, 1800), None, "GO"),
        ((85, 1800), None, "PACE"),
        ((93, 1800), None, "STOP"),
        ((85, 1259), None, "GO"),
        ((93, 1259), None, "PACE"),
        ((93, 1260), None, "STOP"),
        ((55, 2.5 * HOUR), None, "PACE"),
        ((9, 4.7 * HOUR), None, "GO"),
        (None, None, "NO-DATA"),
        (None, (30, DAY), "GO"),
        (None, (99, DAY), "STOP"),
        ((10, 3 * HOUR), (98, HOUR), "STOP"),
        ((10, 3 * HOUR), (98, 600), "PACE"),
        ((10, 3 * HOUR), (97, 2 * HOUR), "PACE"),  # background work would be held
        ((10, 3 * HOUR), (93, HOUR), "GO"),  # the rest would expire
        ((10, 3 * HOUR), (90, 9 * HOUR), "PACE"),
        ((10, 3 * HOUR), (90, 4 * HOUR), "GO"),  # the reserve has begun to fall
        ((10, 3 * HOUR), (30, 6 * DAY), "GO"),
        ((10, 3 * HOUR), (89, 4 * HOUR), "GO"),
        ((10, 3 * HOUR), (45, 6 * DAY), "PACE"),
        ((10, 3 * HOUR), (60, 3.5 * DAY), "GO"),
        ((10, 3 * HOUR), (61, 3.5 * DAY), "PACE"),
    ],
)
def test_the_verdict_at_each_boundary(five_hour, week, expected):
    answer = verdict(five_hour, week)
    assert (answer["verdict"], answer["exit_code"]) == (
        expected,
        ["GO", "PACE", "STOP", "NO-DATA"].index(expected),
    )


def test_the_line_gives_verdict_reason_and_week_within_200_characters():
    text = verdict((42, 133 * 60), (31, W - START))["text"]
    assert text.startswith(
        "GO — 5h at 42%, 133 min left, behind pace (0.75), projected ~75% at reset. [7d: 31% (resets 01-19 08:00)"
    )
    assert "\n" not in text
    assert verdict((94, 3600), (99, DAY))["text"].index("]") < 200


@pytest.mark.parametrize(("zone", "reset"), [("UTC", "10:00"), ("JST-9", "19:00"), ("XXX-15", "01-16 01:00")])
def test_a_clock_is_dated_unless_it_is_today_in_the_callers_zone(zone, reset):
    assert f"5h resets {reset})" in verdict((10, R - START), env={"TZ": zone})["text"]


def test_a_clock_follows_a_change_of_summer_time():
    desk = Desk()
    desk.now = 1_805_000_000  # the night that New York's clocks go forward, at 07:00 UTC
    desk.push("A", (10, desk.now + 14_800))
    assert (
        "(now 23:53; 5h resets 03-14 05:00)" in desk.call("verdict", {"TZ": "EST5EDT,M3.2.0,M11.1.0"})["text"]
    )


@pytest.mark.skipif(not CASES.exists(), reason="the recorded verdicts are not beside this checkout")
@pytest.mark.parametrize("with_history", [True, False])
def test_every_recorded_case_agrees(tmp_path, monkeypatch, with_history):
    monkeypatch.setenv("PACED_CONFIG", str(tmp_path / "none.toml"))
    rows = [json.loads(line) for line in CASES.read_text().splitlines()]
    found = {}
    for row in rows:
        if with_history:
            (tmp_path / "case.json").write_text(json.dumps(row | {"updated_at": row["now"]}))
            monkeypatch.setenv("PACED_NOW", str(row["now"]))
            found[row["id"]] = offline.call_on_file("verdict", {"env": {}}, str(tmp_path / "case.json"))[
                "verdict"
            ]
        elif not row["history"]:
            desk = Desk()
            windows = {name: row[name] for name in ("five_hour", "seven_day") if row.get(name)}
            desk.now = min(row["now"], *(window["resets_at"] - 1 for window in windows.values())) - 1
            desk.push("A", limits=windows)
            desk.now = row["now"]
            found[row["id"]] = desk.call("verdict")["verdict"]
    assert len(found) > 30
    assert found == {row["id"]: row["verdict"] for row in rows if row["id"] in found}
