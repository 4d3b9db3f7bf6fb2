"""Each screen at 80 columns, beside its transcript in tests/screens. `RENEW_SCREENS=1` writes them anew.

One morning is played through the real core, and the real commands then ask a real daemon, with the clock stopped.
"""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from paced import __version__
from paced.claude.environment import identify
from paced.core import events as ev
from paced.core.jobs.record import Cost, Diff, Job, Orders, Result, Spend, Tree, Why
from paced.jobs import starter
from paced.store import job_db, state_file
from paced.words.text import display_width
from tests.core.gate_world import HOUR
from tests.core.test_plan import Week
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.history.home import scratch_home

SCREENS = Path(__file__).with_name("screens")
# What `doctor` says of the service and the queue depends on the machine.
STOPPED_CLOCK = """
import sys, time
time.time = lambda: {now}
if sys.argv[1] == "doctor":
    from paced import doctor
    doctor.CHECKS[:] = [each for each in doctor.CHECKS if each[0] not in ("service", "queue")]
from paced.cli import main
main()
"""
PERSON, FLEET = "7c1e90aa-person", ("2b50535e-fleet", "91d4c3f0-fleet", "e06a77b1-fleet")


class Morning(Week):
    """The week's second morning. A fleet has used the share, and the person is back."""

    def __init__(self, home):
        self._home = home
        super().__init__(0.1, 6)
        self.join(PERSON, terminal=True)
        self.step(ev.End(self._callers["person"]))
        for name in FLEET:
            self.join(name, priority="background")
        while self.week_pct < 19:
            self.now += 5 * HOUR
            while sum(self.send(name) for name in FLEET):
                self.now += 60
        self.now = self.now // HOUR * HOUR + 6 * HOUR
        self.step(ev.Prompt(self._callers[PERSON], by_person=True))
        for _ in range(20):
            self.now += 50
            self.send(PERSON)
        self.ask_all(*FLEET)

    def join(self, session, **how):
        return super().join(session, directory=identify(self._home.env, self.config).caller.directory, **how)

    def step(self, event):
        self._home.state = self.state
        found = super().step(event)
        self._home.record(self.effects, self.now)
        self.effects = []
        return found


def jobs(now):
    def job(job_id, project, name, hours_ago, state="done", diff=None, why=None, **result):
        at, folder = now - hours_ago * HOUR, f"/code/{project}"
        tree = Tree(
            repository=folder, path="/gone", branch=f"paced/{job_id}", base="a", made=bool(diff), diff=diff
        )
        terms = {"PACED_PRIORITY": "idle"}
        orders = Orders(folder=folder, project=folder, terms=terms, is_claude=True, verify="pytest -q")
        ran = {"started_at": at - 900, "cost": Cost(worked_s=900, spend=Spend(1.2, 6.0, 0.7))} if diff else {}
        return Job(
            id=job_id, state=state, queued=True, name=name, added_at=now - 14 * HOUR, changed_at=at, why=why,
            orders=orders, tree=tree, result=Result(**result), **ran,
        )  # fmt: skip

    question = Why("question", text="Two callers still write the old format. Should I keep it?")
    failure = Why(
        "unverified", text="FAILED tests/test_cache.py::test_expiry - assert 3 == 2\n1 failed, 88 passed"
    )
    return [
        job("3f9a1c07", "api", "Add tests for the parser", 9, diff=Diff(2, 140, 0, False), verified=True,
            last_message="I added 14 tests, and fixed one case that they showed."),
        job("b82d44e1", "web", "Add tests for the parser", 8, diff=Diff(1, 96, 3, False), verified=True,
            last_message="The parser now has tests for every kind of token."),
        job("5d07be92", "api", "Port the writer", 7, "needs_you", Diff(3, 61, 40, False), question),
        job("c4417a3b", "api", "Cache the lookups", 6, "needs_you", Diff(2, 35, 8, False), failure, verified=False),
        job("0e6f2d58", "cli", "Add tests for the parser", 14, "waiting"),
    ]  # fmt: skip


@pytest.fixture(scope="module")
def show():
    with scratch_home() as home, mock.patch.dict(os.environ, PACED_HOME=home.env["PACED_HOME"]):
        week = Morning(home)
        home.save()
        home.db.with_name("state.json").write_bytes(state_file.encode(state_file.Stored(state=week.state)))
        with job_db.writing() as stored:
            stored.add((each, None) for each in jobs(week.now))
        argv, log = [sys.executable, "-c", STOPPED_CLOCK.format(now=week.now)], home.folder / "log"

        def show(command, columns=80, typed="", fails=False):
            env = home.env | {"COLUMNS": str(columns), "PATH": "/nowhere"}
            options = {"capture_output": True, "text": True, "timeout": DEADLINE_S, "cwd": home.folder}
            done = subprocess.run([*argv, *command.split()], env=env, input=typed, **options)
            assert bool(done.stderr) == fails
            text = (done.stderr or done.stdout).replace(
                str(home.folder), "/home/".ljust(len(str(home.folder)), "u")
            )
            return re.sub(r"pid \d+", "pid 1", text)

        with job_db.claim(starter.RUNNER) as lock, log.open("w") as file:  # so that no job is started
            os.write(lock.fileno(), f"{os.getpid()} {starter.FORMAT}".encode())
            daemon = subprocess.Popen([*argv, "serve"], env=home.env, stderr=file)
            try:
                wait_until(lambda: "daemon.started" in log.read_text(), "the daemon")
                yield show
            finally:
                daemon.terminate()
                daemon.wait(DEADLINE_S)


COMMANDS = ("status", "plan", "queue", "report", "review", "top --once", "doctor")
SKIPPING = "s\n" * 4


@pytest.mark.parametrize("command", COMMANDS)
def test_a_screen_reads_as_its_transcript(show, command):
    path = SCREENS / f"{command.split()[0]}.txt"
    text = "".join(
        f"{line.rstrip()}\n" for line in [f"$ paced {command}", *show(command, typed=SKIPPING).splitlines()]
    )
    if os.environ.get("RENEW_SCREENS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("columns", [76, 80, 120])
@pytest.mark.parametrize("command", COMMANDS)
def test_only_a_path_or_a_command_runs_past_the_width(show, command, columns):
    long = [line for line in show(command, columns, SKIPPING).splitlines() if display_width(line) > columns]
    assert [line for line in long if not re.fullmatch(r".*\S/\S*| *(`[^`]*`\S*|paced .*)", line)] == []


@pytest.mark.parametrize("command", ["status", "top --once"])
def test_a_hold_is_said_once_and_whole_however_many_sessions_it_holds(show, command):
    assert " ".join(show(command).split()).count("is keeping the rest of the weekly window for you") == 1


@pytest.mark.parametrize("command", ["queue add --every 3x -p task", "queue show nothing-by-this-name"])
def test_an_error_wraps_too(show, command):
    lines = re.search(r"^Error: .*", show(command, 40, fails=True), re.M | re.S)[0].splitlines()
    assert len(lines) > 1 and max(map(display_width, lines)) <= 40, lines


def test_the_screens_agree_on_what_agents_may_use(show):
    said = {
        re.search(r"gents may (still )?use (\d+|no more)", show(each))[2]
        for each in ("status", "plan", "top --once")
    }
    assert len(said) == 1


def test_the_report_for_maintainers_has_versions_findings_and_decisions(show):
    text = show("doctor --report")
    assert f"  paced {__version__}\n  daemon {__version__}\n" in text and "broken   launcher: missing" in text
    assert re.search(r"ago, session \d: hold, pace, seven_day, for \d", text)


def test_each_findings_gist_is_fixed_words():
    trees = [ast.parse(path.read_text()) for path in (SCREENS.parents[1] / "paced/doctor").glob("*.py")]
    calls = [each for tree in trees for each in ast.walk(tree) if isinstance(each, ast.Call)]
    gists = [each.args[0] for each in calls if getattr(each.func, "id", "") in ("warning", "broken")]
    assert len(gists) > 40 and all(isinstance(each, ast.Constant) for each in gists)
