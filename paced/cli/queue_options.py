"""The options that `paced queue add` and `retry` share."""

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
_OPTIONS = (
    click.option(
        "--verify", metavar="COMMAND", help="Run this after the work, which is done only if it passes."
    ),
    click.option("--setup", metavar="COMMAND", help="Run this before the work, as to install dependencies."),
    term_options.timeout_option,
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
    return given | ({"timeout_s": times.duration_s(options["timeout"])} if options["timeout"] else {})
