"""How the week stands, in the sentences that open `paced status`, `/paced` and `paced plan`."""

from paced.core.windows import FIVE_HOUR, KINDS, MODEL_WEEKLY, SEVEN_DAY
from paced.shapes import AccountView, WeekView, WindowView
from paced.words.amounts import clock, dollars, on

LINES = {
    "moving": "Agents have a share of the week that grows each day, and get whatever you leave just before it resets.",
    "fixed": "The week's plan is off, so agents may go straight to the reserve.",
    "nobody": "Only agents have worked lately, so they may go straight to the reserve.",
}


def to_allow(command: str) -> str:
    return f"To give agents more of this week: `{command}`."


def opening(account: AccountView, now: float, zone: str | None, with_hold: bool = True) -> list[str]:
    """The week first, then whatever else stands in the way."""
    found = []
    if week := account.windows.get(SEVEN_DAY):
        found.append(_week(week, account.weeks.get(SEVEN_DAY), account.is_ahead, now, zone))
        if (plan := account.weeks.get(SEVEN_DAY)) and week.used_pct < 100:
            # The hold says when its work goes on, which can be before a whole point has come.
            is_said = account.hold is not None and account.hold.allow is not None
            found.append(agents(plan, None if is_said else plan.more_at, now, zone))
    for name in (MODEL_WEEKLY, FIVE_HOUR):
        window, label = account.windows.get(name), KINDS[name].label
        if window and window.used_pct >= 100:
            found.append(f"The {label} window is full{_until(window, now, zone)}.")
        elif window and window.forecast and window.forecast.wall_in_s is not None:
            found.append(
                f"At this pace the {label} window fills {on(now + window.forecast.wall_in_s, now, zone)}."
            )
    if (
        with_hold
        and (hold := account.hold)
        and hold.reason != "manual"
        and not (hold.reason == "limit" and hold.window)
    ):
        verb = f"waits until {clock(hold.until_at, now, zone)}" if hold.until_at else "stops"
        way_out = f" {to_allow(hold.allow)}" if hold.allow else ""
        found.append(f"Background work {verb}: {hold.why}.{way_out}")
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
    spare = round(plan.spare_pct)
    if not spare:
        return "Your week should just last."
    lasts = "Your week should last, but it is well ahead of its pace" if is_ahead else "Your week lasts"
    return f"{lasts}, with about {points(spare)} to spare."


def may_use(plan: WeekView) -> str:
    return f"may still use {points(plan.left_pct)}" if round(plan.left_pct) else "may use no more for now"


def agents(plan: WeekView, more_at: float | None, now: float, zone: str | None) -> str:
    found, left, queued = f"Agents {may_use(plan)}", round(plan.left_pct), round(plan.queued_left_pct)
    found += f" ({queued or 'none'} for queued jobs)" if queued != left else ""
    found += ", since so much of the week is used already" if plan.is_over_ceiling else ""
    return f"{found}. They get more {on(more_at, now, zone)}." if more_at else f"{found}."


def allowed(plan: WeekView, added_pct: float, reset: str, account: str | None) -> str:
    now = f"Agents{f' on account {account}' if account else ''} {may_use(plan)}."
    if not added_pct:
        return f"What you had allowed is taken back. {now}"
    cut = " The reserve keeps them from the rest." if plan.left_pct + 1 < added_pct else ""
    unplanned = "" if plan.line == "moving" else f" {LINES[plan.line]}"
    total = f"{plan.allowed_pct:g} point{'s' * (plan.allowed_pct != 1)}"
    return f"You have allowed {total} more, until the week resets ({reset}). {now}{cut}{unplanned}"


def shares(window: WindowView, plan: WeekView) -> str:
    need = f" and will need about {plan.need_pct:.0f} more" if round(plan.need_pct) else ""
    if need and window.forecast and window.forecast.wall_in_s is not None:
        need = " and will need all that is left"
    share = "" if plan.share_pct is None else f" (their share is {plan.share_pct:.0f} so far)"
    own, agents = whose(window.used_pct, plan)
    unseen = " (counting all before paced's first reading)" if plan.seen_from_at else ""
    return f"you have used {own}{unseen}{need}; agents have used {agents}{share}"


def whose(used_pct: float, plan: WeekView) -> tuple[int, int]:
    """The person's points and the agents', rounded so that they add up to the week's."""
    agents = round(plan.agents_pct)
    return max(0, round(used_pct) - agents), agents


def runs_out(at: float, resets_at: float, now: float, zone: str | None) -> str:
    return f"At this pace the week runs out {on(at, now, zone)}. It resets {on(resets_at, now, zone)}."


def _until(window: WindowView, now: float, zone: str | None) -> str:
    return f" until {clock(window.resets_at, now, zone)}" if window.resets_at else ""


def points(count: float) -> str:
    return f"{count:.0f} point{'' if round(count) == 1 else 's'}"
