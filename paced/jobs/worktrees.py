"""Makes a job's worktree as fit to work in as the user's own checkout, and removes it. No work is ever deleted."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from paced.claude.arguments import Arguments
from paced.core.jobs.record import JobError, Tree
from paced.install import settings
from paced.jobs import changes, layers, origin
from paced.jobs.git import TIMEOUT_S, Git, GitError
from paced.store import files, job_db

_CLAUDES = (".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md")


def tip(tree: Tree) -> str:
    """Of the branch that the job came from."""
    return Git(tree.repository).tip(tree.target) or tree.base


def make(tree: Tree, sources: list[Tree], is_trusted: bool) -> Tree:
    """Check it out from its branch's tip or, with `sources`, from the work of the jobs that it follows."""
    starts = [_saved(each) for each in sources] or [tip(tree)]
    git = check_out(tree, starts[0], is_trusted or not sources)
    for other in starts[1:]:
        try:
            git.as_author("merge", "--ff", "--no-edit", "--no-gpg-sign", other)
        except GitError:
            git.ask("merge", "--abort")
            raise JobError("the work of the jobs that it follows conflicts. Merge those first") from None
    with changes.noting(git) as notes:
        notes.is_untouched = not sources
    base = git("rev-parse", "HEAD") if starts[1:] else starts[0]
    return replace(tree, base=base, head=base, made=True, diff=None)


def _saved(tree: Tree) -> str:
    """A commit with all of another job's work."""
    if os.path.isdir(tree.path):
        return changes.snapshot(changes.opened(tree, is_trusted=False))
    return Git(tree.repository).tip(tree.branch) or tree.head or tree.base


def unlock(tree: Tree) -> None:
    """Remove the lock files that a killed git has left. Call this only when the job has no process."""
    if os.path.isfile(f"{tree.path}/.git"):
        with contextlib.suppress(JobError):
            git = changes.opened(tree, is_trusted=False)
            for path in (
                *Path(git.own_folder).glob("*.lock"),
                Path(git.common_folder, f"refs/heads/{tree.branch}.lock"),
            ):
                path.unlink(missing_ok=True)


def restore(tree: Tree, is_trusted: bool) -> Git:
    """If the user has removed the worktree, check it out again: from its branch, or else from its last commit."""
    if os.path.exists(tree.path):
        return changes.opened(tree, is_trusted)
    remove(tree)  # or git would take its branch to be checked out there still
    return check_out(tree, _saved(tree), is_trusted)


def check_out(tree: Tree, start: str, is_trusted: bool, on_a_branch: bool = True) -> Git:
    """Like `claude --worktree`, this runs no hook. A worktree that is there already keeps its uncommitted files."""
    main, git = Git(tree.repository), Git(tree.path, is_trusted)
    where = ["-B", tree.branch] if on_a_branch else ["--detach"]
    if (
        os.path.isfile(f"{tree.path}/.git")
        and git.ask("rev-parse", "--git-dir")
        and os.path.exists(f"{git.own_folder}/index")
    ):
        changes.opened(tree, is_trusted)("checkout", "--quiet", *where, start)
        with changes.noting(git) as notes:
            notes.is_set_up = notes.is_untouched = False
        return git
    if os.path.exists(tree.path):  # a checkout that was interrupted, in which no job has run
        shutil.rmtree(tree.path)
    branches = [each for each in _branches(main) if each != tree.branch]
    _add(main, tree.path, where, start)
    git = Git(tree.path, is_trusted)
    with changes.noting(git) as notes:
        notes.branches, notes.is_furnished, notes.is_set_up = branches, False, False
    git("reset", "--quiet", "--hard")
    return git


def _branches(git: Git) -> list[str]:
    return git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines()


def _add(repository: Git, path: str, where: list[str], start: str) -> None:
    # git fails if it reads the list of worktrees while another is half added. Checking files out needs no lock.
    with job_db.claim("worktrees", TIMEOUT_S) or contextlib.nullcontext():
        repository("worktree", "add", "--quiet", "-f", "-f", "--no-checkout", *where, path, start)


def furnish(tree: Tree, git: Git) -> None:
    """Bring in submodules, the files that `.worktreeinclude` names, and Claude Code's own uncommitted files."""
    main = Git(tree.repository, env={"GIT_OPTIONAL_LOCKS": "0"})
    _add_submodules(main, git)
    if changes.notes(git).is_furnished:
        return
    copies, links, memory = (
        [*_included(main), *_claudes(main, tree.inside)],
        _linked(tree),
        _outer_memory(tree),
    )
    with changes.aside(git if copies or links or memory else None):
        for name in links:
            if os.path.isdir(f"{tree.repository}/{name}") and not os.path.lexists(f"{tree.path}/{name}"):
                files.replace_link(Path(tree.path, name), Path(tree.repository, name))
        for name in copies:
            source, copy = Path(tree.repository, name), Path(tree.path, name)
            if source.is_file() and copy.resolve().is_relative_to(os.path.realpath(tree.path)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy)
        if memory:
            with Path(tree.path, "CLAUDE.local.md").open("ab") as file:
                file.write(memory)
    with changes.noting(git) as notes:
        notes.is_furnished = True


def _add_submodules(main: Git, git: Git) -> None:
    """Each becomes a worktree of the user's own copy. That needs no network, and its commits outlast the job."""
    for path, commit in changes.submodules(git).items():
        theirs, ours = main.at(path), git.at(path)
        if not os.path.exists(f"{theirs.folder}/.git"):
            continue
        if not os.path.exists(f"{ours.folder}/.git"):
            if not theirs.commit_of(commit):
                raise JobError(
                    f"the submodule {path} lacks commit {commit[:8]}; `git submodule update` fetches it"
                )
            _add(theirs, ours.folder, ["--detach"], commit)
        if not os.path.exists(f"{ours.own_folder}/index"):
            ours("reset", "--quiet", "--hard")
        _add_submodules(theirs, ours)


def move_submodules(git: Git) -> None:
    """After a merge, check out the commits that it has brought."""
    commits = changes.submodules(git)
    for path, sub in changes.inner(git).items():
        if sub.ask("checkout", "--quiet", "--detach", commits[path]) is not None:
            move_submodules(sub)


def _included(main: Git) -> list[str]:
    """The ignored files that `.worktreeinclude` names."""
    if not os.path.isfile(listed := f"{main.folder}/.worktreeinclude"):
        return []
    named = main.names("ls-files", "-z", "--others", "--ignored", f"--exclude-from={listed}")
    with contextlib.suppress(GitError):  # it fails if none of them is ignored
        return main.names("check-ignore", "-z", "--stdin", stdin=named)
    return []


def _claudes(main: Git, inside: str) -> list[str]:
    """Without its uncommitted settings, a job would run free of the project's rules and hooks."""
    places = [os.path.join(folder, name) for folder in {"", inside} for name in _CLAUDES]
    places = [f":(literal){each}" for each in places if os.path.exists(f"{main.folder}/{each}")]
    found = (
        main.names("ls-files", "-z", "--others", "--exclude=.claude/worktrees", "--", *places)
        if places
        else []
    )
    rules = [each for each in places if each.endswith(".claude")]
    changed = main.names("diff-index", "-z", "--name-only", "HEAD", "--", *rules) if rules else []
    # Claude Code reads the repository's own local settings from the user's checkout.
    wanted = [each for each in found if each != ".claude/settings.local.json" and origin.is_claudes(each)]
    return wanted + [each for each in changed if re.search(r"(^|/)settings\.json$", each)]


def _linked(tree: Tree) -> list[str]:
    """The folders that Claude Code's `worktree.symlinkDirectories` shares with the user's checkout."""
    with contextlib.chdir(tree.repository):
        in_force = layers.in_force(Arguments(()), {})
    lists = (settings.table(data, "worktree").get("symlinkDirectories") for _, data in in_force)
    names = (str(name) for each in lists if isinstance(each, list) for name in each)
    return [name for name in names if not os.path.isabs(name) and ".." not in Path(name).parts]


def _outer_memory(tree: Tree) -> bytes:
    """The instructions in the folders above the repository, which are not above the worktree."""
    folders = [
        each for each in reversed(Path(tree.repository).parents) if each not in Path(tree.path).parents
    ]
    found = [each / name for each in folders for name in ("CLAUDE.md", "CLAUDE.local.md")]
    return b"".join(b"\n" + each.read_bytes() for each in found if each.is_file())


def hooks_folder(tree: Tree) -> str:
    """The hooks of the user's own checkout, which are there even if they are ignored, and which no job has changed."""
    main = Git(tree.repository)
    # The last of these is paced's own setting.
    found = (main.ask("config", "--type=path", "--get-all", "core.hooksPath") or "").splitlines()[:-1]
    return os.path.join(tree.repository, found[-1] if found else f"{main.common_folder}/hooks")


def with_hooks(tree: Tree, git: Git, env: dict[str, str]) -> dict[str, str]:
    """An environment in which git runs those hooks in this worktree, and in no other repository."""
    setting = f"{git.own_folder}/paced.config"
    git("config", "--file", setting, "core.hooksPath", hooks_folder(tree))
    count = int(env.get("GIT_CONFIG_COUNT") or 0)
    here = re.sub(r"[][*?\\]", r"\\\g<0>", git.own_folder)
    pair = {f"GIT_CONFIG_KEY_{count}": f"includeIf.gitdir:{here}.path", f"GIT_CONFIG_VALUE_{count}": setting}
    return env | pair | {"GIT_CONFIG_COUNT": str(count + 1)}


def place(tree: Tree) -> str:
    """The worktree's counterpart of the job's folder."""
    found = Path(tree.path, tree.inside)
    found.mkdir(parents=True, exist_ok=True)  # git leaves out a folder with no tracked file
    return str(found)


def catch_up(tree: Tree, git: Git) -> Tree:
    """Merge the target's tip into the worktree, and leave any conflicts for the job to resolve."""
    newest = tip(tree)
    if not changes.is_merging(git) and not git.contains("HEAD", newest):
        spoilt = set(changes.notes(git).by_products) & set(
            git.names("diff", "-z", "--name-only", f"HEAD...{newest}", "--")
        )
        for name in spoilt - set(changes.own(git)):  # a by-product must not stand in the merge's way
            if git.ask("--literal-pathspecs", "checkout", "HEAD", "--", name) is None:
                Path(git.folder, name).unlink(missing_ok=True)
        try:
            git.as_author("merge", "--no-commit", "--no-ff", "--no-autostash", newest)
        except GitError:
            if not changes.is_merging(git):
                raise
    if changes.is_merging(git):
        newest = git("rev-parse", "MERGE_HEAD")
        with changes.noting(git) as notes:
            unmerged = git.names("diff", "-z", "--name-only", "--diff-filter=U")
            notes.conflicts, notes.is_set_up = unmerged or notes.conflicts, False
        move_submodules(git)
    return replace(tree, base=newest)


def unresolved(git: Git) -> list[str]:
    paths = (Path(git.folder, name) for name in changes.notes(git).conflicts)
    marked = (
        each for each in paths if each.is_file() and re.search(rb"(?m)^(<{7}|>{7}) ", each.read_bytes())
    )
    return [str(each.relative_to(git.folder)) for each in marked]


def own_branch(tree: Tree, git: Git) -> str:
    """Put the worktree on the branch that has the job's work. The model may have made, renamed or left branches."""
    theirs, current = {tree.target, *changes.notes(git).branches}, git.branch()
    if git.commit_of("HEAD") == tree.base:
        visited = set((git.ask("reflog", "--format=%H", "HEAD") or "").split()) - {tree.base}
        made = (each for each in _branches(git) if each not in theirs) if visited else ()
        if left := next(
            (each for each in made if git.tip(each) in visited and git.contains(each, tree.base)), None
        ):
            current = left if git.ask("checkout", "--quiet", left, "--") is not None else current
    if current is None or current in theirs:  # paced commits to no branch of the user's
        current = tree.branch if tree.branch not in theirs else f"paced-{os.path.basename(tree.path)[-8:]}"
        git("update-ref", f"refs/heads/{current}", "HEAD")
        git("symbolic-ref", "HEAD", f"refs/heads/{current}")
    elif (
        current != tree.branch
        and tree.branch not in theirs
        and (old := git.tip(tree.branch))
        and git.contains("HEAD", old)
    ):
        git.ask("branch", "-D", tree.branch)
    return current


def remove(tree: Tree, even_with: bool = False) -> str | None:
    """Remove the worktree, unless that would lose something and not `even_with` that. Returns why it is kept."""
    if not os.path.exists(tree.path):
        Git(tree.repository).ask("worktree", "remove", "--force", tree.path)
        return None
    git = changes.opened(tree, is_trusted=False)
    if not even_with and (found := changes.unsaved(git)):
        shown = ", ".join(found[:3]) + ", …" * (len(found) > 3)
        return f"{tree.path} is kept, because no commit has all that is in it: {shown}"
    for each in reversed(changes.checkouts(git)):
        if os.path.exists(f"{each.own_folder}/commondir"):
            Git(each.common_folder)("worktree", "remove", "--force", "--force", each.folder)
    return None


def drop_branch(tree: Tree, if_within: str) -> bool:
    """Delete the job's branch, if that commit has all of it. Returns whether it has gone."""
    main = Git(tree.repository)
    if last := main.tip(tree.branch):
        return (
            tree.branch != tree.target
            and main.contains(if_within, last)
            and main.ask("branch", "-D", tree.branch) is not None
        )
    return True


def tidy(tree: Tree) -> str | None:
    """Remove the worktree and the branch if they hold nothing of the job's. Returns what was kept, and why."""
    try:
        if kept := remove(tree):
            return kept
        if not (drop_branch(tree, tree.base) or drop_branch(tree, tip(tree))):
            return f"Its commits are kept, on the branch {tree.branch}"
    except (JobError, OSError) as error:
        return f"Its worktree and branch are left as they are: {error}"
    return None
