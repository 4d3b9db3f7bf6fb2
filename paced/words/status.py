"""`paced status` and `/paced`, as plain text."""

from paced.core.windows import FIVE_HOUR, KINDS, SEVEN_DAY
from paced.shapes import AccountView, SessionView, Status
from paced.words import forecast as forecast_text
from paced.words import week as week_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.text import display_width, shorten
from paced.words.verdict import ADVICE

LABEL_COLUMNS = 24


def render(status: Status, zone: str | None, own_session: str | None = None) -> str:
    lines = [line for account in status.accounts for line in ("", *_account(status, account, zone))][1:]
    lines = lines or [
        "Usage is unknown: no window has a reading. The next response in any session brings one."
    ]
    lines += [status.source_note[0].upper() + status.source_note[1:] + "."] if status.source_note else []
    if status.daemon and status.daemon.config_error:
        lines.append(f"Keeping the previous settings. {status.daemon.config_error}")
    if status.hold_all:
        lines.append("Every session is held by `paced hold`; `paced release` lifts it.")
    shown = [session for session in status.sessions if session.state != "ended"]
    if shown:
        lines += ["", *_sessions(status, shown, zone, own_session)]
    lines += [f"Pool {pool.pool}: {pool.text}" for pool in status.pools]
    return "\n".join(lines)


def _account(status: Status, account: AccountView, zone: str | None) -> list[str]:
    lines = week_text.opening(account, status.now, zone)
    if len(status.accounts) > 1 or account.id != status.account or account.name:
        lines.insert(
            0,
            f"Account {account.name or account.id}"
            + (" (this one):" if account.id == status.account else ":"),
        )
    # The policy's mode is left out: it is about how to work, and would read as a second verdict.
    lines.append(f"{account.verdict}: {account.cause}." if account.cause else f"{account.verdict}.")
    lines[-1] += f" {ADVICE[account.verdict]}"
    lines[-1] += f" {account.leased_agents} agents are leased." if account.leased_agents else ""
    for name, window in account.windows.items():
        parts = [f"{pct(window.used_pct)} used"]
        if window.resets_at and window.resets_at > status.now:
            parts.append(
                f"resets {clock(window.resets_at, status.now, zone)} (in {span(window.resets_at - status.now)})"
            )
        parts += [f"reserve {status.reserve_pct:g}%"] if name == FIVE_HOUR else []
        parts.append(f"read {span(window.age_s)} ago" + (" (stale)" if window.stale else ""))
        lines.append(f"  {KINDS[name].short:<5} {', '.join(parts)}")
        if window.forecast:
            lines.append(f"        {', '.join(forecast_text.details(window.forecast, name))}")
        if week := account.weeks.get(name):
            lines.append(f"        {week_text.shares(window, week)}")
    if week := account.weeks.get(SEVEN_DAY):
        lines.append(f"{week_text.LINES[week.line]} See `paced plan`.")
    return lines


def _sessions(status: Status, sessions: list[SessionView], zone: str | None, own: str | None) -> list[str]:
    rows: list[tuple[str, ...]] = [("SESSION", "NAME", "ACCOUNT", "PRIORITY", "STATE", "SPENT")]
    for each in sessions:
        spent = dollars(each.spent_usd) + (
            "" if each.spent_pct is None else f" (~{each.spent_pct:g} pts this window)"
        )
        name = each.id[:8] + ("*" if each.id == own else "")
        label, account = shorten(each.label or "-", LABEL_COLUMNS), each.account_name or each.account or "-"
        rows.append((name, label, account, each.priority, each.state, spent))
    if len(status.accounts) < 2 and not any(each.account_name for each in sessions):
        rows = [row[:2] + row[3:] for row in rows]
    widths = [max(display_width(row[column]) for row in rows) for column in range(len(rows[0]))]
    header, *body = (
        "  ".join(
            cell + " " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )
    lines = [header]
    for each, row in zip(sessions, body, strict=True):
        lines += [row, *(f"  {remark}" for remark in remarks(each, status.now, zone))]
    return lines


def remarks(session: SessionView, now: float, zone: str | None) -> list[str]:
    """What there is to say of a session beyond its row."""
    found = []
    if hold := session.hold:
        until = f" until {clock(hold.until_at, now, zone)}" if hold.until_at else ""
        if session.state == "stopped":
            found.append(f"stopped: {hold.why}; resume with `{session.resume}`")
        else:
            found.append(f"held{until}: {hold.why}. {hold.way_out or ''}".rstrip())
    if session.budget:
        found.append(f"budget: {session.budget.text}")
    if not session.subscription:
        found.append("outside the subscription, so not paced")
    elif not session.metered:
        found.append("unmetered: without the mod it brings no readings, and is held on the others'")
    if session.on_credits and not session.hold:
        from paced.words.notices import billing  # it loads the gate, which `paced status` seldom needs

        found.append(billing(session.paid_by))
    return found
