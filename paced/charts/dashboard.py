"""One frame of `paced top`, fitted to the room there is."""

import os
import time
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from paced.charts import burnup, columns
from paced.core.windows import SEVEN_DAY, WindowName
from paced.shapes import AccountView, SessionView, Status, WindowView
from paced.words import forecast as forecast_text
from paced.words import queue as queue_text
from paced.words import status as status_text
from paced.words import week as week_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.jobs import state_name
from paced.words.queue import Queue
from paced.words.text import printable
from paced.words.wrapping import paragraphs

Curves = Mapping[WindowName, Sequence[tuple[float, float]]]

GUTTER = 2
MIN_PANEL_WIDTH = 36
MAX_CHART_HEIGHT = 19
ONCE_CHART_HEIGHT = 15
HEADING_ROWS = 2
KEPT_SESSION_ROWS = 3  # charts give way before the list gets shorter than this
MAX_JOB_ROWS = 8

_VERDICTS = {"GO": "bold green", "PACE": "bold yellow", "STOP": "bold red", "NO-DATA": "bold"}
_STATES = {"held": "yellow", "waiting": "cyan", "stopped": "red", "working": "green", "idle": "dim"}
_JOB_STATES = {"needs_you": "red", "running": "green", "held": "yellow", "waiting": "dim"}
_PRIORITIES = ("foreground", "background", "idle")


def frame(
    status: Status,
    account: AccountView | None,
    curves: Curves,
    width: int,
    height: int | None,
    queue: Queue | None = None,
) -> RenderableType:
    """With no `height`, the frame is printed once and leaves nothing out."""
    notes = _notes(status, account)
    sessions = [
        each
        for each in status.sessions
        if each.state != "ended" and (account is None or each.account in (None, account.id))
    ]
    head = [_header(status, account, sessions, width, live=height is not None), *notes]
    foot = _jobs(queue, width, None if height is None else height // 5) if queue and queue.jobs else []
    wanted_rows = (
        len(sessions) + 1 + (2 if any(map(_waits, sessions)) else 0) + len(_reasons(sessions, width))
    )
    windows: list[RenderableType] = []
    list_rows = None
    if height is None:
        windows = _windows(status, account, curves, width, None)[0] if account else []
    else:
        room = height - len(head) - len(foot) - 1
        kept_rows = min(wanted_rows, max(KEPT_SESSION_ROWS, room * 2 // 5))
        windows, used_rows = (
            _windows(status, account, curves, width, room - kept_rows) if account else ([], 0)
        )
        list_rows = room - used_rows
    return Group(*head, *windows, Text(), *_lists(status, sessions, width, list_rows), *foot)


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _header(
    status: Status, account: AccountView | None, sessions: list[SessionView], width: int, live: bool
) -> Text:
    verdict = account.verdict if account else "NO-DATA"
    states = [status_text.state_name(each) for each in sessions]
    facts = [f"{count} {state}" for state in _STATES if (count := states.count(state))]
    if account:
        facts += [f"{account.leased_agents} leased"] * bool(account.leased_agents)
        if week := account.weeks.get(SEVEN_DAY):
            facts.insert(0, f"agents {week_text.may_use(week)}")
    line = _line(("paced ", "bold"), (verdict, _VERDICTS[verdict]))
    corner = time.strftime("%H:%M", time.localtime(status.now)) + ("  q quits" if live else "")
    for fact in facts:
        if line.cell_len + len(fact) + len(corner) + 5 <= width:
            line.append(f" · {fact}")
    return line.append(corner.rjust(max(len(corner) + 1, width - line.cell_len)), "dim")


def _notes(status: Status, account: AccountView | None) -> list[Text]:
    notes = [status.source_note[0].upper() + status.source_note[1:]] if status.source_note else []
    if status.daemon and status.daemon.config_error:
        notes.append(status.daemon.config_error)
    if status.hold_all:
        notes.append("Every session is held; `paced release --all` lifts it")
    if account is None:
        notes.append("No reading yet. The next response in any session brings one")
    elif others := [each for each in status.accounts if each is not account]:
        listed = ", ".join(
            f"{each.name or each.id} {each.verdict}" + f" ({each.held} held)" * bool(each.held)
            for each in others
        )
        notes.append(f"Account {account.name or account.id}. `--account` shows another: {listed}")
    return [_line((printable(note) + ".", "yellow")) for note in notes]


def _windows(
    status: Status, account: AccountView, curves: Curves, width: int, room: int | None
) -> tuple[list[RenderableType], int]:
    """Charts side by side, else stacked, else the first alone, else none. Also gives the rows they take."""
    names = list(account.windows)
    drawable = [name for name in names if (account.windows[name].resets_at or 0) > status.now]
    across = max(1, min(len(drawable), (width + GUTTER) // (MIN_PANEL_WIDTH + GUTTER)))
    bands = [drawable[start : start + across] for start in range(0, len(drawable), across)]
    height = ONCE_CHART_HEIGHT
    while bands and room is not None:
        plain_rows = len(names) - sum(map(len, bands))
        height = min(MAX_CHART_HEIGHT, (room - plain_rows - 1) // len(bands) - HEADING_ROWS)
        height -= 1 - height % 2  # an odd number of rows puts 50% on one of them
        if height >= burnup.MIN_HEIGHT + 2 * (len(bands) > 1):
            break
        bands.pop()
    if width < burnup.MIN_WIDTH:
        bands = []
    found: list[RenderableType] = []
    for band in bands:
        panel_width = (width + GUTTER) // len(band) - GUTTER
        grid = Table.grid(padding=(0, GUTTER, 0, 0))
        for _ in band:
            grid.add_column(width=panel_width, no_wrap=True)
        grid.add_row(*(_panel(status, name, account, curves, panel_width, height) for name in band))
        found.append(grid)
    if bands:
        found.append(burnup.legend(status.reserve_pct > 0 or bool(account.weeks), forecast=True))
    for name in (plain := [name for name in names if not any(name in band for band in bands)]):
        window = account.windows[name]
        found.append(
            _fitted(_title(name, window), _outlook(name, window)[:1] + _times(window, status.now), width)
        )
    return found, len(bands) * (height + HEADING_ROWS) + bool(bands) + len(plain)


def _panel(
    status: Status, name: WindowName, account: AccountView, curves: Curves, width: int, height: int
) -> Group:
    window, week = account.windows[name], account.weeks.get(name)
    assert window.resets_at is not None
    past = [point for point in curves.get(name, ()) if point[0] < status.now - window.age_s]
    curve = [*past, (status.now - window.age_s, window.used_pct), (status.now, window.used_pct)]
    chart = burnup.BurnUp(
        name, window.resets_at, curve, status.reserve_pct, window.forecast, week.steps if week else ()
    )
    first, *rest = _outlook(name, window) or [""]
    return Group(
        _fitted(_title(name, window), _times(window, status.now), width),
        _fitted(_line(first), rest, width),
        burnup.draw(chart, width, height),
    )


def _title(name: WindowName, window: WindowView) -> Text:
    return _line((f"{burnup.TITLES[name]} {pct(window.used_pct)}", "bold"))


def _times(window: WindowView, now: float) -> list[str]:
    found = [f"read {span(window.age_s)} ago"] if window.stale else []
    if window.resets_at and window.resets_at > now:
        found += [f"resets in {span(window.resets_at - now)}", f"at {_clock(window.resets_at, now)}"]
    return found


def _outlook(name: WindowName, window: WindowView) -> list[str]:
    if window.forecast is None:
        return []
    first, *rest = forecast_text.details(window.forecast, name)
    return [first, *sorted(rest, key=lambda part: not part.startswith(("reserve", "limit")))]


def _fitted(line: Text, parts: list[str], width: int) -> Text:
    """As many whole parts as fit: a figure that is cut reads as another."""
    for part in parts:
        if line.cell_len + len(part) + 3 > width:
            continue
        if not part.startswith("at "):
            line.append(f" · {part}")
        elif "resets in" in line.plain:
            line.append(f" {part}")
    return line


def _clock(at: float, now: float) -> str:
    return clock(at, now, os.environ.get("TZ"))


def _jobs(queue: Queue, width: int, room: int | None) -> list[Text]:
    """The queue in a line, and under it the jobs that need the user, those at work and the next few."""
    zone, order = os.environ.get("TZ"), ("needs_you", "running", "held", "waiting")
    jobs = sorted((job for job in queue.jobs if job.state in order), key=lambda job: order.index(job.state))
    rows: list[list[columns.Cell]] = [
        [
            job.id,
            job.project,
            job.name,
            (state_name(job.state), _JOB_STATES[job.state]),
            ": ".join(dict.fromkeys(filter(None, [queue_text.note(job, queue.now, zone), job.why]))),
        ]
        for job in jobs[: MAX_JOB_ROWS if room is None else max(0, min(MAX_JOB_ROWS, room - 2))]
    ]
    heading = _line(("QUEUE  ", "bold"), printable(" ".join(queue_text.summary(queue, zone))))
    return [Text(), heading, *(columns.lay_out(rows, width, elastic={1: 10, 2: 16, 4: 16}) if rows else [])]


def _waits(session: SessionView) -> bool:
    return session.state in ("held", "queued", "stopped")


def _lists(status: Status, sessions: list[SessionView], width: int, room: int | None) -> list[Text]:
    if not sessions:
        return [_line(("No sessions.", "dim"))]
    running = sorted(
        (each for each in sessions if not _waits(each)),
        key=lambda each: (each.state != "working", -(each.spent_pct or 0), -each.spent_usd),
    )
    waiting = sorted(
        filter(_waits, sessions),
        key=lambda each: (each.state == "stopped", _PRIORITIES.index(each.priority), each.spent_usd),
    )
    headings = bool(running) + bool(waiting)
    spaced = room is None or len(sessions) + headings < room
    hidden = 0
    if room is not None and len(sessions) + headings > room:
        rows = max(0, room - headings - 1)
        held_rows = min(len(waiting), max((rows + 1) // 2, rows - len(running)))
        running, waiting = running[: rows - held_rows], waiting[:held_rows]
        hidden = len(sessions) - len(running) - len(waiting)
    rows_of = [_cells(each, status.now) for each in (*running, *waiting)]
    points = status_text.points_heading(status)
    heading: list[columns.Cell] = ["SESSION", "NAME", "PRIORITY", "STATE", points, "COST", ""]
    held_heading: list[columns.Cell] = ["HELD", *([""] * 5 if running else heading[1:-1]), "WHY"]
    table = [heading] * bool(running) + rows_of[: len(running)]
    table += [held_heading] * bool(waiting) + rows_of[len(running) :]
    why_width = len("until next Wed 14:00: the…")
    lines = columns.lay_out(table, width, right=(4, 5), elastic={1: 10, 6: why_width}, optional=(5, 2, 4))
    for row, line in zip(table, lines, strict=True):
        if row is heading or row is held_heading:
            line.stylize("bold")
    if running and waiting and spaced:
        lines.insert(len(running) + 1, Text())
    lines += [_line((f"and {hidden} more in `paced status`", "dim"))] * bool(hidden)
    shown = "\n".join(line.plain for line in lines)
    whole = _reasons([each for each in waiting if each.hold and printable(each.hold.why) not in shown], width)
    return lines + whole * (room is None or len(lines) + len(whole) <= room)


def _reasons(sessions: list[SessionView], width: int) -> list[Text]:
    """Why they are held, with each reason once and whole."""
    reasons = dict.fromkeys(f"Held because {each.hold.why}." for each in sessions if each.hold)
    return [_line(line) for line in paragraphs(list(reasons), width)]


def _cells(session: SessionView, now: float) -> list[columns.Cell]:
    remarks = []
    if hold := session.hold:
        until = f"until {_clock(hold.until_at, now)}: " if hold.until_at and session.state == "held" else ""
        remarks.append(until + hold.why)
    elif session.state == "queued":
        remarks.append("for its turn")
    remarks += [f"{session.in_flight} in flight"] * (session.in_flight > 1)
    remarks += [f"{session.waiting} requests waiting"] * (session.waiting > (1 if _waits(session) else 0))
    remarks += [f"budget: {session.budget.text}"] if session.budget else []
    remarks += ["outside the subscription"] * (not session.subscription) + [
        "on paid credits"
    ] * session.on_credits
    return [
        session.id[:8],
        session.label or "-",
        session.priority,
        (state := status_text.state_name(session), _STATES[state]),
        "-" if session.spent_pct is None else f"{session.spent_pct:.1f}",
        dollars(session.spent_usd),
        " · ".join(remarks),
    ]
