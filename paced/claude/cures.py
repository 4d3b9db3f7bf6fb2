"""The options of `paced queue retry` that cure what `claude` has complained of."""

import re

from paced.claude.arguments import Arguments
from paced.claude.transcript import Conversation

# Each cap, with its least new size
_CAPS = (("Reached max", "--max-turns", 50.0), ("budget", "--max-budget-usd", 1.0))


def of(arguments: Arguments, talk: Conversation, said: str) -> tuple[str, ...]:
    if talk.error == "model_not_found" or (talk.error_detail or "").endswith("credits_required"):
        return "--", "--model", "default"
    if "Prompt is too long" in said:
        return ("--fresh",)
    for sign, option, least in _CAPS:
        if sign in said and (given := re.fullmatch(r"[\d.]+", "".join(arguments.values(option)[-1:]))):
            return "--", option, f"{max(least, 2 * float(given[0])):g}"
    named = [*re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", said), *["--mcp-config"] * ("MCP config" in said)]
    refused = (
        []
        if talk.replied
        else [each for each in named if arguments.has(each) and each not in ("-p", "--print")]
    )
    return tuple(f"--without={each}" for each in refused[:1])
