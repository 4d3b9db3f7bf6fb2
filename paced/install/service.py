"""The daemon as a systemd user unit or a launchd agent."""

import os
import plistlib
import pwd
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from paced.install import layout
from paced_client import paths

MANAGER_TIMEOUT_S = 30


class ServiceError(Exception):
    """The service manager refused. The message has the command and its answer."""


@dataclass(frozen=True)
class Systemd:
    config_home: Path
    name = "systemd user unit"
    log_hint = "journalctl --user -u paced"

    @property
    def file(self) -> Path:
        return self.config_home / "systemd/user/paced.service"

    def render(self) -> bytes:
        template = (layout.shipped("systemd") / "paced.service").read_text()
        values = {
            "PYTHON": _unit_program(str(layout.interpreter())),
            "ENVIRONMENT": " ".join(_unit_word(f"{key}={value}") for key, value in _environment().items()),
        }
        return os.fsencode(re.sub("@([A-Z]+)@", lambda found: values[found[1]], template))

    def is_enabled(self) -> bool:
        return _succeeds("systemctl", "--user", "is-enabled", "paced.service")

    def is_active(self) -> bool:
        return _succeeds("systemctl", "--user", "is-active", "paced.service")

    def enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", "paced.service")

    def restart(self) -> None:
        _run("systemctl", "--user", "restart", "paced.service")

    def remove(self) -> None:
        _run("systemctl", "--user", "disable", "--now", "paced.service")
        self.file.unlink(missing_ok=True)
        _run("systemctl", "--user", "daemon-reload")


@dataclass(frozen=True)
class Launchd:
    name = "launchd agent"

    @property
    def log_hint(self) -> str:
        return paths.log_file()

    @property
    def file(self) -> Path:
        return layout.user_home() / "Library/LaunchAgents/local.paced.plist"

    @property
    def _job(self) -> str:
        return f"{_gui_domain()}/local.paced"

    def render(self) -> bytes:
        agent = plistlib.loads((layout.shipped("launchd") / self.file.name).read_bytes())
        agent["ProgramArguments"][0] = str(layout.interpreter())
        agent["EnvironmentVariables"] = _environment()
        agent["StandardErrorPath"] = paths.log_file()
        return plistlib.dumps(agent)

    def is_enabled(self) -> bool:
        return self.file.exists()

    def is_active(self) -> bool:
        return _succeeds("launchctl", "print", self._job)

    def enable(self) -> None:
        """launchd loads the file at each login, but will not make the log's folder."""
        Path(paths.home()).mkdir(0o700, parents=True, exist_ok=True)

    def restart(self) -> None:
        self._unload()
        _run("launchctl", "bootstrap", _gui_domain(), str(self.file))

    def remove(self) -> None:
        self._unload()
        self.file.unlink(missing_ok=True)

    def _unload(self) -> None:
        # `bootout` returns while the job is still exiting, and `bootstrap` fails until it has gone.
        if self.is_active():
            _succeeds("launchctl", "bootout", self._job)
        deadline = time.monotonic() + MANAGER_TIMEOUT_S
        while self.is_active():
            if time.monotonic() > deadline:
                raise ServiceError(f"`launchctl bootout {self._job}` did not stop the agent.")
            time.sleep(0.1)


Manager = Systemd | Launchd


def find() -> Manager | None:
    """The service manager whose home is $HOME. Under a borrowed HOME, the real user's is left alone."""
    home = layout.user_home().resolve()
    if shutil.which("launchctl"):
        ours = home == _account_home().resolve() and _succeeds("launchctl", "print", _gui_domain())
        return Launchd() if ours else None
    try:
        listing = _run("systemctl", "--user", "show-environment")
    except ServiceError:
        return None
    known = {
        key: _unquoted(value) for key, _, value in (line.partition("=") for line in listing.splitlines())
    }
    if home != Path(known.get("HOME") or _account_home()).resolve():
        return None
    return Systemd(Path(known.get("XDG_CONFIG_HOME") or layout.user_home() / ".config"))


def files_in_home() -> list[Path]:
    """The service's files, for when its manager is out of reach, as it can be over ssh."""
    unit = Systemd(layout.user_home() / ".config").file
    places = (unit.parent / "default.target.wants" / unit.name, unit, Launchd().file)
    return [path for path in places if os.path.lexists(path)]


def is_current(manager: Manager) -> bool:
    return manager.file.exists() and manager.file.read_bytes() == manager.render()


def _account_home() -> Path:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # a container's uid may have no account
        return Path(os.devnull)


def _gui_domain() -> str:
    return f"gui/{os.getuid()}"


def _environment() -> dict[str, str]:
    """A service does not inherit the shell's variables."""
    places = {
        "PACED_HOME": paths.home(),
        "PACED_CONFIG": paths.config_file(),
        "CLAUDE_PACE_STATE": paths.monitor_file(),
    }
    return {variable: place for variable, place in places.items() if paths.getenv(variable)}


def _unit_program(path: str) -> str:
    # systemd takes these characters in an argument, but not in the program's own path.
    if re.search(r"""['"\\$\x00-\x1f]""", path):
        return "/usr/bin/env " + _unit_word(path.replace("$", "$$"))
    return _unit_word(path)


def _unit_word(text: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def _unquoted(value: str) -> str:
    """`show-environment` writes an awkward value as the shell's $'...'."""
    if not value.startswith("$'"):
        return value
    return os.fsdecode(os.fsencode(value[2:-1]).decode("unicode_escape").encode("latin-1"))


def _run(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=MANAGER_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"`{' '.join(command)}` failed: {error}") from error
    if done.returncode:
        raise ServiceError(f"`{' '.join(command)}` failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def _succeeds(*command: str) -> bool:
    try:
        _run(*command)
    except ServiceError:
        return False
    return True
