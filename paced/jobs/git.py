"""Runs git for paced itself. It runs no hook, and nothing else that a job could have written."""

import functools
import os
import re
import subprocess
from collections.abc import Iterable

from paced.core.jobs.record import JobError
from paced.jobs import variables

TIMEOUT_S = 600
_SETTINGS = (
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false",
    "submodule.recurse=false", "rerere.enabled=false", "color.ui=false",
)  # fmt: skip
_INSTALLED_FILTER = r"""["']?(?:/[^"']*/)?git-(?:lfs|crypt)\b"""
_IDENTITY = {f"GIT_{who}_{part}": "paced" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class GitError(JobError):
    pass


class Git:
    """git in one folder. A filter may be a script of the project's, so most run only if it `is_trusted`."""

    def __init__(self, folder: str, is_trusted: bool = True, env: dict[str, str] | None = None) -> None:
        self.folder, self.is_trusted, self._env = folder, is_trusted, env or {}

    def at(self, *inside: str) -> "Git":
        return Git(os.path.join(self.folder, *inside), self.is_trusted)

    def with_env(self, **env: str) -> "Git":
        return Git(self.folder, self.is_trusted, self._env | env)

    def __call__(self, *words: str, stdin: str = "", apart: bool = False) -> str:
        """What it prints. With `apart`, no signal for this process's group reaches it. Raises GitError."""
        off = [
            f"filter.{name}.{part}"
            for name in self.barred_filters
            for part in ("clean=", "smudge=", "process=")
        ]
        off += [f"filter.{name}.required=false" for name in self.barred_filters]
        return self._run(words, off, stdin, apart)

    def _run(self, words: tuple[str, ...], settings: list[str], stdin: str = "", apart: bool = False) -> str:
        options = [word for each in (*_SETTINGS, *settings) for word in ("-c", each)]
        try:
            done = subprocess.run(
                ["git", *options, "-C", self.folder, *words],
                env=environment() | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"} | self._env,
                input=os.fsencode(stdin),
                capture_output=True,
                timeout=TIMEOUT_S,
                start_new_session=apart,
            )
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git could not be run: {error}") from None
        if done.returncode:
            said = (
                os.fsdecode(done.stderr or done.stdout)
                .strip()
                .removeprefix("fatal: ")
                .removeprefix("error: ")
            )
            raise GitError(f"`git {words[0]}` failed: {said}")
        return os.fsdecode(done.stdout).rstrip("\n")

    def ask(self, *words: str) -> str | None:
        """For a question, which git answers in the negative by failing."""
        try:
            return self._run(words, [])
        except GitError:
            return None

    def names(self, *words: str, stdin: Iterable[str] = ()) -> list[str]:
        """For a command that is given `-z`."""
        return self(*words, stdin="".join(f"{each}\0" for each in stdin)).split("\0")[:-1]

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def tip(self, branch: str | None) -> str | None:
        return self.commit_of(f"refs/heads/{branch}") if branch else None

    def branch(self) -> str | None:
        return (self.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/") or None

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    @functools.cached_property
    def own_folder(self) -> str:
        """Where git keeps this checkout's index and HEAD."""
        return self._run(("rev-parse", "--absolute-git-dir"), [])

    @functools.cached_property
    def common_folder(self) -> str:
        return os.path.realpath(os.path.join(self.folder, self._run(("rev-parse", "--git-common-dir"), [])))

    @functools.cached_property
    def barred_filters(self) -> set[str]:
        found = (
            None
            if self.is_trusted
            else self.ask("config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$")
        )
        entries = (each.partition("\n") for each in (found or "").split("\0")[:-1])
        return {
            key[7:].rpartition(".")[0] for key, _, line in entries if not re.match(_INSTALLED_FILTER, line)
        }

    @functools.cached_property
    def as_author(self) -> "Git":
        """The same, with a name to commit under if the user has set none."""
        return self if self.ask("var", "GIT_COMMITTER_IDENT") else self.with_env(**_IDENTITY)


def environment() -> dict[str, str]:
    mark = {name: value for name, value in os.environ.items() if name == variables.OWNER}
    return variables.with_absolute_path(variables.lasting()) | mark
