"""Tells a job's own changes from the rest of its worktree, and measures and commits them.

Copying files in, setting up and verifying leave files that are no part of the job's work. paced notes these
by-products, and neither commits them nor keeps a worktree for their sake, unless the job has changed them since.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from paced.core.jobs.record import Diff, JobError, Tree
from paced.jobs.git import Git
from paced.store import files
from paced.store.job_recipe import decode, encode

GITLINK = "160000"
_CACHES = ("__pycache__", "node_modules", ".DS_Store")
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")

Signature = tuple[int, int]


class Notes(Struct):
    """What paced knows of one checkout. It is kept beside that checkout's index, and goes with it."""

    by_products: dict[str, Signature] = {}
    branches: list[str] = []  # the repository's, when the worktree was made. They are not the job's
    conflicts: list[str] = []  # the files that the job has to resolve
    is_furnished: bool = False
    is_set_up: bool = False
    is_untouched: bool = False  # it holds nothing that a model wrote and the user has not merged


def notes(git: Git) -> Notes:
    try:
        return decode(Path(git.own_folder, "paced.json").read_bytes(), Notes)
    except (OSError, ValueError):  # an earlier release made it, and the job has worked in it
        return Notes(is_furnished=True, is_set_up=True)


@contextlib.contextmanager
def noting(git: Git) -> Iterator[Notes]:
    yield (found := notes(git))
    files.replace(f"{git.own_folder}/paced.json", encode(found).encode(), durable=False)


def opened(tree: Tree, is_trusted: bool) -> Git:
    """Raises JobError unless the folder is still a worktree of the job's repository."""
    git = Git(tree.path, is_trusted)
    if not os.path.isfile(f"{tree.path}/.git") or git.common_folder != Git(tree.repository).common_folder:
        raise JobError(f"{tree.path} is no longer a worktree of {tree.repository}")
    return git


def submodules(git: Git) -> dict[str, str]:
    """The commit of each, by its path."""
    if not os.path.exists(f"{git.folder}/.gitmodules"):
        return {}
    entries = (
        each.partition("\t") for each in git.names("ls-files", "-z", "--stage") if each.startswith(GITLINK)
    )
    return {path: about.split()[1] for about, _, path in entries}


def inner(git: Git) -> dict[str, Git]:
    """The submodules that are checked out."""
    return {path: git.at(path) for path in submodules(git) if os.path.exists(f"{git.folder}/{path}/.git")}


def checkouts(git: Git) -> list[Git]:
    return [git, *(each for sub in inner(git).values() for each in checkouts(sub))]


def _signature(git: Git, name: str) -> Signature:
    """It changes when the file does, or when any file in the folder does. Caches do not count."""
    path = os.path.join(git.folder, name).rstrip("/")
    if _is_cache(path) or not os.path.lexists(path):
        return 0, 0
    if os.path.islink(path) or not os.path.isdir(path):
        return (found := os.lstat(path)).st_mtime_ns, found.st_size + 1
    latest_ns = count = 0
    for folder, folders, names in os.walk(path):
        folders[:] = [each for each in folders if not _is_cache(f"{folder}/{each}")]
        for each in names:
            latest_ns, count = max(latest_ns, os.lstat(f"{folder}/{each}").st_mtime_ns), count + 1
    return latest_ns, count


def _is_cache(path: str) -> bool:
    return os.path.basename(path) in _CACHES or os.path.exists(f"{path}/CACHEDIR.TAG")


def own(git: Git, with_ignored: bool = False) -> list[str]:
    """The paths at which the job has left this checkout different from its last commit."""
    known, found = notes(git).by_products, []
    for entry in git.names(*_STATUS, *["--ignored=matching"] * with_ignored):
        code, name = entry[:2], entry[3:]
        is_junk = code in ("??", "!!") and any(part in _CACHES for part in name.split("/"))
        if code[0] not in " ?!" or not (is_junk or (name in known and known[name] == _signature(git, name))):
            found += [name] * (code != "!!" or _signature(git, name) != (0, 0))
    return found


@contextlib.contextmanager
def aside(git: Git | None) -> Iterator[None]:
    """What is written inside this is a by-product, except in a file that the job had changed before."""
    before = {each.folder: set(own(each, with_ignored=True)) for each in (checkouts(git) if git else ())}
    try:
        yield
    finally:
        for each in checkouts(git) if git else ():
            new = [name for name in own(each, with_ignored=True) if name not in before.get(each.folder, ())]
            with noting(each) as found:
                found.by_products |= {name: _signature(each, name) for name in new}


def _stage(git: Git, names: list[str]) -> list[str]:
    """Returns those that are left out: other repositories, and files that need a filter which may not run."""
    left = {name for name in names if name.endswith("/")}
    if git.barred_filters:
        answers = git.names("check-attr", "-z", "--stdin", "filter", stdin=names)
        left |= {
            name
            for name, value in zip(answers[::3], answers[2::3], strict=True)
            if value in git.barred_filters
        }
    staged = [name for name in names if name not in left]
    git.names("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=staged)
    return sorted(left)


def stage(git: Git) -> None:
    _stage(git, own(git))


def is_merging(git: Git) -> bool:
    return os.path.exists(f"{git.own_folder}/MERGE_HEAD")


def commit(git: Git, message: str, branch: str) -> bool:
    """Commit the job's changes, in submodules too. Returns whether any had to be left out."""
    is_partial = False
    for sub in inner(git).values():
        before = sub.commit_of("HEAD")
        is_partial |= commit(sub, message, branch)
        if sub.commit_of("HEAD") != before or not sub(
            "branch", "--all", "--contains", "HEAD", "--format=%(refname)"
        ).count("refs/"):
            sub("update-ref", f"refs/heads/{branch}", "HEAD")  # or the commit would go with the worktree
    if names := own(git):
        is_partial |= bool(_stage(git, names))
    if is_merging(git) or (names and git.ask("diff-index", "--cached", "--quiet", "HEAD") is None):
        # Nobody is there to unlock a signing key.
        git.as_author("commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--file=-", stdin=message)
    return is_partial


def snapshot(git: Git) -> str:
    """A commit of the job's work as it stands. The checkout's files, index and branch are left as they are."""
    head = git("rev-parse", "HEAD")
    links = {path: new for path, sub in inner(git).items() if (new := snapshot(sub)) != sub.commit_of("HEAD")}
    if not ((names := own(git)) or links):
        return head
    with tempfile.TemporaryDirectory() as folder:
        copy = git.with_env(GIT_INDEX_FILE=shutil.copy2(f"{git.own_folder}/index", folder))
        copy.names(
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
            stdin=(each for each in names if not each.endswith("/")),
        )
        for path, new in links.items():
            copy("update-index", "--cacheinfo", GITLINK, new, path)
        return git.as_author(
            "commit-tree", "--no-gpg-sign", "-p", head, "-m", "Uncommitted work", copy("write-tree")
        )


def measure(git: Git, base: str, to: str) -> tuple[int, int, int]:
    """The files that differ, and the lines added and removed."""
    subs, totals = inner(git), [0, 0, 0]
    for row in git.names(
        "diff", "--numstat", "-z", "--no-renames", "--no-textconv", "--ignore-submodules=none", base, to, "--"
    ):
        added, removed, path = row.split("\t", 2)
        counts = (1, int(added) if added.isdigit() else 0, int(removed) if removed.isdigit() else 0)
        ends = [git.ask("rev-parse", f"{each}:{path}") for each in (base, to)] if path in subs else [None]
        if all(ends) and all(subs[path].commit_of(str(each)) for each in ends):
            counts = measure(subs[path], *map(str, ends))
        totals = [so_far + more for so_far, more in zip(totals, counts, strict=True)]
    return totals[0], totals[1], totals[2]


def stranded(git: Git) -> list[str]:
    """The submodules that were never checked out, and in which something has been written all the same."""
    folders = {path: Path(git.folder, path) for path in submodules(git)}
    return [
        path
        for path, each in folders.items()
        if each.is_dir() and not (each / ".git").exists() and any(each.iterdir())
    ]


def surveyed(tree: Tree, git: Git, is_committed: bool = False) -> Tree:
    """The worktree's record, with the branch that it is really on and all that the job has changed."""
    head = git("rev-parse", "HEAD")
    work, hidden = head if is_committed else snapshot(git), stranded(git)
    count, added, removed = measure(git, tree.base, work)
    diff = Diff(count + len(hidden), added, removed, work != head or bool(hidden))
    return replace(tree, branch=git.branch() or tree.branch, head=head, diff=diff)


def unsaved(git: Git) -> list[str]:
    """What would be lost if the worktree were removed. Ignored files count: they may be all that was asked for."""
    found = []
    for each in checkouts(git):
        inside = os.path.relpath(each.folder, git.folder)
        found += [
            os.path.normpath(f"{inside}/{name}") for name in (*own(each, with_ignored=True), *stranded(each))
        ]
        # A submodule that the job or its set-up has cloned keeps its commits in the worktree's own git folder.
        is_cloned = each is not git and each.common_folder.startswith(os.path.realpath(git.own_folder) + "/")
        if each("rev-list", "-1", "HEAD", "--not", "--remotes", "--tags", *["--branches"] * (not is_cloned)):
            found.append("commits that are on no branch" if each is git else f"commits in {inside}")
    return found
