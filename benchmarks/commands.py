"""The other commands, against an empty interpreter: on a new install, and after ten times a heavy year.

A heavy year is the one in benchmarks/history.py, with ten jobs a day. Of ten times that, paced keeps the last two
million readings, thirty days of jobs and a day of sessions.
"""

import os
import random
import time
from unittest import mock

from benchmarks import history
from benchmarks.installed import call, installed
from benchmarks.scratch import status_payload
from benchmarks.timing import Command, race
from paced.core.jobs.record import Cost, Job, Orders, Spend, Switches, Talk, Why
from paced.history import writer
from paced.store import job_db
from paced.store.job_recipe import Recipe, Shell

ROUNDS = 15
SCALE = 10
JOBS_A_DAY, JOB_DAYS, WAITING_JOBS = 10 * SCALE, 30, 100
SESSIONS, OPEN_SESSIONS = 24 * SCALE, 60
JOB = "0a1b2c3d"  # the last to end
FORMS = (
    "status", "queue", "report", "plan", "history", "history --week", "history --windows", "history --by day", "top --once",
    "run -- true",
)  # fmt: skip
# Each finds nothing to change, or changes what no other form reads.
NEW_FORMS = (
    "allow 0", "review", "doctor --report", f"queue show {JOB}", "queue merge --done",
    "queue add --dry-run -- true",
)  # fmt: skip


def measure():
    with installed() as machine:
        heavy = machine.root / "heavy"
        yield "heavy", age(machine, heavy)
        _start_anew(machine)
        empty = Command([machine.python, "-IS", "-c", "pass"], machine.env)
        pairs = rows(machine, heavy, (*FORMS, *NEW_FORMS))
        race([empty, *(each for pair in pairs.values() for each in pair)], ROUNDS)
    for form, (new, old) in pairs.items():
        yield (
            form,
            f"new {new.median_ms:.0f} ms, {new.against(empty)}; heavy {old.median_ms:.0f} ms, {old.against(empty)}",
        )


def _start_anew(machine):
    """A new install has had one reading and one job."""
    call(machine.paced_home, "push", env=machine.env, payload=status_payload("first", 1))
    with mock.patch.dict(os.environ, PACED_HOME=str(machine.paced_home)):
        _add_jobs(time.time(), 2, 0)


def rows(machine, heavy, forms=FORMS):
    homes = machine.env, machine.env | {"PACED_HOME": str(heavy)}
    return {
        form: [Command([machine.commands / "paced", *form.split()], env) for env in homes] for form in forms
    }


def launch(machine, folder, function):
    code = f"from paced_client import launch; assert launch.{function}()"
    machine.run(machine.python, "-c", code, env=machine.env | {"PACED_HOME": str(folder)})


def age(machine, folder):
    now, env = time.time(), machine.env | {"PACED_HOME": str(folder)}
    folder.mkdir(mode=0o700)

    with mock.patch.dict(os.environ, PACED_HOME=str(folder)):
        _add_jobs(now, JOBS_A_DAY * JOB_DAYS, WAITING_JOBS)
    launch(machine, folder, "ensure_daemon")
    for number in range(SESSIONS):
        for cost_usd in (1, 2):
            call(
                folder,
                "push",
                env=env,
                payload=(payload := status_payload(f"{number:08x}-{'0' * 27}", cost_usd)),
            )
        if number >= OPEN_SESSIONS:
            call(folder, "end", env=env, session=payload["session_id"])
    days = writer.MAX_ROWS["readings"] // (2 * history.PUSHES * history.WINDOWS_A_DAY * SCALE)
    count = history.fill(folder / "year.db", now, days, SCALE, call(folder, "status", env=env)["account"])
    launch(machine, folder, "stop_daemon")
    for file in folder.glob("history.db*"):
        file.unlink()
    (folder / "year.db").rename(folder / "history.db")
    launch(machine, folder, "ensure_daemon")
    return f"{count:,} rows of history, {JOBS_A_DAY * JOB_DAYS + WAITING_JOBS:,} jobs, {SESSIONS} sessions"


def _add_jobs(now, ended, waiting):
    dice = random.Random(0)
    with job_db.writing() as jobs:
        jobs.save_switches(Switches(paused=True))  # so that nothing is started
        for number in range(ended + waiting):
            at = now - max(0, ended - number) * history.DAY / JOBS_A_DAY
            name, orders = (
                f"Fix the flaky test number {number}",
                Orders(folder="/", terms={"PACED_PRIORITY": "idle"}),
            )
            job = Job(
                id=JOB if number == ended - 1 else f"{number:08x}",
                state="waiting",
                queued=True,
                name=name,
                orders=orders,
            )
            job.added_at, job.changed_at = at - 600, at
            if number < ended:
                job.state, job.why = ("done", None) if dice.random() < 0.95 else ("failed", Why("error"))
                session, spend = f"{number:08x}-{'1' * 27}", Spend(dice.uniform(0.2, 3), 2.0, 0.3)
                job.started_at, job.result.last_message = at - 500, "The test is fixed. " * 10
                job.talk, job.cost = (
                    Talk(session=session, sessions=[session]),
                    Cost(worked_s=500, spend=spend),
                )
                job.cost.counted = {session: spend}
            jobs.add([(job, Recipe(["claude", "-p", name], Shell("salt", {}, {})))])
