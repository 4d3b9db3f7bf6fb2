"""`paced history`: where the allowance went."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, time, timedelta
from typing import IO, get_args

import click
import msgspec
from rich.console import Console
from rich.text import Text

from paced import times
from paced.charts import past
from paced.cli.asking import account_option, ask_status, json_option
from paced.core.config import ConfigError
from paced.core.windows import FIVE_HOUR, KINDS, SEVEN_DAY, WindowName
from paced.history import archive, database, export, ratio, report, totals
from paced.history.archive import Archive, PastWindow
from paced.shapes import Status
from paced.store.lines import LimitError
from paced.words.text import printable
from paced_client import paths

DAY_S = 86400
LISTED_DAYS, LISTED_WEEKS_DAYS = 14, 91
TOTALLED_DAYS = 30
MAX_NAMED_LINES = 20
IMPORT_PATIENCE_S = 10.0
EMPTY = "No history yet. The daemon records it as sessions work; `--import` reads claude-pacer's."

# What each form takes besides its own option. None is the report on one window.
_FORMS = {
    None: {"--week", "--window", "--back", "--at", "--account", "--json"},
    "--windows": {"--week", "--window", "--days", "--account", "--json"},
    "--by": {"--days", "--account", "--json"},
    "--ratio": {"--account", "--json"},
    "--csv": {"--days", "--account"},
    "--import": {"--json"},
}


@click.command("history")
@click.option("--week", is_flag=True, help="The weekly window, not the five-hour one.")
@click.option(
    "--window", type=click.Choice(list(KINDS)), help="Any kind of window, such as a model's own week."
)
@click.option("--back", type=click.IntRange(0), metavar="N", help="The Nth window before the latest.")
@click.option("--at", metavar="TIME", help="The window that was open then, such as '2026-01-31 14:00'.")
@click.option("--by", type=click.Choice(get_args(totals.By)), help="Add up cost and points.")
@click.option("--windows", is_flag=True, help="List past windows.")
@click.option(
    "--ratio", "as_ratio", is_flag=True, help="How many five-hour windows a week holds, and has left."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print the readings as CSV that `paced replay` reads.")
@click.option(
    "--days", type=click.IntRange(1, 36500), metavar="N", help="How far back --by, --windows or --csv goes."
)
@click.option("--import", "file", type=click.File("rb"), help="Read claude-pacer's limits-history.jsonl.")
@account_option
@json_option
def command(
    week: bool,
    window: WindowName | None,
    back: int | None,
    at: str | None,
    by: totals.By | None,
    windows: bool,
    as_ratio: bool,
    as_csv: bool,
    days: int | None,
    file: IO[bytes] | None,
    account: str | None,
    as_json: bool,
) -> None:
    """Show which session spent a window, and what was held."""
    flags = {"--windows": windows, "--ratio": as_ratio, "--csv": as_csv, "--week": week, "--json": as_json}
    values = {"--by": by, "--import": file, "--back": back, "--at": at, "--days": days, "--account": account}
    values["--window"] = window
    _check([name for name in flags if flags[name]] + [name for name in values if values[name] is not None])
    status = ask_status()
    if file:
        return _import(file, status.now, as_json)
    with open_archive(status, account) as found:
        has_only_weeks = not found.windows(FIVE_HOUR) and bool(found.windows(SEVEN_DAY))
        name = window or (SEVEN_DAY if week or has_only_weeks else FIVE_HOUR)
        if as_csv:
            _export(found, status.now - days * DAY_S if days else 0.0)
        elif as_ratio:
            measured = ratio.measure(found, status.now)
            _answer(found, msgspec.structs.asdict(measured), past.ratio(measured, in_full=True), as_json)
        elif by:
            _add_up(found, by, days or TOTALLED_DAYS, status.now, as_json)
        elif windows:
            _list(
                found,
                name,
                days or (LISTED_DAYS if name == FIVE_HOUR else LISTED_WEEKS_DAYS),
                status.now,
                as_json,
            )
        else:
            _describe(found, name, back, at, status, as_json)


@contextmanager
def open_archive(status: Status, account: str | None) -> Iterator[Archive]:
    try:
        with archive.opened(paths.history_file(), account, status.account, lambda: _names(status)) as found:
            yield found
    except database.HistoryError as error:
        raise _failure(error) from None


def live_account(status: Status, chosen: str) -> str:
    try:
        return archive.choose([each.id for each in status.accounts], _live_names(status), chosen)
    except database.HistoryError as error:
        raise _failure(error) from None


def _live_names(status: Status) -> dict[str, str]:
    return {each.id: each.name for each in status.accounts if each.name}


def _names(status: Status) -> dict[str, str]:
    """`status` leaves out an account whose windows have all ended, but the state file still has its name."""
    from paced.store import state_file

    names = _live_names(status)
    # `paced status` reports the cause.
    with suppress(OSError, state_file.CorruptError, state_file.NewerFormatError):
        if stored := state_file.load(paths.state_file()):
            return {each.id: each.label for each in stored.state.accounts.values() if each.label} | names
    return names


def which_account(found: Archive) -> str:
    names = found.names()
    others = ", ".join(names.get(each, each) for each in found.accounts if each != found.account)
    own = names.get(found.account or "", found.account)
    return printable(f"This is account {own}. `--account` shows another: {others}.")


def _failure(error: database.HistoryError) -> click.ClickException:
    advice = ". Move it aside, and a new one is started" if isinstance(error, database.DamagedError) else ""
    return click.ClickException(printable(f"{error}{advice}"))


def _check(given: list[str]) -> None:
    form = next((name for name in given if name in _FORMS), None)
    for name in given:
        if name != form and name not in _FORMS[form]:
            raise click.UsageError(
                f"{name} does not go with {form}" if form else f"{name} needs --by, --windows or --csv"
            )
    for pair in (("--back", "--at"), ("--week", "--window")):
        if set(pair) <= set(given):
            raise click.UsageError(f"give {' or '.join(pair)}, not both")


def _answer(found: Archive, facts: dict[str, object], lines: Iterable[Text], as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode({"account": found.account, "accounts": found.accounts} | facts))
        return
    shown = list(lines) if found.accounts else [Text(EMPTY)]
    if len(found.accounts) > 1:
        shown.append(Text(which_account(found), "dim"))
    Console().print(*shown, sep="\n")


def _export(found: Archive, from_at: float) -> None:
    try:
        export.write_csv(export.trace(found, from_at), sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except OSError as error:
        raise click.ClickException(f"the export is incomplete: {error.strerror}") from None
    if len(found.accounts) > 1:
        click.echo(which_account(found), err=True)


def _add_up(found: Archive, by: totals.By, days: int, now: float, as_json: bool) -> None:
    """Over whole days, today being one of them."""
    zone = times.local_zone()
    first = datetime.fromtimestamp(now, zone).date() - timedelta(days - 1)
    from_at = datetime.combine(first, time(), zone).timestamp()
    rows = totals.add_up(found, by, from_at, now, zone)
    lines = past.totals(rows, by, Console().width) if rows else [Text(f"Nothing was spent since {first}.")]
    _answer(found, {"by": by, "from_at": from_at, "totals": rows}, lines, as_json)


def _list(found: Archive, name: WindowName, days: int, now: float, as_json: bool) -> None:
    windows = found.windows(name)
    summaries = report.summarise(found, windows, now - days * DAY_S, now)

    def lines() -> Iterator[Text]:
        if summaries:
            yield from past.windows(summaries, Console().width)
        if older := len(windows) - len(summaries):
            yield Text(f"Windows from over {days} days ago: {older}. `--days` lists them.", "dim")
        elif not summaries:
            yield Text("No such window is in the history.")

    _answer(found, {"windows": summaries}, lines(), as_json)


def _describe(
    found: Archive, name: WindowName, back: int | None, at: str | None, status: Status, as_json: bool
) -> None:
    windows, now = found.windows(name), status.now
    back = _back_at(windows, at, now) if at is not None else back
    if back and back >= len(windows):
        raise click.ClickException(f"--back {back} is past the oldest window; the history has {len(windows)}")
    labels = {each.id: each.label for each in status.sessions}
    described = report.describe(found, windows, back or 0, labels, now) if windows else None
    measured = ratio.measure(found, now)

    def lines() -> Iterator[Text]:
        if described is None:
            yield Text("No such window is in the history.")
            return
        yield from past.window(described, labels, status.reserve_pct, now, Console().width)
        if measured.ratio and not back:
            yield from (Text(), *past.ratio(measured, in_full=False))

    _answer(found, {"window": described, "ratio": measured}, lines(), as_json)


def _back_at(windows: list[PastWindow], text: str, now: float) -> int:
    try:
        at = times.past(text, now, times.local_zone())
    except ValueError:
        raise click.UsageError(f"--at is {text!r}; use a time such as 14:00 or '2026-01-31 14:00'") from None
    for back, window in enumerate(windows):
        if window.opened_at <= at < window.resets_at:
            return back
    raise click.ClickException(f"no window was open at {text!r}; `paced history --windows` lists them")


def _import(file: IO[bytes], now: float, as_json: bool) -> None:
    from paced.history import pacer
    from paced.store import config_file

    outcome, path, source = pacer.Outcome(), paths.history_file(), printable(str(getattr(file, "name", "-")))
    try:
        days = config_file.load().history_days
        samples = pacer.read(file, now - days * DAY_S, now, outcome)
        if any(samples.values()):
            with database.explained(path):
                os.makedirs(paths.home(), mode=0o700, exist_ok=True)
                with closing(database.open_to_write(path, IMPORT_PATIENCE_S)) as db:
                    pacer.store(db, samples, outcome)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    except LimitError as error:
        raise click.ClickException(printable(f"nothing was imported from {source}: {error}")) from None
    except database.HistoryError as error:
        raise _failure(error) from None
    for line, problem in outcome.bad_lines[:MAX_NAMED_LINES]:
        click.echo(f"{source}: line {line}: {problem}", err=True)
    if as_json:
        click.echo(msgspec.json.encode(outcome))
    else:
        left_out = {
            "already imported": outcome.known,
            "stale": outcome.stale,
            f"older than history_days ({days})": outcome.too_old,
        }
        text = f"Readings imported: {outcome.added:,}."
        if reasons := [f"{count:,} {why}" for why, count in left_out.items() if count]:
            text += f" Left out: {', '.join(reasons)}."
        click.echo(text + (f" Bad lines: {len(outcome.bad_lines):,}." if outcome.bad_lines else ""))
    if outcome.bad_lines and not (outcome.added or outcome.known):
        raise click.ClickException(f"nothing in {source} could be imported")
