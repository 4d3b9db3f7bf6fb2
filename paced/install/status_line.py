"""Puts the bridge into the `statusLine` setting, and takes it out again."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from paced.install import layout, settings
from paced.install.settings import Change, Data, SettingsError

REFRESH_INTERVAL_S = 30
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/)")
_FLAG = re.compile(r"(?!--wr)[\w=-]+")  # or its value; no shell syntax, and no command to lose


@dataclass(frozen=True)
class Bridge:
    """A command that setup wrote, with any flags that the user has added."""

    launcher: str
    wrapped: str | None
    flags: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        wrap = [] if self.wrapped is None else ["--wrap", self.wrapped]
        return shlex.join([self.launcher, "bridge", *wrap, *self.flags])


def command(data: Data) -> str:
    found = settings.table(data, "statusLine").get("command")
    return found if isinstance(found, str) else ""


def bridge(data: Data) -> Bridge | None:
    try:
        words = shlex.split(command(data))
    except ValueError:
        return None
    wrapped = None
    if "--wrap" in words[2:-1]:
        at = words.index("--wrap", 2)
        wrapped, words = words[at + 1], words[:at] + words[at + 2 :]
    match words:
        case [launcher, "bridge", *flags] if launcher.endswith(f"/{layout.LAUNCHER}"):
            if all(map(_FLAG.fullmatch, flags)):
                return Bridge(_HOME.sub(lambda _: str(layout.user_home()), launcher), wrapped, tuple(flags))
    return None


def feeds_paced(data: Data) -> bool:
    """Also true of a command that the user built around the bridge."""
    return "paced-client bridge" in command(data).replace("'", "").replace('"', "")


def wire(data: Data) -> None:
    launcher = str(layout.launcher_file())
    if ours := bridge(data):
        if ours.launcher != launcher:
            data["statusLine"]["command"] = replace(ours, launcher=launcher).command
        return
    if feeds_paced(data):
        return
    if data.get("statusLine") is None:
        data["statusLine"] = {}
    line = data["statusLine"]
    if (
        not isinstance(line, dict)
        or not isinstance(line.get("command", ""), str)
        or line.get("type", "command") != "command"
    ):
        raise SettingsError(
            f'statusLine in {layout.settings_file()} is not of the form {{"type": "command", '
            '"command": "..."}. Correct or remove it and try again.'
        )
    line.setdefault("type", "command")
    line["command"] = Bridge(launcher, line.get("command") or None).command
    line.setdefault("refreshInterval", REFRESH_INTERVAL_S)


def plan_unwire(
    path: Path, original: str | None, *, created: bool, added_refresh: bool, recovered: str | None
) -> Change:
    """`original` is the file's text before it was wired, if known. `created` says that there was no file.

    `recovered` is the user's own line, if the wrapped command no longer leads to it.
    """

    def unwire(data: Data) -> None:
        if not (ours := bridge(data)):
            return
        if ours.wrapped is None:
            del data["statusLine"]
            return
        line = data["statusLine"]
        line["command"] = recovered or ours.wrapped
        if added_refresh and line.get("refreshInterval") == REFRESH_INTERVAL_S:
            del line["refreshInterval"]

    change = settings.plan(path, unwire)
    known = (created or original is not None) and not recovered
    untouched = known and change.needed and settings.edited(path, original, wire) == change.before.text
    return Change(change.before, original) if untouched else change
