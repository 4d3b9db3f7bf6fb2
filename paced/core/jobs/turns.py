"""Whose turn it is. A job that waits keeps back only the jobs that would have to wait for the same thing.

This module orders the jobs. Whether the first of them has room is for `starts`, which needs the gate's state.
"""

from msgspec import Struct

from paced.core.jobs.record import Job, Spend, Switches

FIRST_DELAY_S, LONGEST_DELAY_S = 30.0, 900.0
LIKE_FAILURES = 3
PAST_JOBS = 50  # how many of the jobs that ended last show what a job costs
BASELINE_LASTS_S = 12 * 3600.0
BATCH_GAP_S = 60.0
_LINE_TERMS = ("PACED_PRIORITY", "PACED_RESERVE")
_SUBSCRIPTION_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL")


class Obstacle(Struct, frozen=True):
    """What a job waits for, other than room and its turn. With neither field, it waits for its own time."""

    follows: Job | None = None  # a job that is not done
    shares_folder_with: Job | None = None


class Lane(Struct):
    """Waiting jobs that meet the same line, on the same model, in the same project. Only the first may start."""

    jobs: list[Job]
    outage_until_at: float | None = None  # the service is failing, and is not to be tried before then
    is_probed: bool = False  # the service is failing, and one job is trying it now

    def is_open(self, now: float) -> bool:
        return not self.is_probed and (self.outage_until_at or 0.0) <= now


def next_try_at(first_at: float, last_at: float) -> float:
    """After a run of passing errors. Waiting for as long as they have lasted doubles the wait each time."""
    return last_at + min(LONGEST_DELAY_S, max(FIRST_DELAY_S, last_at - first_at))


def payer(logins: list[str]) -> list[str]:
    """The login variables that make something other than a subscription pay."""
    return sorted(name for name in logins if name not in _SUBSCRIPTION_LOGINS)


def line_of(job: Job) -> dict[str, str]:
    """The variables that decide which line the job meets."""
    orders = job.orders
    terms = {name: orders.terms[name] for name in _LINE_TERMS if name in orders.terms}
    return terms | orders.account | dict.fromkeys(payer(orders.logins), "1")


def is_started(job: Job) -> bool:
    return job.talk.begun or job.state == "held"


def obstacles(found: list[Job], now: float) -> dict[str, Obstacle]:
    """By id, for the jobs that wait with no keeper. `found` must include the jobs that they follow."""
    undone = {job.id: job for job in found if job.state != "done"}
    in_place: dict[str | None, list[Job]] = {}
    for job in found:
        if job.stage and job.state != "waiting" and not job.tree:
            in_place.setdefault(job.orders.folder, []).append(job)
    waits = {}
    for job in found:
        if job.stage or not job.is_live:
            continue
        if followed := [undone[each] for each in job.orders.after if each in undone]:
            waits[job.id] = Obstacle(follows=followed[0])
        elif job.state == "waiting" and job.due_at and job.due_at > now:
            waits[job.id] = Obstacle()
        elif not job.tree and (
            rivals := [each for each in in_place.get(job.orders.folder, ()) if _bars(each, job)]
        ):
            waits[job.id] = Obstacle(shares_folder_with=rivals[0])
    return waits


def _bars(running: Job, job: Job) -> bool:
    """Whether a job with a keeper takes up a place, or a folder, as this other job sees it."""
    return running.state == "running" or _lane_key(running) == _lane_key(job)


def lanes(found: list[Job], past: list[Job], now: float) -> list[Lane]:
    """The queued jobs that no obstacle keeps back. The lane whose first job is next in the queue comes first."""
    waits = obstacles(found, now)
    ready = [job for job in found if job.queued and job.is_live and not job.stage and job.id not in waits]
    outages = _outages(found, past)

    def rank(job: Job) -> tuple[float, bool]:
        # In an outage the jobs take turns at trying, because the error may be one job's own.
        is_failing = job.counts.outage and _service_key(job) in outages
        return job.counts.outage[1] if job.counts.outage and is_failing else 0.0, not is_started(job)

    by_key: dict[tuple[object, ...], Lane] = {}
    for job in sorted(ready, key=rank):
        if (key := _lane_key(job)) not in by_key:
            by_key[key] = Lane([], *(outages.get(_service_key(job), ()) if job.orders.is_claude else ()))
        by_key[key].jobs.append(job)
    return list(by_key.values())


def _lane_key(job: Job) -> tuple[object, ...]:
    orders = job.orders
    priority, reserve = map(orders.terms.get, _LINE_TERMS)
    return priority, reserve, orders.project or orders.folder, orders.is_claude, *_service_key(job)


def _service_key(job: Job) -> tuple[object, ...]:
    return job.orders.model, *job.orders.account.items(), *job.orders.logins


def _outages(found: list[Job], past: list[Job]) -> dict[tuple[object, ...], tuple[float, bool]]:
    """For each model and account whose last answer was an error: when to try again, and whether a job is."""
    failing = [(job, job.counts.outage) for job in found if job.counts.outage and job.is_live]
    outages = {}
    for key in {_service_key(job) for job, _ in failing if job.cause != "disk"}:
        alike = [job for job in (*found, *past) if (job.started_at or job.stage) and _service_key(job) == key]
        answered_at = max((job.talk.answered_at for job in alike), default=0.0)
        runs = [run for job, run in failing if _service_key(job) == key and run[1] >= answered_at]
        if runs:
            first_at, last_at = max(answered_at, min(run[0] for run in runs)), max(run[1] for run in runs)
            is_probed = any(
                job.orders.is_claude and job.stage and job.state == "running" and job.changed_at >= last_at
                for job in alike
            )
            outages[key] = (next_try_at(first_at, last_at), is_probed)
    return outages


def backlog(
    lane: Lane, every_lane: list[Lane], found: list[Job], past: list[Job], now: float
) -> dict[str, object]:
    """What `starts` needs to judge the lane's first job, as the `next_job` method takes it."""
    job, line = lane.jobs[0], line_of(lane.jobs[0])
    running = [each for each in found if each.queued and each.stage and _bars(each, job)]
    asked: dict[str, object] = {
        "waiting": sum(len(each.jobs) for each in every_lane if line_of(each.jobs[0]) == line),
        "model": job.orders.model,
        "running": [_work(each, now) for each in running],
        "past": [
            _work(each, now) for each in past if each.state == "done" and (each.cost.spend or Spend()).usd
        ],
    }
    if job.state == "held" and job.due_at:
        window, used_pct = job.held_in or (None, None)
        held = {"held_at": job.changed_at, "due_at": job.due_at, "window": window, "used_pct": used_pct}
        asked["started"] = {"resumes": job.counts.resumes, **held}
    elif is_started(job) and not _has_new_work(job):
        asked["started"] = {"resumes": job.counts.resumes}
    return asked


def _has_new_work(job: Job) -> bool:
    """A reply or a merge has sent it on. With room for only a request, it would rebuild its cache and be held."""
    return job.talk.message is not None and not job.talk.asked_at


def _work(job: Job, now: float) -> dict[str, object]:
    spend = job.cost.spend or Spend()
    points = {"five_hour": spend.five_hour_pts, "seven_day": spend.week_pts}
    return {
        "pts": {name: each for name, each in points.items() if each is not None},
        "worked_s": worked_s(job, now),
        "is_claude": job.orders.is_claude,
        "is_held": job.state == "held",
    }


def worked_s(job: Job, now: float) -> float:
    return job.cost.worked_s + (max(0.0, now - job.noted_at) if job.stage and job.state == "running" else 0.0)


def stuck(found: list[Job]) -> set[str]:
    """The live jobs that follow, however indirectly, one that has ended without being done."""
    ids = {job.id for job in found if not job.is_live and job.state != "done"}
    followers = [job for job in found if job.is_live and not job.stage and job.orders.after]
    found_stuck = set()
    for job in sorted(followers, key=lambda job: job.added_at):  # a job is added after those that it follows
        if any(each in ids or each in found_stuck for each in job.orders.after):
            found_stuck.add(job.id)
    return found_stuck


def has_work(found: list[Job], is_paused: bool) -> bool:
    """Whether any job may need a runner before the user next gives a command."""
    blocked = stuck(found)
    return any(
        job.stage or not (job.queued and is_paused) for job in found if job.is_live and job.id not in blocked
    )


def latest_batch(found: list[Job], now: float) -> list[Job]:
    """The live jobs, and the queued ones that have ended since the queue was last empty for BATCH_GAP_S."""
    batch: list[Job] = []
    from_at = now
    for job in sorted(found, key=lambda job: -float("inf") if job.is_live else -job.changed_at):
        if job.is_live or (job.queued and job.changed_at >= from_at - BATCH_GAP_S):
            batch += [job] * (job.state != "cancelled")
            from_at = min(from_at, job.added_at) if job.queued else from_at
    return batch


def tally(switches: Switches, failure: str | None, why: str | None) -> Switches:
    """Count one more end of a job. Like failures in a row pause the queue."""
    count = 0 if failure is None else switches.failures + 1 if failure == switches.failure else 1
    pauses = count >= LIKE_FAILURES and not switches.paused
    return Switches(switches.paused or pauses, why if pauses else switches.paused_for, failure, count)


def peers(job: Job, found: list[Job], now: float) -> list[Job]:
    """The other jobs that are verified by the same commands, and have started or will start from the same commit."""

    def check(each: Job) -> tuple[object, ...]:
        return each.orders.project or each.orders.folder, each.orders.setup, each.orders.verify

    def is_alike(each: Job) -> bool:
        if each.started_at is None:
            return each.is_live
        bases = {tree and tree.base for tree in (job.tree, each.tree)}
        return len(bases) == 1 and now - each.started_at < BASELINE_LASTS_S

    return [each for each in found if each.id != job.id and check(each) == check(job) and is_alike(each)]
