"""The `paced` command. Each subcommand is the `command` of the module that bears its name."""

import gc
import importlib
import io
import os
import sys

import click

from paced import __version__

# With the line that `paced --help` shows for each, so that a listing imports none of them.
COMMANDS = {
    "setup": "Install the plugin, the status line and the service.",
    "uninstall": "Undo setup, keeping your later edits and your history.",
    "doctor": "Check each link from status line to answer, and name the fix.",
    "serve": "Run the daemon in the foreground.",
    "status": "Show usage, forecasts, sessions and jobs, and why any is held.",
    "plan": "Draw the week: your use, the agents', the line and what is spare.",
    "top": "Watch each window burn up, with the sessions and the queue.",
    "history": "Show which session spent a window, and what was held.",
    "replay": "Score the forecast on recorded readings.",
    "simulate": "Run made-up work with and without paced.",
    "run": "Govern one command, such as `claude -p ...`.",
    "queue": "Queue jobs to run when there is quota to spare, and list them.",
    "report": "Show what each job did and cost since you were last here.",
    "review": "Go through the jobs that need you, and merge those that are ready.",
    "hold": "Hold one session, or all, at its next request.",
    "release": "Lift the hold on one session, or undo `paced hold` for all.",
    "allow": "Let agents use more of this week.",
    "budget": "Set, show or remove a budget.",
    "context": "Measure and trim the context sent with every request.",
    "completion": "Print the script that makes Tab complete in your shell.",
}
EXIT_USAGE = 64


class _LazyGroup(click.Group):
    """Imports only the command that is run, which keeps rich and plotext out of the daemon."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """A stand-in that is good for a listing, in help and in completion."""
        return click.Command(cmd_name, short_help=COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, found, rest = super().resolve_command(ctx, args)
        if found:
            # Imports make no garbage, so no collection need look through their objects: not now, nor at exit.
            gc.disable()
            try:
                found = importlib.import_module(f"paced.cli.{name}").command
            finally:
                gc.freeze()
                gc.enable()
        return name, found, rest


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="paced")
def paced() -> None:
    """Share one Claude subscription between many Claude Code sessions."""


def _show(error: click.ClickException) -> None:
    from paced.cli import terminal
    from paced.words.wrapping import paragraphs

    error.show(said := io.StringIO())
    click.echo("\n".join(paragraphs(said.getvalue().splitlines(), terminal.width())), err=True)


def main() -> None:
    gc.freeze()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="replace")  # a terminal that is not UTF-8 lacks the charts' characters
    if "_PACED_COMPLETE" in os.environ:
        importlib.import_module("paced.cli.shells").register()
    try:
        sys.exit(paced.main(prog_name="paced", standalone_mode=False))
    except click.ClickException as error:
        _show(error)
        # Claude Code reads click's own usage code, 2, from a hook as "block".
        sys.exit(EXIT_USAGE if isinstance(error, click.UsageError) else error.exit_code)
    except click.Abort:
        sys.exit("Cancelled.")
