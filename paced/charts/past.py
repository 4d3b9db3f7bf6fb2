"""`paced history`, for a person."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from paced.charts import burnup, columns
from paced.core.effects import Reason
from paced.core.usage.readings import WELL_BELOW_PCT
from paced.core.windows import FIVE_HOUR, KINDS
from paced.history.archive import PastHold
from paced.history.ratio import MIN_WEEKLY_PCT, Ratio
from paced.history.report import WindowReport, WindowSummary
from paced.history.totals import Total
from paced.words.amounts import clock, dollars, pct, span

CHART_HEIGHT, MAX_CHART_WIDTH = 11, 100
MAX_SESSIONS, MAX_HOLDS = 20, 15

_WINDOWS: dict[str | None, str] = {
    None: "usage",
    **{name: kind.label for name, kind in KINDS.items()},
    FIVE_HOUR: "five-hour",
}
_REASONS: dict[Reason, str] = {
    "queue": "waiting its turn",
    "uncovered": "not covered by the plan",
    "reserve": "to keep the {window} reserve",
    "pace": "to keep the {window} window for you",
    "limit": "{window} window full",
    "retry": "refused by the provider",
    "manual": "held by hand",
    "budget": "budget spent",
    "no_pool": "no such pool",
    "no_meter": "budget not enforceable",
}


def window(
    report: WindowReport, labels: Mapping[str, str | None], reserve_pct: float, now: float, width: int
) -> Iterator[Text]:
    title = f"{burnup.TITLES[report.name]} {_period(report.opened_at, report.resets_at)}"
    facts = [f"{pct(report.used_pct)} used"]
    facts += [f"{pct(report.peak_pct)} before a drop"] * (report.peak_pct >= report.used_pct + WELL_BELOW_PCT)
    facts.append(f"resets in {span(report.resets_at - now)}" if report.live else "ended")
    yield Text.assemble((title, "bold"), f": {', '.join(facts)}")
    if width >= burnup.MIN_WIDTH:
        chart = burnup.BurnUp(report.name, report.resets_at, report.curve, reserve_pct)
        yield burnup.draw(chart, min(width, MAX_CHART_WIDTH), CHART_HEIGHT)
        yield burnup.legend(reserve_pct > 0, forecast=False)
    yield Text()
    yield from _shares(report, width)
    if report.holds:
        yield Text()
        yield from _holds(report.holds, labels, now, width)


def _shares(report: WindowReport, width: int) -> Iterator[Text]:
    rows: list[list[columns.Cell]] = [
        ["SESSION", "NAME" * any(s.label for s in report.sessions), "~POINTS", "COST"]
    ]
    shown, rest = report.sessions[:MAX_SESSIONS], report.sessions[MAX_SESSIONS:]
    rows += [[s.id[:8], s.label or "", f"{s.estimated_pct:.1f}", dollars(s.spent_usd)] for s in shown]
    if rest:
        points, usd = sum(s.estimated_pct for s in rest), sum(s.spent_usd for s in rest)
        rows.append([f"{len(rest)} more", "", f"{points:.1f}", dollars(usd)])
    rows.append(["elsewhere", "", f"{report.elsewhere_estimated_pct:.1f}", ""])
    yield from _table(columns.lay_out(rows, width, right=(2, 3), elastic={1: 10}))
    note = "Points are estimates, shared out by cost. Elsewhere is what no local session explains."
    if report.sessions and report.pct_per_usd is None:
        note += " No rise has yet been seen to go with local cost."
    yield Text(note, "dim")


def _holds(
    holds: Sequence[PastHold], labels: Mapping[str, str | None], now: float, width: int
) -> Iterator[Text]:
    shown = holds[-MAX_HOLDS:]
    rows: list[list[columns.Cell]] = [
        ["SESSION", "NAME" * any(labels.get(h.session) for h in shown), "AT", "HOLD", "WHY"]
    ]
    for hold in shown:
        outcome = "stopped" if hold.kind == "stop" else "held"
        outcome += "" if hold.ended_at is None else f" {span(hold.ended_at - hold.began_at)}"
        why = _REASONS[hold.reason].format(window=_WINDOWS[hold.window])
        why = "outside the plan" if (hold.reason, hold.window) == ("limit", None) else why
        rows.append(
            [hold.session[:8], labels.get(hold.session) or "", _time(hold.began_at, now), outcome, why]
        )
    yield from _table(columns.lay_out(rows, width, elastic={1: 10}))
    if len(holds) > len(shown):
        yield Text(f"{len(holds) - len(shown)} earlier ones are in `--json`.", "dim")


def windows(summaries: Sequence[WindowSummary], width: int) -> Iterator[Text]:
    rows: list[list[columns.Cell]] = [["BACK", "WINDOW", "USED", "COST", "SESSIONS", "HOLDS", "STOPS"]]
    for each in reversed(summaries):
        period = _period(each.opened_at, each.resets_at)
        counts = map(str, (each.sessions, each.holds, each.stops))
        rows.append([str(each.back), period, pct(each.used_pct), dollars(each.spent_usd), *counts])
    yield from _table(columns.lay_out(rows, width, right=(0, 2, 3, 4, 5, 6), optional=(6, 4, 5)))


def totals(found: Sequence[Total], by: str, width: int) -> Iterator[Text]:
    def figures(parts: Sequence[Total]) -> list[str]:
        points = [[each.five_hour_pts for each in parts], [each.week_pts for each in parts]]
        known = [[pct for pct in column if pct is not None] for column in points]
        return [
            *(f"{sum(each):.1f}" if each else "-" for each in known),
            dollars(sum(each.usd for each in parts)),
        ]

    home = os.path.expanduser("~/")
    rows: list[list[columns.Cell]] = [[by.upper(), "~5H PTS", "~WEEK PTS", "COST", "SESSIONS"]]
    for each in found:
        name = each.name or "(no transcript)"
        name = f"~/{name.removeprefix(home)}" if name.startswith(home) else name
        # A path's end is what tells it from the others.
        name = name if len(name) <= (most := max(16, width - 42)) else f"…{name[1 - most :]}"
        rows.append([name, *figures([each]), str(each.sessions)])
    rows.append(["Total", *figures(found), ""])
    yield from _table(columns.lay_out(rows, width, right=(1, 2, 3, 4), optional=(4, 1)))
    yield Text("Points are estimates, shared out by cost. Use elsewhere is left out.", "dim")


def ratio(found: Ratio, in_full: bool) -> Iterator[Text]:
    if found.ratio is None:
        if in_full:
            yield Text(
                f"Too little history for a ratio: it needs {MIN_WEEKLY_PCT:g} weekly points of growth beside "
                f"five-hour readings, and has {found.seven_day_pct:g}."
            )
        return
    text = f"A week holds about {found.ratio:.1f} full five-hour windows ({found.confidence} confidence)."
    if found.windows_left is not None and found.week_left_pct is not None:
        text += f" The {pct(found.week_left_pct)} that is left is about {found.windows_left:.1f}"
        hurried = found.windows_until_reset is not None and found.windows_until_reset < found.windows_left
        text += f", though there is time for only {found.windows_until_reset:.1f}." if hurried else "."
    yield Text(text)
    if in_full:
        yield Text(
            f"Measured on {found.five_hour_pct:g} five-hour and {found.seven_day_pct:g} weekly points."
        )


def _table(lines: list[Text]) -> list[Text]:
    lines[0].stylize("bold")
    return lines


def _time(at: float, now: float) -> str:
    return clock(at, now, os.environ.get("TZ"))


def _period(from_at: float, to_at: float) -> str:
    start = time.strftime("%Y-%m-%d %H:%M", time.localtime(from_at))
    end = time.strftime("%H:%M" if to_at - from_at < 86400 else "%Y-%m-%d %H:%M", time.localtime(to_at))
    return f"{start} to {end}"
