"""`paced doctor`: check each link from the status line to the answer."""

import dataclasses
import json
import sys

import click

from paced import doctor
from paced.cli.asking import ask_status, json_option
from paced.words.text import printable

_COLOURS = {"ok": "green", "warning": "yellow", "broken": "red"}


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Check each link from status line to answer, and name the fix.

    Exits 1 if a link is broken. Run it in a project's folder to include that project's settings.
    """
    findings = doctor.examine(ask_status())
    sound = all(finding.state != "broken" for finding in findings.values())
    if as_json:
        checks = [{"name": name, **dataclasses.asdict(finding)} for name, finding in findings.items()]
        click.echo(json.dumps({"ok": sound, "checks": checks}))
    else:
        width = max(map(len, findings))
        for name, finding in findings.items():
            state = click.style(f"{finding.state:7}", fg=_COLOURS[finding.state])
            click.echo(f"{state}  {name:{width}}  {printable(finding.detail)}")
            if finding.fix:
                click.echo(f"{'':7}  {'':{width}}  Fix: {printable(finding.fix)}")
    sys.exit(0 if sound else 1)
