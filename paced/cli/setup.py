"""`paced setup`: connect Claude Code to paced."""

import json
import subprocess
import sys

import click

from paced.cli import changes, terminal
from paced.core.config import RESERVE_PCT, Config, ConfigError
from paced.install import setup
from paced.store import config_file
from paced.words.wrapping import wrap


@click.command("setup")
@click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
@click.option("--dry-run", is_flag=True, help="Show the changes and make none.")
@click.option("--session-start", is_flag=True, hidden=True)
def command(yes: bool, dry_run: bool, session_start: bool) -> None:
    """Install the plugin, the status line and the service.

    Run it again after an upgrade. It acts on CLAUDE_CONFIG_DIR, by default ~/.claude.
    """
    if session_start:
        _wire_from_hook()
        return
    with changes.explained():
        plan = setup.plan_setup()
        changes.show(plan)
        click.echo("\n".join(["", *wrap(_what_is_held(), terminal.width()), ""]))
        if dry_run:
            click.echo("\n".join([*plan.by_hand, "This was a dry run: nothing was changed."]))
            return
        changes.carry_out(plan, yes)
    if plan.steps:
        click.echo("paced is set up, for sessions that start from now. `paced doctor` checks it.")
    else:
        click.echo("paced is already set up.")


def _what_is_held() -> str:
    try:
        config = config_file.load()
    except ConfigError as error:
        click.echo(f"{error}. It is ignored until you correct it.", err=True)
        config = Config()
    reserve_pct = RESERVE_PCT if config.reserve_pct is None else config.reserve_pct
    share = (
        f"Two hours after you last typed there, it gets only the agents' share of the week: {config.agents_pct:g} "
        f"points, and {config.agents_daily_pct:g} more a day. `paced allow 20` adds to that. "
    )
    return (
        "What paced holds: background work (`claude -p`, `--bg`, a terminal left alone for "
        f"{config.foreground_s / 60:g} minutes) pauses when only the {reserve_pct:g}% reserve of the "
        "five-hour or weekly window is left, and goes on by itself. "
        + share * config.week_plan
        + "It spends no paid credits. " * (not config.spend_credits)
        + "A session you are typing in is never held."
    )


def _wire_from_hook() -> None:
    """Stands in, once, for the SessionStart hook of a plugin whose user agreed to the feed."""
    try:
        with changes.explained():
            plan = setup.plan_feed()
            said = [text for step in plan.steps if (text := step.run())]
        if any(step.detail for step in plan.steps):
            done = "paced now reads usage from your status line; `paced uninstall` undoes that."
            said = [done, _what_is_held(), *said]
        said += plan.by_hand
    except click.ClickException as error:
        said = [f"paced did not wire its usage feed. {error.message} Then run `paced setup`."]
    # A hook may print only one object, so the message joins the real hook's answer.
    hook = [sys.executable, "-I", "-c", "from paced_client.main import main; main()", "hook", "--start"]
    answer = json.loads(subprocess.run(hook, stdout=subprocess.PIPE).stdout.strip() or "{}")
    if said:
        answer["systemMessage"] = "\n".join(filter(None, [*said, answer.get("systemMessage")]))
    if answer:
        click.echo(json.dumps(answer))
