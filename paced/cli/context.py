"""`paced context`: what every request pays for before any work is done."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import anyio
import click
import msgspec
from rich.console import Console, RenderableType
from rich.progress import MofNCompleteColumn, Progress

from paced.cli import completing
from paced.cli.asking import ask_status, json_option
from paced.context import ContextError, audit, fix, ledger, levers, report, share, trial
from paced.context.probe import Claude
from paced.context.saving import Saving
from paced.install.settings import SettingsError
from paced.shapes import RatesView
from paced.words.text import printable

_binary = click.option(
    "--binary", metavar="PATH", help="The Claude Code to measure. Default: `claude` on PATH."
)
_levers = click.argument(
    "words", metavar="LEVER...", nargs=-1, required=True, shell_complete=completing.levers
)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ContextError, SettingsError) as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from error


@click.group("context", cls=_Group)
def command() -> None:
    """Measure and trim the context sent with every request.

    Run it in the folder where you start Claude Code. It sends no model request. A lever is a setting that
    takes something out of the context.
    """


@command.command("audit")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Measure only these built-in tools.")
@_binary
@json_option
def _audit(tools: tuple[str, ...], binary: str | None, as_json: bool) -> None:
    """Break the context down, tool by tool."""
    names = [name for word in tools for name in word.replace(",", " ").split()]
    with _progress() as bar:
        task = bar.add_task("Measuring", total=None)
        found = anyio.run(
            audit.audit,
            _claude(binary),
            names,
            lambda done, runs: bar.update(task, completed=done, total=runs),
        )
    rates = _rates()
    if as_json:
        _print_json(
            msgspec.to_builtins(found.snapshot),
            tools=[_with_estimate(tool, rates) for tool in found.tools],
            levers=[_with_estimate(lever, rates) for lever in found.levers],
            drift_tokens=found.drift_tokens,
        )
    else:
        _print(report.audit(found, rates))


@command.command("levers")
@json_option
def _catalogue(as_json: bool) -> None:
    """List the levers, and what each costs you."""
    if as_json:
        _print_json({}, levers=levers.catalogue())
    else:
        _print(report.catalogue(levers.catalogue()))


@command.command("measure")
@_levers
@_binary
@json_option
def _measure(words: tuple[str, ...], binary: str | None, as_json: bool) -> None:
    """Measure a set of levers together, changing nothing."""
    tried = _try(_claude(binary), _choose(words))
    rates = _rates()
    if as_json:
        _print_json(_trial_json(tried, rates))
    else:
        _print(report.trial(tried, rates))
        click.echo(f"Setting: {json.dumps(levers.settings_of(tried.levers))}")


@command.command("fix")
@_levers
@click.option(
    "--scope",
    type=click.Choice(["local", "project", "user"]),
    default="local",
    help="local: .claude/settings.local.json, for you alone (default). "
    "project: .claude/settings.json, for your whole team. user: only printed.",
)
@click.option("--dry-run", is_flag=True, help="Show the saving and the diff, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@_binary
@json_option
def _fix(
    words: tuple[str, ...], scope: str, dry_run: bool, yes: bool, binary: str | None, as_json: bool
) -> None:
    """Apply levers to this project, and measure again."""
    claude, chosen, rates = _claude(binary), _choose(words), _rates()
    path = fix.settings_file(claude.project, scope)

    def say(text: str) -> None:
        click.echo("\n".join(map(printable, text.split("\n"))), err=as_json)

    def conclude(facts: dict[str, Any], applied: bool = False) -> None:
        if as_json:
            _print_json(facts, file=str(path), applied=applied)

    if all(lever.setting for lever in chosen) and not fix.plan(path, chosen).needed:
        say(f"{path} has this already.")
        return conclude({})
    tried = _try(claude, chosen)
    _print(report.trial(tried, rates), stderr=as_json)
    if not tried.pays:
        raise ContextError("That is no saving here, so nothing was changed.")
    diff = fix.plan(path, tried.levers).diff()
    say(f"\n{path}\n{diff}\n")
    facts = _trial_json(tried, rates) | {"diff": diff}
    if fix.is_user_wide(path):
        say("This file applies to all your projects, so paced leaves it to you to make that change.")
        return conclude(facts)
    if dry_run:
        return conclude(facts)
    if not yes:
        click.confirm("Apply this change?", abort=True, err=as_json)

    if scope == "local" and (exclude_file := fix.keep_out_of_git(path)):
        say(f"To keep the file and its backups out of commits, a line was added to {exclude_file}.")
    if backup := fix.write(claude.project, path, tried).backup:
        say(f"The previous file is kept as {backup}.")
    with _progress() as bar:
        bar.add_task("Measuring again", total=None)
        entry = anyio.run(fix.confirm, claude, path, tried)
    _print(report.entry(entry, rates), stderr=as_json)
    conclude(facts | _with_estimate(entry, rates), applied=True)


@command.command("record")
@click.argument("note")
@_binary
@json_option
def _record(note: str, binary: str | None, as_json: bool) -> None:
    """Measure now, and enter a change of your own in the ledger."""
    with _progress() as bar:
        bar.add_task("Measuring", total=None)
        entry = anyio.run(fix.record, _claude(binary), printable(note))
    rates = _rates()
    if as_json:
        _print_json(_with_estimate(entry, rates))
    else:
        _print(report.entry(entry, rates))


@command.command("ledger")
@json_option
def _ledger(as_json: bool) -> None:
    """Show what each change to this project saved."""
    entries, damaged = ledger.read(Path.cwd())
    rates = _rates()
    if as_json:
        _print_json({}, entries=[_with_estimate(entry, rates) for entry in entries], damaged_lines=damaged)
    else:
        _print(report.ledger(entries, damaged, rates))


def _claude(binary: str | None) -> Claude:
    return Claude.find(binary, Path.cwd())


def _rates() -> RatesView:
    try:
        return ask_status().rates
    except click.ClickException:  # a fault in the daemon should not cost the user a finished audit
        return RatesView()


def _choose(words: Iterable[str]) -> list[levers.Lever]:
    return list({lever.name: lever for lever in map(levers.choose, words)}.values())


def _try(claude: Claude, chosen: list[levers.Lever]) -> trial.Trial:
    with _progress() as bar:
        bar.add_task("Measuring", total=None)
        return anyio.run(trial.try_levers, claude, chosen)


@contextlib.contextmanager
def _progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield bar


def _with_estimate(found: Saving, rates: RatesView) -> dict[str, Any]:
    return {**msgspec.structs.asdict(found), "estimate": share.estimate(found.saves_tokens, rates)}


def _trial_json(tried: trial.Trial, rates: RatesView) -> dict[str, Any]:
    return _with_estimate(tried.saving, rates) | {
        "levers": [lever.name for lever in tried.levers],
        "setting": levers.settings_of(tried.levers),
        "before": tried.before,
        "after": tried.after,
    }


def _print_json(facts: dict[str, Any], **more: Any) -> None:
    click.echo(json.dumps(msgspec.to_builtins(facts | more), indent=2))


def _print(lines: Iterable[RenderableType], stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = 160  # for a file or a model, fewer broken lines
    with console.capture() as drawn:
        for line in lines:
            console.print(line)
    # Tables are padded to their full width, and a model that reads them would pay for the spaces.
    console.file.write("".join(f"{row.rstrip()}\n" for row in drawn.get().splitlines()))
    console.file.flush()
