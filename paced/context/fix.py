"""Writes levers to a project's settings, measures again, and enters both figures in the ledger."""

import functools
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from paced.context import ContextError, ledger, levers, probe, saving
from paced.context.ledger import Entry
from paced.context.levers import Lever
from paced.context.probe import Claude
from paced.context.saving import Saving
from paced.context.snapshot import Snapshot
from paced.context.trial import Trial
from paced.install import settings
from paced_client import paths


def settings_file(project: Path, scope: str) -> Path:
    if scope == "user":
        return Path(paths.claude_dir(), "settings.json")
    return project / ".claude" / ("settings.local.json" if scope == "local" else "settings.json")


def is_user_wide(path: Path) -> bool:
    """True also of the home folder's "project" settings, and of a link to them."""
    folders = (paths.claude_dir(), f"{paths.user_home()}/.claude")
    return os.path.realpath(path) in {os.path.realpath(f"{folder}/settings.json") for folder in folders}


def plan(path: Path, chosen: Sequence[Lever]) -> settings.Change:
    return settings.plan(path, _edit(chosen))


def keep_out_of_git(path: Path) -> Path | None:
    """Have git ignore local settings and their backups, which may hold secrets. Returns the file that says so."""

    def git(*arguments: str) -> bytes:
        command = ["git", "-C", str(path.parent.parent), *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30).stdout

    if not (
        shutil.which("git") and (exclude := git("rev-parse", "--git-path", "info/exclude").rstrip(b"\n"))
    ):
        return None
    names = [f".claude/{path.name}{ending}" for ending in ("", ".paced-0.bak")]
    if len(git("check-ignore", "--no-index", *names).splitlines()) == len(names):
        return None
    file = path.parent.parent / os.fsdecode(exclude)
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as rules:
            rules.write(f"\n**/.claude/{path.name}*\n")
    except OSError as error:
        raise ContextError(f"{file} cannot be written: {error.strerror}. Nothing was changed.") from error
    return file


def write(project: Path, path: Path, trial: Trial) -> settings.Change:
    ledger.prepare(project)
    return settings.apply(path, _edit(trial.levers))


async def confirm(claude: Claude, path: Path, trial: Trial) -> Entry:
    """Measure the settings as written. The change enters the ledger even if that fails."""
    after, found = None, saving.unknown("the measurement after the change was interrupted")
    try:
        after = await probe.measure(claude, like=trial.before)
        found = saving.compare(trial.before, after, levers.changes_of(trial.levers))
    except ContextError as error:
        found = saving.unknown(f"not measured after the change. {error}")
    finally:
        change = " ".join(lever.name for lever in trial.levers)
        file = os.fsencode(path).decode(errors="replace")
        entry = _enter(claude.project, change, file, trial.before, after, found)
    return entry


async def record(claude: Claude, note: str) -> Entry:
    """Enter a change made by hand, against the ledger's latest measurement."""
    entries, _ = ledger.read(claude.project)
    before = next((entry.after for entry in reversed(entries) if entry.after), None)
    after = await probe.measure(claude)
    found = saving.compare(before, after, saving.LISTINGS) if before else saving.unknown("the first entry")
    return _enter(claude.project, note, None, before, after, found)


def _edit(chosen: Sequence[Lever]) -> settings.Edit:
    return functools.partial(levers.merge, addition=levers.settings_of(chosen))


def _enter(
    project: Path,
    change: str,
    file: str | None,
    before: Snapshot | None,
    after: Snapshot | None,
    found: Saving,
) -> Entry:
    figures = msgspec.structs.asdict(found)
    entry = Entry(at=round(time.time()), change=change, file=file, before=before, after=after, **figures)
    ledger.add(project, entry)
    return entry
