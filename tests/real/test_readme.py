"""The README's evening and morning, played on the real client with every default. `RENEW_SCREENS=1` writes them anew."""

import os
import re
import sys
from pathlib import Path

from tests.harness import Step
from tests.queue.desk import Desk
from tests.real.scenes import prime, set_up
from tests.real.test_queue_branches import complete, write

README = Path(__file__).parents[2] / "README.md"
SHOWN = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
TASKS = """\
- [x] Parse comments
- [ ] Add tests for the parser
  RUN:tests
- [ ] Port the writer
  RUN:writer
"""
PARSER_TESTS = """\
import pytest

from parser import parse


@pytest.mark.parametrize("text", ["", "\\t", "\\t\\t"])
def test_blank_input_has_no_words(text):
    assert parse(text) == []
"""


def steady(text):
    """Without the ids, the points and whether the runner was quicker than `add`, which differ from run to run."""
    return re.sub(r"\b[0-9a-f]{7,8}\b|\d+\.\d|has started|should start now", "#", text)


def test_the_readmes_evening_and_morning_are_real_output(lab):
    lab.account.five_hour.burn_pct, lab.account.seven_day.burn_pct = 2, 0.25
    prime(set_up(lab))
    desk, app = Desk(lab), lab.home / "app"
    files = {"parser.py": "parse = str.split\n", "test_app.py": "def test_it(): ...\n", "tasks.md": TASKS}
    desk.repository(files, app)
    edit, said = write("test_parser.py", PARSER_TESTS), complete("Added cases for tabs and empty input.")
    lab.mock.script("tests", lambda request: said if request.step else edit(request))
    lab.mock.script("writer", [Step(text="Two callers still write the old format. Should I keep it?")])

    path = f"{lab.env['PATH']}:{Path(sys.executable).parent}"
    shell = lab.terminal("env", "PS1=$ ", "bash", "--norc", "-i", columns=80, cwd=app, env={"PATH": path})
    shell.wait_for("$")
    shell.type("paced queue add --from tasks.md --verify 'pytest -q'")
    shell.wait_for(re.compile(r"Added.*\n\$$", re.DOTALL))
    assert desk.wait() == 1
    shell.key("Enter")
    shell.type("paced review")
    shell.wait_for("[q]uit")
    shell.type("r")
    shell.wait_for("Reply:")
    shell.type("Yes, keep it.")
    shell.wait_for(re.compile(r"verified.*\[q\]uit$", re.DOTALL))
    shell.type("m")
    screen = shell.wait_for(re.compile(r"\[q\]uit m\n.*\n\$$", re.DOTALL))

    assert desk.git("show", "main:test_parser.py", cwd=app) == PARSER_TESTS.strip()
    # The note is that this machine has no service manager.
    played = re.sub(r"^Note: [^$]*|^\$$", "", screen, flags=re.MULTILINE)
    if os.environ.get("RENEW_SCREENS"):
        README.write_text(SHOWN.sub(lambda _: played, README.read_text(), count=1))
    assert steady(SHOWN.search(README.read_text())[0]) == steady(played)
