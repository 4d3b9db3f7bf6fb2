"""`paced plan`: one week as a chart, and by day."""

from collections.abc import Iterator
from datetime import datetime

from rich.text import Text

from paced import times
from paced.charts import burnup, columns
from paced.core.windows import WindowName
from paced.shapes import PlanDay, WeekPlan
from paced.words.amounts import clock, pct
from paced.words.week import whose

MAX_WIDTH, HEIGHT = 100, 15


def draw(name: WindowName, plan: WeekPlan, now: float, zone: str | None, width: int) -> Iterator[Text]:
    week, width = plan.week, min(width, MAX_WIDTH)
    own, agents = whose(plan.used_pct, week)
    yield Text.assemble(
        (f"{burnup.TITLES[name]} {pct(plan.used_pct)}", "bold"),
        f" · you {own} · agents {agents} · resets {clock(plan.resets_at, now, zone)}",
    )
    if width >= burnup.MIN_WIDTH:
        past = [each for each in plan.curve if each.at < now]
        need_pct, expected = 0.0, [(now, plan.used_pct)]
        for day in (each for each in plan.days if each.to_at > now):
            need_pct += day.need_pct
            expected.append((day.to_at, plan.used_pct + need_pct))
        chart = burnup.BurnUp(
            name,
            plan.resets_at,
            [*((each.at, each.used_pct) for each in past), (now, plan.used_pct)],
            reserve_pct=0,
            line=week.steps,
            own=[*((each.at, each.own_pct) for each in past), (now, week.own_pct)] if week.agents_pct else (),
            need=expected,
        )
        yield burnup.draw(chart, width, HEIGHT)
        yield burnup.plan_legend(has_agents=bool(week.agents_pct))
    yield Text()
    heading: list[columns.Cell] = ["DAY", "YOU", "AGENTS", "YOU WILL NEED", "AGENTS MAY USE", "THEIR SHARE"]
    rows = [heading, *(_cells(day, now, zone) for day in plan.days)]
    lines = columns.lay_out(rows, width, right=range(1, len(heading)), optional=(5,))
    lines[0].stylize("bold")
    yield from lines
    if week.seen_from_at:
        before_pct = plan.curve[0].used_pct
        yield Text(
            f"{before_pct:.0f} points went before paced's first reading, so it does not know on which days."
        )


def _cells(day: PlanDay, now: float, zone: str | None) -> list[columns.Cell]:
    is_begun, is_over = day.from_at <= now, day.to_at <= now
    label = datetime.fromtimestamp(day.from_at, times.zone(zone)).strftime("%a %d")
    return [
        ("Today", "bold") if is_begun and not is_over else label,
        *(
            "?" if day.own_pct is None else f"{each:.0f}" if is_begun else ""
            for each in (day.own_pct, day.agents_pct)
        ),
        *("" if is_over else f"{each:.0f}" for each in (day.need_pct, day.room_pct)),
        "" if day.share_pct is None else f"{day.share_pct:.0f}",
    ]
