"""The checks of `paced doctor`, in the order that a reading travels. A feature adds its own to CHECKS."""

from collections.abc import Callable

from paced.context import prerequisites
from paced.doctor import answer, jobs, wiring
from paced.doctor.finding import Finding, broken, ok, warning
from paced.install.settings import SettingsError
from paced.shapes import Status


def _check_context(status: Status) -> Finding:
    detail, fix = prerequisites.examine(wiring.MODS_SINCE)
    return warning("the audit is hindered", detail, fix) if fix else ok(detail)


CHECKS: list[tuple[str, Callable[[Status], Finding]]] = [
    ("settings", wiring.check_settings),
    ("status line", wiring.check_status_line),
    ("launcher", wiring.check_launcher),
    ("plugin", wiring.check_plugin),
    ("claude code", wiring.check_claude_code),
    ("service", wiring.check_service),
    ("daemon", answer.check_daemon),
    ("config", answer.check_config),
    ("state file", answer.check_state_file),
    ("reading", answer.check_reading),
    ("headers", answer.check_headers),
    ("sessions", answer.check_sessions),
    ("stopped", answer.check_stopped),
    ("queue", jobs.check_queue),
    ("faults", answer.check_faults),
    ("context", _check_context),
]


def examine(status: Status) -> dict[str, Finding]:
    findings = {}
    for name, check in CHECKS:
        try:
            findings[name] = check(status)
        except (SettingsError, OSError) as error:
            findings[name] = broken(
                "a settings file cannot be read",
                str(error),
                "Correct that file, and run `paced doctor` again.",
            )
    return findings
