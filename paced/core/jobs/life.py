"""A job's whole life, as one pure function: `step(job, event, now)` returns the next job and its effects.

A job is always in one place. With a keeper, that is the stage which the keeper is at. Without one, it is the
job's state. TRANSITIONS lists what may happen in each place and where that can lead, and nothing else can.

The job is saved before its effects are performed, and every effect may be performed again. So a keeper may
die between any two steps: the job is then `Interrupted`, and its next keeper takes it up from `start`.
"""

import copy
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paced.core.jobs import events as ev
from paced.core.jobs import turns
from paced.core.jobs.record import (
    EXIT_STOPPED,
    Cause,
    Counts,
    Job,
    JobError,
    JobState,
    Message,
    Orders,
    Result,
    Spend,
    Stage,
    Talk,
    Tree,
    Why,
)

MAX_INTERRUPTIONS = 5
MAX_TRIES = 200  # a day of passing errors takes about a hundred
MAX_ROUNDS = 3
MAX_OUTAGE_S = 86400.0
LINGER_S = 30.0  # how long a `claude` that has printed its answer may take to exit
MAX_SESSIONS = 1000

Effects = list[ev.Effect]
# These say that the next job will probably fail too, and each such job would cost quota or time.
_CONTAGIOUS: tuple[Cause, ...] = ("error", "denied", "login", "budget", "stopped")
_FORGOTTEN = Why("forgotten", cure=("--fresh",))


class RefusedError(JobError):
    """The event cannot happen to the job as it is now."""


class Transition(Struct, frozen=True):
    handler: Callable[[Job, Any, float], Effects]
    leads_to: tuple[str, ...]


def place(job: Job) -> str:
    if job.stage:
        return job.stage
    return "waiting" if job.is_live else "merged" if job.result.fate == "merged" else job.state


def step(job: Job, event: ev.Event, now: float) -> tuple[Job, Effects]:
    """Equal arguments give an equal result, and `job` is left as it is. Raises RefusedError."""
    transition = TRANSITIONS.get((place(job), type(event)))
    if transition is None:
        raise RefusedError(_refusal(job, event))
    parts = {name: copy.copy(getattr(job, name)) for name in ("orders", "talk", "counts", "cost", "result")}
    after = replace(job, **parts)
    effects = transition.handler(after, event, now)
    assert place(after) in transition.leads_to, (place(job), event, place(after))
    if after.state != job.state:
        after.changed_at = now
    return after, effects


def again(job: Job, orders: Orders, job_id: str, tree: Tree | None, now: float) -> Job:
    """The next copy of a job that repeats. It is due at the next of its times that has yet to come."""
    every_s, from_at = orders.every_s or 1.0, orders.not_before_at or job.added_at
    due_at = from_at + every_s * (max(0.0, now - from_at) // every_s + 1)
    orders = replace(orders, after=[], not_before_at=due_at, terms=orders.terms | {"PACED_RUN": job_id})
    return Job(
        id=job_id, state="waiting", queued=True, name=job.name, added_at=now, changed_at=now, due_at=due_at,
        orders=orders, tree=tree,
    )  # fmt: skip


def _refusal(job: Job, event: ev.Event) -> str:
    if job.stage:
        return f"Job {job.id} has been started. End it first: paced queue cancel {job.id}"
    if job.is_live:
        return f"Job {job.id} is in the queue. End it first: paced queue cancel {job.id}"
    return f"Job {job.id} has {'been merged' if job.result.fate == 'merged' else 'ended'} already."


# Where a job can go


def _enter(job: Job, stage: Stage, order: ev.Order) -> Effects:
    job.stage, job.state, job.due_at = stage, "running", None
    return [order]


def _wait(job: Job, state: JobState, why: Why | None, due_at: float | None = None) -> Effects:
    """The keeper of a job from `paced run` stays through the wait, since only it has that job's command."""
    stays = job.stage is not None and not job.queued
    job.stage, job.state, job.why, job.due_at = "start" if stays else None, state, why, due_at
    return [ev.Announce(), *[ev.Await()] * stays]


def _end(job: Job, state: JobState, why: Why | None, failure: str | None = None) -> Effects:
    job.stage, job.state, job.why, job.due_at, job.talk.responses = None, state, why, None, None
    is_counted = job.queued and (state == "done" or failure is not None)
    return [*[ev.Tally(failure)] * is_counted, ev.Announce()]


def _fail(job: Job, why: Why, mark: str = "") -> Effects:
    failure = f"{why.cause} {mark}".strip() if why.cause in _CONTAGIOUS else None
    return _end(job, "failed" if why.cause == "error" else "needs_you", why, failure)


def _dealt_with(job: Job) -> Effects:
    """Only now does a job that repeats get its next copy, so that copies never stack."""
    orders, job.orders = job.orders, replace(job.orders, every_s=None)
    return [ev.Repeat(orders)] if orders.every_s else []


# Starting


def _turn(job: Job, event: ev.Turn, now: float) -> Effects:
    # The runner chose the job from an earlier reading. The user may have changed it since.
    if job != event.chosen:
        raise RefusedError(f"Job {job.id} has changed since it was chosen.")
    job.stage, job.pid, job.noted_at = "start", event.pid, now
    if job.queued or job.due_at is None:
        job.state, job.due_at = "running", None
    return []


def _kept(job: Job, event: ev.Kept, now: float) -> Effects:
    return [ev.Await()] if job.due_at or job.talk.responses is not None else _due(job, ev.Due(), now)


def _due(job: Job, event: ev.Due, now: float) -> Effects:
    if event.is_taken_over:
        return _end(job, "cancelled", Why("taken_over"))
    if job.counts.tries >= MAX_TRIES:
        return _fail(job, Why("tries"))
    job.counts.tries += 1
    job.counts.resumes += job.talk.responses is not None
    job.talk.responses, job.talk.wrapping_up, job.started_at = None, False, job.started_at or now
    return [ev.Announce(), *_enter(job, "prepare", ev.Prepare())]


def _prepared(job: Job, event: ev.Prepared, now: float) -> Effects:
    talk, before = job.talk, job.why
    if event.passed_before is not None:
        job.result.passed_before, job.result.passed_in_s = event.passed_before, event.passed_in_s
    if event.conflicts and not (talk.message and talk.message.kind == "reply"):
        talk.message = Message("conflict", "\n".join(event.conflicts))
    if job.result.is_worked:
        talk.session = None if job.orders.is_claude and event.conversation == "none" else talk.session
        return _check(job)
    if job.orders.is_claude and event.conversation == "none":
        if talk.begun:
            return _fail(job, _FORGOTTEN)
        talk.session = event.session
        talk.joined_at = talk.judged_from_at = now if event.joins else 0.0
    if talk.session and event.spent_before:
        job.cost.counted = job.cost.counted | {talk.session: event.spent_before}
    if event.conversation == "finished" and job.cause == "interrupted" and talk.asked_at:
        job.why = None
        return _enter(job, "work", ev.Judge())
    return _work(job, now, event.conversation != "none", before)


def _work(job: Job, now: float, resumes: bool, before: Why | None = None) -> Effects:
    # A queued `claude` has begun once the model has replied. paced cannot see what any other job does.
    job.talk.begun = job.talk.begun or not (job.queued and job.orders.is_claude and job.talk.session)
    job.talk.asked_at, job.why, job.result.is_worked = now, None, False
    return _enter(job, "work", ev.Work(resumes, before))


# While it runs


def _note(job: Job, event: ev.Progress, now: float) -> Effects:
    talk, cost = job.talk, job.cost
    cost.worked_s += event.elapsed_s * (job.state == "running")
    job.noted_at, job.tree = now, event.tree or job.tree
    talk.sessions = [*dict.fromkeys([*talk.sessions, *event.totals])][-MAX_SESSIONS:]
    counted = dict(cost.counted)
    for session, total in event.totals.items():
        before = counted.get(session, Spend())
        cost.spend = _add(cost.spend or Spend(), before, total)
        # A session has no points while its account is not known, as just after a resume.
        has_points = total.five_hour_pts is not None or total.week_pts is not None
        counted[session] = (
            total if has_points else replace(before, usd=total.usd, credits_usd=total.credits_usd)
        )
        if total.usd > before.usd:
            _answered(job, now)
    cost.counted = {each: counted[each] for each in (*talk.sessions, talk.session) if each in counted}
    if event.active and not (job.orders.is_claude and talk.session):
        talk.session = event.active[0 if job.orders.is_claude else -1]
    return []


def _answered(job: Job, now: float) -> None:
    job.talk.begun, job.talk.answered_at, job.counts.outage = True, now, None


def _add(total: Spend, before: Spend, now: Spend) -> Spend:
    """The total, plus the change in one session. Its points may fall, as they are priced again from new rates."""
    before = before if now.usd >= before.usd else Spend()  # paced has forgotten the session meanwhile

    def moved(so_far: float | None, was: float | None, new: float | None) -> float | None:
        return so_far if new is None else max(0.0, (so_far or 0.0) + new - (was or 0.0))

    return Spend(
        total.usd + now.usd - before.usd,
        moved(total.five_hour_pts, before.five_hour_pts, now.five_hour_pts),
        moved(total.week_pts, before.week_pts, now.week_pts),
        total.credits_usd + max(0.0, now.credits_usd - before.credits_usd),
    )


def _progress(job: Job, event: ev.Progress, now: float) -> Effects:
    _note(job, event, now)
    job.state, job.due_at = "held" if event.hold else "running", event.until_at
    if job.stage != "prepare":  # until it is prepared, the job still says what came before
        job.why = Why("hold", event.hold) if event.hold else None
    if event.meets_reset:
        if not _may_resume(job):
            job.result.exit_code = EXIT_STOPPED
            return _stop(job, Why("stopped", f"it has used its {job.counts.resumes} resumes (--max-resumes)"))
        job.counts.resumes += 1
    if job.cost.worked_s - job.counts.timed_from_s >= job.orders.timeout_s:
        return _stop(job, Why("timeout", job.stage))
    is_silent = event.silent_s >= job.orders.silence_s
    if event.has_finished and (is_silent or (event.has_printed and event.silent_s >= LINGER_S)):
        return [ev.Judge()]
    return _stop(job, Why("silent")) if is_silent else []


def _may_resume(job: Job) -> bool:
    return job.orders.max_resumes is None or job.counts.resumes < job.orders.max_resumes


def _stop(job: Job, why: Why | None) -> Effects:
    """With no `why`, the user has cancelled it."""
    job.stage, job.why = "stop", why
    return [ev.Stop()]


def _stopping(job: Job, event: ev.Progress, now: float) -> Effects:
    return [*_note(job, event, now), ev.Stop()]


def _stopped(job: Job, event: ev.Event, now: float) -> Effects:
    """Whatever its keeper has to report, the job ends for the reason that it was stopped."""
    if job.why is None:
        return _end(job, "cancelled", None)
    return _resume(job, job.why) if job.why.cause == "silent" else _fail(job, job.why)


def _interrupted(job: Job, event: ev.Interrupted, now: float) -> Effects:
    if job.stage == "start" and job.due_at and job.can_change_keeper:  # it was only waiting for its time
        job.stage = None
        return []
    return _resume(job, Why("interrupted"))


def _resume(job: Job, why: Why, is_kept: bool = False) -> Effects:
    job.counts.interruptions += 1
    if not (_can_go_on(job) and (is_kept or job.can_change_keeper)):
        return _fail(job, why)
    if job.counts.interruptions > MAX_INTERRUPTIONS:
        return _fail(job, replace(why, detail=f"{job.counts.interruptions} times"))
    job.stage = job.stage if is_kept else None
    return _wait(job, "waiting", why)


def _can_go_on(job: Job) -> bool:
    """Whether it can be taken up again without doing anything twice."""
    return job.orders.is_claude or job.result.is_worked or not job.talk.begun


def _back_off(job: Job, why: Why, now: float) -> Effects:
    first_at = job.counts.outage[0] if job.counts.outage else now
    if not _can_go_on(job) or now - first_at >= MAX_OUTAGE_S:
        return _fail(job, why)
    job.counts.outage = (first_at, now)
    return _wait(job, "waiting", why, turns.next_try_at(first_at, now))


def _snag(job: Job, event: ev.Snag, now: float) -> Effects:
    if event.exit_code is not None:
        job.result.exit_code = event.exit_code
    return _back_off(job, event.why, now) if event.why.cause == "disk" else _fail(job, event.why)


# How its work ends


def _worked(job: Job, end: ev.Worked, now: float) -> Effects:
    """The exit code is believed last, because Claude Code exits 0 after being denied every write."""
    result = job.result
    result.exit_code, result.denied = end.exit_code, list(end.denied)
    result.last_message = end.summary or result.last_message
    if end.replied:
        # A reply from before the last error does not show that the service is back.
        job.talk.begun, job.talk.message, job.orders.handoff = True, None, None
        if not end.trouble:
            _answered(job, now)
    if end.stop:
        return _stopped_by_the_gate(job, end, end.stop)
    # A resumed `claude` has been known to exit 0 without asking the model anything.
    is_idle = job.orders.is_claude and 0 < job.talk.answered_at < job.talk.asked_at and not end.exit_code
    if end.is_killed or is_idle:
        return _resume(job, Why("interrupted"), is_kept=True)
    if end.trouble == "login":
        return _fail(job, Why("login", end.error.detail))
    if end.trouble:
        return _back_off(job, Why(end.trouble, end.error.detail), now)
    if end.claim == "question" and not _lacked_permission(end):
        return _fail(job, Why("question", text=end.message))
    if end.denied and (_lacked_permission(end) or not _managed_without(job, end)):
        why = Why("denied", ", ".join(end.denied), end.message)
        # A job that was denied something and still changed files has done useful work.
        return _end(job, "needs_you", why) if end.wrote else _fail(job, why)
    if end.exit_code:
        return _fail(job, end.error, f"{end.exit_code} {end.error_kind}")
    if end.claim == "partial":
        return _fail(job, Why("partial", text=end.message))
    result.is_worked, job.talk.message = True, None
    return _check(job)


def _lacked_permission(end: ev.Worked) -> bool:
    return end.was_denied_edits and not end.wrote


def _managed_without(job: Job, end: ev.Worked) -> bool:
    """Whether a denial did no harm, as when the model tried to run the tests that paced runs for it."""
    is_checked = bool(job.orders.verify) and end.wrote and end.claim is None
    return not end.exit_code and (end.claim == "complete" or is_checked)


def _stopped_by_the_gate(job: Job, end: ev.Worked, stop: ev.GateStop) -> Effects:
    if stop.kind != "hold":
        return _fail(job, stop.why)
    may_wait = job.queued or (end.responses is not None and _may_resume(job) and not stop.is_too_long)
    if not (job.orders.is_claude and may_wait):
        return _fail(job, replace(stop.why, cause="stopped"))
    job.held_in, job.talk.responses = stop.held_in, end.responses
    return _wait(job, "held", stop.why, stop.until_at)


def _check(job: Job) -> Effects:
    """A worktree is looked over even with no verify command, for the conflicts that the model was to resolve."""
    job.why = None
    if job.orders.verify or (job.tree and job.tree.is_behind):
        return _enter(job, "verify", ev.Verify())
    job.result.verified = None
    return _enter(job, "commit", ev.Commit())


def _verified(job: Job, event: ev.Verified, now: float) -> Effects:
    failure, rounds = event.failure, job.counts.rounds
    job.result.verified = failure is None if job.orders.verify else None
    if failure is None:
        return _enter(job, "commit", ev.Commit())
    # A command that failed before the job began is the job's to mend only if it was given for this job alone.
    if job.result.passed_before is False and (event.is_shared or (rounds and event.is_unchanged)):
        return _fail(job, replace(failure, cause="broken"))
    if rounds >= MAX_ROUNDS or not job.orders.is_claude:
        return _fail(job, failure)
    if not job.talk.session:
        return _fail(job, _FORGOTTEN)
    job.counts.rounds += 1
    job.talk.message = Message(
        "conflict" if failure.cause == "conflict" else "unverified", failure.text or ""
    )
    job.talk.judged_from_at = now
    return _work(job, now, resumes=True)


def _committed(job: Job, event: ev.Committed, now: float) -> Effects:
    job.tree = job.tree and replace(job.tree, is_behind=False)
    ended = _end(job, "done", None)
    return ended if job.has_work_to_merge else ended + _dealt_with(job)


# What its user does


def _cancel(job: Job, event: ev.Cancel, now: float) -> Effects:
    if job.stage:
        return _stop(job, None)
    effects = _end(job, "cancelled", None)
    return effects if job.started_at else []


def _retry(job: Job, event: ev.Retry, now: float) -> Effects:
    before, job.orders, job.tree = job.orders, copy.copy(event.orders), event.tree
    is_finished = job.state == "done" or job.result.fate is not None
    if event.reply is not None and not job.orders.is_claude:
        raise RefusedError(f"Job {job.id} is a script, so it has no conversation to reply in.")
    starts_over = event.fresh or (is_finished and event.reply is None)
    if not job.can_change_keeper or (starts_over and not job.queued):
        rest = f" To go on: claude --resume {job.talk.session}" if job.talk.session else ""
        raise RefusedError(f"Job {job.id} came from `paced run`, so its command was not stored.{rest}")
    if (before.setup, before.verify) != (job.orders.setup, job.orders.verify):
        job.result.passed_before = job.result.passed_in_s = None
    if starts_over:
        job.talk = Talk(sessions=job.talk.sessions)
    if event.reply is not None:
        untold = job.talk.message if job.talk.message and job.talk.message.kind == "reply" else None
        job.talk.message = Message("reply", f"{untold.text}\n\n{event.reply}" if untold else event.reply)
    # A script has no other way to mend its work than to do it again.
    is_mended = job.orders.is_claude or before.verify != job.orders.verify or job.cause == "git"
    is_worked = job.result.is_worked and is_mended and not starts_over and event.reply is None
    return _send_on(job, now, is_worked)


def _send_on(job: Job, now: float, is_worked: bool) -> Effects:
    """Queue the job again, with its bounds renewed."""
    if job.result.fate and job.tree:  # its branch has gone, so it starts from the tip again
        job.tree = replace(job.tree, made=False, head=None, diff=None, is_behind=False)
    passed_before = None if job.result.fate else job.result.passed_before
    job.result = Result(
        last_message=job.result.last_message,
        is_worked=is_worked,
        passed_before=passed_before,
        passed_in_s=job.result.passed_in_s,
    )
    job.counts = Counts(timed_from_s=job.cost.worked_s, resumes=job.counts.resumes)
    job.talk.begun, job.talk.asked_at = job.talk.begun and job.orders.is_claude, 0.0
    if not job.is_live:
        job.talk.judged_from_at = now
    is_early = job.orders.not_before_at is not None and job.orders.not_before_at > now
    job.state, job.due_at = "waiting", job.orders.not_before_at if is_early else None
    job.why = job.why if job.cause in ("denied", "hold") else None  # the model is told of these two
    return []


def _visited(job: Job, event: ev.Visited, now: float) -> Effects:
    if job.tree and (job.tree.head, job.tree.diff) != (event.tree.head, event.tree.diff):
        job.result.verified = None
    job.tree = event.tree
    if event.has_talked and job.cause in ("question", "partial"):
        job.why, job.result.is_worked = Why("opened"), True
    return []


def _merged(job: Job, event: ev.Merged, now: float) -> Effects:
    job.state, job.why, job.tree, job.result.fate = "done", None, event.tree, "merged"
    job.result.verified = job.result.verified if event.verified is None else event.verified
    return _dealt_with(job)


def _sent_back(job: Job, event: ev.SentBack, now: float) -> Effects:
    job.tree, message = event.tree, event.message
    if not (job.orders.is_claude and job.talk.session):
        job.result.verified = False if job.orders.verify and message.kind == "collision" else None
        job.state, job.why = "needs_you", Why("conflict", message.kind, message.text)
        return []
    job.tree, job.talk.message = replace(event.tree, is_behind=True), message
    job.result.passed_before = None  # that was on another commit
    return _send_on(job, now, is_worked=False)


def _discarded(job: Job, event: ev.Discarded, now: float) -> Effects:
    if job.result.fate:
        raise RefusedError(f"Job {job.id} has been discarded already.")
    job.state, job.why, job.tree, job.result.fate = "cancelled", None, event.tree, "discarded"
    return _dealt_with(job)


def _orphaned(job: Job, event: ev.Orphaned, now: float) -> Effects:
    return _fail(job, Why("orphaned", event.followed))


def _rows(
    places: str, events: tuple[type, ...], handler: Callable[[Job, Any, float], Effects], leads_to: str
) -> dict[tuple[str, type], Transition]:
    """A dot in `leads_to` stands for the place itself."""
    return {
        (each, event): Transition(handler, tuple(each if to == "." else to for to in leads_to.split()))
        for each in places.split()
        for event in events
    }


_KEPT = "start prepare work verify commit"
_UNMERGED = "done needs_you failed cancelled"

TRANSITIONS = {
    **_rows("waiting", (ev.Turn,), _turn, "start"),
    **_rows("start", (ev.Kept,), _kept, ". prepare needs_you"),
    **_rows("start", (ev.Due,), _due, "prepare cancelled needs_you"),
    **_rows("prepare", (ev.Prepared,), _prepared, "work verify commit needs_you"),
    **_rows("work", (ev.Worked,), _worked, "verify commit waiting start needs_you failed"),
    **_rows("verify", (ev.Verified,), _verified, "commit work needs_you"),
    **_rows("commit", (ev.Committed,), _committed, "done"),
    **_rows("start commit", (ev.Progress,), _note, "."),
    **_rows("prepare work verify", (ev.Progress,), _progress, ". stop"),
    **_rows("start prepare work commit", (ev.Snag,), _snag, "waiting start needs_you failed"),
    **_rows("verify", (ev.Snag,), _snag, "waiting needs_you failed"),
    **_rows("waiting", (ev.Snag,), _snag, "needs_you"),
    **_rows(_KEPT, (ev.Interrupted,), _interrupted, "waiting needs_you"),
    **_rows(f"{_KEPT} stop", (ev.Cancel,), _cancel, "stop"),
    **_rows("stop", (ev.Progress,), _stopping, "."),
    **_rows("stop", (ev.Interrupted,), _stopped, "cancelled waiting needs_you"),
    **_rows("stop", (ev.Prepared, ev.Worked, ev.Verified, ev.Snag), _stopped, "cancelled needs_you"),
    **_rows("stop", (ev.Kept, ev.Due, ev.Committed), _stopped, "cancelled"),
    **_rows("waiting needs_you", (ev.Cancel,), _cancel, "cancelled"),
    **_rows("waiting", (ev.Orphaned,), _orphaned, "needs_you"),
    **_rows(f"waiting merged {_UNMERGED}", (ev.Retry,), _retry, "waiting"),
    **_rows(_UNMERGED, (ev.Visited,), _visited, "."),
    **_rows(_UNMERGED, (ev.Merged,), _merged, "merged"),
    **_rows(_UNMERGED, (ev.SentBack,), _sent_back, "waiting needs_you"),
    **_rows(_UNMERGED, (ev.Discarded,), _discarded, "cancelled"),
}
