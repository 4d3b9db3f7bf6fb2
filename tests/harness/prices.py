"""List prices as the pinned versions of Claude Code apply them. A test compares the default model's."""

# Dollars for a million input, output, cache-write and cache-read tokens.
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


def cost_usd(model, step):
    """A model that is not listed is priced as the default one."""
    prices = PRICES.get(model, PRICES[DEFAULT_MODEL])
    tokens = step.input_tokens, step.output_tokens, step.cache_write_tokens, step.cache_read_tokens
    return sum(price * count for price, count in zip(prices, tokens, strict=True)) / 1e6
