"""The week's plan, as the methods show it."""

from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from paced import times
from paced.api.call import Call, Params
from paced.core.outlook import line, plan, week
from paced.core.outlook.line import Claim
from paced.core.state import Account, Moment, Refusal
from paced.core.usage import accounts, person, standing
from paced.core.usage.curve import Curve
from paced.core.windows import SEVEN_DAY, WEEKLY_WINDOWS, Window, WindowName
from paced.shapes import LineStep, PlanAnswer, PlanDay, PlanSample, WeekPlan, WeekView

MORNING = "08:00"  # where tonight ends
IDLE = Claim("idle")


class PlanParams(Params):
    account: Annotated[str | None, Meta(description="The start of its id. Without it, the caller's.")] = None


def chosen_account(call: Call, params: PlanParams) -> Account | None:
    """The one that is named, else the caller's, else the most recently active."""
    every = call.m.state.accounts.values()
    if params.account is None:
        own = accounts.find(call.m, call.identify(params)[0])
        return own or max(every, key=lambda each: each.active_at, default=None)
    found = [each for each in every if each.id.startswith(params.account)]
    if len(found) != 1:
        raise Refusal(
            f"{len(found) or 'no'} accounts start with {params.account!r}; `paced status` lists them"
        )
    return found[0]


def get_plan(call: Call, params: PlanParams) -> PlanAnswer:
    """Each weekly window by day: who has used it, the agents' share and line, and what is expected."""
    m, zone, account = call.m, params.env.get("TZ"), chosen_account(call, params)
    plans = {
        name: _plan(m, account or Account(""), window, zone) for name, window in weeks(m, account).items()
    }
    return PlanAnswer(call.source, call.source_note, m.now, account.id if account else None, plans)


def weeks(m: Moment, account: Account | None) -> dict[WindowName, Window]:
    """A monitor does not say which model its model's week is for, so that one bounds nothing."""
    found = standing.windows(m, account)
    return {
        name: found[name]
        for name in WEEKLY_WINDOWS
        if name in found and found[name].knows_reset(m.now)
        if name == SEVEN_DAY or (account and name in account.windows)
    }


def view(m: Moment, account: Account, window: Window, zone: str | None) -> WeekView:
    share, spare_pct = line.share_of(m, account, window, Claim()), week.spare_pct(m, account, window)
    agents_pct, left_pct = person.agents_used_pct(account, window), week.left_pct(m, account, window, Claim())
    morning_at = times.coming(MORNING, m.now, times.zone(zone))
    is_planned, steps = (
        line.is_planned(m, account, window, Claim()),
        line.schedule(m, account, window, Claim()),
    )
    return WeekView(
        line="moving" if is_planned else "nobody" if m.config.week_plan else "fixed",
        own_pct=round(max(0.0, window.used_pct - agents_pct), 1),
        agents_pct=round(agents_pct, 1),
        need_pct=round(week.need_pct(m, account, window, window.ends_at), 1),
        spare_pct=round(spare_pct, 1),
        tonight_pct=round(week.room_by(m, account, window, Claim(), morning_at), 1),
        reserve_pct=round(100 - line.fixed_pct(m, Claim(), window), 6),
        line_pct=round(line.line_pct(m, account, window, Claim()), 1),
        steps=[LineStep(at, round(pct, 1)) for at, pct in steps],
        left_pct=round(left_pct, 1),
        queued_left_pct=round(week.left_pct(m, account, window, IDLE), 1),
        share_pct=round(share.size_pct(m.now), 1) if is_planned else None,
        allowed_pct=round(share.allowed_pct, 1),
        more_at=next((at for at, pct in steps if pct >= share.level_pct + left_pct + 1), None),
        is_over_ceiling=is_planned and share.used_pct + left_pct + 1 <= share.size_pct(m.now),
        seen_from_at=_seen_from_at(account, window),
    )


def _seen_from_at(account: Account, window: Window) -> float | None:
    """When paced first read a week that was in use before it was there."""
    is_first = window.name not in account.habits or account.habits[window.name].last_pct is None
    return window.samples[0][0] if is_first and window.samples and window.samples[0][1] else None


def _plan(m: Moment, account: Account, window: Window, zone: str | None) -> WeekPlan:
    local, opened_at = times.zone(zone), window.ends_at - window.kind.length_s
    first = datetime.combine(datetime.fromtimestamp(opened_at, local).date(), time(), local)
    midnights = [(first + timedelta(count)).timestamp() for count in range(1, 9)]
    marks = [opened_at, *(at for at in midnights if at < window.ends_at), window.ends_at]
    agents = person.agents(account, window)
    total, own = Curve(window), Curve(window, agents)
    lines = [line.schedule(m, account, window, claim) for claim in (Claim(), IDLE)]

    def ahead_pct(at: float) -> tuple[float, float]:
        """What the person will need by then, and what agents may have had."""
        if at <= m.now:
            return 0.0, 0.0
        room_pct = max(
            week.left_pct(m, account, window, Claim()), week.room_by(m, account, window, Claim(), at)
        )
        return week.need_pct(m, account, window, at), room_pct

    days, seen_from_at = [], _seen_from_at(account, window)
    share = (
        line.share_of(m, account, window, Claim()) if line.is_planned(m, account, window, Claim()) else None
    )
    for from_at, to_at in pairwise(marks):
        agents_pct = person.agents_used_pct(account, window, to_at - 1)
        agents_pct -= person.agents_used_pct(account, window, from_at - 1)
        before_pct = 0.0 if from_at == opened_at else total.pct(from_at)
        if seen_from_at:  # what came before cannot be told by day
            before_pct = total.pct(max(from_at, seen_from_at))
        need_pct, room_pct = (b - a for a, b in zip(ahead_pct(from_at), ahead_pct(to_at), strict=True))
        line_pct, idle_line_pct = (
            round(plan.pct_at(each, to_at), 1) if to_at > m.now else None for each in lines
        )
        figures = (total.pct(to_at) - before_pct - agents_pct, agents_pct, need_pct, room_pct)
        own_pct, agents_pct, need_pct, room_pct = (round(max(0.0, each), 1) for each in figures)
        is_seen = not seen_from_at or to_at > seen_from_at
        share_pct = round(share.size_pct(to_at - 1), 1) if share and to_at > m.now else None
        days.append(
            PlanDay(
                from_at, to_at, own_pct if is_seen else None, agents_pct, need_pct, room_pct, line_pct, idle_line_pct,
                share_pct,
            )
        )  # fmt: skip
    curve = [PlanSample(at, pct, round(max(0.0, own.pct(at)), 1)) for at, pct in total.samples]
    return WeekPlan(window.used_pct, window.ends_at, view(m, account, window, zone), days, curve)
