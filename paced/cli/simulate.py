"""`paced simulate`: the same seeded fleets under no governor, a plain threshold and paced."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import click
import msgspec
from rich.console import Console
from rich.progress import track
from rich.table import Table

from paced.cli import simulate_weeks
from paced.replay.table import TableError
from paced.simulate.scenario import CHARGINGS, DEAR_FACTOR, Scenario, fleets
from paced.simulate.score import Score, Spread, compare
from paced.simulate.workload import read
from paced.store.lines import LimitError
from paced.words.text import printable

DEFAULTS = Scenario()
HEADINGS = {"none": "no governor", "threshold": "threshold", "paced": "paced"}


@dataclass(frozen=True, slots=True)
class _Number:
    """A number within limits or, with `spans`, a range of them such as 1-50."""

    kind: type[int] | type[float]
    low: float
    high: float
    spans: bool = False

    def parse(
        self, ctx: click.Context, param: click.Parameter, value: str | None
    ) -> float | tuple[float, float] | None:
        if value is None:
            return None
        try:
            ends = [self.kind(part) for part in (value.split("-", 1) if self.spans else [value])]
        except ValueError:
            ends = []
        if not ends or not self.low <= ends[0] <= ends[-1] <= self.high:
            noun = "a whole number" if self.kind is int else "a number"
            span = ", or a range LOW-HIGH" if self.spans else ""
            raise click.BadParameter(f"it is {value!r}; use {noun} from {self.low:g} to {self.high:g}{span}")
        return (ends[0], ends[-1]) if self.spans else ends[0]


def _option(flag: str, field: str, number: _Number, meaning: str) -> Callable[[Any], Any]:
    default = getattr(DEFAULTS, field)
    shown = _span(default) if number.spans else None if default is None else f"{default:g}"
    return click.option(
        flag,
        field,
        callback=number.parse,
        default=shown,
        metavar="N[-N]" if number.spans else "N",
        help=f"{meaning}  [{number.low:g} to {number.high:g}; default {shown or 'as recorded'}]",
    )


def _span(ends: tuple[float, float]) -> str:
    return f"{ends[0]:g}" if ends[0] == ends[1] else f"{ends[0]:g}-{ends[1]:g}"


@click.command("simulate")
@click.option("--seed", type=int, default=DEFAULTS.seed, help="The same seed gives the same result.")
@_option("--windows", "windows", _Number(int, 1, 10_000), "Five-hour windows to run.")
@_option("--agents", "agents", _Number(int, 1, 200, spans=True), "Agents in a fleet.")
@_option("--cost", "cost_pct", _Number(float, 0.01, 5, spans=True), "Mean points for a request.")
@_option("--sigma", "sigma", _Number(float, 0, 2), "Lognormal spread of costs.")
@_option("--request-time", "request_s", _Number(float, 0.01, 120), "Mean seconds for a request.")
@_option("--start", "start_pct", _Number(float, 0, 99), "Percent used when a fleet starts.")
@_option("--reserve", "reserve_pct", _Number(float, 0, 50), "Percent to keep.")
@click.option("--charging", type=click.Choice(CHARGINGS), help="When a request is counted.  [default: a mix]")
@_option("--cache-ttl", "cache_ttl_s", _Number(float, 60, 86_400), "Seconds that a prompt cache lives.")
@_option(
    "--dear", "dear_share", _Number(float, 0, 1), f"Share of requests at {DEAR_FACTOR:g} times the cost."
)
@_option(
    "--dollar-spread", "dollar_spread", _Number(float, 1, 100), "Factor by which a point's price varies."
)
@_option("--unseen", "unseen_pct", _Number(float, 0, 100), "Points a window spent on another device.")
@_option("--lost", "lost_share", _Number(float, 0, 1), "Share of reports that never arrive.")
@_option("--restarts", "restarts", _Number(float, 0, 100), "Daemon crashes a window.")
@_option("--clock-jump", "clock_jump_s", _Number(float, 0, 86_400), "Most seconds that the clock jumps by.")
@_option(
    "--after-cheap", "after_cheap_pct", _Number(float, 0, 89), "Percent to which a cheap fleet works first."
)
@click.option(
    "--mixed", is_flag=True, help="Add foreground work, budgets, stops, a lease and a hold by hand."
)
@click.option("--no-check", is_flag=True, help="Agents cannot send checks or see headers.")
@click.option("--credits", is_flag=True, help="Paid credits take over at a full window.")
@_option("--hooks", "hooks", _Number(int, 0, 200), "Sessions that have no mod.")
@_option("--errands", "errands", _Number(int, 0, 20), "Loops of short runs that a person types.")
@click.option("--workload", type=click.File("rb"), help="Replay the requests in this CSV file.")
@simulate_weeks.options
@click.option("--json", "as_json", is_flag=True, help="Print the settings and the scores as JSON.")
def command(as_json: bool, workload: IO[bytes] | None, **settings: Any) -> None:
    """Run made-up fleets with and without paced or, with --weeks, a person beside a backlog.

    Time is virtual, and no account, daemon or Claude Code is needed.
    """
    context = click.get_current_context()
    for param in context.command.params:
        is_given = context.get_parameter_source(param.name or "") is click.core.ParameterSource.COMMANDLINE
        is_weekly = param.name in simulate_weeks.OPTIONS
        if (
            is_given
            and param.name not in ("seed", "as_json", "workload")
            and is_weekly != bool(settings["weeks"])
        ):
            raise click.UsageError(
                f"{param.opts[0]} {'goes with' if is_weekly else 'does not go with'} --weeks."
            )
    of_weeks = {name: settings.pop(name) for name in simulate_weeks.OPTIONS}
    errors = Console(stderr=True)
    try:
        tasks = read(workload) if workload else None
    except (TableError, LimitError) as error:
        raise click.ClickException(printable(f"{workload and workload.name}: {error}")) from None
    if of_weeks["weeks"]:
        return simulate_weeks.run(simulate_weeks.Options(settings["seed"], **of_weeks), tasks, as_json)
    scenario = Scenario(**settings)
    drawn = track(
        fleets(scenario, list(tasks.values()) if tasks else None),
        "Simulating",
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    scores = compare(drawn, scenario.line_pct)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode({"scenario": scenario, "governors": scores}) + b"\n")
        return
    console = Console(highlight=False)
    console.print(
        f"Five-hour windows: {scenario.windows:,}. Agents: {_span(scenario.agents)}. "
        f"Points a request: {_span(scenario.cost_pct)}. Seed: {scenario.seed}.\n"
        f"There is more work than fits, and it should stop at the line: {scenario.line_pct:g}%.\n"
    )
    console.print(_table(scores))


def _table(scores: dict[str, Score]) -> Table:
    rows: dict[str, Callable[[Score], str]] = {
        "Requests refused (429)": lambda each: f"{each.refusals:,}",
        "Windows with a refusal": lambda each: f"{each.windows_refused:,}",
        "Agents stopped": lambda each: f"{each.stops:,}",
        "Paid in credits": lambda each: f"${each.credits_usd:,.2f}",
        "Windows over the line by more than 1": lambda each: (
            f"{each.windows - each.windows_within_a_point:,}"
        ),
        "Usage at the end: median": lambda each: _cell(each.end_pct, "median", "{:.1f}%"),
        "                  highest": lambda each: _cell(each.end_pct, "max", "{:.1f}%"),
        "Allowance used:   median": lambda each: _cell(each.used_share, "median", "{:.1%}"),
        "                  lowest": lambda each: _cell(each.used_share, "min", "{:.1%}"),
        "Fairness (Jain):  median": lambda each: _cell(each.fairness, "median", "{:.3f}"),
        "                  5th percentile": lambda each: _cell(each.fairness, "p5", "{:.3f}"),
    }
    table = Table("", box=None, pad_edge=False)
    for name in scores:
        table.add_column(HEADINGS[name], justify="right", style="bold" if name == "paced" else None)
    for label, cell in rows.items():
        table.add_row(label, *map(cell, scores.values()))
    return table


def _cell(spread: Spread | None, rank: str, form: str) -> str:
    return form.format(getattr(spread, rank)) if spread else "-"
