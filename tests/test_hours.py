"""Working hours and times to come, as people type them."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from paced import times, work_hours
from paced.core.config import ConfigError, parse_config
from paced.words.amounts import clock

BERLIN = ZoneInfo("Europe/Berlin")
WEEKDAYS = range(5)


def hours(days, start, end):
    return [(day, round(60 * start), round(60 * end)) for day in days]


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "Mon-Fri 09:00-18:00",
        "mon–fri 9:00 – 18:00",
        "  MON - FRI\xa09-18 ",
        "Monday to Friday, 9am to 6pm",
        "Monday through Friday from 9 a.m. until 6 p.m.",
        "weekdays 9-6",
        "M-F 9a-6p",
        "Mo-Fr 9.00-18.00",
        "Mon-Fri: 0900-1800",
        "Mon..Fri 9h-18h",
        "09:00:00-18:00:00 Mon-Fri",
        "9-6pm on weekdays",
        "Mon, Tues, Wed, Thurs and Fri 9:00-6:00",
        "Mon/Tue/Wed 9-18; Thu & Fri 9-18",
    ],
)
def test_one_working_week_reads_the_same_however_it_is_typed(text):
    assert work_hours.read(text) == hours(WEEKDAYS, 9, 18)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("09:30-17:15", hours(range(7), 9.5, 17.25)),
        ("daily 22:00-06:00", hours(range(7), 22, 30)),
        ("Fri 10pm-2", hours([4], 22, 26)),
        ("Fri 09:00-05:00", hours([4], 9, 29)),
        ("Sun-Tue noon-midnight", hours([0, 1, 6], 12, 24)),
        ("weekends 1-5pm", hours([5, 6], 13, 17)),
        ("Sat 11-1pm", hours([5], 11, 13)),
        ("Sat 12-6am", hours([5], 0, 6)),
        ("Sat 10-2am", hours([5], 22, 26)),
        ("M-Th, Sa 6-2pm", hours([0, 1, 2, 3, 5], 6, 14)),
        ("M/W/F 9-9pm", hours([0, 2, 4], 9, 21)),
        ("Sat 12-5", hours([5], 12, 17)),
        ("Sundays 00:00-24:00", hours([6], 0, 24)),
        ("Mon 9-12, 13-17, Sat 10-14", hours([0], 9, 12) + hours([0], 13, 17) + hours([5], 10, 14)),
        ("Mon 9-12, 1-5", hours([0], 9, 12) + hours([0], 13, 17)),
        ("9-17 Mon, 10-14 Sat", hours([0], 9, 17) + hours([5], 10, 14)),
    ],
)
def test_nights_breaks_and_days_with_their_own_hours_are_read(text, expected):
    assert work_hours.read(text) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("Mon-Fri", "each set of days needs its hours"),
        ("Mon 9-17, Sat", "each set of days needs its hours"),
        ("Mon-Fri 9", "'9' is neither days nor hours"),
        ("Mon-Fry 9-17", "'fry' is not a day"),
        ("Mon-Fri 9-17 CET", "'cet' is neither days nor hours"),
        ("Mon 1-5", "could be by day or by night"),
        ("Mon 09:00-25:00", "there is no time 25:00"),
        ("Mon 9:75-17", "there is no time 9:75"),
        ("Mon 13pm-5pm", "there is no hour 13 pm"),
        ("Mon 09:00-09:00", "has no length"),
        ("Mon 9-17, " * 60, "at most 500"),
        (9, "use text in quotes"),
    ],
)
def test_hours_that_cannot_be_read_are_refused_with_the_cause(value, message):
    with pytest.raises(ConfigError, match=f"work_hours.*{re.escape(message)}"):
        parse_config({"work_hours": value})


def test_a_list_of_hours_is_one_setting():
    config = parse_config({"work_hours": ["Mon-Fri 9-18", "Sat 10-14"]})
    assert work_hours.read(config.work_hours) == hours(WEEKDAYS, 9, 18) + hours([5], 10, 14)


@pytest.mark.parametrize(("saturday", "sunday"), [("2027-03-27", "2027-03-28"), ("2027-10-30", "2027-10-31")])
def test_hours_keep_to_the_wall_clock_when_the_clocks_change(saturday, sunday):
    found = work_hours.spans(work_hours.read("9-18"), BERLIN, berlin(saturday), berlin(f"{sunday} 23:00"))
    assert found == [(berlin(f"{day} 09:00"), berlin(f"{day} 18:00")) for day in (saturday, sunday)]
    assert found[1][0] - found[0][0] != 86400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("09:00", "2027-03-28 09:00"),
        (" 9 AM", "2027-03-28 09:00"),
        ("23.30", "2027-03-27 23:30"),
        ("tomorrow 9:00", "2027-03-28 09:00"),
        ("Mon noon", "2027-03-29 12:00"),
        ("Mon 9am", "2027-03-29 09:00"),
        ("sat 21:00", "2027-04-03 21:00"),
        ("8h", "2027-03-28 07:00"),
        ("2027-04-01 09:00", "2027-04-01 09:00"),
    ],
)
def test_a_time_to_come_is_the_next_one_by_the_local_clock(text, expected):
    assert times.coming(text, berlin("2027-03-27 22:00"), BERLIN) == berlin(expected)


@pytest.mark.parametrize("text", ["", "9", "25:00", "today 09:00", "monday", "2020-01-01 09:00", "soon"])
def test_a_time_that_is_not_to_come_is_refused(text):
    with pytest.raises(ValueError, match="is not a time to come"):
        times.coming(text, berlin("2027-03-27 22:00"), BERLIN)


@pytest.mark.parametrize(
    ("at", "said"),
    [
        ("2027-03-27 23:00", "23:00"),
        ("2027-03-28 09:00", "Sun 09:00"),
        ("2027-04-02 14:00", "Fri 14:00"),
        ("2027-04-03 14:00", "next Sat 14:00"),
        ("2027-04-04 14:00", "4 Apr 14:00"),
        ("2027-03-22 14:00", "Mon 14:00"),
        ("2027-03-20 14:00", "20 Mar 14:00"),
    ],
)
def test_a_date_within_a_week_is_a_weekday(at, said):
    assert clock(berlin(at), berlin("2027-03-27 22:00"), "Europe/Berlin") == said
