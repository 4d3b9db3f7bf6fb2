"""A job's worktree in a repository of 50,000 files, on the real client, and the morning after 200 jobs."""

import itertools
import os
import random
import statistics
import time
from unittest import mock

from paced.jobs import backlog, records
from tests.harness import Lab, Step, bash, claude, wait_until
from tests.queue.desk import Desk

FILES, ROUNDS, JOBS, MERGES = 50_000, 7, 200, 12
FOREGROUND = ("--priority", "foreground")


def measure():
    with Lab(claude.binary(claude.default_version())) as lab:
        desk = Desk(lab)
        with mock.patch.dict(os.environ, PACED_HOME=str(lab.paced_home)):
            yield from _one_job(desk)
        yield from _the_morning(desk)


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def _one_job(desk):
    lab, dice, serial = desk.lab, random.Random(0), itertools.count()
    desk.git("config", "--global", "gc.auto", "0")
    desk.repository({f"src/{n // 2500}/{n // 50}/{n}.py": dice.randbytes(500).hex() for n in range(FILES)})
    desk.git("repack", "-adq", "--window=0")
    prompt = lab.mock.script(
        "edit", [Step(tools=[bash("echo more >> src/0/0/0.py")]), Step(text="STATUS: COMPLETE")]
    )
    lab.start(["paced", "serve"])
    lab.start(["paced", "queue", "work"])

    def outside_the_requests_s(began_at, sent, ended_at):
        return lab.mock.find(script="edit")[sent].at - began_at + ended_at - lab.mock.requests[-1].ended_at

    def by_hand_s():
        """The same work with no paced: git's time, and Claude Code's own in that worktree."""
        name, tree = f"bare{(number := next(serial))}", lab.home / f"bare{number}"
        git_s = _timed(desk.git, "worktree", "add", "-q", "-b", name, str(tree))
        sent, began_at = len(lab.mock.find(script="edit")), time.time()
        lab.run(["claude", "-p", prompt], cwd=tree)
        claude_s = outside_the_requests_s(began_at, sent, time.time())
        git_s += _timed(desk.git, "add", "-A", cwd=tree)
        return git_s + _timed(desk.git, "commit", "-qm", "work", cwd=tree), claude_s

    def job_s():
        desk("pause")
        job, sent = desk.add(*FOREGROUND, "-p", prompt), len(lab.mock.find(script="edit"))
        began_at = time.time()
        backlog.set_paused(False)
        found = wait_until(lambda: (each := records.find(job)).state == "done" and each, "the job", 300)
        assert found.tree.diff.files == 1
        return outside_the_requests_s(began_at, sent, found.changed_at)

    times_s = {by_hand_s: [], job_s: []}
    for _ in range(ROUNDS):
        for way in dice.sample(list(times_s), len(times_s)):
            os.sync()  # or the last checkout's writes would fall on this one
            times_s[way].append(way())
    git, alone, job = map(statistics.median, (*zip(*times_s[by_hand_s], strict=True), times_s[job_s]))
    yield "git worktree add, add and commit", f"{git:.2f} s"
    yield "a job, outside its requests", f"{job:.2f} s, of which Claude Code alone takes {alone:.2f} s"
    yield "what paced adds", f"{(job - alone) / git:.2f}x git"
    last = desk.jobs()[-1]["id"]
    for words in (["add", "--dry-run", "-p", "x"], ["show", last], ["diff", last], ["merge", last]):
        yield f"paced queue {words[0]}", f"{_timed(desk, *words, timeout_s=300):.2f} s"
    desk("rm", "--all", timeout_s=600)


def _the_morning(desk):
    lab = desk.lab
    lab.configure("jobs_at_once = 4")
    desk.write(
        {"claude": '#!/bin/sh\nfor task; do :; done; echo "$task" > "file $$"; echo Wrote it.\n'}, lab.home
    )
    folder = desk.repository({}, lab.home / "small")
    tasks = "".join(f"- Write file {number}\n" for number in range(JOBS))
    desk(
        "add",
        "--from",
        "-",
        *FOREGROUND,
        "--verify",
        "true",
        "--",
        lab.home / "claude",
        stdin_text=tasks,
        cwd=folder,
    )
    desk("wait", timeout_s=1800)
    ready = [job["id"] for job in desk.report()["jobs"] if job["ready"]]
    assert len(ready) == JOBS
    for words in (["report"], ["report", "--json"], ["queue"], ["review"]):
        took_s = statistics.median(_timed(lab.run, ["paced", *words]) for _ in range(ROUNDS))
        yield f"paced {' '.join(words)}, {JOBS} ready", f"{took_s:.2f} s"
    yield f"merging {MERGES}", f"{_timed(desk, 'merge', *ready[:MERGES]):.2f} s"
