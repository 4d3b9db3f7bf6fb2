"""`python -m tests.harness COMMAND...` runs one command in a lab, from the current folder."""

import os
import sys

from tests.harness import Lab, claude

with Lab(claude.binary(claude.default_version())) as lab:
    done = lab.run(sys.argv[1:], cwd=os.getcwd(), check=False, timeout_s=300)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
sys.exit(done.returncode)
