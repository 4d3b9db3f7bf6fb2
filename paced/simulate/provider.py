"""The subscription as it truly is, which no governor can see."""

import math
import random
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paced.core.events import Payer, Readings, Service, Tokens
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, Reading, WindowName
from paced.simulate.workload import Request

EPOCH = 1_800_000_000.0
_LIST_USD = {"fable": 10e-6, "opus": 5e-6, "sonnet": 3e-6, "haiku": 1e-6}  # for an input token

# When the provider counts a request. Only with "start" does a request's reading include the request itself.
Charging = Literal["start", "late", "end"]


def family(model: str) -> str:
    return next((name for name in _LIST_USD if name in model), "opus")


def list_usd(model: str) -> float:
    return _LIST_USD[family(model)]


class Tariff(Struct, frozen=True):
    """What tokens truly cost in five-hour points. It does not follow list prices."""

    charging: Charging
    pct_per_usd: dict[str, float]  # by family, for uncached input
    cached_weight: float = 0.01

    @staticmethod
    def draw(dice: random.Random, charging: Charging, sample: list[Request], mean_pct: float) -> "Tariff":
        drawn = Tariff(
            charging, {name: 1.5 ** dice.uniform(-1, 1) for name in _LIST_USD}, dice.choice([0.01, 0.01, 0.1])
        )
        scale = mean_pct / fmean(drawn.pct(each.model, each.tokens) for each in sample)
        return replace(drawn, pct_per_usd={name: scale * each for name, each in drawn.pct_per_usd.items()})

    def pct(self, model: str, tokens: Tokens) -> float:
        weight = tokens.input + 5 * tokens.output + tokens.written + self.cached_weight * tokens.cached
        return self.pct_per_usd[family(model)] * list_usd(model) * weight


class Provider:
    """The windows follow each other without a gap."""

    def __init__(self, start_pct: float, has_credits: bool = False, hides_windows: bool = False) -> None:
        """With `hides_windows`, a response that credits pay for names no window."""
        self._has_credits, self._hides_windows = has_credits, hides_windows
        self.shares = {
            FIVE_HOUR: 1.0,
            SEVEN_DAY: 0.13,
        }  # not the core's guess, which it must be able to get wrong
        self.used_pct: dict[WindowName, float] = {FIVE_HOUR: start_pct, SEVEN_DAY: 5.0}
        self.resets_at = {FIVE_HOUR: EPOCH + LENGTH_S[FIVE_HOUR], SEVEN_DAY: EPOCH + 86400}

    def advance(self, now: float) -> None:
        for name, resets_at in self.resets_at.items():
            if now >= resets_at:
                self.used_pct[name], self.resets_at[name] = 0.0, resets_at + LENGTH_S[name]

    def is_full(self) -> bool:
        return max(self.used_pct.values()) >= 100

    def answer(self) -> tuple[Readings, Service]:
        """What the headers of a request say, if it is sent now."""
        if not self.is_full():
            return self.readings(), Service("plan", has_credits=self._has_credits)
        if self._has_credits and self._hides_windows:
            return {}, Service("credits", has_credits=True)
        full = max(self.used_pct, key=lambda name: (self.used_pct[name] >= 100, self.resets_at[name]))
        paid_by: Payer | None = "credits" if self._has_credits else None
        return self.readings(), Service(
            paid_by, full, self.resets_at[full], self._has_credits, None, not paid_by
        )

    def burn(self, pct: float) -> None:
        for name, share in self.shares.items():
            self.used_pct[name] += share * pct

    def readings(self) -> Readings:
        return {
            name: Reading(min(100.0, math.floor(pct)), self.resets_at[name])
            for name, pct in self.used_pct.items()
        }
