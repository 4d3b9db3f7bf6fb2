"""Catches up with what has happened to jobs' branches outside paced, as when the user merges one with git."""

import contextlib
import os

from paced.core.jobs.record import Job, JobError, Tree
from paced.jobs import records
from paced.store import job_db


def catch_up() -> None:
    """It asks git once for each branch that jobs came from. Where nothing can be written, it does nothing."""
    with job_db.reading() as jobs:
        ready = [(job, job.tree) for job in jobs.all(float("inf")) if job.is_ready and job.tree]
    if not ready:
        return
    from paced.jobs.git import Git

    merged: set[tuple[str, str]] = set()
    for repository, target in {(tree.repository, tree.target) for _, tree in ready}:
        asked = ("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        within = f"--merged={f'refs/heads/{target}' if target else 'HEAD'}"
        with contextlib.suppress(OSError):
            merged |= {
                (f"{repository} {target}", row)
                for row in (Git(repository).ask(*asked, within) or "").splitlines()
            }
    for job, tree in ready:
        is_merged = (f"{tree.repository} {tree.target}", f"{tree.branch} {tree.head}") in merged
        if tree.diff is None or (is_merged and not tree.diff.uncommitted):
            with contextlib.suppress(JobError, OSError):
                _record(job, tree)


def _record(job: Job, tree: Tree) -> None:
    """A job from an earlier release has yet to be measured. Any other has been merged."""
    from paced.core.jobs import events as ev
    from paced.jobs import changes, merging

    event: ev.Event = ev.Merged(tree)
    if tree.diff is None:
        is_there = os.path.isdir(tree.path)
        event = ev.Visited(
            changes.surveyed(tree, changes.opened(tree, False))
            if is_there
            else merging.saved(job, tree, False)
        )
    with records.changing() as change:
        if change.get(job.id) == job:
            change.apply(job, event)
