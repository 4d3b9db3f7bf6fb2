"""A stand-in for `systemctl --user` that runs the installed unit and waits for its READY=1.

A real user manager needs a system that was booted with systemd.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

root = Path(sys.argv[1])
home, verb = sys.argv[2], sys.argv[4]
enabled, pid_file = root / "enabled", root / "service.pid"
with open(root / "systemctl.log", "a") as log:
    print(verb, file=log)


def is_active():
    if not pid_file.exists():
        return False
    found = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text()], capture_output=True, timeout=10)
    return found.returncode == 0 and b"Z" not in found.stdout


def stop():
    if is_active():
        os.kill(int(pid_file.read_text()), signal.SIGTERM)
    while is_active():
        time.sleep(0.05)


def start():
    lines = Path(home, ".config/systemd/user/paced.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    env = dict(pair.split("=", 1) for pair in shlex.split(unit["Environment"]))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        (root / "notify").unlink(missing_ok=True)
        notify.bind(str(root / "notify"))
        notify.settimeout(25)
        env |= {"HOME": home, "NOTIFY_SOCKET": str(root / "notify")}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        pid_file.write_text(str(subprocess.Popen(shlex.split(unit["ExecStart"]), env=env, **quiet).pid))
        assert b"READY=1" in notify.recv(4096)


match verb:
    case "show-environment":
        print("HOME=$'" + home.replace("'", "\\'") + "'")
    case "is-enabled":
        sys.exit(not enabled.exists())
    case "is-active":
        sys.exit(not is_active())
    case "enable":
        enabled.touch()
    case "disable":
        enabled.unlink()
        stop()
    case "restart":
        stop()
        start()
    case _:
        assert verb == "daemon-reload"
