"""The user's own checkout, as it is when a job is added."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from paced.core.jobs.record import JobError, Tree
from paced.jobs.git import Git, GitError
from paced_client import paths

SLUG_CHARS = 24


@dataclass(frozen=True)
class Origin:
    repository: str
    main_checkout: str  # another folder, if the user works in a worktree of their own
    inside: str
    commit: str | None
    branch: str | None

    def tree(self) -> Tree:
        """Its path and its branch are yet to be `named`."""
        assert self.commit
        prefix = (
            "paced-" if Git(self.repository).tip("paced") else "paced/"
        )  # git cannot have both paced and paced/x
        return Tree(
            repository=self.repository,
            path="",
            branch=prefix,
            inside=self.inside,
            target=self.branch,
            base=self.commit,
        )

    def obstacle(self, program: str, is_asked_for: bool) -> str | None:
        """Why a job could not work in a worktree as it would in the user's folder, if that is so."""
        git = Git(os.path.join(self.repository, self.inside))
        if not self.commit:
            return f"a worktree starts from the last commit, and {self.repository} has none yet"
        if os.sep in program and not os.path.isabs(program) and not git("ls-tree", "HEAD", "--", program):
            return f"{program} is not committed, so a worktree lacks it. Commit it, or give its full path"
        if self.inside and not is_asked_for and not git("ls-tree", "HEAD"):
            return "nothing in this folder is committed"
        return None

    def uncommitted(self) -> list[str]:
        """The files whose changes a worktree would lack."""
        git = Git(self.repository, env={"GIT_OPTIONAL_LOCKS": "0"})
        found = (each[3:] for each in git.names("status", "--porcelain", "-z", "--no-renames", "-unormal"))
        return [each for each in found if not is_claudes(each)]


def find(folder: str) -> Origin | None:
    """None outside a git repository. Raises JobError if git refuses the one that is there."""
    if not any(os.path.lexists(each / ".git") for each in (Path(folder), *Path(folder).parents)):
        return None
    git = Git(folder)
    try:
        top, common = git("rev-parse", "--show-toplevel"), git.common_folder
    except GitError as error:
        if re.search("not a git repository|must be run in a work tree|could not be run", str(error)):
            return None
        raise JobError(str(error)) from None
    inside = os.path.relpath(os.path.realpath(folder), top)
    main_checkout = os.path.dirname(common) if os.path.basename(common) == ".git" else top
    return Origin(top, main_checkout, "" if inside == "." else inside, git.commit_of("HEAD"), git.branch())


def is_claudes(path: str) -> bool:
    """Whether this is one of Claude Code's own files. A worktree gets those even if they are not committed."""
    return bool(re.search(r"(^|/)(\.claude/|\.mcp\.json$|CLAUDE(\.local)?\.md$)", path))


def folder_of_trees() -> str:
    # Not in PACED_HOME, which a user may delete without expecting to lose work.
    return os.path.join(paths.user_home(), ".local/share/paced-worktrees")


def named(like: Tree, job_id: str, name: str) -> Tree:
    """A worktree that is yet to be made for this job, from the same place as that one."""
    slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:SLUG_CHARS].strip("-")
    prefix = "paced-" if like.branch.startswith("paced-") else "paced/"
    path = os.path.join(folder_of_trees(), f"{os.path.basename(like.repository)}-{job_id}")
    branch = prefix + "-".join(filter(None, [slug, job_id]))
    return replace(like, path=path, branch=branch, made=False, head=None, diff=None, is_behind=False)
