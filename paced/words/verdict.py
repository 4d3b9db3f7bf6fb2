"""The verdict's one line: verdict, reason, weekly note, detail, footer. A caller may cut it short."""

from paced.core.outlook.forecast import Forecast
from paced.core.outlook.verdict import Finding, Verdict, Word
from paced.core.usage.standing import MAX_AGE_S
from paced.core.windows import FIVE_HOUR, KINDS, SEVEN_DAY
from paced.words.amounts import dated, pct, span
from paced.words.forecast import outlook

_ADVICE = {
    "GO": "There is room for more work.",
    "PACE": "That is for you and your agents: finish what is running, and start little.",
    "STOP": "That is for you and your agents: start nothing new before the reset.",
    "NO-DATA": "Run `paced doctor` if a session is open.",
}
_FIVE_HOUR_CAUSES = {
    "hard": "past the hard threshold",
    "soft": "past the soft threshold",
    "overrun": "on course to run out",
    "forecast": "expected to run out",
}
_NOT_BINDING = "not binding"
_WEEK_CAUSES = {
    "forecast": "expected to run out",
    "hard": "all but used up",
    "soft": "near its cap",
    "ahead": "well ahead of its pace",
}


def render(
    verdict: Verdict, forecast: Forecast | None, note: str | None, now: float, zone: str | None
) -> str:
    five_hour, week = verdict.five_hour, verdict.week
    only_week = week is not None and five_hour is None and verdict.verdict != "NO-DATA"
    reason = "only a weekly window is reported" if only_week else _five_hour(five_hour, now, zone)
    if verdict.week_decides or verdict.hold_decides:
        reason = f"{cause(verdict)}; {reason}"
    detail = [advice(verdict.verdict, verdict.hold_decides)]
    if five_hour and five_hour.burst and verdict.verdict == "GO":
        detail.append("The last half hour was a burst, but the window as a whole is behind pace.")
    if forecast and forecast.state == "ok":
        detail.append(f"Forecast: {outlook(forecast)}.")
    footer = [f"now {dated(now, now, zone)}"]
    if five_hour and five_hour.cause != "reset":
        footer.append(f"5h resets {dated(five_hour.window.resets_at or now, now, zone)}")
        if now - five_hour.window.seen_at > MAX_AGE_S:
            footer.append(f"read {span(now - five_hour.window.seen_at)} ago")
    footer += [note] if note else []
    weekly = week_note(week, now, zone)
    if verdict.hold and verdict.hold_decides and verdict.hold.window == SEVEN_DAY:
        weekly = weekly.replace(_NOT_BINDING, "at the agents' line")
    return f"{verdict.verdict} — {reason}. [7d: {weekly}] {' '.join(detail)} ({'; '.join(footer)})"


def advice(verdict: Word, is_for_agents: bool) -> str:
    if is_for_agents:
        return "That is for agents and scripts, which should start nothing more. Your own sessions can go on."
    return _ADVICE[verdict]


def cause(verdict: Verdict) -> str | None:
    """Why it is PACE or STOP."""
    if verdict.week and verdict.week_decides:
        return f"the week is {_week_cause(verdict.week)}"
    if verdict.hold and verdict.hold_decides and verdict.hold.reason == "manual":
        return "background work is held by hand"
    if verdict.hold and verdict.hold_decides and verdict.hold.short_of == "credits":
        return "more work would be billed to paid usage credits, your own too"
    if verdict.hold and verdict.hold_decides:
        return f"background work is at its {KINDS[verdict.hold.window or FIVE_HOUR].label} line"
    if verdict.five_hour and verdict.five_hour.level:
        return f"the 5-hour window is {(_FIVE_HOUR_CAUSES | _WEEK_CAUSES)[verdict.five_hour.cause]}"
    return None


def _five_hour(found: Finding | None, now: float, zone: str | None) -> str:
    if found is None:
        return "no 5h reading"
    if found.cause == "reset":
        return f"the 5h window reset at {dated(found.window.resets_at or now, now, zone)}"
    parts = [f"5h at {pct(found.window.used_pct)}", f"{found.remain_min} min left"]
    if found.cause in _FIVE_HOUR_CAUSES:
        parts.append(_FIVE_HOUR_CAUSES[found.cause] + (" but about to reset" if found.near_reset else ""))
    if found.window.used_pct < 100:
        side = "behind" if (found.pace or 0) < 1 else "on" if found.pace == 1 else "ahead of"
        parts += [f"{side} pace ({found.pace:.2f})", f"projected ~{found.projected_pct}% at reset"]
    return ", ".join(parts)


def week_note(found: Finding | None, now: float, zone: str | None) -> str:
    if found is None:
        return "no reading"
    if found.cause == "reset":
        return "has reset"
    resets_at = found.window.resets_at
    resets = f" (resets {dated(resets_at, now, zone)})" if resets_at else ""
    return f"{pct(found.window.used_pct)}{resets} — {_week_cause(found)}"


def _week_cause(found: Finding) -> str:
    return "used up" if found.window.used_pct >= 100 else _WEEK_CAUSES.get(found.cause, _NOT_BINDING)
