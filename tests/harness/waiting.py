"""Waiting on a condition, so that tests are quick when idle and still pass under load."""

import time

DEADLINE_S = 60  # only ever spent by a test that is about to fail


def wait_until(condition, what="the condition", timeout_s=DEADLINE_S):
    """Return the first true value of `condition()`, or fail."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout_s} s for {what}.")
        time.sleep(0.1)
    return value
