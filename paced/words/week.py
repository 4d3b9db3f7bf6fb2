"""How the week stands, in the sentences that open `paced status`, `/paced` and `paced plan`."""

from paced.core.windows import FIVE_HOUR, KINDS, MODEL_WEEKLY, SEVEN_DAY
from paced.shapes import AccountView, WeekView, WindowView
from paced.words.amounts import clock, dollars, on

SOON_S = 8 * 3600  # a week with less left has no night to speak of
LINES = {
    "moving": "Agents get a little of the week at its start, more at midweek, and the rest just before it resets.",
    "fixed": "The week's plan is off, so agents may go straight to the reserve.",
    "nobody": "Only agents have worked lately, so they may go straight to the reserve.",
}


def opening(account: AccountView, now: float, zone: str | None) -> list[str]:
    """The week first, then whatever else stands in the way."""
    found = []
    if week := account.windows.get(SEVEN_DAY):
        found.append(_week(week, account.weeks.get(SEVEN_DAY), account.is_ahead, now, zone))
    for name in (MODEL_WEEKLY, FIVE_HOUR):
        window, label = account.windows.get(name), KINDS[name].label
        if window and window.used_pct >= 100:
            found.append(f"The {label} window is full{_until(window, now, zone)}.")
        elif window and window.forecast and window.forecast.wall_in_s is not None:
            found.append(
                f"At this pace the {label} window fills {on(now + window.forecast.wall_in_s, now, zone)}."
            )
    if (hold := account.hold) and hold.reason != "manual" and not (hold.reason == "limit" and hold.window):
        verb = f"waits until {clock(hold.until_at, now, zone)}" if hold.until_at else "stops"
        found.append(f"Background work {verb}: {hold.why}.")
    if paid := account.credits:
        background = (
            f", {dollars(paid.background_usd)} of it for background work" if paid.background_usd else ""
        )
        found.append(
            f"Usage credits have paid about {dollars(paid.usd)} since {clock(paid.since_at, now, zone)}{background}."
        )
    return found


def _week(window: WindowView, plan: WeekView | None, is_ahead: bool, now: float, zone: str | None) -> str:
    if window.used_pct >= 100:
        return f"Your week is used up{_until(window, now, zone)}."
    if plan is None or window.resets_at is None:
        return f"Your week has {points(window.remaining_pct)} left."
    if window.forecast and window.forecast.wall_in_s is not None:
        return runs_out(now + window.forecast.wall_in_s, window.resets_at, now, zone)
    spare, tonight = round(plan.spare_pct), round(plan.tonight_pct)
    when = "before it resets" if window.resets_at - now < SOON_S else "tonight"
    lasts = "Your week should last, but it is well ahead of its pace." if is_ahead else "Your week lasts."
    found = f"{lasts} About {points(spare)} {'is' if spare == 1 else 'are'} spare"
    if not spare:
        found = "Your week should just last. Nothing is spare"
    if tonight > spare + 1:  # a fixed line and the daily points take no notice of what the person needs
        return f"{found}, but agents may use {tonight if spare else points(tonight)} {when}."
    share = "none" if not tonight else "it all" if tonight >= spare else str(tonight)
    return f"{found}; agents may use {share} {when}." if spare else f"{found}."


def shares(window: WindowView, plan: WeekView) -> str:
    need = f" and will need about {plan.need_pct:.0f} more" if round(plan.need_pct) else ""
    if need and window.forecast and window.forecast.wall_in_s is not None:
        need = " and will need all that is left"
    return (
        f"you have used {plan.own_pct:.0f}{need}; "
        f"agents have used {plan.agents_pct:.0f}, and their line is at {plan.line_pct:.0f}%"
    )


def runs_out(at: float, resets_at: float, now: float, zone: str | None) -> str:
    return f"At this pace the week runs out {on(at, now, zone)}. It resets {on(resets_at, now, zone)}."


def _until(window: WindowView, now: float, zone: str | None) -> str:
    return f" until {clock(window.resets_at, now, zone)}" if window.resets_at else ""


def points(count: float) -> str:
    return f"{count:.0f} point{'' if round(count) == 1 else 's'}"
