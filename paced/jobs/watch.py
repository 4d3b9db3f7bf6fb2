"""Updates a job's record while its command runs: its sessions, its spend, and whether it is held."""

import contextlib
import time

import msgspec

from paced.core.gate import runs
from paced.core.windows import FIVE_HOUR, SEVEN_DAY
from paced.jobs import attended, launch, outcome, records
from paced.jobs.awake import Awake
from paced.jobs.outcome import say
from paced.shapes import SessionView, Status
from paced.store.job_record import Job, JobError, Spend
from paced_client import api

TICK_S = 2.0
NOTE_EVERY_S = 60.0  # a crash loses at most this much of a job's duration
MAX_SESSIONS = 1000
# The fields of the record that this module writes while the command runs.
_OURS = ("session", "sessions", "spend", "counted", "begun", "resumes", "due_at", "process")


class Watch:
    def __init__(self, job: Job, terms: launch.Terms, is_claude: bool) -> None:
        self._job, self._terms, self._own = job, terms, attended.caller(terms).terms
        self._awake = Awake()
        self._counted_at = 0.0  # the last reset that has been counted as a resume
        self._ticked_at = self._noted_at = time.monotonic()
        self._saved: object = None
        self._began_at = time.time()
        self._is_claude = is_claude

    def leave_out_the_past(self) -> None:
        """What a conversation spent before the job took it up is not the job's."""
        sessions = outcome.status().sessions
        self._job.counted = {each.id: _spend(each) for each in sessions if each.id == self._job.session}

    def started(self, pid: int) -> None:
        self._job.process = (pid, records.created_at(pid) or 0.0)
        self._awake.set(True)
        with contextlib.suppress(JobError):  # the next tick tries again
            self._save()

    def tick(self) -> float:
        try:
            status = outcome.status()
            self._count(status)
            self._follow_holds(status)
            self._awake.set(self._job.state == "running")
            self._save()
        except (OSError, JobError, api.PacedError) as error:  # the command must not lose its keeper over this
            say(f"The job's listing is out of date: {error}")
        return TICK_S

    def close(self) -> None:
        self._awake.set(False)
        with contextlib.suppress(OSError, api.PacedError):
            self._count(outcome.status())
        self._saved = None
        self._save()

    def _count(self, status: Status) -> None:
        job, now = self._job, time.monotonic()
        job.worked_s += (now - self._ticked_at) * (job.state == "running")
        self._ticked_at = now
        own = outcome.of_the_run(status, self._own)
        for each in own:
            if each.id not in job.sessions:
                job.sessions = [*job.sessions, each.id][-MAX_SESSIONS:]
            job.spend = _add(job.spend or Spend(), job.counted.get(each.id, Spend()), _spend(each))
            # A session has no points while its account is not known, as just after a resume.
            if each.spent_pts or each.id not in job.counted:
                job.counted[each.id] = _spend(each)
            job.counted[each.id].usd = each.spent_usd
            job.begun = job.begun or each.spent_usd > 0
        job.counted = {
            each: job.counted[each] for each in (*job.sessions, job.session) if each in job.counted
        }
        own = [each for each in own if each.seen_at >= self._began_at]
        if own and not (self._is_claude and job.session):
            job.session = own[0 if self._is_claude else -1].id

    def _follow_holds(self, status: Status) -> None:
        """Count each reset that a hold waits out, and stop the job at one too many."""
        job = self._job
        held = [
            each for each in outcome.in_state("held", status, self._own) if each[0].seen_at >= self._began_at
        ]
        for session, hold in held:
            resets_at = hold.until_at if hold.waits_for_reset else None
            if resets_at and runs.is_another_reset(resets_at, self._counted_at, status.now):
                if job.max_resumes is not None and job.resumes >= job.max_resumes:
                    attended.decline(session.id, self._terms, session.headless)
                else:
                    job.resumes, self._counted_at = job.resumes + 1, resets_at
        job.due_at = max((hold.until_at for _, hold in held if hold.until_at), default=None)
        if held:
            job.enter("held", status.now, "hold", held[0][1].why)
        else:
            job.enter("running", status.now)

    def _save(self) -> None:
        own = self._job
        facts = msgspec.to_builtins([own.state, *(getattr(own, name) for name in _OURS)])
        if facts != self._saved or time.monotonic() - self._noted_at >= NOTE_EVERY_S:
            with records.changing(own.id) as job:
                for name in (*_OURS, "worked_s"):
                    setattr(job, name, getattr(own, name))
                job.enter(own.state, time.time(), own.cause, own.detail)
            self._saved, self._noted_at = facts, time.monotonic()


def _spend(session: SessionView) -> Spend:
    return Spend(session.spent_usd, session.spent_pts.get(FIVE_HOUR), session.spent_pts.get(SEVEN_DAY))


def _add(total: Spend, before: Spend, now: Spend) -> Spend:
    """The total, plus the change in one session. Its points may fall, as they are priced again from new rates."""
    before = before if now.usd >= before.usd else Spend()  # paced has forgotten the session meanwhile

    def moved(so_far: float | None, was: float | None, new: float | None) -> float | None:
        return so_far if new is None else max(0.0, (so_far or 0.0) + new - (was or 0.0))

    return Spend(
        total.usd + now.usd - before.usd,
        moved(total.five_hour_pts, before.five_hour_pts, now.five_hour_pts),
        moved(total.week_pts, before.week_pts, now.week_pts),
    )
