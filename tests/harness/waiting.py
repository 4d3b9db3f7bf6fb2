"""Waiting on a condition, so that tests are quick when idle and still pass under load."""

import time

DEADLINE_S = 60  # only ever spent by a test that is about to fail


def wait_until(condition, what="the condition", timeout_s=DEADLINE_S):
    """Return the first true value of `condition()`, or fail."""
    __tracebackhide__ = True
    deadline = (asked_at := time.monotonic()) + timeout_s
    while not (value := condition()):
        if asked_at > deadline:
            raise AssertionError(f"Waited {timeout_s} s for {what}.")
        # A condition that runs a command would otherwise take a core from what it is waiting for.
        time.sleep(min(1.0, max(0.1, 3 * (time.monotonic() - asked_at))))
        asked_at = time.monotonic()
    return value
