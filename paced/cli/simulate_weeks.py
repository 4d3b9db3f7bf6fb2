"""`paced simulate --weeks`: one person beside an endless backlog, under each governor."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import click
import msgspec
from rich.console import Console
from rich.progress import track
from rich.table import Table

from paced.cli.asking import account_option
from paced.simulate import people, weeks
from paced.simulate.people import Person
from paced.simulate.weeks import Score, Trial
from paced.simulate.workload import Task
from paced.words.text import printable

MAX_WEEKS, BUSY_PCT, ALONE_WEEKS = 104, 70.0, 2
HEADINGS = {
    "none": "no governor",
    "fixed": "fixed line",
    "even": "even line",
    "background": "paced: background",
    "idle": "paced: idle",
}
ROWS = {
    "lost": "Your work that was lost",
    "taken": "Spare quota that agents took",
    "useful": "  without rebuilding caches",
    "first_night": "Their share on the first night",
    "early": "Their work done by midweek",
    "roomy": "Returns to a roomy window",
}

Tasks = Mapping[tuple[str, str, str], Task]


@dataclass(frozen=True, slots=True)
class Options:
    seed: int
    weeks: int
    history: bool
    account: str | None
    owner: str | None
    busy_pct: int | None
    ratio: float | None
    alone_weeks: int | None
    shift_h: int


OPTIONS = [each.name for each in fields(Options) if each.name != "seed"]


def _ratio(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and value != 0 and not 0.05 <= value <= 1:
        raise click.BadParameter(f"it is {value:g}; use 0.05 to 1, or 0 for a plan with no five-hour window")
    return value


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed((
        click.option("--weeks", type=click.IntRange(1, MAX_WEEKS), metavar="N",
                     help="Run a person beside an endless backlog for this many weeks. The options below go with it."),
        click.option("--history", is_flag=True, help="Take the person from your own history."),
        account_option,
        click.option("--owner", metavar="NAME", help="Whose requests in --workload.  [default: the busiest]"),
        click.option("--busy", "busy_pct", type=click.IntRange(1, 200), metavar="PCT",
                     help=f"What the person uses in a busy week.  [default: {BUSY_PCT:g}, or as in your history]"),
        click.option("--ratio", type=float, callback=_ratio, metavar="N",
                     help=f"Weekly points for a five-hour point, or 0 for no five-hour window.  [default: {weeks.RATIO}]"),
        click.option("--alone", "alone_weeks", type=click.IntRange(0, 52), metavar="N",
                     help=f"Weeks that paced sees of the person before the backlog.  [default: {ALONE_WEEKS}]"),
        click.option("--shift", "shift_h", type=click.IntRange(0, 167), default=0, metavar="HOURS",
                     help="Start the weeks this long before the first request of --workload."),
    )):  # fmt: skip
        command = option(command)
    return command


def run(given: Options, tasks: Tasks | None, as_json: bool) -> None:
    who, person, ratio = _person(given, tasks)
    # A short record is scored whole, rather than spent on the weeks alone.
    alone_weeks = min(ALONE_WEEKS, person.weeks - 1) if given.alone_weeks is None else given.alone_weeks
    if alone_weeks >= person.weeks:
        raise click.ClickException(f"the record has {_weeks(person.weeks)}; give a smaller --alone")
    trial = Trial(person, ratio or None, alone_weeks, min(given.weeks, person.weeks - alone_weeks))
    errors, alone = Console(stderr=True), weeks.run(trial, None)
    governors = track(
        weeks.GOVERNORS.items(), "Simulating", console=errors, transient=True, disable=not errors.is_terminal
    )
    scores = {name: weeks.score(alone, weeks.run(trial, govern)) for name, govern in governors}
    own_pct = alone.own_pct / trial.weeks
    if as_json:
        facts = {"person": who, "weeks": trial.weeks, "alone_weeks": alone_weeks, "ratio": trial.ratio}
        sys.stdout.buffer.write(
            msgspec.json.encode(facts | {"own_pct": own_pct, "governors": scores}) + b"\n"
        )
        return
    console = Console(highlight=False, markup=False)
    short = ", which is all that the record has" if trial.weeks < given.weeks else ""
    before = f" paced has {_weeks(alone_weeks)} of their history." if alone_weeks else ""
    console.print(
        f"{who}, beside an endless backlog for {_weeks(trial.weeks)}{short}.\n"
        f"Alone they use {own_pct:.0f}% of a week, on average.{before}\n"
    )
    console.print(_table(scores))


def _person(given: Options, tasks: Tasks | None) -> tuple[str, Person, float]:
    """What to call them, their requests, and their plan's ratio."""
    mistakes = {
        "Give --history or --workload, not both.": given.history and tasks,
        "--owner and --shift go with --workload.": (given.owner is not None or given.shift_h) and not tasks,
        "--account goes with --history.": given.account and not given.history,
    }
    if mistake := next((message for message, made in mistakes.items() if made), None):
        raise click.UsageError(mistake)
    alone_weeks = ALONE_WEEKS if given.alone_weeks is None else given.alone_weeks
    ratio = weeks.RATIO if given.ratio is None else given.ratio
    if given.history:
        return _from_history(given, alone_weeks)
    if tasks is None:
        person = people.made_up(given.seed, alone_weeks + given.weeks, given.busy_pct or BUSY_PCT)
        return "A made-up person with office hours", person, ratio
    owners = people.owners(tasks)
    owner = owners[0] if given.owner is None else given.owner
    try:
        if owner not in owners:
            raise ValueError(f"the file has no owner {owner!r}; it has {', '.join(map(repr, owners[:10]))}")
        person = people.recorded(tasks, owner, given.busy_pct or BUSY_PCT, 3600 * given.shift_h)
    except ValueError as error:
        raise click.ClickException(printable(str(error))) from None
    return printable(f"Owner {owner} of the file" if owner else "The file's person"), person, ratio


def _from_history(given: Options, alone_weeks: int) -> tuple[str, Person, float]:
    from paced.cli.replay import own_rows

    rows = own_rows((alone_weeks + given.weeks) * 7, given.account)
    if (person := people.from_readings(rows)) is None:
        raise click.ClickException("the week never rises in your history; try again after some days of work")
    if given.busy_pct:
        person = people.scaled(person.uses, person.opened_at, person.weeks, given.busy_pct)
    return (
        "Everything in your history, as one person",
        person,
        people.ratio(rows) if given.ratio is None else given.ratio,
    )


def _weeks(count: int) -> str:
    return f"{count} week{'' if count == 1 else 's'}"


def _table(scores: dict[str, Score]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(no_wrap=True)
    for name in scores:
        heading = HEADINGS[name]
        table.add_column(
            heading.replace(" ", "\n"), justify="right", style="bold" if "paced" in heading else None
        )
    for field, label in ROWS.items():
        shares = [getattr(each, field) for each in scores.values()]
        if any(share is not None for share in shares):
            table.add_row(label, *("-" if share is None else f"{max(0.0, share):.0%}" for share in shares))
    return table
