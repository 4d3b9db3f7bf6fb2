"""The queue's database, as each release has stored it. Every sample has every field set."""

import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from paced.core.jobs.record import Switches
from paced.jobs import records
from paced.store import job_db
from paced.store.job_recipe import Recipe, Shell

FORMATS = Path(__file__).parents[1] / "formats"
SWITCHES = Switches(True, "exit code 1", "error 1", 3)


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.setenv("PACED_HOME", str(tmp_path))
    job_db.folder().mkdir()

    def load(version, name, **changes):
        with closing(sqlite3.connect(job_db.folder() / name)) as db, db:
            db.executescript((FORMATS / f"queue-{version}.sql").read_text())
            record = json.loads(db.execute("SELECT record FROM jobs").fetchone()[0]) | changes
            db.execute("UPDATE jobs SET record = ?", [json.dumps(record)])
        return record

    return load


def leaves(value):
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict | list | tuple):
        return [
            leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)
        ]
    return [value]


def test_format_2_opens_whole_and_has_every_field(sample):
    stored = sample(2, "jobs.db")
    with job_db.reading() as jobs:
        (job,) = jobs.all()
        shell = Shell("0011223344556677", {"TZ": "UTC"}, {"DATABASE_URL": "8899aabb"})
        assert jobs.recipe(job.id) == Recipe(["claude", "-p", "Fix it"], shell, b"The spec")
        assert jobs.switches() == SWITCHES
    assert json.loads(msgspec.json.encode(job)) == stored
    assert len(leaves(job)) == len(leaves(stored))


def test_format_1_is_moved_in_with_nothing_lost(sample):
    stored = sample(1, "queue.db", cancelling=False)
    with job_db.reading() as jobs:
        (job,) = jobs.all()
        recipe = jobs.recipe(job.id)
        assert jobs.switches() == SWITCHES
    assert not (job_db.folder() / "queue.db").exists()
    # The log's path follows from the id, and the command's process has ended.
    kept = {key: value for key, value in stored.items() if key not in ("log", "process")}
    assert set(leaves(kept)) <= set(leaves([job, recipe]))
    assert (job.state, job.stage, job.cause, job.tree.made) == ("held", "work", "hold", True)
    assert (job.talk.joined_at, job.talk.judged_from_at, job.talk.responses) == (1800000000, 1800000001, 4)
    assert (job.counts.resumes, job.counts.interruptions, job.orders.max_resumes) == (1, 2, 5)
    assert recipe.command == ["claude", "-p", "Fix it"]


def test_a_job_whose_earlier_keeper_is_alive_stays_where_that_keeper_writes(sample):
    sample(1, "queue.db", cancelling=False)
    with job_db.claim("0a1b2c3d"), job_db.writing() as jobs:
        assert [job.state for job in jobs.live()] == ["held"]
    with closing(sqlite3.connect(job_db.folder() / "queue.db")) as db, db:
        ending = "json_set(record, '$.state', 'done', '$.kept', json('false'), '$.cause', NULL)"
        assert db.execute(f"UPDATE jobs SET record = {ending}").rowcount == 1
    with job_db.reading() as jobs:
        assert [(job.state, job.stage) for job in jobs.all()] == [("done", None)]
    assert not (job_db.folder() / "queue.db").exists()


def test_the_command_of_an_earlier_keeper_that_has_died_is_ended_before_its_job_goes_on(sample):
    began_at = time.time()
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as command:
        times = {"added_at": began_at - 5, "started_at": began_at, "noted_at": time.time() + 5}
        sample(1, "queue.db", cancelling=False, pid=command.pid, **times)
        records.recover()
        assert command.poll() == -signal.SIGTERM
    assert records.find("0a1b2c3d").cause == "interrupted"
