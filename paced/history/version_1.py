"""Works out whose points they were for a history of version 1, which kept only readings and dollars."""

import sqlite3
from bisect import bisect_right
from itertools import accumulate, pairwise
from statistics import median

from paced.core.events import Load, Tokens
from paced.core.state import UnreadSpend
from paced.core.usage import points, rates
from paced.core.windows import GAP_S, KINDS, LENGTH_S
from paced.history.points import rows_of

Curve = list[tuple[float, float]]
Spend = list[tuple[float, str, float]]


def add_points(db: sqlite3.Connection) -> None:
    """Each window goes through the core's ledger, with dollars for tokens, at that window's usual rate."""
    pct_per_usd: dict[tuple[str, str], float] = {}  # a window that shows no rate has that of the one before
    windows = db.execute(
        "SELECT id, account, name, resets_at, last_at FROM windows ORDER BY first_at"
    ).fetchall()
    for window_id, account, name, resets_at, last_at in windows:
        readings = "FROM readings WHERE window_id = :id"
        own = f"AND session IN (SELECT session {readings})" if KINDS[name].models else ""
        given = {"id": window_id, "account": account, "from": resets_at - LENGTH_S[name], "to": last_at}
        curve = db.execute(f"SELECT at, standing_pct {readings} ORDER BY at, rowid", given).fetchall()
        spend = db.execute(
            f"SELECT at, session, usd FROM spend WHERE at > :from AND at <= :to AND account = :account {own} ORDER BY at",
            given,
        ).fetchall()
        rate = pct_per_usd[account, name] = _rate(curve, spend) or pct_per_usd.get((account, name), 0.0)
        ledger, taken, rows = UnreadSpend(), 0, []
        for (since_at, before_pct), (at, pct) in pairwise([(0.0, 0.0), *curve]):
            if pct > before_pct or ledger.early_pct:
                upto = bisect_right(spend, at, taken, key=lambda row: row[0])
                for _, session, usd in spend[taken:upto]:
                    points.add(ledger, session, {rates.DOLLARS: Tokens(input=rate * usd)}, by_agent=False)
                taken, rise_pct = upto, max(0.0, pct - before_pct)
                spent_pct = points.settle(ledger, _price, rise_pct, since_at, at).by_session_pct
                rows += rows_of(window_id, at, rise_pct, spent_pct)
        db.executemany("INSERT INTO points VALUES (?, ?, ?, ?)", rows)


def _price(load: Load) -> float:
    return sum(each.input for each in load.values())


def _rate(curve: Curve, spend: Spend) -> float | None:
    """Points for a dollar. It is a median, because use elsewhere makes some rises wildly dear."""
    times, totals = [row[0] for row in spend], [0.0, *accumulate(row[2] for row in spend)]
    watched, silent, since_usd = (
        list[float](),
        list[float](),
        totals[bisect_right(times, curve[0][0])] if curve else 0,
    )
    for (before_at, before_pct), (at, pct) in pairwise(curve):
        if pct > before_pct:
            total_usd = totals[bisect_right(times, at)]
            if total_usd > since_usd:
                (watched if at - before_at <= GAP_S else silent).append(
                    (pct - before_pct) / (total_usd - since_usd)
                )
            since_usd = total_usd
    return median(watched) if watched else median(silent) if silent[1:] else None
