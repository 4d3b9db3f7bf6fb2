"""List prices as the pinned Claude Code applies them; a test compares the two."""

# Dollars for a million input, output, cache-write and cache-read tokens.
PRICES = {
    "claude-sonnet-5-6": (2, 10, 2.5, 0.1),
}
DEFAULT_MODEL = "claude-sonnet-5-6"


def cost_usd(model, step):
    """A model that is not listed is priced as the default one."""
    prices = PRICES.get(model, PRICES[DEFAULT_MODEL])
    tokens = step.input_tokens, step.output_tokens, step.cache_write_tokens, step.cache_read_tokens
    return sum(price * count for price, count in zip(prices, tokens, strict=True)) / 1e6
