"""`paced uninstall`: undo `paced setup`."""

import click

from paced.cli import changes
from paced.install.uninstall import plan_uninstall


@click.command("uninstall")
@click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
def command(yes: bool) -> None:
    """Undo setup, keeping your later edits and your history.

    It acts on CLAUDE_CONFIG_DIR, by default ~/.claude.
    """
    with changes.explained():
        plan = plan_uninstall()
        changes.show(plan)
        changes.carry_out(plan, yes)
    click.echo(
        "Setup is undone; restart the sessions that are open. The package itself stays."
        if plan.steps
        else "There is nothing to undo."
    )
