"""Detects the subscription's plan, which is only ever reported: percentages are relative to it already."""

from paced_client import paths

_KEY_END = b'ateLimitTier"'
_KEY_STARTS = (b'"r', b'"R', b'"organizationR', b'"userR')
_VALUE_BYTES = 200
_PLANS = {b"_max_20x_": "max-20x", b"_max_5x_": "max-5x", b"_pro_": "pro"}


def detect() -> str | None:
    folder = paths.claude_dir() if paths.getenv("CLAUDE_CONFIG_DIR") else paths.user_home()
    try:
        with open(f"{folder}/.claude.json", "rb", 0) as file:
            content = file.read()
    except OSError:
        return None
    # Searched for, not parsed: the same file can hold an API key and the account's name, which stay unread.
    at = -1
    while (at := content.find(_KEY_END, at + 1)) >= 0:
        colon, _, rest = content[at + len(_KEY_END) : at + _VALUE_BYTES].partition(b'"')
        if content.endswith(_KEY_STARTS, 0, at) and colon.strip() == b":":
            tier = b"_%s_" % rest.partition(b'"')[0].lower().replace(b"-", b"_")
            if plan := next((plan for mark, plan in _PLANS.items() if mark in tier), None):
                return plan
    return None
