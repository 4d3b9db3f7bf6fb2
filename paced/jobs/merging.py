"""`paced queue merge`: lands each job's branch, once it has been verified together with what landed before it.

A merge is made and verified in a scratch worktree. The user's branch is then moved by one fast-forward, so it is
always either before a whole merge or after it.
"""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from paced.core.jobs import events as ev
from paced.core.jobs.record import Diff, Job, JobError, Message, Tree, Why
from paced.jobs import backlog, changes, origin, processes, records, variables, workplace, worktrees
from paced.jobs.checks import Checks
from paced.jobs.command import Commands
from paced.jobs.git import Git, GitError
from paced.jobs.output import Log
from paced.store import job_db
from paced.words import briefs
from paced.words.jobs import length

MOST_TRIES = 3  # the user may commit while a merge is being verified
SUBMODULES_MOVED = "It moves a submodule. To check that out: git submodule update"


@dataclass(frozen=True)
class Outcome:
    job: Job
    kind: Literal["merged", "sent back", "refused"]
    target: str = ""
    detail: str | None = None  # why it was refused, or what was kept of a merged job
    output: str | None = None


class Merger:
    """Use it as a context manager, which removes the scratch worktrees."""

    def __init__(self, tell: Callable[[str], None], verify: str | None = None) -> None:
        """`verify` replaces each job's own command. If it is empty, nothing is verified."""
        self._tell, self._verify = tell, verify
        self._cleanup = contextlib.ExitStack()
        self._scratches: dict[str, tuple[Tree, processes.Family]] = {}
        self._landed: dict[
            tuple[str, str], dict[tuple[str, str], Job]
        ] = {}  # for each branch: its jobs, by their check
        self._broken: dict[tuple[str, str], bool] = {}  # whether a command fails on a commit

    def __enter__(self) -> "Merger":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def merge(self, job: Job) -> Outcome:
        try:
            with backlog.holding(job) as job:
                return self._merge(job)
        except (JobError, OSError) as error:
            return Outcome(job, "refused", detail=str(error))

    def _merge(self, job: Job) -> Outcome:
        if not (job.tree and job.tree.made and not job.result.fate):
            raise JobError(
                f"It has been {job.result.fate} already."
                if job.result.fate
                else "It has no branch with work on it."
            )
        if not os.path.isdir(job.tree.repository):
            raise JobError(
                f"{job.tree.repository} is no longer there. If you have moved it, run `git merge {job.tree.branch}` "
                f"in its new place. Then: paced queue rm {job.id}"
            )
        if os.path.isdir(job.tree.path) and (marked := worktrees.unresolved(Git(job.tree.path))):
            raise JobError(
                f"It still has conflicts in {', '.join(marked)}. To resolve them: paced queue open {job.id}"
            )
        tree, main = saved(job, job.tree, is_trusted=True), Git(job.tree.repository)
        target, head = tree.target or main.branch(), tree.head or tree.base
        if not (target and main.tip(target)):
            if main.contains("HEAD", head):  # its user has merged it elsewhere
                return self._landed_as(job, replace(tree, target=main.branch() or "HEAD"), None)
            gone = (
                f"The branch {target}, which it came from, is gone."
                if target
                else "No branch is checked out."
            )
            raise JobError(f"{gone} To merge it where you like: git merge {tree.branch}")
        tree = replace(tree, target=target)
        with job_db.reading() as jobs:
            earlier = [
                each
                for each in records.sources(jobs, job)
                if not main.contains(worktrees.tip(tree), tree.base)
            ]
        if earlier:
            raise JobError(
                f"It builds on job {earlier[0].id}, so merge that first: paced queue merge {earlier[0].id} {job.id}"
            )
        for _ in range(MOST_TRIES):
            tip = worktrees.tip(tree)
            if main.contains(tip, head) or not (tree.diff and tree.diff.files):
                return self._landed_as(job, tree, None)
            git = self._scratch(tree, tip)
            if conflicts := _combine(git, job, tree, tip):
                return self._send_back(job, tree, Message("conflict", "\n".join(conflicts)))
            merged, checks = git("rev-parse", "HEAD"), self._checks_for(job, tree)
            for each in checks.values():
                if failure := self._run(job, each, git, f"on {target} with {job.id}"):
                    return self._failed(job, each, tree, tip, failure)
            if _advance(main, target, tip, merged):
                self._landed[tree.repository, target] = checks
                return self._landed_as(job, tree, True if checks else None)
        raise JobError(f"{target} keeps moving. Give the command again.")

    def _checks_for(self, job: Job, tree: Tree) -> dict[tuple[str, str], Job]:
        """Its own, and those of the jobs that have just landed, which it must not break."""
        if self._verify is not None:
            job = replace(
                job,
                orders=replace(job.orders, verify=self._verify),
                result=replace(job.result, passed_in_s=None),
            )
        own = {(tree.inside, job.orders.verify): job} if job.orders.verify else {}
        return self._landed.get((tree.repository, tree.target or ""), {}) | own

    def _scratch(self, tree: Tree, commit: str) -> Git:
        if tree.repository not in self._scratches:
            name = "merge-" + hashlib.sha256(os.fsencode(tree.repository)).hexdigest()[:8]
            if not (lock := job_db.claim(name)):
                raise JobError(f"Another merge is under way in {tree.repository}.")
            self._cleanup.enter_context(lock)
            path = os.path.join(origin.folder_of_trees(), f"{os.path.basename(tree.repository)}-{name}")
            scratch, family = replace(tree, path=path), processes.Family(path, job_db.lock_file(name))
            family.end()  # what a merge that was killed has left
            _clear(scratch)
            self._cleanup.callback(_clear, scratch)
            worktrees.check_out(scratch, commit, is_trusted=True, on_a_branch=False)
            self._scratches[tree.repository] = scratch, family
        git = Git(self._scratches[tree.repository][0].path)
        git("reset", "--quiet", "--hard", commit)
        git("clean", "--quiet", "-ffd")
        return git

    def _run(self, job: Job, checked_as: Job, git: Git, where: str) -> Why | None:
        assert checked_as.tree
        scratch, family = self._scratches[checked_as.tree.repository]
        scratch = replace(scratch, inside=checked_as.tree.inside)
        with job_db.reading() as jobs:
            recipe = jobs.recipe(checked_as.id)
        assert recipe
        with changes.noting(git) as notes:
            notes.is_furnished = notes.is_set_up = False
        worktrees.furnish(scratch, git)
        worktrees.move_submodules(git)
        self._tell(f"Running `{checked_as.orders.verify}` {where}.")
        give_up_at = time.monotonic() + job.orders.timeout_s

        def tick() -> None:
            if time.monotonic() >= give_up_at:
                raise JobError(
                    f"Verifying took longer than the job's time limit, {length(job.orders.timeout_s)}."
                )

        commands = Commands(family, Log(job_db.log_file(job.id)), tick)
        checks = Checks(
            commands,
            variables.Values().environment(checked_as, recipe.shell),
            worktrees.place(scratch),
            scratch,
            git,
        )
        return checks.set_up(checked_as.orders) or checks.verify(
            checked_as.orders.verify or "", checked_as.verify_limit_s, with_hook=False
        )

    def _failed(self, job: Job, checked_as: Job, tree: Tree, tip: str, failure: Why) -> Outcome:
        line = checked_as.orders.verify or ""
        if (tip, line) not in self._broken:
            self._broken[tip, line] = (
                self._run(job, checked_as, self._scratch(tree, tip), f"on {tree.target} alone") is not None
            )
        # A job whose task was to make the command pass has to do that on the new tip too.
        if self._broken[tip, line] and not (job.result.passed_before is False and job.result.verified):
            way = f"paced queue merge --verify '' {job.id}"
            detail = f"`{line}` fails on {tree.target} without it too. To merge it unverified: {way}"
            return Outcome(job, "refused", detail=detail, output=failure.text)
        return self._send_back(job, tree, Message("collision", briefs.transcript_of(line, failure.text)))

    def _send_back(self, job: Job, tree: Tree, message: Message) -> Outcome:
        with records.changing() as change:
            job = change.apply(change.get(job.id), ev.SentBack(tree, message))
        return Outcome(job, "sent back", tree.target or "", message.kind, message.text)

    def _landed_as(self, job: Job, tree: Tree, verified: bool | None) -> Outcome:
        with records.changing() as change:
            job = change.apply(change.get(job.id), ev.Merged(tree, verified))
        said = [_put_away(tree), *[SUBMODULES_MOVED] * _moves_submodules(tree)]
        return Outcome(job, "merged", tree.target or "", " ".join(filter(None, said)) or None)


def _moves_submodules(tree: Tree) -> bool:
    if not os.path.exists(f"{tree.repository}/.gitmodules"):
        return False
    changed = Git(tree.repository)(
        "diff", "--raw", "--ignore-submodules=none", tree.base, tree.head or tree.base, "--"
    )
    return f" {changes.GITLINK} " in changed


def _clear(scratch: Tree) -> None:
    """A scratch worktree holds no work. It may be half made, if a merge was killed."""
    with contextlib.suppress(JobError, OSError):
        worktrees.remove(scratch, even_with=True)
    shutil.rmtree(scratch.path, ignore_errors=True)
    Git(scratch.repository).ask("worktree", "remove", "--force", "--force", scratch.path)


def saved(job: Job, tree: Tree, is_trusted: bool) -> Tree:
    """Commit whatever the job, or its user, has left uncommitted in its worktree."""
    if not os.path.isdir(tree.path):
        main = Git(tree.repository)
        head = main.tip(tree.branch) or main.commit_of(tree.head or tree.branch)
        if not head:
            raise JobError(f"Its worktree and its branch {tree.branch} are both gone.")
        return replace(tree, head=head, diff=Diff(*changes.measure(main, tree.base, head), False))
    with job_db.reading() as jobs:
        recipe = jobs.recipe(job.id)
    return workplace.commit(job, tree, recipe.command if recipe else [], is_trusted)


def _combine(git: Git, job: Job, tree: Tree, tip: str) -> list[str]:
    """Put the job's work on the tip, in the scratch worktree. Returns the files in conflict."""
    head, author = tree.head or tree.base, git.as_author
    try:
        if git.contains(tip, tree.base):
            # A fast-forward over a merge would make the job's branch the first parent of the user's own history.
            way = "--no-ff" if git("rev-list", "-1", "--merges", f"{tip}..{head}") else "--ff"
            author(
                "merge",
                "--quiet",
                way,
                "--no-squash",
                "--commit",
                "--no-edit",
                "-m",
                briefs.merge_message(job.name or job.id),
                head,
            )
        else:
            # What the job started from has been rewritten or discarded, and must not come back with it.
            own = author(
                "commit-tree", "--no-gpg-sign", "-p", tree.base, "-m", job.name or job.id, f"{head}^{{tree}}"
            )
            author("cherry-pick", "--keep-redundant-commits", own)
    except GitError:
        if not (conflicts := git.names("diff", "-z", "--name-only", "--diff-filter=U")):
            raise
        return conflicts
    return []


def _advance(main: Git, target: str, tip: str, merged: str) -> bool:
    """Returns False if the branch has moved on meanwhile. git finishes this even if paced is killed."""
    entries = [each.split("\n") for each in main("worktree", "list", "--porcelain").split("\n\n")]
    folders = [each[0].removeprefix("worktree ") for each in entries if f"branch refs/heads/{target}" in each]
    try:
        if folders and os.path.isdir(folders[0]):
            words = (
                "merge",
                "--quiet",
                "--ff-only",
                "--no-squash",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                merged,
            )
            Git(folders[0], env={"GIT_REFLOG_ACTION": "paced merge"})(*words, apart=True)
        else:  # unlike update-ref, this refuses a branch that is being rebased
            main(
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                ".",
                f"{merged}:refs/heads/{target}",
                apart=True,
            )
    except GitError as error:
        if main.tip(target) != tip:
            return False
        if in_the_way := [each.strip() for each in str(error).splitlines() if each.startswith("\t")]:
            raise JobError(
                f"It changes {', '.join(in_the_way)}, which you have not committed. "
                "Commit that, or `git stash -u`, and merge again."
            ) from None
        raise
    return True


def _put_away(tree: Tree) -> str | None:
    """Remove the worktree and the branch of a job that is over. Returns what was kept, and why."""
    try:
        if kept := worktrees.remove(tree):
            return f"{kept}."
        worktrees.drop_branch(tree, tree.head or tree.base)
    except (JobError, OSError) as error:
        return f"Its worktree is left as it is: {error}"
    return None


def discard(job: Job) -> tuple[Job, str | None]:
    """Drop a job's work. It is committed first, so that its last commit can bring all of it back."""
    with backlog.holding(job) as job:
        tree = job.tree
        if tree and tree.made and not job.result.fate:
            tree = saved(job, tree, is_trusted=bool(job.orders.verify))
        with records.changing() as change:
            job = change.apply(change.get(job.id), ev.Discarded(tree))
        return job, _put_away(tree) if tree and tree.made else None
