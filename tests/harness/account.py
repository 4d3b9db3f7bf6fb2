"""A made-up subscription: its windows, what a request burns, who pays for it, and the headers that say so."""

import math
import threading
import time
from dataclasses import dataclass, field

from tests.harness import prices, shapes
from tests.harness.scripts import Step

HEADER_PREFIX = shapes.PREFIX
WEEK_S = 7 * 86400
WINDOWS_IN_A_WEEK = 4.5


@dataclass(frozen=True)
class Refusal:
    message: str
    limit_headers: bool  # whether the response reports the windows
    status: int = 429
    kind: str = "rate_limit_error"
    headers: dict = field(default_factory=dict)  # besides those


USAGE_LIMIT = Refusal("The mock's limit is reached.", limit_headers=True)
THROTTLED = Refusal("The mock is taking too many requests.", limit_headers=False)
LONG_CONTEXT = Refusal("Usage credits are required for long context requests.", limit_headers=False)
BURST = Refusal(
    "The mock is taking too many requests.", limit_headers=False, headers={"x-should-retry": "true"}
)
OVERLOADED = Refusal("Overloaded", limit_headers=False, status=529, kind="overloaded_error")
NO_CREDITS = Refusal("The mock is out of usage credits.", limit_headers=True)
FAST_MODE = Refusal("Usage credits are required for fast mode.", limit_headers=True)


@dataclass(frozen=True)
class Charge:
    """What became of one request."""

    paid_by: str | None  # "plan", "credits", "grace" or "api_key"; None when it is refused
    headers: dict = field(default_factory=dict)
    refusal: Refusal | None = None


class Window:
    """Assign to any attribute at any time. At `resets_at` the window starts again from zero."""

    def __init__(self, length_s, used_pct, resets_in_s, burn_pct, *, claim="", header=None, family=""):
        self.length_s = length_s
        self.claim = claim  # its name in `representative-claim`
        self.header = header  # how its own headers begin; None for a window that only a 429 names
        self.family = family  # only models with this in their name draw on it
        self.burn_pct = burn_pct  # for each request but a check
        self.burn_pct_per_usd = 0.0  # on top of that, for each dollar of the request's list price
        self.burn_pct_per_mtok = 0.0  # and for each million tokens, as the account weighs them
        self.warns_at_pct = 90
        self.reported = True  # False leaves this window out of the headers
        self.clock_offset_s = 0
        self._used_pct = used_pct
        self._resets_at = int(time.time() + resets_in_s)
        self._lock = threading.RLock()

    @property
    def used_pct(self):
        self._roll_over()
        return self._used_pct

    @used_pct.setter
    def used_pct(self, value):
        with self._lock:
            self._roll_over()
            self._used_pct = round(value, 6)

    @property
    def resets_at(self):
        """By the service's clock."""
        self._roll_over()
        return int(self._resets_at + self.clock_offset_s)

    @resets_at.setter
    def resets_at(self, value):
        self._resets_at = int(value) - self.clock_offset_s

    def reset_in(self, seconds):
        """Move the reset, to now if `seconds` is 0, and return its time."""
        self.resets_at = resets_at = int(time.time() + self.clock_offset_s + seconds)
        return resets_at

    def burn(self, requests, cost_usd, mtok):
        with self._lock:
            self.used_pct += (
                self.burn_pct * requests + self.burn_pct_per_usd * cost_usd + self.burn_pct_per_mtok * mtok
            )

    def _roll_over(self):
        with self._lock:
            if time.time() >= self._resets_at:
                self._used_pct, self._resets_at = 0.0, int(time.time() + self.length_s)


class Account:
    def __init__(self):
        self.five_hour = Window(5 * 3600, 10.0, 3 * 3600, 0.1, claim="five_hour", header="5h")
        self.seven_day = _week(30.0, 0.01, claim="seven_day", header="7d")
        self.fable_week = _week(
            15.0, 0.02, claim="seven_day_overage_included", header="7d_oi", family="fable"
        )
        self.opus_week = _week(0.0, 0.0, claim="seven_day_opus", family="opus")
        self.sonnet_week = _week(0.0, 0.0, claim="seven_day_sonnet", family="sonnet")
        self.windows = [self.five_hour, self.seven_day, self.fable_week, self.opus_week, self.sonnet_week]
        # Points do not follow list prices: here a cache read is cheaper, and Fable dearer.
        self.token_weights = {"input": 1, "output": 5, "write_5m": 1.25, "write_1h": 2, "read": 0.01}
        self.model_weights = {"fable": 6, "opus": 2, "sonnet": 1, "haiku": 0.05}
        self.whole_points = True  # headers round down to a point; False reports fractions
        self.late_headers = False  # True reports usage as it was before the request itself
        self.paid_credits = False  # True serves fast mode, and goes on serving when a window is full
        self.grace_requests = 0  # this many requests are served free once the five hours or the week are full
        self.refuse_next = 0  # this many scripted requests are refused whatever the windows say
        self.refusal = USAGE_LIMIT  # and this is what they get
        self.credits_shape = "windows"  # how a response that credits pay for looks; a key of shapes.BILLED
        self.bills = ()  # credits pay for these families of models whatever the windows say; "" is every model
        self.credits_refused = None  # a key of shapes.REFUSED: what credits would pay for is refused instead
        self.check_refusal = None  # a Refusal for every check
        self.extra_headers = {}  # named without the prefix; None removes one

    @property
    def clock_offset_s(self):
        """How far the service's clock is ahead of this machine's. Setting it keeps each window's time left."""
        return self.seven_day.clock_offset_s

    @clock_offset_s.setter
    def clock_offset_s(self, seconds):
        for window in self.windows:
            window.clock_offset_s = seconds

    def weekly_only(self):
        """Become a plan that has no five-hour window."""
        self.windows.remove(self.five_hour)

    def billed_by_use(self):
        """Become a seat that has no windows, so that credits pay for everything."""
        self.windows, self.bills, self.credits_shape = [], ("",), "no windows"

    def burn_by_tokens(self, five_hour_pct):
        """Burn by tokens alone: this much for a default Step of the default model on a main thread."""
        per_mtok = five_hour_pct / self._mtok(prices.DEFAULT_MODEL, Step(cache_ttl="1h").tokens)
        for window in (self.five_hour, *self.windows):
            window.burn_pct = window.burn_pct_per_usd = 0.0
        self.five_hour.burn_pct_per_mtok = per_mtok
        self.seven_day.burn_pct_per_mtok = per_mtok / WINDOWS_IN_A_WEEK
        self.fable_week.burn_pct_per_mtok = 2 * per_mtok / WINDOWS_IN_A_WEEK  # it is half of the plan's week

    def charge(self, request, step, cost_usd):
        """Decide on one request, and burn the windows if the plan pays for it."""
        windows = [window for window in self.windows if window.family in request.model]
        full = max((w for w in windows if w.used_pct >= 100), key=lambda w: w.resets_at, default=None)
        if self.refuse_next and request.script:  # a title request may come at any moment
            self.refuse_next -= 1
            headers = self._headers(windows, full or windows[0]) if self.refusal.limit_headers else {}
            return Charge(None, headers | self.refusal.headers, self.refusal)
        if request.is_check and self.check_refusal:
            return Charge(None, {}, self.check_refusal)
        if request.fast and not self.paid_credits:
            return Charge(None, self._headers(windows, full), FAST_MODE)
        if full and not full.family and self.grace_requests and not request.fast:
            self.grace_requests -= not request.is_check
            return Charge("grace", self._headers(windows, None, self._grace(full)))
        if any(each in request.model for each in self.bills) or (
            self.paid_credits and (full or request.fast)
        ):
            now = time.time() + self.clock_offset_s
            if self.credits_refused:
                return Charge(None, shapes.refused(self.credits_refused, now), NO_CREDITS)
            shown = self._headers(
                windows, full, {"overage-status": "allowed", "overage-disabled-reason": None}
            )
            return Charge("credits", shapes.billed(self.credits_shape, shown, now))
        if full:
            return Charge(None, self._headers(windows, full), USAGE_LIMIT)
        before = self._headers(windows, None)
        for window in windows:
            window.burn(0 if request.is_check else 1, cost_usd, self._mtok(request.model, step.tokens))
        return Charge("plan", before if self.late_headers else self._headers(windows, None))

    def five_hour_pts(self, request):
        """What a served request's tokens come to, whoever paid."""
        return self.five_hour.burn_pct_per_mtok * self._mtok(request.model, request.tokens)

    def _mtok(self, model, tokens):
        weight = next((weight for name, weight in self.model_weights.items() if name in model), 1)
        return weight * sum(self.token_weights[kind] * count for kind, count in tokens.items()) / 1e6

    def _grace(self, full):
        """Claude Code acts on the utilization. What the service puts in the status is not known."""
        return {"grace-status": "active", f"grace-{full.header}-utilization": 0.1}

    def _headers(self, windows, rejected_by, more=None):
        def status(window):
            if window is rejected_by or (rejected_by and window.used_pct >= 100):
                return "rejected"
            return "allowed_warning" if window.used_pct >= window.warns_at_pct else "allowed"

        shown = [window for window in windows if window.reported and window.header]
        warned = [window for window in shown if status(window) != "allowed"]
        values = {}
        if claimed := next((w for w in (rejected_by, *warned, *shown) if w and w.reported), None):
            values |= {"status": status(claimed), "reset": claimed.resets_at}
            values |= {"representative-claim": claimed.claim}
        for window in shown:
            used_pct = math.floor(window.used_pct) if self.whole_points else window.used_pct
            values |= {
                f"{window.header}-utilization": round(used_pct / 100, 6),
                f"{window.header}-reset": window.resets_at,
                f"{window.header}-status": status(window),
            }
        if not shown:
            values = {}
        elif self.paid_credits:
            values |= {"overage-status": "allowed", **(more or {})}
        else:
            values |= {"overage-status": "rejected", "overage-disabled-reason": "org_level_disabled"}
            values |= more or {}
        values |= self.extra_headers
        return {HEADER_PREFIX + name: str(value) for name, value in values.items() if value is not None}


def _week(used_pct, burn_pct, **names):
    return Window(WEEK_S, used_pct, 3 * 86400, burn_pct, **names)
