"""A network namespace with only loopback, for one lab.

pytest itself stays outside, so it can still reach a package index. A holder process keeps the
namespace alive and passes out a listening socket for the mock; commands join it through nsenter,
which execs them and so keeps their pid. Where the machine allows no namespace, this is plain loopback.
"""

import functools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

HOLDER = """
import fcntl, socket, struct
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener = socket.create_server(("127.0.0.1", 0), backlog=256)
parent = socket.socket(fileno=0)
socket.send_fds(parent, [b"."], [listener.fileno()])
listener.close()
parent.recv(1)  # returns when the lab closes or pytest dies
"""
# Each way is the flags for unshare, then for nsenter. Both keep the uid, which the daemon checks.
AS_ROOT = ["--net"], ["--net"]
AS_USER = ["--net", "--map-current-user", "--keep-caps"], ["--net", "--user", "--preserve-credentials"]


class Network:
    def __init__(self):
        way = _working_way()
        self.isolated = way is not None
        self.enter = []  # goes before a command to run it inside
        if way is None:
            self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
            return
        self._holder, self._link, self.listener = _hold(way[0])
        self._name = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        assert self._name != os.readlink("/proc/self/ns/net")
        self.enter = [shutil.which("nsenter"), "--target", str(self._holder.pid), *way[1], "--"]

    def members(self):
        """The pid of everything that was started inside, however far it has detached itself."""
        if not self.isolated:
            return []
        pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
        return [pid for pid in pids if pid != self._holder.pid and _namespace_of(pid) == self._name]

    def close(self):
        if self.isolated:
            self._link.close()
            self._holder.wait(30)


def _namespace_of(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:  # gone, or another user's
        return None


def _hold(flags):
    link, theirs = socket.socketpair()
    with theirs:
        argv = ["unshare", *flags, sys.executable, "-IS", "-c", HOLDER]
        holder = subprocess.Popen(argv, stdin=theirs, stderr=subprocess.DEVNULL, start_new_session=True)
    link.settimeout(60)
    _, descriptors, _, _ = socket.recv_fds(link, 1, 1)
    if not descriptors:
        link.close()
        raise PermissionError(f"unshare {' '.join(flags)} ended with {holder.wait(30)}")
    os.set_inheritable(descriptors[0], False)
    return holder, link, socket.socket(fileno=descriptors[0])


@functools.cache
def _working_way():
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        return None
    for way in (AS_ROOT, AS_USER):
        try:
            holder, link, listener = _hold(way[0])
        except PermissionError:
            continue
        listener.close()
        link.close()
        holder.wait(30)
        return way
    return None
