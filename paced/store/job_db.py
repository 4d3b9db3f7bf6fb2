"""queue.db, which holds every job, and the files beside it: each job's log and lock.

It has a rollback journal and not a write-ahead log, so that a removed command is left in no file, and so that
a reader holds off writers: whoever finds a job's lock free inside a transaction knows that its row is final.
"""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

import msgspec

from paced.core.jobs import LIVE, Cause, State
from paced.store.job_record import Job, JobError, Switches
from paced_client import locks, paths

T = TypeVar("T")

VERSION = 1
PATIENCE_S = 30.0
LOCK_PATIENCE_S = 0.5
_SCHEMA = (
    """CREATE TABLE jobs (
    id TEXT PRIMARY KEY, place INTEGER NOT NULL, live INTEGER NOT NULL, changed_at REAL NOT NULL,
    record TEXT NOT NULL)""",
    "CREATE TABLE commands (id TEXT PRIMARY KEY, words TEXT NOT NULL)",
    "CREATE TABLE switches (id INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE INDEX jobs_by_place ON jobs (place)",
    f"PRAGMA user_version={VERSION}",
)


def folder() -> Path:
    return Path(paths.jobs_dir())


def file() -> Path:
    return folder() / "queue.db"


def log_file(job_id: str) -> Path:
    return folder() / f"{job_id}.log"


def lock_file(name: str) -> Path:
    return folder() / f"{name}.lock"


def claim(name: str) -> IO[bytes] | None:
    """The lock of a job or of the runner, until the file is closed. None if another process has it."""
    _make_folder()
    lock = open(os.open(lock_file(name), os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
    if locks.take(lock.fileno(), LOCK_PATIENCE_S):
        return lock
    lock.close()
    return None


class Jobs:
    """The jobs, inside one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._old = {job.id: job for job in _old_records()}
        self.spent_files: list[Path] = []  # to delete once the transaction has been committed

    def all(self, ended_since_at: float = 0.0, or_in: State | None = None) -> list[Job]:
        """In the queue's order: those that are live, have ended since then, or are in that state."""
        query = """SELECT record FROM jobs
            WHERE live OR changed_at >= :since OR (:state NOT NULL AND json_extract(record, '$.state') = :state)
            ORDER BY place"""
        found = [
            _decode(record, Job)
            for (record,) in self._db.execute(query, {"since": ended_since_at, "state": or_in})
        ]
        old = [
            job
            for job in self._old.values()
            if job.is_live or job.changed_at >= ended_since_at or job.state == or_in
        ]
        return sorted(old, key=lambda job: job.changed_at) + [job for job in found if job.id not in self._old]

    def live(self) -> list[Job]:
        return self.all(float("inf"))

    def latest_ended(self, count: int) -> list[Job]:
        query = "SELECT record FROM jobs WHERE NOT live ORDER BY changed_at DESC LIMIT ?"
        return [_decode(record, Job) for (record,) in self._db.execute(query, [count])]

    def get(self, job_id: str) -> Job | None:
        row = self._db.execute("SELECT record FROM jobs WHERE id = ?", [job_id]).fetchone()
        return self._old.get(job_id) or (_decode(row[0], Job) if row else None)

    def save(self, job: Job) -> None:
        """A new job goes last."""
        self._db.execute(
            """INSERT INTO jobs VALUES (?, (SELECT ifnull(max(place), 0) + 1 FROM jobs), ?, ?, ?)
            ON CONFLICT (id) DO UPDATE
            SET live = excluded.live, changed_at = excluded.changed_at, record = excluded.record""",
            [job.id, job.state in LIVE, job.changed_at, _encode(job)],
        )
        self._supersede(job.id)

    def put_first(self, job_id: str) -> None:
        self._db.execute("UPDATE jobs SET place = (SELECT min(place) - 1 FROM jobs) WHERE id = ?", [job_id])

    def delete(self, job_id: str) -> None:
        for table in ("jobs", "commands"):
            self._db.execute(f"DELETE FROM {table} WHERE id = ?", [job_id])
        self._supersede(job_id)
        self.spent_files += [log_file(job_id), lock_file(job_id)]

    def command(self, job_id: str) -> list[str] | None:
        row = self._db.execute("SELECT words FROM commands WHERE id = ?", [job_id]).fetchone()
        return _decode(row[0], list[str]) if row else None

    def save_command(self, job_id: str, words: list[str]) -> None:
        self._db.execute("REPLACE INTO commands VALUES (?, ?)", [job_id, _encode(words)])

    def switches(self) -> Switches:
        row = self._db.execute("SELECT record FROM switches").fetchone()
        return _decode(row[0], Switches) if row else Switches()

    def save_switches(self, switches: Switches) -> None:
        self._db.execute("REPLACE INTO switches VALUES (1, ?)", [_encode(switches)])

    def _supersede(self, job_id: str) -> None:
        if self._old.pop(job_id, None):
            self.spent_files.append(folder() / f"{job_id}.json")


@contextlib.contextmanager
def reading() -> Iterator[Jobs]:
    """Creates nothing, so that it works in a sandbox. Raises JobError."""
    with _explained(), contextlib.ExitStack() as cleanup:
        db = cleanup.enter_context(_connect(file() if file().exists() else ":memory:"))
        db.execute("BEGIN")
        if not _has_schema(db):
            db = cleanup.enter_context(_connect(":memory:"))
            db.executescript(";".join(_SCHEMA))
        yield Jobs(db)


@contextlib.contextmanager
def writing() -> Iterator[Jobs]:
    """All of it is on disk at the end, or on an exception none of it. Raises JobError."""
    with _explained():
        _make_folder()
        if not file().exists():
            file().touch(0o600)
        with _connect(file()) as db:
            for pragma in ("secure_delete=ON", "synchronous=EXTRA", "fullfsync=ON"):
                db.execute(f"PRAGMA {pragma}")
            db.execute("BEGIN IMMEDIATE")
            with db:
                for statement in () if _has_schema(db) else _SCHEMA:
                    db.execute(statement)
                yield (jobs := Jobs(db))
        for path in jobs.spent_files:
            path.unlink(missing_ok=True)


def _connect(path: Path | str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, timeout=PATIENCE_S, isolation_level=None))


def _make_folder() -> None:
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    folder().mkdir(0o700, exist_ok=True)


def _has_schema(db: sqlite3.Connection) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise JobError(f"{file()} has version {version}, and this paced knows {VERSION}; upgrade paced.")
    return bool(version)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise JobError(f"{file()} cannot be used: {error}.") from None
    except (sqlite3.DatabaseError, msgspec.ValidationError, json.JSONDecodeError) as error:
        raise JobError(f"{file()} is damaged ({error}). Move it aside, and a new queue is started.") from None


def _encode(value: object) -> str:
    # Not msgspec's own JSON, which refuses the stand-ins for bytes that are not UTF-8, as in a file's name.
    return json.dumps(msgspec.to_builtins(value))


def _decode(text: str, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)


class _OldRecord(msgspec.Struct):
    """`jobs/ID.json`, as 0.1.0 wrote it. It moves into the database when the job next changes."""

    id: str
    log: str
    max_resumes: int
    pid: int = 0
    state: Literal["running", "waiting", "finished", "failed", "stopped", "cancelled", "lost"] = "running"
    resumes: int = 0
    session: str | None = None
    due_at: float | None = None
    exit_code: int | None = None
    changed_at: float = 0.0


_OLD_STATES: dict[str, tuple[State, Cause | None]] = {
    "running": ("running", None),
    "waiting": ("held", "hold"),
    "finished": ("done", None),
    "failed": ("failed", "error"),
    "stopped": ("needs_you", "stopped"),
    "cancelled": ("cancelled", None),
    "lost": ("needs_you", "interrupted"),
}


def _old_records() -> Iterator[Job]:
    for path in folder().glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            old = msgspec.json.decode(path.read_bytes(), type=_OldRecord)
            state, cause = _OLD_STATES[old.state]
            fields: dict[str, Any] = msgspec.structs.asdict(old) | {"state": state, "cause": cause}
            yield Job(**fields, kept=state in LIVE, begun=True, sessions=[old.session] if old.session else [])
