"""A made-up subscription: its two windows, what a request burns, and the headers that report it."""

import math
import threading
import time

HEADER_PREFIX = "anthropic-ratelimit-unified-"


class Window:
    """Assign to any attribute at any time. At `resets_at` the window starts again from zero."""

    def __init__(self, length_s, used_pct, resets_in_s, burn_pct):
        self.length_s = length_s
        self.burn_pct = burn_pct  # for each request
        self.burn_pct_per_usd = 0.0  # on top of that, for each dollar of the request's list price
        self.reported = True  # False leaves this window out of the headers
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
        self._roll_over()
        return self._resets_at

    @resets_at.setter
    def resets_at(self, value):
        self._resets_at = int(value)

    def reset_in(self, seconds):
        """Move the reset, to now if `seconds` is 0, and return its time."""
        self.resets_at = resets_at = int(time.time() + seconds)
        return resets_at

    def burn(self, cost_usd):
        with self._lock:
            self.used_pct += self.burn_pct + self.burn_pct_per_usd * cost_usd

    def _roll_over(self):
        with self._lock:
            if time.time() >= self._resets_at:
                self._used_pct, self._resets_at = 0.0, int(time.time() + self.length_s)


class Account:
    def __init__(self):
        self.five_hour = Window(5 * 3600, used_pct=10.0, resets_in_s=3 * 3600, burn_pct=0.1)
        self.seven_day = Window(7 * 86400, used_pct=30.0, resets_in_s=3 * 86400, burn_pct=0.01)
        self.whole_points = True  # headers round down to a point; False reports fractions
        self.late_headers = False  # True reports usage as it was before the request itself
        self.paid_credits = False  # True goes on serving requests when a window is full
        self.refuse_next = 0  # this many scripted requests get a usage-limit 429 whatever the windows say
        self.extra_headers = {}  # named without the prefix; None removes one

    def charge(self, cost_usd, scripted):
        """Account for one request, and return whether it is served and the response's headers."""
        full = next(
            (name for name in ("five_hour", "seven_day") if getattr(self, name).used_pct >= 100), None
        )
        if self.refuse_next and scripted:  # a title request may come at any moment
            self.refuse_next -= 1
            return False, self._headers(full or "five_hour")
        before = self._headers(full)
        if full:
            return self.paid_credits, before
        self.five_hour.burn(cost_usd)
        self.seven_day.burn(cost_usd)
        return True, before if self.late_headers else self._headers(None)

    def _headers(self, rejected_by):
        values = {}
        for name, short in (("five_hour", "5h"), ("seven_day", "7d")):
            window = getattr(self, name)
            if not window.reported:
                continue
            used_pct = math.floor(window.used_pct) if self.whole_points else window.used_pct
            status = "rejected" if name == rejected_by else "allowed"
            if not values or name == rejected_by:
                values |= {"status": status, "reset": window.resets_at, "representative-claim": name}
            values |= {
                f"{short}-utilization": round(used_pct / 100, 6),
                f"{short}-reset": window.resets_at,
                f"{short}-status": status,
            }
        if values and self.paid_credits:
            values |= {"overage-status": "allowed", "overage-in-use": "true" if rejected_by else None}
        elif values:
            values |= {"overage-status": "rejected", "overage-disabled-reason": "org_level_disabled"}
        values |= self.extra_headers
        return {HEADER_PREFIX + name: str(value) for name, value in values.items() if value is not None}
