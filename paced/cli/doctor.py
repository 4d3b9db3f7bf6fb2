"""`paced doctor`: check each link from the status line to the answer."""

import json
import sys

import click

from paced import doctor
from paced.cli import terminal
from paced.cli.asking import ask_status, json_option
from paced.doctor.finding import Finding
from paced.words.wrapping import wrap

_COLOURS = {"broken": "red", "warning": "yellow", "ok": "green"}


@click.command("doctor")
@click.option(
    "--report", is_flag=True, help="Print what to send with a bug report: no prompt, path, name or id."
)
@json_option
def command(report: bool, as_json: bool) -> None:
    """Check each link from status line to answer, and name the fix.

    Exits 1 if a link is broken. Run it in a project's folder to include that project's settings.
    """
    if report and as_json:
        raise click.UsageError("Give --report or --json, not both.")
    status = ask_status()
    findings = doctor.examine(status)
    sound = all(finding.state != "broken" for finding in findings.values())
    if report:
        from paced.doctor.report import text

        click.echo(text(status, findings))
        return
    if as_json:
        checks = [
            {"name": name, "state": each.state, "detail": each.detail, "fix": each.fix}
            for name, each in findings.items()
        ]
        click.echo(json.dumps({"ok": sound, "checks": checks}))
    else:
        _show(findings, terminal.width())
    sys.exit(0 if sound else 1)


def _show(findings: dict[str, Finding], width: int) -> None:
    broken, warned = (
        sum(each.state == state for each in findings.values()) for state in ("broken", "warning")
    )
    if broken:
        click.echo(
            f"{broken} {'thing is' if broken == 1 else 'things are'} broken. Mend the first, and look again."
        )
    else:
        click.echo(f"paced works, with {warned} warning{'s' * (warned > 1)}." if warned else "All is well.")
    names = max(map(len, findings))
    under = " " * (names + 11)
    for state, colour in _COLOURS.items():
        for name, finding in (each for each in findings.items() if each[1].state == state):
            first, *rest = wrap(finding.detail, width, under)
            rest += wrap(f"Fix: {finding.fix}", width, under) if finding.fix else []
            click.echo(
                "\n".join(
                    [f"{click.style(f'{state:7}', fg=colour)}  {name:{names}}  {first.lstrip()}", *rest]
                )
            )
