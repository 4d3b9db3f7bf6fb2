"""The report, and the stored form of a job, on jobs that are put straight into the database."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from paced.store import job_db
from paced.store.job_record import Job, Spend
from paced.words.text import display_width

SAMPLE = Path(__file__).parents[1] / "formats/queue-1.sql"
HOUR = 3600


@pytest.fixture
def night(desk, monkeypatch):
    """Forty jobs, one of which has ended in each of the last forty hours. The oldest needs its user."""
    monkeypatch.setenv("PACED_HOME", str(desk.lab.paced_home))
    with job_db.writing() as jobs:
        for number in range(40):
            at = time.time() - (39.5 - number) * HOUR
            job = Job(
                id=f"{number:08x}",
                state="done",
                queued=True,
                name=f"整理 module {number} " * 4,
                resumable=True,
            )
            job.started_at, job.changed_at, job.worked_s = at - 600, at, 600
            job.spend, job.last_message = Spend(0.5, 2.0, 0.25), "All tests pass. " * 15
            if number == 0:
                job.state, job.cause, job.detail = "needs_you", "denied", "Bash"
            jobs.save(job)
    return desk


def test_the_report_fits_on_a_screen_with_what_needs_you_first_and_totals_of_all(night):
    lines = (
        night.lab.terminal("sh", "-c", "paced report; sleep 60", columns=80, rows=24)
        .wait_for("Total")
        .splitlines()
    )
    assert lines[0].endswith(": 1 needs you, 39 done.")
    assert lines[4].strip() == "paced queue retry 00000000 -- --allowedTools Bash"
    total = next(line for line in lines if line.startswith("Total"))
    assert total.split() == ["Total", "6h40m", "80.0", "10.0", "$20.00"]
    in_full = night.lab.run(["paced", "report"], env={"COLUMNS": "80"}).stdout.splitlines()
    assert sum("All tests pass" in line for line in in_full) == 40
    assert max(map(display_width, in_full)) <= 80


def test_since_leaves_out_earlier_jobs_but_not_one_that_still_needs_you(night):
    found = night.report("--since", "3h")
    assert [int(job["id"], 16) for job in found["jobs"]] == [0, 37, 38, 39]
    assert found["totals"] == {"duration_s": 2400, "usd": 2, "five_hour_pts": 8, "week_pts": 1}


def test_a_stored_job_with_every_field_set_opens_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("PACED_HOME", str(tmp_path))
    job_db.folder().mkdir()
    with closing(sqlite3.connect(job_db.file())) as db:
        db.executescript(SAMPLE.read_text())
        stored = [
            json.loads(db.execute(f"SELECT record FROM {table}").fetchone()[0])
            for table in ("jobs", "switches")
        ]
    with job_db.reading() as jobs:
        assert json.loads(msgspec.json.encode([*jobs.all(), jobs.switches()])) == stored
        assert jobs.command("0a1b2c3d") == ["claude", "-p", "Fix it"]
    assert stored[0].keys() == set(Job.__struct_fields__)
