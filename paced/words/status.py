"""`paced status` and `/paced`, as plain text: how the week stands, what waits, and only then the figures."""

from collections.abc import Sequence

from paced.core.windows import FIVE_HOUR, KINDS, SEVEN_DAY
from paced.shapes import AccountView, HoldView, SessionView, Status
from paced.words import columns
from paced.words import forecast as forecast_text
from paced.words import week as week_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.verdict import advice
from paced.words.wrapping import UNLIMITED, paragraphs, wrap

UNKNOWN = "Usage is unknown: no window has a reading. The next response in any session brings one."
MOST_RESUMES = 10


def render(
    status: Status,
    zone: str | None,
    own_session: str | None = None,
    width: int = UNLIMITED,
    jobs: Sequence[str] = (),
) -> str:
    """`jobs` are sentences about the queue."""
    shown = [session for session in status.sessions if session.state != "ended"]
    said = [line for account in status.accounts for line in _opening(status, account, shown, zone)] or [
        UNKNOWN
    ]
    said += [status.source_note[0].upper() + status.source_note[1:] + "."] if status.source_note else []
    if status.daemon and status.daemon.config_error:
        said.append(f"Keeping the previous settings. {status.daemon.config_error}")
    if status.hold_all:
        said.append("Every session is held by `paced hold`; `paced release` lifts it.")
    lines = paragraphs(said, width) + _holds(status, shown, zone, width) + paragraphs([*jobs], width)
    for account in status.accounts:
        lines += ["", *_figures(status, account, zone, width)]
    if shown:
        lines += ["", *_sessions(status, shown, zone, own_session, width)]
    return "\n".join(lines + paragraphs([f"Pool {pool.pool}: {pool.text}" for pool in status.pools], width))


def _title(status: Status, account: AccountView) -> list[str]:
    is_plain = len(status.accounts) == 1 and account.id == status.account and not account.name
    own = " (this one)" * (account.id == status.account)
    return [] if is_plain else [f"Account {account.name or account.id}{own}:"]


def _opening(
    status: Status, account: AccountView, sessions: list[SessionView], zone: str | None
) -> list[str]:
    """What would hold background work is left out if it is said of a session."""
    hold = account.hold
    is_said = hold is not None and any(
        each.account == account.id and each.state == "held" and each.hold and _kind(each.hold) == _kind(hold)
        for each in sessions
    )
    return _title(status, account) + week_text.opening(account, status.now, zone, with_hold=not is_said)


def _kind(hold: HoldView) -> tuple[str, str | None]:
    return hold.reason, hold.window


def _holds(status: Status, sessions: list[SessionView], zone: str | None, width: int) -> list[str]:
    """Each reason once, for all the sessions that it holds or has stopped."""
    groups: dict[object, list[tuple[SessionView, HoldView]]] = {}
    for each in sessions:
        if (hold := each.hold) and not (hold.reason == "manual" and status.hold_all):
            # The figure in brackets is the reading when each was judged.
            key = (
                each.state == "stopped",
                each.account,
                hold.why.removesuffix(" used)").rstrip("0123456789.%"),
            )
            groups.setdefault(key, []).append((each, hold))
    lines = []
    for alike in groups.values():
        (first, hold), count = alike[0], len(alike)
        subject = f"Session {first.id[:8]}" if count == 1 else f"{count} sessions"
        if len(status.accounts) > 1 and first.account:
            subject += f" on account {first.account_name or first.account}"
        if first.state == "stopped":
            lines += wrap(
                f"{subject} {'was' if count == 1 else 'were'} stopped: {hold.why}. To resume:", width
            )
            lines += [f"  {each.resume}" for each, _ in alike[:MOST_RESUMES]]
            continue
        until_at = min((each.until_at for _, each in alike if each.until_at), default=None)
        until = f" until {clock(until_at, status.now, zone)}" if until_at else ""
        way_out = hold.way_out or ""
        way_out += " The others' ids are below." * (count > 1 and first.id[:8] in way_out)
        lines += wrap(f"{subject} {'is' if count == 1 else 'are'} held{until}: {hold.why}. {way_out}", width)
    return lines


def _figures(status: Status, account: AccountView, zone: str | None, width: int) -> list[str]:
    # The policy's mode is left out: it is about how to work, and would read as a second verdict.
    verdict = f"{account.verdict}: {account.cause}." if account.cause else f"{account.verdict}."
    leased = f" {account.leased_agents} agents are leased." if account.leased_agents else ""
    lines = _title(status, account) + wrap(
        f"{verdict} {advice(account.verdict, account.is_for_agents)}{leased}", width
    )
    under = " " * 8
    for name, window in account.windows.items():
        parts = [f"{pct(window.used_pct)} used"]
        if window.resets_at and window.resets_at > status.now:
            parts.append(
                f"resets {clock(window.resets_at, status.now, zone)} (in {span(window.resets_at - status.now)})"
            )
        parts += [f"reserve {status.reserve_pct:g}%"] if name == FIVE_HOUR else []
        parts.append(f"read {span(window.age_s)} ago" + (" (stale)" if window.stale else ""))
        lines += wrap(", ".join(parts), width, f"  {KINDS[name].short:<5} ", under)
        if window.forecast:
            lines += wrap(", ".join(forecast_text.details(window.forecast, name)), width, under)
        if week := account.weeks.get(name):
            lines += wrap(week_text.shares(window, week), width, under)
    week = account.weeks.get(SEVEN_DAY)
    return lines + (wrap(week_text.LINES[week.line], width) if week and week.line != "moving" else [])


def points_heading(status: Status) -> str:
    """A session's points are those of its plan's shortest window, since that window opened."""
    return "~5H PTS" if any(FIVE_HOUR in each.windows for each in status.accounts) else "~WEEK PTS"


def _sessions(
    status: Status, sessions: list[SessionView], zone: str | None, own: str | None, width: int
) -> list[str]:
    has_accounts = len(status.accounts) > 1 or any(each.account_name for each in sessions)
    has_points = any(each.spent_pct is not None for each in sessions)
    rows = [
        [
            "SESSION",
            "NAME",
            "ACCOUNT" * has_accounts,
            "WHOSE",
            "PRIORITY",
            "STATE",
            "COST",
            points_heading(status) * has_points,
        ]
    ]
    rows += [
        [
            each.id[:8] + "*" * (each.id == own),
            each.label or "-",
            (each.account_name or each.account or "-") * has_accounts,
            "yours" if each.is_yours else "agents'",
            each.priority,
            _state(each, status.now, zone),
            dollars(each.spent_usd),
            "" if each.spent_pct is None else f"{each.spent_pct:.1f}",
        ]
        for each in sessions
    ]
    header, *body = columns.plain(columns.fit(rows, width, (6, 7), {1: 12, 2: 8}, optional=(7, 4, 6, 3)))
    lines = [header]
    for each, row in zip(sessions, body, strict=True):
        lines += [row, *(line for remark in remarks(each) for line in wrap(remark, width, "  "))]
    return lines


def _state(session: SessionView, now: float, zone: str | None) -> str:
    if session.state == "held" and session.hold and session.hold.until_at:
        return f"held until {clock(session.hold.until_at, now, zone)}"
    return state_name(session)


def state_name(session: SessionView) -> str:
    return "waiting" if session.state == "queued" else session.state  # only jobs are in the queue


def remarks(session: SessionView) -> list[str]:
    """What there is to say of a session beyond its row."""
    found = [f"budget: {session.budget.text}"] if session.budget else []
    if not session.subscription:
        found.append("outside the subscription, so not paced")
    elif not session.metered:
        found.append("unmetered: without the mod it brings no readings, and is held on the others'")
    if session.on_credits and not session.hold:
        from paced.words.notices import billing  # it loads the gate, which `paced status` seldom needs

        found.append(billing(session.paid_by))
    return found
