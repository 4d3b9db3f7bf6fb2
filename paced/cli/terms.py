"""The options that set a command's terms, which `paced run` and `paced queue` share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from paced import times
from paced.core import config
from paced.words.text import printable

if TYPE_CHECKING:
    from paced.core.events import Terms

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


def _time_limit(text: str) -> None:
    if not times.duration_s(text):
        raise ValueError("a time limit must be more than zero")


timeout_option = click.option(
    "--timeout",
    metavar="TIME",
    callback=checked_by(_time_limit),
    help="End the job after it has worked for so long. Holds do not count.  [default: 4h]",
)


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


def require_pool(terms: dict[str, str]) -> "Terms | None":
    """Returns the terms as a session would read them, if they name a pool.

    A missing pool that has a budget is left for the command's first session to create.
    """
    from paced.jobs import attended, outcome

    own = attended.caller(terms).terms if "PACED_POOL" in terms else None
    if own and own.pool and not own.budget and all(each.pool != own.pool for each in outcome.status().pools):
        raise click.UsageError(
            f"There is no pool named {own.pool!r}. Add --budget '$10', or another size, to create it."
        )
    return own


def open_pool(terms: dict[str, str]) -> dict[str, str]:
    """Create a queued job's pool if it is missing, and return the terms to store.

    A budget that is the pool's own is not stored. It would cap the job once the pool had been set to another
    size, and would open the pool again, full, once that had been removed.
    """
    from paced.jobs import outcome
    from paced.words import budget as budget_text
    from paced_client import api

    own = require_pool(terms)
    if not (own and own.pool and own.budget):
        return terms
    spec = next((each.spec for each in outcome.status().pools if each.pool == own.pool), None)
    if spec is None:
        api.call("budget", spec=terms["PACED_BUDGET"], pool=own.pool)
    elif spec != budget_text.name(own.budget):
        return terms
    return terms | {"PACED_BUDGET": "off", "PACED_RUN_BUDGET": "off"}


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
    from paced.core.jobs.record import JobError
    from paced_client.wire import PacedError

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except (JobError, PacedError, OSError, config.ConfigError) as error:
        raise click.ClickException(printable(str(error))) from None
