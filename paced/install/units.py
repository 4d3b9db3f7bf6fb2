"""The programs of paced's that a service manager keeps running."""

from dataclasses import dataclass

from paced_client import paths


@dataclass(frozen=True)
class Unit:
    """Its templates are systemd/NAME.service and launchd/local.NAME.plist."""

    name: str
    role: str  # what a sentence calls it
    stays_up: bool = True  # False: it exits with 0 when it has nothing to do

    @property
    def log_file(self) -> str:
        """Where it logs when there is no journal."""
        return f"{paths.home()}/{self.name}.log"


DAEMON = Unit("paced", "daemon")
RUNNER = Unit("paced-queue", "job runner", stays_up=False)
UNITS = (DAEMON, RUNNER)  # in the order that they are started
