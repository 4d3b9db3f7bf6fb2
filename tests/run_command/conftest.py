"""A lab whose `claude` is a script that shows how it was started, and takes orders from the test."""

import json
import sys

import pytest

from tests.harness import Lab

STAND_IN = """\
import json, os, sys
print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()}), flush=True)
exec(os.environ.get("THEN", ""))
"""


@pytest.fixture
def machine(tmp_path):
    program = tmp_path / "stand-in"
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{tmp_path}/stand_in.py" "$@"\n')
    program.chmod(0o755)
    with Lab(program) as lab:
        yield lab


def started(process):
    """How the stand-in was started, with what its `--settings` holds."""
    found = json.loads(process.stdout.splitlines()[0])
    if found["argv"][:1] == ["--settings"] and found["argv"][1].startswith("{"):
        found["settings"] = json.loads(found["argv"][1])
    return found
