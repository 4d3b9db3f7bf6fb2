"""Stand-ins for `systemctl --user` and `launchctl`, which run the installed units for real.

usage: managers.py FOLDER HOME (systemctl | launchctl) ARGUMENTS

Time stands still in them: a unit that has failed stays in its restart delay until a test sends `delay-ends`.
tests/real/test_systemd.py checks the same steps under a real systemd. launchd's ways are from its documentation:
`print` succeeds for a job that is loaded and dead, every exit but 0 is restarted, `bootout` returns before
the job has gone, and `bootstrap` gives error 5 for a job that is loaded, still exiting or disabled.
"""

import contextlib
import os
import plistlib
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

folder, home, program, *arguments = sys.argv[1:]


class Job:
    """Each fact about a job is a file, since every command is a process of its own."""

    def __init__(self, name):
        self.name = name

    def __getitem__(self, fact):
        with contextlib.suppress(FileNotFoundError):
            return Path(folder, f"{self.name}.{fact}").read_text()
        return ""

    def __setitem__(self, fact, value):
        draft = Path(folder, f".{os.getpid()}")
        draft.write_text(str(value))
        draft.rename(Path(folder, f"{self.name}.{fact}"))

    def spawn(self, argv, env):
        """A forked child stays behind to note how the job ends."""
        self["exit"] = ""
        if os.fork():
            while not (self["pid"] or self["exit"]):
                time.sleep(0.01)
            return
        os.setsid()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        try:
            child = subprocess.Popen(argv, env={"HOME": home, "PATH": "/usr/bin:/bin"} | env)
            self["pid"] = child.pid
            self["exit"] = child.wait()
        except OSError:
            self["exit"] = 78
        self["pid"] = ""
        os._exit(0)

    def terminate(self):
        with contextlib.suppress(ValueError, ProcessLookupError):
            os.kill(int(self["pid"]), signal.SIGTERM)

    def has_failed(self):
        return not self["pid"] and self["exit"] not in ("", "0")


def start_unit(job):
    lines = Path(home, ".config/systemd/user", job.name).read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    env = dict(pair.split("=", 1) for pair in shlex.split(unit["Environment"]))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        address = Path(folder, f"notify-{os.getpid()}")
        notify.bind(str(address))
        notify.settimeout(0.05)
        job.spawn(shlex.split(unit["ExecStart"]), env | {"NOTIFY_SOCKET": str(address)})
        while unit.get("Type") == "notify":
            with contextlib.suppress(TimeoutError):
                if b"READY=1" in notify.recv(4096):
                    return
            if job["exit"]:
                sys.exit(f"Job for {job.name} failed.")


def stop_unit(job):
    job.terminate()
    while job["pid"]:
        time.sleep(0.02)
    job["exit"] = ""


def systemctl(user, verb, *rest):
    job = Job(rest[-1] if rest else "")
    match verb:
        case "show-environment":
            print("HOME=$'" + home.replace("'", "\\'") + "'")
        case "show" if rest == ("--property=Version",):
            print("Version=257.8-1")
        case "show":
            print(f"MainPID={job['pid'] or 0}\nResult={'exit-code' if job.has_failed() else 'success'}")
            print(f"UnitFileState={job['enabled'] or 'disabled'}")
        case "enable":
            job["enabled"] = "enabled"
        case "disable":
            job["enabled"] = ""
            if "--now" in rest:
                stop_unit(job)
        case "start" if job.has_failed():
            sys.exit("A real `start` would wait here for the restart delay to end.")
        case "start" if not job["pid"]:
            start_unit(job)
        case "restart":
            stop_unit(job)
            start_unit(job)
        case "stop":
            stop_unit(job)
        case "delay-ends":
            if job.has_failed() and job["exit"] != "3":
                start_unit(job)
        case _:
            assert verb in ("daemon-reload", "reset-failed", "start")


def start_agent(job):
    agent = plistlib.loads(job["loaded"].encode())  # as it was when it was loaded
    job.spawn(agent["ProgramArguments"], agent["EnvironmentVariables"])


def launchctl(verb, target, *rest):
    domain = f"gui/{os.getuid()}"
    assert target.startswith(domain)
    job = Job(Path(rest[0]).stem if rest else target.removeprefix(domain).lstrip("/"))
    match verb:
        case "print" if job.name:
            if not (job["loaded"] or job["pid"]):
                print(f'Could not find service "{job.name}" in domain for user gui', file=sys.stderr)
                sys.exit(113)
            print(f"{target} = {{\n\tstate = {'running' if job['pid'] else 'not running'}")
            if job["pid"]:
                print(f"\tpid = {job['pid']}")
            if job["exit"].startswith("-"):
                print(f"\tlast terminating signal = Killed: {job['exit'][1:]}\n}}")
            else:
                print(f"\tlast exit code = {job['exit'] or '(never exited)'}\n}}")
        case "print-disabled":
            for path in Path(folder).glob("*.disabled"):
                print(f'\t\t"{path.stem}" => {"disabled" if path.read_text() else "enabled"}')
        case "enable" | "disable":
            job["disabled"] = "yes" if verb == "disable" else ""
        case "bootstrap":
            if job["loaded"] or job["pid"] or job["disabled"]:
                print("Bootstrap failed: 5: Input/output error", file=sys.stderr)
                sys.exit(5)
            job["loaded"] = Path(rest[0]).read_text()
            start_agent(job)
        case "bootout":
            if not job["loaded"]:
                sys.exit("Boot-out failed: 3: No such process")
            job["loaded"] = ""
            job.terminate()
        case "delay-ends":
            if job["loaded"] and job.has_failed():
                start_agent(job)
        case _:
            assert verb == "print"


with open(Path(folder, "verbs"), "a") as log:
    print(next(word for word in arguments if word != "--user"), file=log)
{"systemctl": systemctl, "launchctl": launchctl}[program](*arguments)
