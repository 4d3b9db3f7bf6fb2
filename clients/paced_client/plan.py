"""Detects the subscription's plan, which is only ever reported: percentages are relative to it already."""

import re

from paced_client import paths

# Searched for, not parsed: the same file can hold an API key and the account's name, which stay unread.
_TIER = re.compile(rb'"(?:organization|user)?[rR]ateLimitTier"\s*:\s*"([\w-]{1,80})"')
_PLANS = {b"max_20x": "max-20x", b"max_5x": "max-5x", b"pro": "pro"}


def detect() -> str | None:
    folder = paths.claude_dir() if paths.getenv("CLAUDE_CONFIG_DIR") else paths.user_home()
    try:
        with open(f"{folder}/.claude.json", "rb") as file:
            tiers = _TIER.findall(file.read())
    except OSError:
        return None
    words = [b"_%s_" % tier.lower().replace(b"-", b"_") for tier in tiers]
    return next((plan for word in words for mark, plan in _PLANS.items() if b"_%s_" % mark in word), None)
