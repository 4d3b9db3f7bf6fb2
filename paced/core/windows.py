"""The kinds of window, one window of the allowance, and a reading of one."""

import math
from bisect import bisect_left, bisect_right

from msgspec import Struct

WindowName = str
FIVE_HOUR, SEVEN_DAY, MODEL_WEEKLY = "five_hour", "seven_day", "model_weekly"
HOUR_S, DAY_S, WEEK_S = 3600, 86400, 7 * 86400
SAME_WINDOW_S = 15 * 60
GAP_S = 600.0  # a rise across a longer silence may be anyone's
FULL_PCT = 99.0  # a reading can be a point below the truth, so a window that reads this may be full
MAX_SAMPLES = 600  # spread over the window's length: 30 s apart in five hours, 17 minutes in a week


class Kind(Struct, frozen=True):
    length_s: float
    label: str  # in a sentence
    short: str  # in a table or on the status line
    header: str  # the service's name for it in a header; empty if only a refusal names it
    claim: str  # the service's name for it in a refusal
    share: float  # its points for each five-hour point, until that is learned
    checkpoint_pct: float  # how far before the line an agent is told to save its progress
    thresholds: tuple[float, float] | None = None  # for PACE and STOP; None takes them from the config
    models: tuple[str, ...] = ()  # parts of the names of the models that draw on it; empty means all

    def covers(self, model: str | None) -> bool:
        return not self.models or any(part in (model or "") for part in self.models)


_WEEKLY = (90.0, 98.0)
KINDS: dict[WindowName, Kind] = {  # shortest first
    FIVE_HOUR: Kind(5 * 3600, "5-hour", "5h", "5h", "five_hour", 1.0, 5.0),
    SEVEN_DAY: Kind(WEEK_S, "weekly", "7d", "7d", "seven_day", 0.115, 1.0, _WEEKLY),
    MODEL_WEEKLY: Kind(
        WEEK_S, "Fable weekly", "Fable", "7d_oi", "seven_day_overage_included", 0.23, 1.0, _WEEKLY, ("fable",)
    ),
    "opus_weekly": Kind(WEEK_S, "Opus weekly", "Opus", "", "seven_day_opus", 0.23, 1.0, _WEEKLY, ("opus",)),
    "sonnet_weekly": Kind(WEEK_S, "Sonnet weekly", "Sonnet", "", "seven_day_sonnet", 0.23, 1.0, _WEEKLY, ("sonnet",)),
}  # fmt: skip
LENGTH_S = {name: kind.length_s for name, kind in KINDS.items()}
WEEKLY_WINDOWS = tuple(name for name, kind in KINDS.items() if kind.length_s == WEEK_S)
SHARED_WINDOWS = tuple(name for name, kind in KINDS.items() if not kind.models)


class Reading(Struct, frozen=True):
    used_pct: float
    resets_at: float | None  # only a monitor may leave it out


class Window(Struct):
    name: WindowName
    used_pct: float
    resets_at: float | None
    ends_at: float  # `resets_at`, unless a monitor gave none that can be used
    seen_at: float  # when a reading last confirmed `used_pct`; a repeat does not
    key: int  # the first `ends_at` heard, which names the window while its reset time wobbles
    samples: list[tuple[float, float]] = []  # (at, used_pct), oldest first
    doubts: int = 0  # fresh readings in a row that contradict this window
    dropped_at: float | None = None
    dropped_from_pct: float | None = None
    closed: bool = False  # its end has been announced

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def over_at(self) -> float:
        """Whatever reset was named, a window is over once its whole length has passed since it was read."""
        return min(self.ends_at, self.seen_at + LENGTH_S[self.name])

    def is_live(self, now: float) -> bool:
        return now < self.over_at

    def knows_reset(self, now: float) -> bool:
        """Whether it is live, and the time of its reset is known."""
        return self.ends_at == self.resets_at and self.is_live(now)

    def elapsed_pct(self, now: float) -> float:
        """The share of the window's time that has gone."""
        return min(100.0, max(0.0, 100 - 100 * (self.ends_at - now) / LENGTH_S[self.name]))

    def samples_between(self, from_at: float, to_at: float) -> list[tuple[float, float]]:
        return self.samples[
            bisect_left(self.samples, (from_at,)) : bisect_right(self.samples, (to_at, math.inf))
        ]

    def sample(self, at: float) -> None:
        """Record the standing figure. The newest sample is always kept, older ones are thinned."""
        samples = self.samples
        while samples and samples[-1][0] >= at:  # the clock stepped back
            samples.pop()
        if len(samples) > 1 and samples[-1][0] - samples[-2][0] < LENGTH_S[self.name] / MAX_SAMPLES:
            samples.pop()
        samples.append((at, self.used_pct))
        del samples[: -MAX_SAMPLES - 2]


def same_window(resets_at: float, other_resets_at: float) -> bool:
    return abs(resets_at - other_resets_at) <= SAME_WINDOW_S
