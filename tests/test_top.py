"""`paced top`."""

import fcntl
import io
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios

import msgspec
import pytest
from rich.console import Console

from paced.charts import burnup, dashboard
from paced.core.outlook.forecast import Forecast
from paced.shapes import Status
from paced.words.text import display_width
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.history.home import HOUR, R, T, scratch_home

TITLE = "\x1b]0;owned\x07[red]修正 👩‍💻 title\x1b[2J"
LEAVE_SCREEN, SHOW_CURSOR = "\x1b[?1049l", "\x1b[?25h"


def fill(home, sessions):
    for index in range(sessions):
        home.send(f"session{index}", 91, 0, session_name=TITLE)
        home.send(f"session{index}", 92, 1 + index, session_name=TITLE)
    assert home.ask_gate("worker") == "wait"


@pytest.fixture(scope="module")
def home():
    with scratch_home() as home, home.daemon():
        fill(home, 12)
        yield home


def test_off_a_terminal_it_prints_one_whole_frame_with_titles_made_safe(home):
    text = home.run("top", COLUMNS="140").stdout
    assert "Five-hour 92%" in text and "Week 20%" in text and text.count("100┤") == 2
    assert text.count("[red]修正 👩‍💻 title") == 12 and "\x1b" not in text and "owned" not in text
    assert re.search(r"HELD.*\nworker .*held.*until .* has reached the reserve", text)


@pytest.mark.parametrize("command", ["top", "plan"])
def test_a_terminal_that_is_not_utf_8_still_gets_the_figures(home, command):
    assert "Week 20%" in home.run(command, PYTHONIOENCODING="ascii").stdout


def test_no_color_is_honoured(home):
    colour, env = re.compile(r"\x1b\[(\d+;)*(3\d|9\d)"), {"FORCE_COLOR": "1", "TERM": "xterm-256color"}
    assert colour.search(home.run("top", "--once", **env).stdout)
    assert not colour.search(home.run("top", "--once", NO_COLOR="1", **env).stdout)


@pytest.mark.parametrize("width", [20, 40, 60, 80, 140])
def test_a_frame_fits_the_terminal_and_keeps_the_figures_and_the_queue(home, width):
    status = msgspec.convert(home.call("status"), Status)
    for height in (8, 12, 17, 24, 31, 60):
        console = Console(file=io.StringIO(), width=width)
        console.print(dashboard.frame(status, status.accounts[0], {}, width, height))
        text = console.file.getvalue()
        assert len(text.splitlines()) <= height and max(map(display_width, text.splitlines())) <= width
        assert "Five-hour 92%" in text and "Week 20%" in text and "worker" in text
        assert "100┤" in text or height < 24 or width < 40


@pytest.mark.parametrize("width", [60, 80])
def test_a_hold_that_ends_on_another_day_keeps_its_whole_time(home, width):
    status = msgspec.convert(home.call("status"), Status)
    next(each.hold for each in status.sessions if each.hold).until_at += 48 * HOUR
    console = Console(file=io.StringIO(), width=width)
    console.print(dashboard.frame(status, status.accounts[0], {}, width, 24))
    assert re.search(r"until [A-Z][a-z]{2} \d\d:\d\d", console.file.getvalue())


def test_the_chart_puts_each_mark_at_its_level():
    forecast = Forecast("ok", expected_pct=70, low_pct=60, high_pct=80)
    chart = burnup.BurnUp("five_hour", R, [(T, 0), (T + HOUR, 50), (T + 2 * HOUR, 50)], 10, forecast)
    rows = dict(zip(range(100, -1, -10), burnup.draw(chart, 65, 13).plain.splitlines(), strict=False))
    assert [rows[level][-1] for level in range(100, 40, -10)] == ["·", "╌", "░", "•", "░", " "]
    assert [level for level, row in rows.items() if row[4 + 18] in "▀▄"] == [50]


def test_with_the_daemon_down_it_draws_from_the_file():
    with scratch_home() as home:
        assert "No reading yet" in home.run("top").stdout
        with home.daemon():
            fill(home, 1)
        answer = home.json("top")
        assert (answer["source"], answer["curves"]["five_hour"][-1][1]) == ("file", 92)
        assert "state file" in home.run("top").stdout


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_it_follows_a_resize_and_gives_the_terminal_back(home, ending):
    outer, inner = pty.openpty()
    shown = bytearray()

    def resize(columns):
        fcntl.ioctl(outer, termios.TIOCSWINSZ, struct.pack("4H", 30, columns, 0, 0))

    def see(text):
        while select.select([outer], [], [], 0)[0]:
            shown.extend(os.read(outer, 1 << 16))
        return text.encode() in shown

    resize(50)
    before, env = termios.tcgetattr(inner), home.env | {"TERM": "xterm", "COLUMNS": "50"}
    child = subprocess.Popen([sys.executable, "-m", "paced", "top"], env=env, stdin=inner, stdout=inner)
    try:
        wait_until(lambda: see("q quits"), "a frame")
        assert termios.tcgetattr(inner) != before and not see("may still use")
        resize(90)
        child.send_signal(signal.SIGWINCH)
        wait_until(lambda: see("may still use"), "a wider frame")
        os.write(outer, b"q") if ending == "q" else child.send_signal(ending)
        wait_until(lambda: see(LEAVE_SCREEN) and see(SHOW_CURSOR), "the screen to be restored")
        assert child.wait(DEADLINE_S) == 0
        assert termios.tcgetattr(inner) == before
    finally:
        child.kill()
        child.wait(DEADLINE_S)
        os.close(outer)
        os.close(inner)
