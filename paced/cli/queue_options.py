"""The options that `paced queue add` and `retry` share."""

import time
from collections.abc import Callable
from typing import Any

import click

from paced import times
from paced.cli import completing
from paced.cli import terms as term_options
from paced.cli.terms import checked_by

_TERMS = {
    "priority": "PACED_PRIORITY",
    "reserve": "PACED_RESERVE",
    "budget": "PACED_BUDGET",
    "pool": "PACED_POOL",
}
_CLAUDES = ("--model", "--effort", "--permission-mode")


def _at(text: str) -> float:
    return (
        time.time() if text.strip().lower() == "now" else times.coming(text, time.time(), times.local_zone())
    )


_OPTIONS = (
    click.option(
        "--verify", metavar="COMMAND", help="Run this after the work, which is done only if it passes."
    ),
    click.option("--setup", metavar="COMMAND", help="Run this before the work, as to install dependencies."),
    term_options.timeout_option,
    click.option(
        "--at",
        metavar="TIME",
        callback=checked_by(_at),
        help="Start no earlier than 02:00, 'sat 9am' or in 8h.",
    ),
    *(click.option(name, metavar="VALUE", help="As for `claude`.") for name in _CLAUDES),
    click.option(
        "--priority",
        type=term_options.PRIORITIES,
        help="idle spends only what would expire; background goes up to the line.  [default: idle]",
    ),
    click.option(
        "--reserve", metavar="PCT", callback=checked_by(term_options.reserve), help=term_options.RESERVE_HELP
    ),
    click.option(
        "--budget",
        metavar="SPEC",
        callback=checked_by(term_options.budget),
        help="'$3', '10% 5h' or '5% week', for each job or a new --pool.",
    ),
    click.option(
        "--pool",
        metavar="NAME",
        shell_complete=completing.pools,
        callback=checked_by(term_options.pool),
        help=term_options.POOL_HELP,
    ),
)


def shared(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def terms(options: dict[str, Any]) -> dict[str, str]:
    found = {variable: options[name] for name, variable in _TERMS.items() if options[name]}
    return found | ({"PACED_RUN_BUDGET": options["budget"]} if options["budget"] else {})


def orders(options: dict[str, Any]) -> dict[str, Any]:
    """The fields of a job's orders that these options give."""
    given = {name: options[name] for name in ("setup", "verify") if options[name] is not None}
    given |= {"not_before_at": _at(options["at"])} if options["at"] else {}
    return given | ({"timeout_s": times.duration_s(options["timeout"])} if options["timeout"] else {})


def of_claude(options: dict[str, Any]) -> list[str]:
    """The commonest options of `claude` need no `--` before them."""
    given = ((name, options[name[2:].replace("-", "_")]) for name in _CLAUDES)
    return [word for name, value in given if value for word in (name, value)]
