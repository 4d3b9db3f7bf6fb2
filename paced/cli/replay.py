"""`paced replay`: how the forecast would have done on recorded readings."""

import sys
from collections.abc import Sequence
from typing import IO

import click
import msgspec
from rich.console import Console
from rich.table import Table

from paced.cli.asking import account_option, ask_status
from paced.cli.history import open_archive, which_account
from paced.core.config import Config
from paced.core.state import Refusal
from paced.core.windows import FIVE_HOUR, KINDS, WindowName
from paced.history import export
from paced.replay import run
from paced.replay.score import BASELINE, Score, score
from paced.replay.table import TableError
from paced.replay.trace import Row, read_trace
from paced.store.lines import LimitError

DAYS = 28
TITLES = {name: kind.label.capitalize() for name, kind in KINDS.items()} | {FIVE_HOUR: "Five-hour"}


@click.command("replay")
@click.argument("file", type=click.File("rb"), metavar="[FILE.csv]", required=False)
@click.option(
    "--days", type=click.IntRange(1, 36500), metavar="N", help=f"Days of your own history [{DAYS}]."
)
@account_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each row, not the scores.")
def command(file: IO[bytes] | None, days: int | None, account: str | None, as_json: bool) -> None:
    """Score the forecast on recorded readings: your own, or a file's.

    The columns are t, window, used, resets_at, session and cost_usd. Give - to read standard input.
    """
    if file and (days or account):
        raise click.UsageError("--days and --account choose from your own history; leave out the file")
    rows = _read(file) if file else own_rows(days or DAYS, account)
    try:
        if as_json:
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(run.lines(rows, Config())))
        else:
            with Console(stderr=True).status(f"Replaying {_count(len(rows), 'row')}"):
                scores = score(run.standings(rows, Config()))
            _report(rows, scores)
    except Refusal as refusal:
        raise click.ClickException(f"the core refused a row: {refusal}") from None


def own_rows(days: int, account: str | None) -> list[Row]:
    status = ask_status()
    with open_archive(status, account) as found:
        rows = list(export.trace(found, status.now - days * 86400))
    if len(found.accounts) > 1:
        click.echo(which_account(found), err=True)
    if not rows:
        advice = (
            "`--days` goes further back" if found.accounts else "give a file, or let the daemon record some"
        )
        raise click.ClickException(
            f"the history has no readings from the last {_count(days, 'day')}; {advice}"
        )
    return rows


def _read(file: IO[bytes]) -> list[Row]:
    try:
        return read_trace(file)
    except (TableError, LimitError, OSError) as error:
        raise click.ClickException(f"cannot read {getattr(file, 'name', '-')!r}: {error}") from None


def _report(rows: Sequence[Row], scores: dict[WindowName, Score]) -> None:
    console = Console(highlight=False)
    unusable = sum(not run.is_usable(row) for row in rows)
    note = f" {unusable} had a blank, an impossible percentage or a reset out of range." if unusable else ""
    console.print(f"Replayed {_count(len(rows), 'row')}.{note}")
    if not scores:
        console.print("Nothing to score: no reading is 30 minutes into five hours, or 6 hours into a week.")
    for name, found in scores.items():
        heading = f"{_count(found.forecasts, 'forecast')} in {_count(found.windows, 'window')}"
        console.print(f"\n[bold]{TITLES[name]}[/]: {heading}")
        console.print(_table(found))
        console.print(f"The 80% band held the window's highest reading in {found.coverage:.0%} of forecasts.")
        if found.unfinished:
            console.print(
                f"The readings end before {_count(found.unfinished, 'window')} did, "
                "so a right forecast there is scored as too high."
            )


def _table(found: Score) -> Table:
    table = Table("", box=None, pad_edge=False)
    for heading in ("mean error", "vs average", "false alarms"):
        table.add_column(heading, justify="right")
    baseline_pct = found.methods[BASELINE].mean_error_pct
    for name, method in found.methods.items():
        ratio = f"{method.mean_error_pct / baseline_pct:.2f}" if baseline_pct >= 0.05 else "-"
        table.add_row(name, f"{method.mean_error_pct:.1f} points", ratio, str(method.false_alarms))
    return table


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
