"""Finds and ends the processes of one job, whatever groups or sessions they have made.

A process is the job's if its environment has the job's mark, if the keeper has seen it among its own
descendants, or if it descends from or shares a session with one that is. On Linux the keeper also adopts
orphans, so that a double fork stays among its descendants. No process is ever known by its pid alone.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from paced.core.jobs.record import Job
from paced.jobs import variables
from paced.store import job_db
from paced_client import launch, locks

PATIENCE_S = 5.0  # for processes to end when they are told to, and again when they are killed
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def identity(pid: int) -> str | None:
    """The pid with the moment of its birth, by a clock that is never set. None if there is no such process."""
    with contextlib.suppress(OSError, psutil.Error):
        if sys.platform != "linux":
            return f"{pid}@{psutil.Process(pid).create_time():.6f}"
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
        return f"{pid}@{ticks}@{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    return None


class Family:
    """The processes that bear one mark. `notes` lists those that have been seen, for whoever has to end them later."""

    def __init__(self, mark: str, notes: Path) -> None:
        self.mark, self._notes = mark, notes
        self.session: int | None = None  # of the command that this process has started and is still watching
        self._seen: set[str] = set()
        with contextlib.suppress(OSError):
            self._seen = set(notes.read_text(errors="replace").split())

    def add(self, pid: int) -> None:
        self._seen |= {each for each in [identity(pid)] if each}

    def follow(self, command_pid: int) -> None:
        """Note this process's descendants, which are easy to lose once it is dead, and bury the dead orphans."""
        descendants = psutil.Process().children(recursive=True)
        for each in descendants:
            with contextlib.suppress(psutil.Error, ChildProcessError):
                if each.pid != command_pid and each.status() == psutil.STATUS_ZOMBIE:
                    os.waitpid(each.pid, os.WNOHANG)
        alive = self._among([os.getpid(), *(each.pid for each in descendants), *self._still_there()])
        seen = {known for each in alive if (known := identity(each.pid))}
        if seen != self._seen:
            self._seen = seen
            with contextlib.suppress(OSError), self._notes.open("r+") as file:
                file.write(" ".join(seen))
                file.truncate()

    def _still_there(self) -> list[int]:
        pids = {each: int(pid) for each in self._seen if (pid := each.partition("@")[0]).isdecimal()}
        return [pid for each, pid in pids.items() if identity(pid) == each]

    def members(self) -> list[psutil.Process]:
        """All but this process. The daemon, the runner and other jobs are not the job's, even if it started them."""
        found = self._among(psutil.pids())
        for each in found:
            self.add(each.pid)  # its parent may be the first to die
        return found

    def _among(self, pids: list[int]) -> list[psutil.Process]:
        everyone: dict[int, psutil.Process] = {}
        kin: dict[
            int, list[int]
        ] = {}  # by a process's pid: its children, and the others in the session that it leads
        marks: dict[int, str | None] = {}
        for pid in pids:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                with process.oneshot():
                    if process.status() == psutil.STATUS_ZOMBIE:
                        continue
                    for relative in (process.ppid(), os.getsid(pid)):
                        kin.setdefault(relative, []).append(pid)
                everyone[pid] = process
                marks[pid] = process.environ().get(variables.OWNER)
        spared = {launch.daemon_pid(), *(pid for pid, mark in marks.items() if mark not in (None, self.mark))}
        todo = [*(pid for pid, mark in marks.items() if mark == self.mark), *self._still_there()]
        todo += kin.get(self.session, []) if self.session and self.session not in everyone else []
        found: set[int] = set()
        while todo:
            if (pid := todo.pop()) not in found and pid not in spared:
                found.add(pid)
                todo += kin.get(pid, [])
        return [everyone[pid] for pid in found - {os.getpid()} if pid in everyone]

    def end(self, grace_s: float = 0.0, pause: Callable[[float], object] = time.sleep) -> int:
        """Let them end by themselves for `grace_s`, then tell them to, then kill them. Returns how many were told."""
        told: set[psutil.Process] = set()
        alive = self.members()
        for number, patience_s in (
            (None, grace_s),
            (signal.SIGTERM, PATIENCE_S),
            (signal.SIGKILL, PATIENCE_S),
        ):
            give_up_at = time.monotonic() + patience_s
            while alive and time.monotonic() < give_up_at:
                if number:
                    _send(number, (each for each in alive if each not in told or number == signal.SIGKILL))
                    told.update(alive)
                pause(0.03)
                alive = self.members()
        return len(told)


def _send(number: int, processes: Iterable[psutil.Process]) -> None:
    for each in processes:
        with contextlib.suppress(psutil.Error):  # psutil checks that the pid has not been given to another
            each.send_signal(number)
            each.send_signal(signal.SIGCONT)


def of(job: Job) -> Family:
    family = Family(variables.owner(job), job_db.lock_file(job.id))
    if job.started_at and not job.counts.tries and job.stage != "start":
        # An earlier release started it, and marked nothing. Its command is in the session of its keeper.
        for each in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if (
                    os.getsid(each.pid) == job.pid
                    and job.added_at - 2 < each.create_time() < job.noted_at + 2
                ):
                    family.add(each.pid)
    return family


def end(jobs: list[Job]) -> None:
    """End the jobs' processes. A keeper is asked first, so that it can record what its job has done."""
    families, keepers = [of(job) for job in jobs], []
    for job, family in zip(jobs, families, strict=True):
        if keeper := _keeper(job):
            family.add(keeper.pid)
            family.members()
            keepers.append(keeper)
    _send(signal.SIGTERM, keepers)
    give_up_at = time.monotonic() + 3 * PATIENCE_S
    while (
        keepers
        and any(locks.is_held(job_db.lock_file(job.id)) for job in jobs)
        and time.monotonic() < give_up_at
    ):
        time.sleep(0.02)
    for family in families:
        family.end()


def _keeper(job: Job) -> psutil.Process | None:
    """The process with the recorded pid, if it has the job's lock open."""
    with contextlib.suppress(psutil.Error, OSError, ValueError):
        process, name = psutil.Process(job.pid), job_db.lock_file(job.id).name
        if job.pid != os.getpid() and any(
            os.path.basename(each.path) == name for each in process.open_files()
        ):
            return process
    return None
