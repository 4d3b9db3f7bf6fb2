"""`claude -p >log 2>&1` where a child may not borrow its parent's descriptors, as on Ubuntu or in Docker."""

import sys

import pytest

from tests.harness import wait_until
from tests.real.scenes import set_up, wait_for_holds, work

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and seccomp")

# Runs its arguments under a seccomp filter that answers pidfd_getfd with EPERM.
NO_BORROWING = """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 438), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def test_the_hold_notice_is_whole_during_the_hold_and_after_the_runs_that_follow(lab):
    set_up(lab)
    log = lab.project / "log"

    def start(script):
        return lab.start(
            [sys.executable, "-c", NO_BORROWING, "sh", "-c", f"({script}) >log 2>&1", work(lab, 1)]
        )

    lab.run(["paced", "hold", "--all"])
    runs = start('claude -p "$0"; echo between; claude -p "$0"')
    wait_for_holds(lab)
    notice = wait_until(lambda: log.read_text().endswith("\n") and log.read_text(), "the notice").rstrip()
    assert notice.startswith("[paced] ")
    lab.run(["paced", "release", "--all"])
    assert runs.wait() == 0
    lines = log.read_text().splitlines()
    assert lines[:4] == ["work finished", "between", "work finished", notice]
    assert all(line.startswith("[paced] ") for line in lines[3:])

    assert start('claude -p "$0"').wait() == 0
    assert log.read_text() == "work finished\n"
