"""A git worktree and branch for one job. Nothing here deletes work, committed or not."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paced.jobs import variables
from paced.store.job_record import JobError, Worktree
from paced.words.jobs import Diff
from paced_client import paths

GIT_TIMEOUT_S = 600
SLUG_CHARS = 24
_IDENTITY = {f"GIT_{who}_{part}": "paced" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


@dataclass(frozen=True)
class Origin:
    """The user's own checkout, when a job is added."""

    repository: str
    commit: str
    is_dirty: bool

    def worktree(self, job_id: str, name: str) -> Worktree:
        slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:SLUG_CHARS].strip("-")
        # Not in PACED_HOME, which a user may delete without expecting to lose work.
        path = Path(
            paths.user_home(), ".local/share/paced-worktrees", f"{Path(self.repository).name}-{job_id}"
        )
        return Worktree(self.repository, str(path), f"paced/{slug}-{job_id}".replace("/-", "/"), self.commit)


def origin(folder: str, program: str) -> Origin:
    """Raises JobError if the program could not run in a worktree as it would in this folder."""
    try:
        repository = _git(folder, "rev-parse", "--show-toplevel")
    except JobError as error:
        raise JobError(f"--worktree needs a git repository. {error}") from None
    if not (commit := _git(folder, "rev-list", "-1", "--ignore-missing", "HEAD", "--")):
        raise JobError(f"--worktree starts from the last commit, and {repository} has none yet.")
    is_relative = os.sep in program and not os.path.isabs(program)
    if is_relative and not _git(folder, "ls-tree", "HEAD", "--", program):
        raise JobError(
            f"{program} is not committed, so a worktree lacks it. Commit it, or give its full path."
        )
    # Claude Code takes only the repository's own settings.local.json into a worktree.
    local = [] if os.path.samefile(folder, repository) else [".claude/settings.local.json"]
    for name in (".claude/settings.json", *local):
        path = Path(folder, name)
        restricts = path.is_file() and re.search(rb'"(deny|ask|hooks|sandbox)"', path.read_bytes())
        if restricts and _git(folder, "status", "--porcelain", "--ignored", "--", name):
            raise JobError(
                f"{path} is not committed, so a job in a worktree would run without its rules. Commit it, "
                f"or move the rules to {repository}/.claude/settings.local.json."
            )
    return Origin(repository, commit, bool(_git(folder, "status", "--porcelain", "--untracked-files=no")))


def make(tree: Worktree, follows: Worktree | None) -> str:
    """Check it out, and return the commit that it starts from: the work of the job it follows, if any."""
    base = tree.base
    if follows and follows.made and follows.repository == tree.repository:
        base = _snapshot(follows) if os.path.isdir(follows.path) else follows.branch
        base = _git(tree.repository, "rev-parse", base)
    if os.path.exists(tree.path):  # an interrupted checkout, in which no job has run yet
        shutil.rmtree(tree.path)
    _check_out(tree, base)
    return base


def restore(tree: Worktree) -> None:
    """If the user has removed the worktree, check it out again: from its branch, or else from its base."""
    if not os.path.exists(tree.path):
        has_branch = _git(tree.repository, "branch", "--list", tree.branch)
        _check_out(tree, tree.branch if has_branch else tree.base)


def _check_out(tree: Worktree, start: str) -> None:
    _git(tree.repository, "worktree", "add", "-f", "-f", "--detach", tree.path, start)
    _git(tree.path, "checkout", "-q", "--no-track", "-B", tree.branch)


def place(tree: Worktree, folder: str) -> str:
    """The worktree's counterpart of a folder of the repository."""
    found = Path(tree.path, os.path.relpath(os.path.realpath(folder), tree.repository))
    found.mkdir(parents=True, exist_ok=True)  # git leaves out a folder with no tracked file
    return str(found)


def diff(tree: Worktree) -> Diff | None:
    """All that the job has changed, committed or not. None if that can no longer be told."""
    with contextlib.suppress(JobError, OSError):
        if os.path.isdir(tree.path):
            with _own_index(tree) as index:
                _git(tree.path, "add", "--all", "--intent-to-add", env=index)
                counts = _git(tree.path, "diff", "--numstat", tree.base, "--", env=index)
            uncommitted = bool(_git(tree.path, "status", "--porcelain", "--untracked-files=normal"))
        else:
            counts, uncommitted = (
                _git(tree.repository, "diff", "--numstat", tree.base, tree.branch, "--"),
                False,
            )
        rows = [row.split("\t") for row in counts.splitlines()]
        added, removed = (sum(int(row[side]) for row in rows if row[side].isdigit()) for side in (0, 1))
        return Diff(len(rows), added, removed, uncommitted)
    return None


def tidy(tree: Worktree) -> str | None:
    """Remove the worktree and the branch if they hold nothing of the job's. Returns what was kept, and why."""
    try:
        if os.path.isdir(tree.path):
            # Ignored files count: they may be all that the job was asked to make.
            if _git(tree.path, "status", "--porcelain", "--ignored", "--untracked-files=normal"):
                return f"{tree.path} has uncommitted files, and is kept."
            if _git(tree.path, "rev-list", "-1", "HEAD", "--not", "--branches"):
                return f"{tree.path} has commits that are on no branch, and is kept."
            _git(tree.repository, "worktree", "remove", tree.path)
        if _git(tree.repository, "rev-parse", tree.branch) != tree.base:
            return f"Its commits are kept, on the branch {tree.branch}."
        _git(tree.repository, "branch", "-D", tree.branch)
    except JobError as error:
        return f"Its worktree and branch are left as they are: {error}"
    return None


def _snapshot(tree: Worktree) -> str:
    """A commit of the worktree as it stands. Its files, index and branch are left as they are."""
    with _own_index(tree) as index:
        _git(tree.path, "add", "--all", env=index)
        files = _git(tree.path, "write-tree", env=index)
    if files == _git(tree.path, "rev-parse", "HEAD^{tree}"):
        return _git(tree.path, "rev-parse", "HEAD")
    message = f"Take up the uncommitted work of {tree.branch}"
    return _git(tree.path, "commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, files, env=_IDENTITY)


@contextlib.contextmanager
def _own_index(tree: Worktree) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy2(Path(tree.path, _git(tree.path, "rev-parse", "--git-path", "index")), folder)
        yield {"GIT_INDEX_FILE": str(copy)}


def _git(folder: str, *words: str, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *words],
            env=variables.for_the_runner() | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=GIT_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise JobError(f"git could not be run: {error}") from None
    if done.returncode:
        raise JobError(f"`git {words[0]}` failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")
