"""Where a job works: readies its folder or worktree, verifies what it has done there, and commits that."""

import os
import subprocess
import sys
import time

from msgspec.structs import replace

from paced.claude.arguments import Arguments
from paced.core.jobs import events as ev
from paced.core.jobs import turns
from paced.core.jobs.record import Job, JobError, Result, Tree, Why
from paced.jobs import changes, records, worktrees
from paced.jobs.checks import Checks
from paced.jobs.command import Commands
from paced.jobs.git import Git
from paced.store import job_db
from paced.words import briefs
from paced.words import jobs as job_text

LOOK_TIMEOUT_S = 20


class SnagError(Exception):
    def __init__(self, why: Why, exit_code: int | None = None) -> None:
        self.event = ev.Snag(why, exit_code)


class Workplace:
    def __init__(self, job: Job, commands: Commands) -> None:
        self.tree = job.tree  # as it is now, which may be ahead of the job's record
        self.folder = job.orders.folder or "/"
        self._commands = commands
        self._git: Git | None = None
        self._failed_with: str | None = None  # the worktree's files when it last failed to verify

    def prepare(self, job: Job) -> tuple[Result, list[str]]:
        """Returns how the verify command fares before any work, if that is news, and the files in conflict."""
        _look_into(self.tree.repository if self.tree else self.folder)
        is_untouched, conflicts = not (job.talk.begun or job.result.is_worked), []
        if self.tree:
            self._git = self._open(job, self.tree)
            is_untouched = changes.notes(self._git).is_untouched
            conflicts = worktrees.unresolved(self._git)
        # Without a verify command, the user has not agreed to have code run that a model wrote.
        if not conflicts and (is_untouched or (job.orders.verify and self.tree)):
            self._set_up(job)
        elif job.orders.setup and self._git and not (conflicts or changes.notes(self._git).is_set_up):
            self._commands.log.say(job_text.SETUP_SKIPPED)
        is_first = job.result.passed_before is None and (is_untouched or not job.talk.begun)
        return self._baseline(job) if job.orders.verify and is_first else Result(), conflicts

    def _open(self, job: Job, tree: Tree) -> Git:
        is_trusted = bool(job.orders.verify)
        worktrees.unlock(tree)
        if not tree.made:
            with job_db.reading() as jobs:
                sources = [each.tree for each in records.sources(jobs, job) if each.tree]
            tree = self.tree = worktrees.make(tree, sources, is_trusted)
        has_lost_work = tree.diff and tree.diff.uncommitted and not os.path.exists(tree.path)
        git = worktrees.restore(tree, is_trusted)
        if has_lost_work and job.talk.begun:  # the model would take that work to be there
            raise SnagError(Why("setup", job_text.WORK_DELETED, cure=("--fresh",)))
        worktrees.furnish(tree, git)
        if tree.is_behind:
            self.tree = worktrees.catch_up(tree, git)
        self.folder = worktrees.place(tree)
        return git

    def _checks(self) -> Checks:
        return Checks(self._commands, dict(os.environ), self.folder, self.tree, self._git)

    def _set_up(self, job: Job) -> None:
        if failure := self._checks().set_up(job.orders):
            raise SnagError(failure)

    def _peers(self, job: Job) -> list[Job]:
        with job_db.reading() as jobs:
            found = jobs.all(time.time() - turns.BASELINE_LASTS_S)
        return turns.peers(replace(job, tree=self.tree), found, time.time())

    def _baseline(self, job: Job) -> Result:
        """Jobs that start from the same commit share one answer."""
        for peer in self._peers(job):
            if self.tree and peer.tree and peer.result.passed_before is not None:
                return peer.result
        self._commands.log.say(job_text.BASELINE)
        began_at = time.monotonic()
        if self._checks().verify(job.orders.verify or ""):
            return Result(passed_before=False)
        return Result(passed_before=True, passed_in_s=time.monotonic() - began_at)

    def hand_to_the_model(self, env: dict[str, str]) -> dict[str, str]:
        """Returns the environment for the job's own command."""
        if not (self.tree and self._git):
            return env
        with changes.noting(self._git) as notes:
            notes.is_untouched = False
        return worktrees.with_hooks(self.tree, self._git, env)

    def verify(self, job: Job) -> ev.Verified:
        if self.tree:
            self._git = changes.opened(self.tree, bool(job.orders.verify))
            if conflicts := worktrees.unresolved(self._git):
                return ev.Verified(Why("conflict", text="\n".join(conflicts)))
        if not job.orders.verify:
            return ev.Verified()
        # A merge may have brought new dependencies.
        failure = self._checks().set_up(job.orders) if self.tree else None
        failure = (
            Why("unverified", "its set-up command", failure.text)
            if failure
            else self._checks().verify(job.orders.verify, job.verify_limit_s)
        )
        if failure is None or job.result.passed_before is not False:
            return ev.Verified(failure)
        before = self._failed_with
        if self._git:
            self._failed_with = self._git("rev-parse", f"{changes.snapshot(self._git)}^{{tree}}")
        return ev.Verified(
            failure, is_shared=bool(self._peers(job)), is_unchanged=before == self._failed_with
        )

    def commit(self, job: Job, command: list[str]) -> None:
        if not self.tree:
            return
        tree = self.tree = commit(job, self.tree, command, bool(job.orders.verify))
        if tree.diff and not tree.diff.files:
            if kept := worktrees.tidy(tree):
                self._commands.log.say(f"{kept}.")
            else:
                self.tree = replace(tree, made=False)

    def survey(self, job: Job) -> None:
        """Note what an unfinished job has changed so far."""
        if self.tree and self.tree.made and os.path.isdir(self.tree.path):
            self.tree = changes.surveyed(self.tree, changes.opened(self.tree, bool(job.orders.verify)))


def commit(job: Job, tree: Tree, command: list[str], is_trusted: bool) -> Tree:
    """Commit all that the job has changed, on its own branch."""
    git = changes.opened(tree, is_trusted)
    branch = worktrees.own_branch(tree, git)
    task = Arguments.read(command[1:]).prompt if job.orders.is_claude else None
    is_more = git.commit_of("HEAD") != tree.base
    message = briefs.commit_message(
        job.name or job.id, task, is_more, tree.target if changes.is_merging(git) else None
    )
    is_partial = changes.commit(git, message, branch)
    with changes.noting(git) as notes:
        notes.conflicts = []
    return changes.surveyed(tree, git, is_committed=not is_partial)


def _look_into(folder: str) -> None:
    """On macOS a service that lacks the right to a folder is refused, or hangs, so another process looks first."""
    try:
        if sys.platform == "darwin" and os.path.isdir(folder):
            subprocess.run(["/bin/ls", folder], capture_output=True, timeout=LOOK_TIMEOUT_S, check=True)
        os.scandir(folder).close()
    except (FileNotFoundError, NotADirectoryError):
        raise SnagError(Why("moved", folder, cure=("--move",))) from None
    except (PermissionError, subprocess.SubprocessError):
        grant = f". {job_text.grant_access(sys.executable)}" * (sys.platform == "darwin")
        raise JobError(f"it is not allowed into {folder}{grant}") from None
