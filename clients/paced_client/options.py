"""The options of `paced-client`'s commands, as a table.

Importing argparse takes longer than all the rest of a command, so `read` takes a command line that is plain and
right. For any other, and for help, `usage` gives the same table to argparse.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

PLANS = ("pro", "max-5x", "max-20x")
TASK_SIZES = ("small", "medium", "large", "open-ended")
INFINITY = float("inf")


def spelling(text: str) -> str:
    return text.strip().lower().replace("_", "-").replace(" ", "-")


def _one_of(choices: tuple[str, ...], explained: str) -> "dict[str, Any]":
    def read(text: str) -> str:
        if spelling(text) not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return spelling(text)

    return {"type": read, "metavar": "{" + ",".join(choices) + "}", "help": explained}


def _number(high: float = INFINITY) -> "Callable[[str], float]":
    def read(text: str) -> float:
        try:
            number = float(text.strip().removesuffix("%"))
        except ValueError:
            number = INFINITY
        if not 0 <= number <= high or number == INFINITY:
            raise ValueError(
                f"{text!r} is not a number that is {'0 or more' if high == INFINITY else f'0-{high:g}'}"
            )
        return number

    return read


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"{text!r} is not a whole number that is 1 or more")
    return int(text)


# Each option has the keywords of argparse's `add_argument`. A `type` raises ValueError with what is wrong.
_SECONDS = {"type": _number(), "metavar": "S"}
_JSON = {"--json": {"action": "store_const", "const": True, "help": "print one JSON object"}}
_USAGE = _JSON | {
    "--state-file": {"metavar": "FILE", "help": "answer from this file alone"},
    "--max-age": _SECONDS | {"help": "seconds after which a reading is stale (for policy, 1800)"},
}
# By command: its summary and its options. The mod's commands have no summary, and so are not listed.
COMMANDS: "dict[str, tuple[str | None, dict[str, Any]]]" = {
    "policy": ("How to work, given what is left.", _USAGE | {
        "--task-size": _one_of(TASK_SIZES, "(medium)"),
        "--context-remaining": {"type": _number(100), "metavar": "PCT"},
        "--wait-fresh": _SECONDS | {"nargs": "?", "const": 15.0, "help": "wait this long for a fresh reading (15)"},
        "--plan": _one_of(PLANS, "for the report only"),
        "--detect-plan": {"action": "store_const", "const": True},
        "--no-detect-plan": {"action": "store_const", "const": False, "dest": "detect_plan"},
    }),
    "verdict": ("GO, PACE, STOP or NO-DATA, with exit code 0, 1, 2 or 3.", _USAGE),
    "wait": ("Block until the verdict is GO. On a timeout, exit with the verdict's code.", _USAGE | {
        "--timeout": _SECONDS,
    }),
    "acquire": ("Lease room for up to N agents. Exits 1 if none is granted.", _JSON | {
        "--agents": {"type": _count, "required": True, "metavar": "N"},
        "--ttl": _SECONDS | {"help": "seconds until the lease expires (1800)"},
        "--key": {"help": "calls with the same key share one lease, which makes a retry harmless"},
    }),
    "release": ("End a lease.", _JSON | {
        "lease": {"nargs": "?"},
        "--lease": {"dest": "named", "metavar": "LEASE"},
    }),
    **{name: (None, {}) for name in ("hello", "typed", "call", "say", "end", "queue")},
}  # fmt: skip


def name_of(flag: str, option: "dict[str, Any]") -> str:
    name: str = option.get("dest") or flag.lstrip("-").replace("-", "_")
    return name


def read(arguments: list[str]) -> "dict[str, Any] | None":
    """What argparse would make of these, or None if that is not plain to see."""
    if not arguments or arguments[0] not in COMMANDS:
        return None
    table, words = COMMANDS[arguments[0]][1], arguments[:0:-1]
    found: dict[str, Any] = {name_of(*each): None for each in table.items()} | {"command": arguments[0]}
    while words:
        word = words.pop()
        option = table.get(word) if word.startswith("--") else None
        if option is None and "lease" in table and found["lease"] is None and not word.startswith("-"):
            found["lease"] = word
        elif option and "action" in option:
            found[name_of(word, option)] = option["const"]
        elif option and words and not words[-1].startswith("-"):
            try:
                found[name_of(word, option)] = option.get("type", str)(words.pop())
            except ValueError:
                return None
        else:
            return None
    lacks_one = any(
        option.get("required") and found[name_of(flag, option)] is None for flag, option in table.items()
    )
    return None if lacks_one else found
