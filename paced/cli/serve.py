import sys

import click

from paced.daemon import home, server

EXIT_ALREADY_RUNNING = 3


@click.command("serve")
def command() -> None:
    """Run the daemon in the foreground."""
    try:
        server.run()
    except home.CannotStartError as error:
        click.echo(f"{error}.", err=True)
        sys.exit(EXIT_ALREADY_RUNNING if isinstance(error, home.AlreadyRunningError) else 1)
