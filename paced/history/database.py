"""The schema of history.db, and opening it without harming a file that is not ours to change."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from urllib.parse import quote

from paced.history import points

VERSION = 2
TABLES = {"windows", "readings", "spend", "holds"}  # those of every version
SCHEMA = (
    """CREATE TABLE windows (
    id INTEGER PRIMARY KEY, account TEXT NOT NULL, name TEXT NOT NULL, key INTEGER NOT NULL,
    resets_at REAL NOT NULL, first_at REAL NOT NULL, last_at REAL NOT NULL,
    used_pct REAL NOT NULL, peak_pct REAL NOT NULL, UNIQUE (account, name, key))""",
    """CREATE TABLE readings (
    at REAL NOT NULL, window_id INTEGER NOT NULL, read_pct REAL NOT NULL, standing_pct REAL NOT NULL,
    resets_at REAL NOT NULL, session TEXT, cost_usd REAL)""",
    "CREATE TABLE spend (at REAL NOT NULL, account TEXT, session TEXT NOT NULL, usd REAL NOT NULL)",
    """CREATE TABLE holds (
    at REAL NOT NULL, account TEXT, session TEXT NOT NULL, kind TEXT NOT NULL,
    reason TEXT, window TEXT, until_at REAL)""",
    "CREATE INDEX readings_by_window ON readings (window_id, at)",
    "CREATE INDEX readings_by_time ON readings (at)",
    "CREATE INDEX spend_by_time ON spend (at)",
    "CREATE INDEX holds_by_time ON holds (at)",
    *(each.format("") for each in points.SCHEMA),
)
READ_PATIENCE_S = 2.0


class HistoryError(Exception):
    """The history cannot be used. The message gives the cause."""


class DamagedError(HistoryError):
    pass


class NewerVersionError(HistoryError):
    pass


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the errors of SQLite and of the file system into ours."""
    try:
        with sqlite_explained(path):
            yield
    except OSError as error:
        raise HistoryError(f"{path} cannot be used: {error.strerror}") from None


@contextlib.contextmanager
def sqlite_explained(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedError(f"{path} is damaged ({error})") from None
        raise HistoryError(f"{path} cannot be used: {error}") from None


def open_to_read(path: str, patience_s: float = READ_PATIENCE_S) -> sqlite3.Connection | None:
    """One unchanging view of the history, or None if there is none yet."""
    try:
        os.stat(path)
        return _view(path, "mode=ro", patience_s)
    except FileNotFoundError:
        return None
    except sqlite3.OperationalError as error:
        # In a folder that a sandbox has made read-only, SQLite cannot create the files that go with a log.
        unwritable = _code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
        if not unwritable or os.path.exists(f"{path}-wal"):
            raise
        return _view(path, "immutable=1", patience_s)


def _view(path: str, mode: str, patience_s: float) -> sqlite3.Connection | None:
    with contextlib.ExitStack() as cleanup:
        db = sqlite3.connect(
            f"file://{quote(os.fsencode(path))}?{mode}", timeout=patience_s, isolation_level=None, uri=True
        )
        cleanup.callback(db.close)
        db.execute("BEGIN")
        if not _has_schema(db, path):
            return None
        cleanup.pop_all()
        return db


def open_to_write(path: str, patience_s: float) -> sqlite3.Connection:
    # Looked at read-only first: merely closing a writable connection folds the log into the file.
    if probe := open_to_read(path, patience_s):
        probe.close()
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    with contextlib.ExitStack() as cleanup:
        db = sqlite3.connect(path, timeout=patience_s, isolation_level=None, check_same_thread=False)
        cleanup.callback(db.close)
        for pragma in (
            "journal_mode=WAL",
            "synchronous=NORMAL",
            "cache_size=-512",
            "journal_size_limit=4194304",
        ):
            db.execute(f"PRAGMA {pragma}")
        with transaction(db):
            if _has_schema(db, path):
                upgrade(db, is_temporary=False)
            else:
                for statement in SCHEMA:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version={VERSION}")
        cleanup.pop_all()
        return db


def upgrade(db: sqlite3.Connection, is_temporary: bool) -> None:
    """Give version 1 its points. A reader keeps them to itself, and leaves the file to the daemon."""
    if db.execute("PRAGMA user_version").fetchone() == (1,):
        from paced.history import version_1

        for statement in points.SCHEMA:
            db.execute(statement.format("TEMP" if is_temporary else ""))
        version_1.add_points(db)


@contextlib.contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def set_aside(path: str) -> str:
    """Move a damaged database, with its log, out of the way. Returns its new path."""
    aside = f"{path}.corrupt-{time.time_ns()}"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside


def _has_schema(db: sqlite3.Connection, path: str) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise NewerVersionError(
            f"{path} has version {version}, and this paced knows {VERSION}; upgrade paced"
        )
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if (version or tables) and not (version and tables >= TABLES | ({"points"} if version > 1 else set())):
        raise DamagedError(f"{path} is damaged (it does not have paced's tables)")
    return bool(version)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
