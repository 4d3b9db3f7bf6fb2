"""The screens, on jobs that are put straight into the database."""

import shlex
import time

import pytest

from paced.core.jobs.record import Cost, Diff, Job, Orders, Result, Spend, Tree, Why
from paced.words.text import display_width
from paced.words.wrapping import wrap

HOUR = 3600
QUESTION = (
    "There are two formats in use. " * 6 + "\n\n- the old one\n- the new one\n\nShould I keep the old format?"
)


def ended(number, hours_ago, project="app", **fields):
    at = time.time() - hours_ago * HOUR
    folder = f"/code/{project}"
    usual = {
        "name": f"整理 module {number} " * 4,
        "state": "done",
        "orders": Orders(folder=folder, project=folder, is_claude=True, verify="pytest -q"),
        "cost": Cost(worked_s=600, spend=Spend(0.5, 2.0, 0.25)),
        "result": Result(last_message="All tests pass. " * 15, verified=True),
    }
    return Job(id=f"{number:08x}", queued=True, started_at=at - 600, changed_at=at, **usual | fields)


def ready(number, hours_ago, **fields):
    diff = Diff(3, 120, 4, False)
    tree = Tree(
        repository="/code/app", path="/gone", branch=f"paced/{number}", base="a", made=True, diff=diff
    )
    return ended(number, hours_ago, tree=tree, **fields)


def store(desk, jobs):
    with desk.stored() as stored:
        stored.add((job, None) for job in jobs)


def screen(desk, *words, columns=80):
    return desk.lab.run(["paced", *words], env={"COLUMNS": str(columns)}).stdout


def test_a_report_of_twenty_jobs_fits_a_screen_with_the_question_first_and_whole(desk):
    asking = ended(0, 9, name="Port the writer", state="needs_you", why=Why("question", text=QUESTION))
    store(desk, [*(ready(number, 8 - number / 10) for number in range(1, 20)), asking])
    shown = desk.lab.terminal("sh", "-c", "paced report; sleep 60", columns=80, rows=24).wait_for("In all")
    lines = shown.splitlines()
    assert lines[0].endswith(": 1 needs you, 19 ready to merge.")
    assert lines[3:5] == ["Needs you", "  00000000 · app · Port the writer"]
    quoted = [line.partition("│")[2] for line in lines if "│" in line]
    assert " ".join(quoted).split() == QUESTION.split()
    rows = [line for line in lines if line.startswith("000000")]
    assert len(rows) >= 3 and all(" app " in row and "All tests pass" in row for row in rows)
    assert lines.index("    paced queue reply 00000000") < lines.index(rows[0])
    assert f"And {19 - len(rows)} more: paced report --all" in lines
    assert lines[-1] == "In all: 3h20m, $10.00, about 40.0 five-hour and 5.0 weekly points."


@pytest.mark.parametrize("columns", [50, 80, 120])
def test_every_screen_keeps_to_the_width_and_breaks_no_command(desk, columns):
    denied = ended(1, 2, state="needs_you", why=Why("denied", "Bash, Write", "日本語の長い文" * 30))
    failing = ended(2, 2, state="needs_you", why=Why("unverified", text="E  " + "x" * 300 + "\n\x1b[2Jend"))
    store(desk, [denied, failing, ready(3, 1), ended(4, 1)])
    cure = "paced queue retry 00000001 -- --permission-mode acceptEdits --allowedTools Bash"
    for words in (["queue"], ["report"], ["queue", "show", "00000001"]):
        lines = screen(desk, *words, columns=columns).splitlines()
        assert cure in map(str.strip, lines)
        too_wide = [line for line in lines if display_width(line) > columns]
        assert all(line.strip() == cure or "/jobs/" in line for line in too_wide)
        assert all(line.isprintable() for line in lines)


def test_a_sentence_is_wrapped_around_its_commands():
    lines = wrap("It waits, so use `paced queue first 3f9a` or else this: paced queue retry 3f9a --fresh", 24)
    assert lines == [
        "It waits, so use",
        "`paced queue first 3f9a`",
        "or else this:",
        "paced queue retry 3f9a --fresh",
    ]


def test_one_task_in_three_repositories_makes_three_rows_that_differ(desk):
    store(desk, [ended(number, 1, project, name="Update the README") for number, project in enumerate("xyz")])
    for words in (["queue"], ["report"]):
        rows = [line.split() for line in screen(desk, *words).splitlines() if "README" in line]
        assert [[word for word in row if word in ("x", "y", "z")] for row in rows] == [["x"], ["y"], ["z"]]
    assert [job["repository"] for job in desk.jobs()] == ["/code/x", "/code/y", "/code/z"]


def test_a_fault_that_is_no_one_jobs_doing_is_said_once_with_one_command(desk):
    store(
        desk,
        [
            ended(number, 1, state="needs_you", why=Why("broken", text="No module named app"))
            for number in range(3)
        ],
    )
    shown = screen(desk, "report")
    assert shown.count("fails, as it did before") == shown.count("No module named app") == 1
    (command,) = [shlex.split(line) for line in shown.splitlines() if "retry" in line]
    assert command == ["paced", "queue", "retry", "00000000", "00000001", "00000002", "--verify", ""]


def test_since_leaves_out_earlier_jobs_but_not_one_that_needs_you_or_is_ready_to_merge(desk):
    needy = ended(0, 40, state="needs_you", why=Why("denied", "Bash"))
    store(desk, [needy, ready(1, 30), ended(2, 20), ended(3, 2), ended(4, 1)])
    found = desk.report("--since", "3h")
    assert [int(job["id"], 16) for job in found["jobs"]] == [0, 1, 3, 4]
    assert found["totals"] == {
        "duration_s": 2400,
        "usd": 2,
        "five_hour_pts": 8,
        "week_pts": 1,
        "credits_usd": 0,
    }


def test_a_date_is_written_as_a_person_would(desk):
    store(desk, [ended(0, 1)])
    assert screen(desk, "report", "--since", "2025-12-26 12:30").startswith("Since 26 Dec 12:30: 1 done.")
