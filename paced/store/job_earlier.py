"""The jobs that earlier releases stored: `ID.json` from 0.1.0, and `queue.db` from 0.2.0.

A job that is running during an upgrade stays in its old file, where its keeper goes on writing, until it ends.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from paced.core.jobs import record as new
from paced.store.job_recipe import Recipe, Shell, decode
from paced_client import locks

PATIENCE_S = 30.0
_CONVERSATION_GONE = "Claude Code no longer has its conversation"
_KEEPER_CRASHED = "paced itself failed; the log says how"


class _Record(Struct):
    """`ID.json`."""

    id: str
    max_resumes: int
    pid: int = 0
    state: Literal["running", "waiting", "finished", "failed", "stopped", "cancelled", "lost"] = "running"
    resumes: int = 0
    session: str | None = None
    due_at: float | None = None
    exit_code: int | None = None
    changed_at: float = 0.0


_RECORD_STATES: dict[str, tuple[new.JobState, new.Cause | None]] = {
    "running": ("running", None),
    "waiting": ("held", "hold"),
    "finished": ("done", None),
    "failed": ("failed", "error"),
    "stopped": ("needs_you", "stopped"),
    "cancelled": ("cancelled", None),
    "lost": ("needs_you", "interrupted"),
}


class _Worktree(Struct):
    repository: str
    path: str
    branch: str
    base: str
    made: bool = False


class _Row(Struct, kw_only=True):
    """A job in `queue.db`."""

    id: str
    state: new.JobState
    queued: bool = False
    name: str | None = None
    cause: new.Cause | None = None
    detail: str | None = None
    empty_pool: str | None = None
    folder: str | None = None
    terms: dict[str, str] = {}
    variables: dict[str, str] = {}
    logins: list[str] = []
    after: list[str] = []
    worktree: _Worktree | None = None
    max_resumes: int | None = None
    grace_s: float = 0.0
    handoff: str | None = None
    resumable: bool = False
    session: str | None = None
    sessions: list[str] = []
    begun: bool = False
    joined_at: float = 0.0
    judged_from_at: float = 0.0
    responses: int | None = None
    wrapping_up: bool = False
    resumes: int = 0
    interruptions: int = 0
    kept: bool = False
    pid: int = 0
    cancelling: bool = False
    exit_code: int | None = None
    added_at: float = 0.0
    started_at: float | None = None
    changed_at: float = 0.0
    noted_at: float = 0.0
    due_at: float | None = None
    held_in: tuple[str, float] | None = None
    worked_s: float = 0.0
    spend: new.Spend | None = None
    counted: dict[str, new.Spend] = {}
    last_message: str | None = None


class Earlier:
    def __init__(self, folder: Path, db: sqlite3.Connection | None) -> None:
        self._folder, self._db = folder, db
        self._rows = rows = sorted(_records(folder), key=lambda row: row.changed_at)
        self.switches, commands = new.Switches(), {}
        if db:
            rows += [decode(each, _Row) for (each,) in db.execute("SELECT record FROM jobs ORDER BY place")]
            commands = {
                job_id: decode(words, list[str]) for job_id, words in db.execute("SELECT * FROM commands")
            }
            for (each,) in db.execute("SELECT record FROM switches"):
                self.switches = decode(each, new.Switches)
        self.busy = {row.id for row in rows if row.kept and locks.is_held(folder / f"{row.id}.lock")}
        self.jobs = [_job(row) for row in rows]
        self.recipes = {
            row.id: Recipe(commands[row.id], Shell(row.id, row.variables, None))
            for row in rows
            if row.id in commands
        }

    def keep_only(self, job_ids: set[str]) -> None:
        """Call this once the other jobs are safely in the new database."""
        for row in self._rows:
            if row.id not in job_ids:
                (self._folder / f"{row.id}.json").unlink(missing_ok=True)
        if self._db:
            gone = [[row.id] for row in self._rows if row.id not in job_ids]
            for table in ("jobs", "commands"):
                self._db.executemany(f"DELETE FROM {table} WHERE id = ?", gone)
            is_empty = self._db.execute("SELECT 1 FROM jobs").fetchone() is None
            self._db.execute("COMMIT")
            if is_empty:
                (self._folder / "queue.db").unlink(missing_ok=True)


@contextlib.contextmanager
def opened(folder: Path, may_write: bool) -> Iterator[Earlier]:
    path = folder / "queue.db"
    with contextlib.ExitStack() as cleanup:
        db = None
        try:
            if path.exists():
                db = sqlite3.connect(path, timeout=PATIENCE_S, isolation_level=None)
                cleanup.callback(db.close)
                db.execute("PRAGMA secure_delete=ON")
                db.execute("BEGIN IMMEDIATE" if may_write else "BEGIN")
                if not db.execute("PRAGMA user_version").fetchone()[0]:  # nothing was ever written to it
                    db = None
            earlier = Earlier(folder, db)
        except sqlite3.OperationalError:
            raise
        except (sqlite3.DatabaseError, ValueError) as error:
            raise new.JobError(f"{path} is damaged ({error}). Move it aside to go on without it.") from None
        yield earlier


def _records(folder: Path) -> Iterator[_Row]:
    for path in folder.glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            old = msgspec.json.decode(path.read_bytes(), type=_Record)
            state, cause = _RECORD_STATES[old.state]
            fields: dict[str, Any] = msgspec.structs.asdict(old) | {"state": state, "cause": cause}
            yield _Row(
                **fields, kept=state in new.LIVE, begun=True, sessions=[old.session] if old.session else []
            )


def _job(old: _Row) -> new.Job:
    tree, state, cause = old.worktree, old.state, old.cause
    stage: new.Stage | None = None
    if old.kept:
        stage = (
            "stop" if old.cancelling else "start" if old.responses is not None and not old.queued else "work"
        )
    # The upgrade itself can end a keeper, or keep one from starting. That is no failure of the job's.
    if old.detail == _KEEPER_CRASHED or (old.queued and cause == "interrupted" and not old.started_at):
        state, cause, stage = "running", None, "work"
    cause = "forgotten" if old.detail == _CONVERSATION_GONE else cause
    why = None
    if cause and stage != "stop":
        pool = (old.empty_pool, "$5") if old.empty_pool else None
        why = new.Why(cause, old.detail, cure=("--fresh",) * (cause == "forgotten"), empty_pool=pool)
    orders = new.Orders(
        folder=old.folder,
        project=tree.repository if tree else None,
        terms=old.terms,
        account={
            key: old.variables[key] for key in ("CLAUDE_CONFIG_DIR", "PACED_ACCOUNT") if key in old.variables
        },
        logins=old.logins,
        is_claude=old.resumable,
        is_stored=old.queued or old.resumable,
        after=old.after,
        max_resumes=old.max_resumes,
        grace_s=old.grace_s,
        handoff=old.handoff,
    )
    talk = new.Talk(
        session=old.session,
        sessions=old.sessions,
        begun=old.begun,
        joined_at=old.joined_at,
        judged_from_at=old.judged_from_at,
        asked_at=max(old.judged_from_at, old.started_at or 0.0),
        responses=old.responses,
        wrapping_up=old.wrapping_up,
    )
    return new.Job(
        id=old.id,
        state=state,
        stage=stage,
        why=why,
        queued=old.queued,
        name=old.name,
        pid=old.pid,
        added_at=old.added_at,
        started_at=old.started_at,
        changed_at=old.changed_at,
        noted_at=old.noted_at,
        due_at=old.due_at,
        held_in=old.held_in,
        orders=orders,
        talk=talk,
        counts=new.Counts(
            timed_from_s=old.worked_s,
            interruptions=old.interruptions * bool(old.started_at),
            resumes=old.resumes,
        ),
        tree=_tree(tree, old.folder) if tree else None,
        cost=new.Cost(worked_s=old.worked_s, spend=old.spend, counted=old.counted),
        result=new.Result(exit_code=old.exit_code, last_message=old.last_message),
    )


def _tree(old: _Worktree, folder: str | None) -> new.Tree:
    here = Path(folder or old.repository)
    inside = str(here.relative_to(old.repository)) if here.is_relative_to(old.repository) else ""
    return new.Tree(**msgspec.structs.asdict(old), inside="" if inside == "." else inside)
