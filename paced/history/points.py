"""The table of points: each rise of a window, by who spent it, as the core has recorded that."""

# The gap takes TEMP or nothing. A row with no session has the rest of a rise, which went elsewhere or is not settled.
SCHEMA = (
    "CREATE {} TABLE points (at REAL NOT NULL, window_id INTEGER NOT NULL, session TEXT, pct REAL NOT NULL)",
    "CREATE INDEX points_by_window ON points (window_id, at)",
    "CREATE INDEX points_by_time ON points (at)",
)

Row = tuple[float | str | None, ...]


def rows_of(window_id: int, at: float, rise_pct: float, spent_pct: dict[str, float]) -> list[Row]:
    named = {session: pct for session, pct in spent_pct.items() if session}
    shares = [*named.items(), (None, rise_pct - sum(named.values()))]
    return [(at, window_id, session, round(pct, 6)) for session, pct in shares if round(pct, 6)]
