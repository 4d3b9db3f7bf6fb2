"""Whether the next queued job may start. The aim is to finish what is started.

The gate shares a window fairly, so jobs that start together run short together, and none is finished. A job
therefore starts only when what past jobs cost would fit in `free_pct`, beside the rest of each running job.
"""

import math
from statistics import fmean

from msgspec import Struct

from paced.core.events import Caller
from paced.core.gate import headroom
from paced.core.gate.headroom import Headroom, Room
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.outlook.week import room_by
from paced.core.state import Account, Hold, Moment
from paced.core.usage import accounts, pricing, service
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, WEEKLY_WINDOWS, WindowName

AT_ONCE, MOST_AT_ONCE = 2, 8
LIKELY = 0.6  # a job is taken to cost more than this share of past jobs did
# Until a job has finished, a job is assumed to cost this many five-hour points or requests, whichever is more.
FIRST_JOB_PCT, FIRST_JOB_REQUESTS = 20.0, 40
SETTLE_REQUESTS, SETTLE_S = 3, 10.0
MOST_NEED = 0.5  # of a window's line: a larger job would otherwise never start
MOST_WEEK_NEED_PCT = 2.0  # the week's line rises in lumps, and a job may span several
LEISURELY_PCT = 25.0  # what a backlog that is in no hurry takes of each five-hour window
LOOK_AFTER_S = 1800.0
RETRY_AFTER_S, MOST_DOUBLINGS = 600.0, 5


class JobCost(Struct, frozen=True):
    """What a job has cost, so far or in all."""

    pts: dict[WindowName, float] = {}
    worked_s: float = 0.0
    is_claude: bool = True  # a script may go a long time without a request
    is_held: bool = False  # it waits at the line in its process


class Started(Struct, frozen=True):
    """A job that has run before, and goes on in the same conversation."""

    resumes: int = 0
    held_at: float | None = None  # when it gave up its process for a hold
    due_at: float | None = None  # when that hold was to end
    window: WindowName | None = None  # the one that held it
    used_pct: float | None = None  # and its reading then


class Backlog(Struct, frozen=True):
    waiting: int = 1  # the jobs that wait under the caller's terms, the next one included
    started: Started | None = None  # set if the next job has run before
    running: tuple[JobCost, ...] = ()
    past: tuple[JobCost, ...] = ()  # jobs that are done
    model: str | None = None  # the next job's, if it names one


class Opening(Struct, frozen=True):
    may_start: bool
    at_once: int
    hold: Hold | None = None  # what the next job waits for, unless that is a running job


class Outlook(Struct, frozen=True):
    """Rough figures for a person."""

    fit: int | None = None  # how many more jobs fit before the week ends; None until a job has finished
    week_ends_at: float | None = None
    last_starts_at: float | None = None  # None: not before the week ends
    fit_tonight: int | None = None


class Planner:
    """One backlog, at one moment."""

    def __init__(self, m: Moment, caller: Caller, backlog: Backlog) -> None:
        self._m, self._backlog = m, backlog
        self._account: Account | None = None if caller.api_key else accounts.find(m, caller)
        is_foreground = caller.terms.priority == "foreground"
        self._claim = Claim(reserve_pct=0.0, is_fixed=True) if is_foreground else line.claim_of(m, caller)
        self._headroom = Headroom(m, self._account) if self._account else None
        self._rooms = self._headroom.rooms(self._claim, backlog.model) if self._headroom else []
        self._week = next(
            (
                room
                for room in self._rooms
                if room.window.name == SEVEN_DAY and room.window.knows_reset(m.now)
            ),
            None,
        )

    def turn(self) -> Opening:
        backlog, at_once = self._backlog, self._at_once()
        if self._m.state.hold_all:
            return Opening(False, at_once, Hold("manual"))
        hold = self._bill() or self._own_hold() or self._lack_of_room()
        if hold and not backlog.running and self._is_worth_a_look(hold):
            hold = None
        return Opening(not hold and len(backlog.running) < at_once and not self._is_settling(), at_once, hold)

    def outlook(self, morning_at: float) -> Outlook:
        m, backlog, week = self._m, self._backlog, self._week
        ahead = backlog.waiting - 1
        starts_at = m.now
        if backlog.past:
            rounds = (ahead + len(backlog.running)) // self._at_once()
            starts_at += rounds * fmean(each.worked_s for each in backlog.past)
        # The guess at a first job's cost is a cautious one, and no ground for saying when a later job starts.
        is_known = any(any(each.pts.values()) for each in backlog.past)
        for room in self._rooms:
            need_pct = self._need_pct(room) + is_known * ahead * self._mean_pct(room.window.name)
            starts_at = max(starts_at, self._fits_at(room, need_pct))
        if week is None:
            return Outlook(last_starts_at=starts_at)
        ends_at, fit, fit_tonight = week.window.ends_at, None, None
        if is_known:
            fit = self._fit_by(ends_at)
            each_s = max(1.0, fmean(each.worked_s for each in backlog.past))
            in_time = int(self._at_once() * (morning_at - m.now) / each_s)
            fit_tonight = min(in_time, self._fit_by(min(ends_at, morning_at)))
        return Outlook(fit, ends_at, starts_at if starts_at < ends_at else None, fit_tonight)

    def _fit_by(self, at: float) -> int:
        fits = [self._spare_pct(room, at) / self._mean_pct(room.window.name) for room in self._rooms]
        return int(max(0.0, min(fits)))

    # What a job costs

    def _costs_pct(self, name: WindowName) -> list[float]:
        """Each past job's, the cheapest first. With none, a cautious guess."""
        assert self._account
        if known := sorted(each.pts[name] for each in self._backlog.past if each.pts.get(name, 0) > 0):
            return known
        guess_pct = FIRST_JOB_PCT * pricing.share(self._account, name)
        return [max(guess_pct, FIRST_JOB_REQUESTS * pricing.request_pct(self._account, name))]

    def _mean_pct(self, name: WindowName) -> float:
        return fmean(self._costs_pct(name))

    def _rest_pct(self, name: WindowName, spent_pct: float = 0.0) -> float:
        """What a job is likely still to cost. One that has outgrown every past job counts as a new one."""
        costs = self._costs_pct(name)
        rests = [each - spent_pct for each in costs if each > spent_pct] or costs
        return rests[int(LIKELY * len(rests))]

    def _need_pct(self, room: Room) -> float:
        """The room that the next job needs, plus what the running jobs still need."""
        assert self._account
        backlog, name = self._backlog, room.window.name
        request_pct = max(1e-6, pricing.request_pct(self._account, name))
        if not backlog.running and (backlog.started or not backlog.past or self._is_expiring()):
            return request_pct
        most_pct = MOST_WEEK_NEED_PCT if name in WEEKLY_WINDOWS else MOST_NEED * room.line_pct
        own_pct = min(most_pct, self._rest_pct(name)) if backlog.past else self._rest_pct(name)
        rests = [self._rest_pct(name, each.pts.get(name, 0.0)) for each in backlog.running]
        # If no job could finish before the window ends, the next needs only one request: unused room is lost.
        in_time_pct = self._in_time_pct(room) if self._is_expiring() else math.inf
        own_pct = own_pct if self._rest_pct(name) <= in_time_pct else 0.0
        return max(request_pct, own_pct) + sum(min(each, in_time_pct) for each in rests)

    def _in_time_pct(self, room: Room) -> float:
        """What one job after another would spend of this window before it ends, at the pace of past jobs."""
        past, name = self._backlog.past, room.window.name
        if not past:
            return math.inf
        left_s = min(room.window.ends_at - self._m.now, LENGTH_S[name])
        return self._mean_pct(name) * max(1.0, left_s) / max(1.0, fmean(each.worked_s for each in past))

    # Why it may have to wait

    def _bill(self) -> Hold | None:
        """Credits would pay, whatever the model, until a reset. Of any other bill, the job's own session must learn."""
        m, account = self._m, self._account
        if account is None or service.only_fable_billed_at(m, account) is not None:
            return None
        hold = headroom.closure(m, account)
        return hold if hold and hold.short_of == "credits" and hold.until_at else None

    def _lack_of_room(self) -> Hold | None:
        if not self._headroom:
            return None
        needs = [(room, self._need_pct(room)) for room in self._rooms]
        return headroom.longest(
            [
                self._headroom.hold(room, self._claim, need)
                for room, need in needs
                if need > room.free_alone_pct
            ]
        )

    def _own_hold(self) -> Hold | None:
        """The hold that parked the job, if it still applies. The gate knew what the job's next request costs.

        It ends early if the window's use has fallen, or the person has allowed more. The line may also rise early,
        so it ends too if a whole job would fit, after a wait that doubles with each resume.
        """
        m, started = self._m, self._backlog.started
        if not (started and started.held_at and started.due_at and m.now < started.due_at):
            return None
        room = next((each for each in self._rooms if each.window.name == started.window), None)
        reason = self._headroom.next_hold(room, self._claim).reason if room and self._headroom else "reserve"
        hold = Hold(reason, started.window, started.used_pct, started.due_at)
        if room and room.window.used_pct < (hold.used_pct or 0.0):
            return None
        if self._account and hold.window in WEEKLY_WINDOWS and self._account.allowed.at >= started.held_at:
            return None
        has_waited = m.older(started.held_at, RETRY_AFTER_S * 2 ** min(started.resumes, MOST_DOUBLINGS))
        would_fit = room is None or room.free_alone_pct >= self._rest_pct(room.window.name)
        return None if has_waited and would_fit else hold

    def _is_worth_a_look(self, hold: Hold) -> bool:
        """Whether to start the job despite the hold, because the reading is old.

        Only a session can learn that the window has been emptied or the login has changed. The job's
        session checks that before it is held.
        """
        started = self._backlog.started
        room = next((each for each in self._rooms if each.window.name == hold.window), None)
        if room is None or room.window.used_pct < line.fixed_pct(self._m, self._claim, room.window) - 1:
            return False
        if started and started.held_at:
            return self._m.older(max(room.window.seen_at, started.held_at), LENGTH_S[FIVE_HOUR])
        return self._m.older(room.window.seen_at, LOOK_AFTER_S)

    def _is_settling(self) -> bool:
        """Whether a second job must wait for the first one's requests to show what a request costs."""
        is_known = self._account and self._account.spending.requests.count >= SETTLE_REQUESTS
        return not is_known and any(
            each.is_claude and each.worked_s < SETTLE_S for each in self._backlog.running
        )

    # The rest of the week

    def _spare_pct(self, room: Room, until_at: float | None = None) -> float:
        """What this window and those that follow it have room for, until that time or the end of the week."""
        assert self._account and self._week
        m, name, ends_at = self._m, room.window.name, until_at or self._week.window.ends_at
        rest_pct = sum(self._rest_pct(name, each.pts.get(name, 0.0)) for each in self._backlog.running)
        if name in WEEKLY_WINDOWS:
            return room_by(m, self._account, room.window, self._claim, ends_at) - rest_pct
        later = math.ceil(
            max(0.0, ends_at - min(room.window.ends_at, m.now + LENGTH_S[name])) / LENGTH_S[name]
        )
        return max(0.0, room.free_alone_pct) + later * line.fixed_pct(m, self._claim) - rest_pct

    def _is_expiring(self) -> bool:
        """Whether room that goes unused now is lost for good.

        It is in the week's last five hours, and whenever the backlog could use more of the week's spare
        points than LEISURELY_PCT of each remaining five-hour window.
        """
        if not (self._week and self._account):
            return False
        windows_left = (self._week.window.ends_at - self._m.now) / LENGTH_S[FIVE_HOUR]
        leisurely_pct = windows_left * LEISURELY_PCT * pricing.share(self._account, SEVEN_DAY)
        wanted_pct = min(self._spare_pct(self._week), self._backlog.waiting * self._mean_pct(SEVEN_DAY))
        return windows_left <= 1 or wanted_pct > leisurely_pct

    def _at_once(self) -> int:
        """How many jobs may run together: more than usual if spare points would otherwise expire."""
        m, week, past = self._m, self._week, self._backlog.past
        if m.config.jobs_at_once:
            return m.config.jobs_at_once
        # While the gate holds a running job, more jobs would only be held too, and then share the next window.
        if not (week and past) or any(each.is_held for each in self._backlog.running):
            return AT_ONCE
        spare = [(week, self._spare_pct(week))]
        spare += [
            (room, room.free_alone_pct) for room in self._rooms if self._is_expiring() and room is not week
        ]
        jobs = self._backlog.waiting + len(self._backlog.running)
        wanted = max(
            min(pct, jobs * self._mean_pct(room.window.name)) / self._in_time_pct(room) for room, pct in spare
        )
        return max(AT_ONCE, min(MOST_AT_ONCE, math.ceil(wanted)))

    def _fits_at(self, room: Room, need_pct: float) -> float:
        assert self._headroom
        if need_pct <= room.free_alone_pct:
            return self._m.now
        name, short_pct = room.window.name, need_pct - max(0.0, room.free_alone_pct)
        at = min(
            self._headroom.hold(room, self._claim, need_pct).until_at or 0.0, self._m.now + LENGTH_S[name]
        )
        windows = 0 if name in WEEKLY_WINDOWS else short_pct // max(1.0, line.fixed_pct(self._m, self._claim))
        return at + windows * LENGTH_S[name]
