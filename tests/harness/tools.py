"""Outside programs that tests depend on."""

import os
import shutil

import pytest


def need(program):
    """The program's path. Without it the test is skipped, or under CI=true fails."""
    __tracebackhide__ = True
    if path := shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin"):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} is not installed, and under CI=true that is no reason to skip")
    pytest.skip(f"{program} is not installed")
