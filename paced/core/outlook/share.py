"""The agents' share: the points of a week that they may use, whatever the person has used.

It is theirs from the week's start, and grows each day. Queued work stops at half of it. It waits while everyone's use is
over a ceiling that rises evenly through the week, unless the person has allowed more.
"""

import math

from msgspec import Struct

from paced.core.config import Config
from paced.core.state import Account, Moment
from paced.core.usage import levels, person, points, pricing
from paced.core.windows import DAY_S, SEVEN_DAY, WEEK_S, Window

FIRST_CEILING_PCT = 40.0
IDLE_PART = 0.5


class Share(Struct, frozen=True):
    """One weekly window as it stands, for one priority. Its lines hold for as long as only agents spend."""

    config: Config
    opened_at: float
    part: float  # of the share that this priority may use
    last_ceiling_pct: float
    level_pct: float  # everyone's use
    used_pct: float  # the agents'
    allowed_pct: float  # by `paced allow`, in all
    allowed_left_pct: float  # the part of that which is still to be had, however much the person has used

    def size_pct(self, at: float) -> float:
        days = min(6.0, max(0.0, (at - self.opened_at) // DAY_S))
        return self.part * (self.config.agents_pct + days * self.config.agents_daily_pct) + self.allowed_pct

    def ceiling_pct(self, at: float) -> float:
        """It rises by whole points."""
        gone = min(1.0, max(0.0, (at - self.opened_at) / WEEK_S))
        return FIRST_CEILING_PCT + math.floor(gone * (self.last_ceiling_pct - FIRST_CEILING_PCT) + 1e-6)

    def line_pct(self, at: float) -> float:
        by_share_pct = self.level_pct + self.size_pct(at) - self.used_pct
        line_pct = min(by_share_pct, self.ceiling_pct(at) + self.allowed_pct)
        return max(line_pct, self.level_pct + self.allowed_left_pct if self.allowed_left_pct else 0.0)

    def rises(self) -> list[float]:
        """The times at which the line may rise."""
        climb_pct = self.last_ceiling_pct - FIRST_CEILING_PCT
        ceilings = (WEEK_S * count / climb_pct for count in range(1, math.ceil(climb_pct)))
        return [self.opened_at + each for each in (*range(DAY_S, WEEK_S, DAY_S), *ceilings)]


def of(m: Moment, account: Account, window: Window, is_idle: bool, reserve_line_pct: float) -> Share:
    """A model's own week has a share of its own, and what the person allows counts there for as much work."""
    allowed_pct, left_pct, week = 0.0, 0.0, account.windows.get(SEVEN_DAY)
    if (
        week
        and (allowed := account.allowed).points
        and allowed.window_key == week.key
        and week.is_live(m.now)
    ):
        scale = pricing.share(account, window.name) / pricing.share(account, SEVEN_DAY)
        allowed_pct, left_pct = (
            scale * allowed.points,
            scale * max(0.0, allowed.until_pct - used_pct(account, week)),
        )
    return Share(
        m.config,
        window.ends_at - WEEK_S,
        IDLE_PART if is_idle else 1.0,
        max(FIRST_CEILING_PCT, reserve_line_pct),
        levels.level_pct(account, window.name, window.used_pct),
        used_pct(account, window),
        allowed_pct,
        left_pct,
    )


def used_pct(account: Account, window: Window) -> float:
    """What agents have used, with the spend that no reading shows yet. That can be no more than the level has risen."""
    unshown_pct = levels.level_pct(account, window.name, window.used_pct) - window.used_pct
    unread_pct = min(points.unread_agents_pct(account, window.name), unshown_pct + 1)
    return person.agents_used_pct(account, window) + unread_pct
