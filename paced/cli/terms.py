"""The options that set a command's terms, which `paced run` and `paced queue` share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from paced.core import config
from paced.words.text import printable

PRIORITIES = click.Choice(config.PRIORITIES, case_sensitive=False)
BUDGET_HELP = "'$3', '10% 5h', '5% week', 5h or week, for all of the command's sessions together."
POOL_HELP = "Draw on this shared budget. With --budget, create it if it is missing."
RESERVE_HELP = "The share of each window to leave unspent."


def checked_by(parse: Callable[[str], object]) -> Callable[[Any, Any, str | None], str | None]:
    def check(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
        try:
            if text is not None:
                parse(text.strip())
        except ValueError as error:
            raise click.BadParameter(printable(str(error))) from None
        return text

    return check


# These import late, since `paced queue` alone must answer quickly.


def budget(text: str) -> None:
    from paced.claude import budget_spec

    budget_spec.parse_or_off(text)


def reserve(text: str) -> None:
    from paced.claude import environment

    environment.reserve_pct(text)


def pool(text: str) -> None:
    from paced.claude import environment

    if not environment.pool_name(text):
        raise ValueError("a pool needs a name")


def require_pool(terms: dict[str, str], create: bool = False) -> None:
    """Without `create`, a missing pool that has a budget is left for the command's first session to create."""
    from paced.claude import environment
    from paced.jobs import attended, outcome
    from paced_client import api

    name = environment.pool_name(terms.get("PACED_POOL", ""))
    has_budget = name and attended.caller(terms).terms.budget is not None
    if name and (create or not has_budget) and all(each.pool != name for each in outcome.status().pools):
        if not has_budget:
            raise click.UsageError(f"There is no pool named {name!r}. Add --budget SPEC to create it.")
        api.call("budget", spec=terms["PACED_BUDGET"], pool=name)


@contextlib.contextmanager
def launch_errors() -> Iterator[None]:
    from paced.install.settings import SettingsError
    from paced.jobs import launch, outcome

    try:
        yield
    except launch.UnenforceableError as error:
        click.echo(printable(str(error)), err=True)
        sys.exit(outcome.EXIT_STOPPED)
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from None


@contextlib.contextmanager
def job_errors() -> Iterator[None]:
    from paced.store.job_record import JobError
    from paced_client.wire import PacedError

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except (JobError, PacedError, OSError) as error:
        raise click.ClickException(printable(str(error))) from None
