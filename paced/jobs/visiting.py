"""`paced queue open` and `diff`: puts the user in a job's conversation, or shows them its changes."""

import os
import signal
import subprocess
from collections.abc import Callable

from msgspec.structs import replace

from paced.claude import transcript
from paced.core.jobs import events as ev
from paced.core.jobs.record import Job, JobError
from paced.jobs import backlog, changes, git, records, worktrees
from paced.jobs.git import Git
from paced.store import job_db
from paced.words import jobs as job_text


def open_job(job: Job, tell: Callable[[str], None]) -> int:
    """A job with no conversation, such as a script, opens as a shell. Returns the exit code."""
    with backlog.holding(job) as job:
        tree, folder = None if job.result.fate else job.tree, job.orders.folder or "."
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in ("CLAUDE_CONFIG_DIR", "PACED_ACCOUNT")
        }
        env |= job.orders.account
        if tree:
            if not tree.made:
                with job_db.reading() as jobs:
                    sources = [each.tree for each in records.sources(jobs, job) if each.tree]
                tree = worktrees.make(tree, sources, is_trusted=True)
            checkout = worktrees.restore(tree, is_trusted=True)
            worktrees.furnish(tree, checkout)
            folder, env = worktrees.place(tree), worktrees.with_hooks(tree, checkout, env)
        session = job.talk.session if job.orders.is_claude else None
        path = (
            transcript.of_session(session, job.orders.account.get("CLAUDE_CONFIG_DIR")) if session else None
        )
        replies = transcript.Responses(path).count if path else int
        before = replies()
        if session and path:
            command = [
                "claude",
                *(["--model", job.orders.model] if job.orders.model else []),
                "--resume",
                session,
            ]
        else:
            command = [os.environ.get("SHELL", "/bin/sh")]
            tell(f"It has no conversation, so this is a shell in {folder}. `exit` leaves it.")
        code = _in_the_foreground(command, folder, env | {"PWD": folder})
        if tree:
            tree = changes.surveyed(tree, changes.opened(tree, is_trusted=True))
            if (
                job.tree
                and not job.tree.made
                and not (tree.diff and tree.diff.files)
                and not worktrees.tidy(tree)
            ):
                tree = replace(tree, made=False)
            with records.changing() as change:
                job = change.apply(change.get(job.id), ev.Visited(tree, replies() > before))
            if job.cause == "opened":
                tell(f"To have it verified and committed: {job_text.next_command(job)}")
        return code


def diff(job: Job, options: list[str]) -> int:
    """With git's own pager, colours and diff drivers. Returns git's exit code."""
    tree = job.tree
    if not tree:
        raise JobError(
            f"Job {job.id} has no worktree, so its changes are in {job.orders.folder} with your own."
        )
    if not (tree.made or tree.head):
        raise JobError(f"Job {job.id} has not started.")
    if os.path.isdir(tree.path) and not job.result.fate:
        work = changes.snapshot(changes.opened(tree, bool(job.orders.verify)))
    else:
        work = (None if job.result.fate else Git(tree.repository).tip(tree.branch)) or tree.head or tree.base
    # In the user's checkout, so that a diff driver is their own copy and never the job's.
    command = ["git", "diff", "--submodule=diff", tree.base, work, *options]
    return _in_the_foreground(command, tree.repository, git.environment())


def _in_the_foreground(command: list[str], folder: str, env: dict[str, str]) -> int:
    """Ctrl-C is for the command alone."""
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, cwd=folder, env=env)
    finally:
        signal.signal(signal.SIGINT, before)
