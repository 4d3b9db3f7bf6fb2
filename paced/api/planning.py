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


def get_plan(call: Call, params: PlanParams) -> PlanAnswer:
    """Each weekly window by day: who has used it, the line, and what is expected."""
    m, zone = call.m, params.env.get("TZ")
    account = accounts.find(m, call.identify(params)[0])
    if params.account is not None:
        found = [each for each in m.state.accounts.values() if each.id.startswith(params.account)]
        if len(found) != 1:
            raise Refusal(
                f"{len(found) or 'no'} accounts start with {params.account!r}; `paced status` lists them"
            )
        account = found[0]
    account = account or max(m.state.accounts.values(), key=lambda each: each.active_at, default=None)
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
    agents_pct, spare_pct = person.agents_used_pct(account, window), week.spare_pct(m, account, window)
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
        steps=[
            LineStep(m.now, plan.pct_at(steps, m.now)),
            *(LineStep(*step) for step in steps if step[0] > m.now),
        ],
    )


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
        return week.need_pct(m, account, window, at), week.room_by(m, account, window, Claim(), at)

    days = []
    for from_at, to_at in pairwise(marks):
        agents_pct = person.agents_used_pct(account, window, to_at - 1)
        agents_pct -= person.agents_used_pct(account, window, from_at - 1)
        before_pct = 0.0 if from_at == opened_at else total.pct(from_at)
        need_pct, room_pct = (b - a for a, b in zip(ahead_pct(from_at), ahead_pct(to_at), strict=True))
        line_pct, idle_line_pct = (plan.pct_at(each, to_at) if to_at > m.now else None for each in lines)
        figures = (total.pct(to_at) - before_pct - agents_pct, agents_pct, need_pct, room_pct)
        own_pct, agents_pct, need_pct, room_pct = (round(max(0.0, each), 1) for each in figures)
        days.append(PlanDay(from_at, to_at, own_pct, agents_pct, need_pct, room_pct, line_pct, idle_line_pct))
    curve = [PlanSample(at, pct, round(max(0.0, own.pct(at)), 1)) for at, pct in total.samples]
    return WeekPlan(window.used_pct, window.ends_at, view(m, account, window, zone), days, curve)
