"""What `add` and `doctor` warn of: a job that could not edit a file, and a machine that will stop the night."""

import contextlib
import os
import pwd
import re
import sys
from pathlib import Path

from paced.claude.arguments import Arguments, is_claude
from paced.install import service, settings, units
from paced.jobs import layers
from paced.words import jobs as job_text
from paced_client import paths

# macOS keeps a service out of these, whatever it has let the terminal into.
_GUARDED = (
    "Documents",
    "Desktop",
    "Downloads",
    "Library/Mobile Documents",
    "Library/CloudStorage",
    "/Volumes",
)
# The usual verify command of a project that has this file, with this in it
_TESTS = (
    ("package.json", r'"test"\s*:\s*"(?!echo \\"Error)', "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("uv.lock", r'name = "pytest"', "uv run pytest -q"),
    ("pyproject.toml", "pytest", "pytest -q"),
    ("pytest.ini", "", "pytest -q"),
    ("conftest.py", "", "pytest -q"),
    ("tests/conftest.py", "", "pytest -q"),
    ("Makefile", r"(?m)^test *:", "make test"),
    ("justfile", r"(?m)^test\b.*:", "just test"),
    ("gradlew", "", "./gradlew test"),
    ("pom.xml", "", "mvn -q test"),
    ("mix.exs", "", "mix test"),
)
_WRITING_MODES = ("acceptEdits", "auto", "bypassPermissions")
_WRITING_TOOLS = ("Edit", "Write")


def may_edit(command: list[str]) -> bool:
    """Whether its mode or its rules let it change a file with nobody there to ask. A script is not judged."""
    if not is_claude(command[0]):
        return True
    arguments = Arguments.read(command[1:])
    in_force = layers.in_force(arguments, layers.given(arguments)[0])

    def rules(key: str, *options: str) -> list[str]:
        given = (value.replace(",", " ").split() for option in options for value in arguments.values(option))
        kept = (settings.table(data, "permissions").get(key) for _, data in in_force)
        return [str(rule) for each in (*given, *kept) if isinstance(each, list) for rule in each]

    if set(_WRITING_TOOLS) <= set(rules("deny", "--disallowedTools", "--disallowed-tools")):
        return False
    mode = (
        arguments.values("--permission-mode") or layers.setting(in_force, "permissions", "defaultMode")[:1]
    )[-1]
    if mode in _WRITING_MODES or arguments.has("--dangerously-skip-permissions", "--permission-prompt-tool"):
        return True
    allowed = rules("allow", "--allowedTools", "--allowed-tools")
    return mode != "plan" and any(rule.partition("(")[0] in _WRITING_TOOLS for rule in allowed)


def usual_verify(folder: str) -> str | None:
    """The command that tests this project, if it plainly has one."""
    for name, sign, command in _TESTS:
        with contextlib.suppress(OSError):
            if re.search(sign, Path(folder, name).read_text(errors="replace")):
                others = (each for each in ("pnpm-lock.yaml", "yarn.lock") if Path(folder, each).exists())
                return command.replace("npm", next(others, "npm")[:4], 1)
    return (
        "pytest -q"
        if any(Path(folder).glob("test*/test_*.py")) or any(Path(folder).glob("test_*.py"))
        else None
    )


def for_the_night(folders: list[str], with_the_machine: bool = True) -> list[tuple[str, str]]:
    """What would stop jobs in these folders on this machine, each with its cure."""
    manager = service.owner(units.RUNNER) if with_the_machine or sys.platform == "darwin" else None
    roots = (
        [Path(paths.user_home(), each) for each in _GUARDED] if isinstance(manager, service.Launchd) else []
    )
    guarded = (root for root in roots if any(Path(each).is_relative_to(root) for each in folders))
    found = [(job_text.guarded(str(each)), job_text.grant_access(sys.executable)) for each in guarded]
    if not with_the_machine:
        return found
    if manager is None:
        found.append(job_text.NO_SERVICE)
    elif isinstance(manager, service.Launchd):
        found.append(job_text.LAUNCHD_LOGOUT)
    elif not _lingers():
        found.append(job_text.NO_LINGER)
    return found + [job_text.WSL] * _is_wsl()


def _is_wsl() -> bool:
    return "WSL_DISTRO_NAME" in os.environ or "microsoft" in os.uname().release.lower()


def _lingers() -> bool:
    """Whether systemd keeps this user's services running through a logout."""
    return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")
