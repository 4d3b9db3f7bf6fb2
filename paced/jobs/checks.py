"""Runs a job's set-up and verify commands, in its own folder or on a merge that is being tried."""

import math
import os

from paced.core.jobs.record import Orders, Tree, Why
from paced.jobs import changes, worktrees
from paced.jobs.command import Commands, OverdueError
from paced.jobs.git import Git
from paced.words import jobs as job_text

OUTPUT_LINES, OUTPUT_CHARS, LINE_CHARS = 100, 8000, 500


class Checks:
    """Each method returns the failure, if there is one."""

    def __init__(
        self, commands: Commands, env: dict[str, str], folder: str, tree: Tree | None, git: Git | None
    ) -> None:
        self._commands, self._env, self._folder, self._tree, self._git = commands, env, folder, tree, git

    def set_up(self, orders: Orders) -> Why | None:
        if orders.setup and not (self._git and changes.notes(self._git).is_set_up):
            with changes.aside(self._git):
                if code := self._shell("Setting up", orders.setup):
                    detail = f"its set-up command exited with {code}"
                    return Why("setup", detail, self._output(), cure=("--setup", ""))
            if self._git:
                with changes.noting(self._git) as notes:
                    notes.is_set_up = True
        return None

    def verify(self, line: str, limit_s: float = math.inf, with_hook: bool = True) -> Why | None:
        """The project's pre-commit hook comes first, since paced's own commit runs no hook. Each has `limit_s`."""
        hook = f"{worktrees.hooks_folder(self._tree)}/pre-commit" if self._tree and with_hook else ""
        with changes.aside(self._git):
            what: str | None = "the pre-commit hook"
            try:
                if self._git and os.access(hook, os.X_OK) and self._hook(hook, self._git, limit_s):
                    return Why("unverified", what, self._output())
                what = None
                return (
                    Why("unverified", what, self._output())
                    if self._shell("Verifying", line, limit_s)
                    else None
                )
            except OverdueError:
                output, hung = self._output(), job_text.hung(limit_s)
                self._commands.log.say(hung)
                return Why("unverified", what, f"{output}\n({hung})".lstrip("\n"))

    def _hook(self, hook: str, git: Git, limit_s: float) -> int:
        # A hook that reformats files fails the first time, and passes once they have been staged again.
        for _ in range(2):
            changes.stage(git)
            self._commands.log.say("Running the pre-commit hook.")
            code = self._commands.run(
                ["/bin/sh", "-c", '"$0"', hook], self._environment(), git.folder, limit_s=limit_s
            )
            if not code or git.ask("diff-files", "--quiet") is not None:
                break
        return code

    def _shell(self, doing: str, line: str, limit_s: float = math.inf) -> int:
        self._commands.log.say(f"{doing}: {line}")
        # People write these lines at a bash or zsh prompt, and Debian's sh has no `source`.
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        code = self._commands.run([shell, "-c", line], self._environment(), self._folder, limit_s=limit_s)
        if code:
            self._commands.log.say(f"That exited with {code}.")
        return code

    def _environment(self) -> dict[str, str]:
        """A path into the user's checkout, as in PYTHONPATH, would have the user's code tested and not the job's."""
        if not (tree := self._tree):
            return self._env

        def moved(path: str) -> str:
            there = tree.path + path[len(tree.repository) :]
            return there if f"{path}/".startswith(f"{tree.repository}/") and os.path.exists(there) else path

        paths = {
            name: value
            for name, value in self._env.items()
            if name != "HOME" and not name.startswith("PACED_")
        }
        return self._env | {
            name: os.pathsep.join(map(moved, value.split(os.pathsep))) for name, value in paths.items()
        }

    def _output(self) -> str:
        lines = [line[:LINE_CHARS].rstrip() for line in self._commands.log.recent()]
        return "\n".join(lines[-OUTPUT_LINES:])[-OUTPUT_CHARS:].strip("\n")
