"""The `paced` command. Each subcommand is the `command` of the module that bears its name."""

import importlib
import sys

import click

from paced import __version__

COMMANDS = (
    "setup", "uninstall", "doctor", "serve", "status", "top", "history", "replay", "simulate",
    "run", "queue", "report", "hold", "release", "budget", "context",
)  # fmt: skip
EXIT_USAGE = 64


class _LazyGroup(click.Group):
    """Imports only the command that is run, which keeps rich and plotext out of the daemon."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"paced.cli.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="paced")
def paced() -> None:
    """Share one Claude subscription between many Claude Code sessions."""


def main() -> None:
    try:
        sys.exit(paced.main(prog_name="paced", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        # Claude Code reads click's own usage code, 2, from a hook as "block".
        sys.exit(EXIT_USAGE if isinstance(error, click.UsageError) else error.exit_code)
    except click.Abort:
        sys.exit("Cancelled.")
