"""List prices as the pinned versions of Claude Code apply them. A test compares the default model's."""

# Dollars for a million input, output, five-minute cache-write and cache-read tokens.
PRICES = {
    "claude-fable-5-2": (8, 40, 10, 0.2),
    "claude-opus-5-6": (4, 20, 5, 0.2),
    "claude-sonnet-5-6": (2, 10, 2.5, 0.1),
    "claude-haiku-5-5": (0.1, 0.5, 0.125, 0.01),
    "claude-opus-5": (5, 25, 6.25, 0.5),
    "claude-sonnet-5": (2, 10, 2.5, 0.2),
    "claude-sonnet-4-6": (3, 15, 3.75, 0.3),
    "claude-haiku-4-5-20251001": (1, 5, 1.25, 0.1),
}
DEFAULT_MODEL = "claude-sonnet-5-6"
HOUR_WRITE_FACTOR = 2  # of the input price
FAST_FACTOR = 2


def cost_usd(model, step, fast=False):
    """A model that is not listed is priced as the default one."""
    uncached, output, write, read = PRICES.get(model, PRICES[DEFAULT_MODEL])
    prices = {"input": uncached, "output": output, "write_5m": write, "read": read}
    prices["write_1h"] = HOUR_WRITE_FACTOR * uncached
    usd = sum(prices[kind] * count for kind, count in step.tokens.items()) / 1e6
    return usd * FAST_FACTOR if fast else usd
