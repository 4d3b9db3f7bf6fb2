"""`paced serve`: the daemon, and who gets to run it."""

import contextlib
import sys

import click

from paced_client import launch

EXIT_ALREADY_RUNNING = 3


@click.command("serve")
@click.option(launch.ON_DEMAND, "is_on_demand", is_flag=True, hidden=True)
@click.option("--service", "is_service", is_flag=True, hidden=True)
def command(is_on_demand: bool, is_service: bool) -> None:
    """Run the daemon in the foreground."""
    if is_on_demand:
        from paced.install import service, units

        if service.start(units.DAEMON):
            return
    from paced.daemon import home, server

    if is_service and _is_stand_in(launch.daemon_pid()):
        launch.stop_daemon()
    try:
        server.run()
    except home.CannotStartError as error:
        click.echo(f"{error}.", err=True)
        sys.exit(EXIT_ALREADY_RUNNING if isinstance(error, home.AlreadyRunningError) else 1)


def _is_stand_in(pid: int | None) -> bool:
    """Whether a session started this daemon while the service manager was out of reach."""
    if pid:
        import psutil

        with contextlib.suppress(psutil.Error):
            return psutil.Process(pid).cmdline()[-3:] == ["paced", "serve", launch.ON_DEMAND]
    return False
