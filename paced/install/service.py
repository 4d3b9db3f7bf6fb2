"""Runs paced's units under a systemd user manager or launchd."""

import os
import plistlib
import pwd
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from xml.parsers.expat import ExpatError

from paced.install import layout
from paced.install.units import UNITS, Unit
from paced.store import files
from paced_client import paths

MANAGER_TIMEOUT_S = 30
RESTART_STEPS_SINCE = 254  # the first systemd that can lengthen the delay between restarts


class ServiceError(Exception):
    """The service manager refused. The message has the command and its answer."""


@dataclass(frozen=True)
class Standing:
    pid: int | None  # None: it is not running
    has_failed: bool  # its last run ended badly, whether or not a restart is due


@dataclass(frozen=True)
class Systemd:
    config_home: Path
    version: int = 0
    name = "systemd user unit"

    def file(self, unit: Unit) -> Path:
        return self.config_home / f"systemd/user/{unit.name}.service"

    def log_hint(self, unit: Unit) -> str:
        return f"journalctl --user -u {unit.name}"

    def render(self, unit: Unit) -> bytes:
        template = (layout.shipped("systemd") / self.file(unit).name).read_text()
        if self.version < RESTART_STEPS_SINCE:
            template = re.sub(r"(?m)^Restart(Steps|MaxDelaySec)=.*\n", "", template)
        values = {
            "PYTHON": _unit_program(str(layout.interpreter())),
            "ENVIRONMENT": " ".join(_unit_word(f"{key}={value}") for key, value in _environment().items()),
        }
        return os.fsencode(re.sub("@([A-Z]+)@", lambda found: values[found[1]], template))

    def state_folder(self, unit: Unit) -> str | None:
        found = re.search(r'"PACED_HOME=([^"]*)"', os.fsdecode(self.file(unit).read_bytes()))
        return _unescaped(found[1].replace("%%", "%")) if found else None

    def is_enabled(self, unit: Unit) -> bool:
        return self.file(unit).exists() and self._show(unit).get("UnitFileState") == "enabled"

    def state(self, unit: Unit) -> Standing:
        shown = self._show(unit)
        return Standing(int(shown.get("MainPID", 0)) or None, shown.get("Result", "success") != "success")

    def install(self, unit: Unit) -> None:
        files.replace(self.file(unit), self.render(unit), 0o644)
        _systemctl("daemon-reload")
        _systemctl("enable", self.file(unit).name)

    def start(self, unit: Unit) -> None:
        # After a failure, `start` would sit out the restart delay, or be refused at the start limit.
        if self.state(unit) == Standing(pid=None, has_failed=True):
            self.restart(unit)
        else:
            _systemctl("start", self.file(unit).name)

    def restart(self, unit: Unit) -> None:
        _systemctl("reset-failed", self.file(unit).name, check=False)
        _systemctl("restart", self.file(unit).name)

    def stop(self, unit: Unit) -> None:
        _systemctl("stop", self.file(unit).name)

    def remove(self, unit: Unit) -> None:
        _systemctl("disable", "--now", self.file(unit).name)
        self.file(unit).unlink(missing_ok=True)
        _systemctl("daemon-reload")
        _systemctl("reset-failed", self.file(unit).name, check=False)

    def _show(self, unit: Unit) -> dict[str, str]:
        return _pairs(_systemctl("show", "--property=MainPID,Result,UnitFileState", self.file(unit).name))


@dataclass(frozen=True)
class Launchd:
    name = "launchd agent"

    def file(self, unit: Unit) -> Path:
        return layout.user_home() / f"Library/LaunchAgents/local.{unit.name}.plist"

    def log_hint(self, unit: Unit) -> str:
        return unit.log_file

    def render(self, unit: Unit) -> bytes:
        agent = plistlib.loads((layout.shipped("launchd") / self.file(unit).name).read_bytes())
        python = str(layout.interpreter())
        agent["ProgramArguments"] = [word.replace("@PYTHON@", python) for word in agent["ProgramArguments"]]
        agent["EnvironmentVariables"] = _environment()
        agent["StandardErrorPath"] = unit.log_file
        return plistlib.dumps(agent)

    def state_folder(self, unit: Unit) -> str | None:
        try:
            return str(plistlib.loads(self.file(unit).read_bytes())["EnvironmentVariables"]["PACED_HOME"])
        except (KeyError, ValueError, ExpatError):
            return None

    def is_enabled(self, unit: Unit) -> bool:
        disabled = rf'"{re.escape(self.file(unit).stem)}" => (disabled|true)'
        return self.file(unit).exists() and not re.search(
            disabled, _launchctl("print-disabled", _gui_domain())
        )

    def state(self, unit: Unit) -> Standing:
        # `print` succeeds for any job that is loaded, dead ones too, so only its text tells.
        printed = self._print(unit)
        pid = re.search(r"(?m)^\tpid = (\d+)", printed)
        failure = re.search(r"(?m)^\tlast (exit code = [1-9]|terminating signal)", printed)
        return Standing(int(pid[1]) if pid else None, bool(failure and not pid))

    def install(self, unit: Unit) -> None:
        files.replace(self.file(unit), self.render(unit), 0o644)
        _launchctl("enable", self._job(unit))  # a label that was once disabled stays so, and cannot be loaded

    def start(self, unit: Unit) -> None:
        if not self.state(unit).pid:
            self.restart(unit)

    def restart(self, unit: Unit) -> None:
        """Loading the job anew reads its file again, and skips launchd's delay between starts."""
        self.stop(unit)
        Path(paths.home()).mkdir(0o700, parents=True, exist_ok=True)  # launchd will not make the log's folder
        _launchctl("bootstrap", _gui_domain(), str(self.file(unit)))

    def stop(self, unit: Unit) -> None:
        # `bootout` returns while the job is still exiting, and `bootstrap` fails until it has gone.
        _launchctl("bootout", self._job(unit), check=False)
        deadline = time.monotonic() + MANAGER_TIMEOUT_S
        while self._print(unit):
            if time.monotonic() > deadline:
                raise ServiceError(f"`launchctl bootout {self._job(unit)}` did not stop the agent.")
            time.sleep(0.1)

    def remove(self, unit: Unit) -> None:
        self.stop(unit)
        self.file(unit).unlink(missing_ok=True)

    def _job(self, unit: Unit) -> str:
        return f"{_gui_domain()}/{self.file(unit).stem}"

    def _print(self, unit: Unit) -> str:
        """Empty for a job that is not loaded."""
        return _launchctl("print", self._job(unit), check=False)


Manager = Systemd | Launchd


def find() -> Manager | None:
    """The service manager whose home is $HOME. Under a borrowed HOME, the real user's is left alone."""
    home = layout.user_home().resolve()
    try:
        if shutil.which("launchctl"):
            if home != _account_home().resolve():
                return None
            _launchctl("print", _gui_domain())  # fails until the user has logged in at the screen
            return Launchd()
        known = _pairs(_systemctl("show-environment"))
        if home != Path(known.get("HOME") or _account_home()).resolve():
            return None
        version = re.search(r"\d+", _systemctl("show", "--property=Version"))
    except ServiceError:
        return None
    config_home = Path(known.get("XDG_CONFIG_HOME") or layout.user_home() / ".config")
    return Systemd(config_home, int(version[0]) if version else 0)


def owner(unit: Unit) -> Manager | None:
    """The manager, if it has this unit enabled for the state folder that is in use here."""
    manager = find()
    if manager and manager.is_enabled(unit) and (folder := manager.state_folder(unit)):
        return manager if Path(folder).resolve() == Path(paths.home()).resolve() else None
    return None


def start(unit: Unit) -> bool:
    """Have the unit's owner start it, unless it is running. On False the caller must start the program."""
    try:
        if manager := owner(unit):
            manager.start(unit)
    except ServiceError:
        return False
    return manager is not None


def files_in_home() -> list[Path]:
    """The units' files, for when their manager is out of reach, as it can be over ssh."""
    places: list[Path] = []
    for unit in UNITS:
        file = Systemd(layout.user_home() / ".config").file(unit)
        places += [file.parent / "default.target.wants" / file.name, file, Launchd().file(unit)]
    return [path for path in places if os.path.lexists(path)]


def is_current(manager: Manager, unit: Unit) -> bool:
    return manager.file(unit).exists() and manager.file(unit).read_bytes() == manager.render(unit)


def _account_home() -> Path:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # a container's uid may have no account
        return Path(os.devnull)


def _gui_domain() -> str:
    return f"gui/{os.getuid()}"


def _environment() -> dict[str, str]:
    """A service does not inherit the shell's variables."""
    places = {"PACED_CONFIG": paths.config_file(), "CLAUDE_PACE_STATE": paths.monitor_file()}
    return {"PACED_HOME": paths.home()} | {
        name: place for name, place in places.items() if paths.getenv(name)
    }


def _unit_program(path: str) -> str:
    # systemd takes these characters in an argument, but not in the program's own path.
    if re.search(r"""['"\\$\x00-\x1f]""", path):
        return "/usr/bin/env " + _unit_word(path.replace("$", "$$"))
    return _unit_word(path)


def _unit_word(text: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def _pairs(listing: str) -> dict[str, str]:
    """systemctl's NAME=VALUE lines. It writes an awkward value as the shell's $'...'."""
    pairs = (line.partition("=") for line in listing.splitlines())
    return {key: _unescaped(value[2:-1]) if value.startswith("$'") else value for key, _, value in pairs}


def _unescaped(text: str) -> str:
    return os.fsdecode(os.fsencode(text).decode("unicode_escape").encode("latin-1"))


def _systemctl(*arguments: str, check: bool = True) -> str:
    # cron and `su` do not say where the manager is, though it may be running.
    is_own_home = layout.user_home().resolve() == _account_home().resolve()
    usual = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"} if is_own_home else {}
    return _run(["systemctl", "--user", *arguments], check, usual | dict(os.environ))


def _launchctl(*arguments: str, check: bool = True) -> str:
    return _run(["launchctl", *arguments], check)


def _run(command: list[str], check: bool, env: dict[str, str] | None = None) -> str:
    """What it printed. A refusal raises ServiceError or, without `check`, gives an empty text."""
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=MANAGER_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"`{' '.join(command)}` failed: {error}") from error
    if done.returncode and check:
        raise ServiceError(f"`{' '.join(command)}` failed: {os.fsdecode(done.stderr).strip()}")
    return "" if done.returncode else os.fsdecode(done.stdout)
