"""The queue's database, which holds every job, and the files beside it: each job's log and lock.

It has a rollback journal and not a write-ahead log, so that a removed command is left in no file, and so that
a reader holds off writers: whoever finds a job's lock free inside a transaction knows that its row is final.
"""

import contextlib
import errno
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec

from paced.core.jobs.record import Job, JobError, Switches
from paced.store.job_recipe import Recipe, Shell, decode, encode
from paced_client import locks, paths

if TYPE_CHECKING:
    from paced.store.job_earlier import Earlier

VERSION = 2
PATIENCE_S = 30.0
LOCK_PATIENCE_S = 0.5
_SCHEMA = (
    """CREATE TABLE jobs (
    id TEXT PRIMARY KEY, place INTEGER NOT NULL, live INTEGER NOT NULL, awaits_user INTEGER NOT NULL,
    changed_at REAL NOT NULL, record TEXT NOT NULL)""",
    "CREATE TABLE recipes (id TEXT PRIMARY KEY, command TEXT NOT NULL, shell INTEGER NOT NULL, input BLOB NOT NULL)",
    "CREATE TABLE shells (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE switches (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE INDEX jobs_by_place ON jobs (place)",
    "CREATE INDEX jobs_by_end ON jobs (live, changed_at)",
    f"PRAGMA user_version={VERSION}",
)


def folder() -> Path:
    return Path(paths.jobs_dir())


def file() -> Path:
    return folder() / "jobs.db"


def log_file(job_id: str) -> str:
    return f"{paths.jobs_dir()}/{job_id}.log"


def lock_file(name: str) -> Path:
    return folder() / f"{name}.lock"


def claim(name: str, patience_s: float = LOCK_PATIENCE_S, shared: bool = False) -> IO[bytes] | None:
    """The lock of that name, until the file is closed. None if another process has it."""
    make_folder()
    lock = open(os.open(lock_file(name), os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
    if locks.take(lock.fileno(), patience_s, shared):
        return lock
    lock.close()
    return None


class Jobs:
    """The jobs, inside one transaction."""

    def __init__(self, db: sqlite3.Connection, earlier: "Earlier | None") -> None:
        self._db, self._earlier = db, earlier
        # These are still in the files of an earlier release.
        self._old = {job.id: job for job in earlier.jobs if not self._has(job.id)} if earlier else {}
        self._shell: tuple[Shell, int | None] | None = None  # the last that was saved, and its row
        self.damaged: set[str] = set()  # the ids of the records that were passed over as unreadable
        self.spent_files: list[str | Path] = []  # to delete once the transaction has been committed

    def all(self, ended_since_at: float = 0.0) -> list[Job]:
        """In the queue's order: those that are live, await their user, or have ended since then."""
        old = (
            job
            for job in self._old.values()
            if job.is_live or job.awaits_user or job.changed_at >= ended_since_at
        )
        return [*old, *self._select("live OR awaits_user OR changed_at >= ? ORDER BY place", ended_since_at)]

    def live(self) -> list[Job]:
        return [*(job for job in self._old.values() if job.is_live), *self._select("live = 1 ORDER BY place")]

    def has_live(self) -> bool:
        return bool(self._old or self._db.execute("SELECT 1 FROM jobs WHERE live = 1").fetchone())

    def latest_ended(self, count: int) -> list[Job]:
        return self._select("live = 0 ORDER BY changed_at DESC LIMIT ?", count)

    def ended_before(self, at: float) -> list[Job]:
        return self._select("live = 0 AND changed_at < ? ORDER BY place", at)

    def get(self, job_id: str) -> Job | None:
        return self._old.get(job_id) or next(iter(self._select("id = ?", job_id)), None)

    def add(self, new: Iterable[tuple[Job, Recipe | None]]) -> None:
        """They go last."""
        for job, recipe in new:
            if self._has(job.id):
                raise JobError("Two jobs drew the same id. Nothing was added; give the command again.")
            self._write(job)
            if recipe:
                self.save_recipe(job.id, recipe)

    def save(self, job: Job) -> None:
        if self._old.pop(job.id, None) and self._earlier:
            self.add([(job, self._earlier.recipes.get(job.id))])
        else:
            self._write(job)

    def put_first(self, job_id: str) -> None:
        self._db.execute("UPDATE jobs SET place = (SELECT min(place) - 1 FROM jobs) WHERE id = ?", [job_id])

    def delete(self, job_ids: Iterable[str]) -> None:
        for job_id in job_ids:
            for table in ("jobs", "recipes"):
                self._db.execute(f"DELETE FROM {table} WHERE id = ?", [job_id])
            self._old.pop(job_id, None)
            self.spent_files += [log_file(job_id), lock_file(job_id)]
        self._db.execute("DELETE FROM shells WHERE id NOT IN (SELECT shell FROM recipes)")

    def recipe(self, job_id: str) -> Recipe | None:
        if job_id in self._old and self._earlier:
            return self._earlier.recipes.get(job_id)
        query = (
            "SELECT command, record, input FROM recipes JOIN shells ON shell = shells.id WHERE recipes.id = ?"
        )
        row = self._db.execute(query, [job_id]).fetchone()
        return Recipe(decode(row[0], list[str]), decode(row[1], Shell), row[2]) if row else None

    def save_recipe(self, job_id: str, recipe: Recipe) -> None:
        if self._shell is None or self._shell[0] is not recipe.shell:  # the jobs of one `add` share a row
            added = self._db.execute("INSERT INTO shells (record) VALUES (?)", [encode(recipe.shell)])
            self._shell = recipe.shell, added.lastrowid
        row = [job_id, encode(recipe.command), self._shell[1], recipe.input]
        self._db.execute("REPLACE INTO recipes VALUES (?, ?, ?, ?)", row)

    def switches(self) -> Switches:
        row = self._db.execute("SELECT record FROM switches").fetchone()
        return decode(row[0], Switches) if row else self._earlier.switches if self._earlier else Switches()

    def save_switches(self, switches: Switches) -> None:
        self._db.execute("REPLACE INTO switches VALUES (1, ?)", [encode(switches)])

    def take_over(self) -> None:
        """Move in the jobs of an earlier release, except those that its processes are still writing to."""
        if self._earlier:
            self._db.execute("INSERT OR IGNORE INTO switches VALUES (1, ?)", [encode(self._earlier.switches)])
            for job in [each for each in self._old.values() if each.id not in self._earlier.busy]:
                self.save(job)

    def left_behind(self) -> set[str]:
        """The ids of the jobs that are still in an earlier release's files."""
        return set(self._old)

    def _has(self, job_id: str) -> bool:
        return self._db.execute("SELECT 1 FROM jobs WHERE id = ?", [job_id]).fetchone() is not None

    def _write(self, job: Job) -> None:
        self._db.execute(
            """INSERT INTO jobs VALUES (?, (SELECT ifnull(max(place), 0) + 1 FROM jobs), ?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET live = excluded.live, awaits_user = excluded.awaits_user,
                changed_at = excluded.changed_at, record = excluded.record""",
            [job.id, job.is_live, job.awaits_user, job.changed_at, encode(job)],
        )

    def _select(self, condition: str, *values: object) -> list[Job]:
        found = []
        for job_id, record in self._db.execute(f"SELECT id, record FROM jobs WHERE {condition}", values):
            try:
                found.append(decode(record, Job))
            except (ValueError, TypeError):  # one bad record must cost the other jobs nothing
                self.damaged.add(job_id)
        return found


@contextlib.contextmanager
def reading() -> Iterator[Jobs]:
    """Works where nothing can be written, as in a sandbox. Raises JobError."""
    if _has_earlier_files():
        with contextlib.suppress(JobError, OSError), writing():
            pass
    with _explained(), contextlib.ExitStack() as cleanup:
        db = cleanup.enter_context(_connect(file() if file().exists() else ":memory:"))
        db.execute("BEGIN")
        if not _has_schema(db):
            db = cleanup.enter_context(_connect(":memory:"))
            db.executescript(";".join(_SCHEMA))
        yield Jobs(db, cleanup.enter_context(_earlier(may_write=False)))


@contextlib.contextmanager
def writing() -> Iterator[Jobs]:
    """All of it is on disk at the end, or on an exception none of it. Raises JobError."""
    with _explained():
        make_folder()
        if not file().exists():
            file().touch(0o600)
        with _connect(file()) as db:
            for pragma in ("secure_delete=ON", "synchronous=EXTRA", "fullfsync=ON"):
                db.execute(f"PRAGMA {pragma}")
            db.execute("BEGIN IMMEDIATE")
            with _earlier(may_write=True) as earlier:
                with db:
                    for statement in () if _has_schema(db) else _SCHEMA:
                        db.execute(statement)
                    jobs = Jobs(db, earlier)
                    jobs.take_over()
                    yield jobs
                if earlier:
                    earlier.keep_only(jobs.left_behind())
        for path in jobs.spent_files:
            Path(path).unlink(missing_ok=True)


def _has_earlier_files() -> bool:
    try:
        return any(name == "queue.db" or name.endswith(".json") for name in os.listdir(paths.jobs_dir()))
    except OSError:
        return False


def _earlier(may_write: bool) -> "contextlib.AbstractContextManager[Earlier | None]":
    if not _has_earlier_files():
        return contextlib.nullcontext()
    from paced.store import job_earlier

    return job_earlier.opened(folder(), may_write)


def _connect(path: Path | str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, timeout=PATIENCE_S, isolation_level=None))


def make_folder() -> None:
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    folder().mkdir(0o700, exist_ok=True)


def _has_schema(db: sqlite3.Connection) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise JobError(f"{file()} has version {version}, and this paced knows {VERSION}; upgrade paced.")
    return bool(version)


class UnavailableError(JobError):
    """The database cannot be used just now, as when the disk is full."""


def is_passing(error: OSError) -> bool:
    """Whether the machine is short of something, such as disk space, that it may soon have again."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UnavailableError(f"{file()} cannot be used: {error}.") from None
    except (sqlite3.DatabaseError, msgspec.ValidationError, json.JSONDecodeError) as error:
        raise JobError(f"{file()} is damaged ({error}). Move it aside, and a new queue is started.") from None
