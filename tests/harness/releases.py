"""Puts a version of paced on a lab's machine as its user would: a clone, and its install.sh."""

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.harness.claude import CACHE
from tests.harness.guest import REPO, SHIPPED
from tests.harness.tools import need

COMMITS = {"0.1.0": "7854111", "0.2.0": "94ca706"}
INSTALL_TIMEOUT_S = 300


def is_at_hand(version):
    """False in a shallow clone, or in a copy that has no history."""
    return _git("cat-file", "-e", f"{COMMITS[version]}^{{commit}}").returncode == 0


def export(version, folder: Path):
    """Fill `folder` with a release, or for None with this checkout."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if version is None:
        subprocess.run(["cp", "-R", *SHIPPED, ".claude-plugin", folder], cwd=REPO, check=True, timeout=60)
        return
    if not is_at_hand(version):
        pytest.skip(f"this clone lacks commit {COMMITS[version]}, which is paced {version}")
    with tarfile.open(fileobj=io.BytesIO(_git("archive", COMMITS[version]).stdout)) as archive:
        archive.extractall(folder, filter="data")


def install(lab, version=None, *, set_up=True):
    """Install or upgrade. Without `set_up`, the package is replaced and `paced setup` is yet to be run."""
    __tracebackhide__ = True
    clone = lab.root / "clone"
    export(version, clone)
    for name in ("paced", "paced-client"):  # the test environment's own
        (lab.bin / name).unlink(missing_ok=True)
    if (uv := shutil.which("uv")) and not os.path.lexists(lab.bin / "uv"):
        (lab.bin / "uv").symlink_to(uv)
    env = {"XDG_CACHE_HOME": CACHE / "installers"}  # so that each package is downloaded once
    options = {"env": env, "package_index": True, "timeout_s": INSTALL_TIMEOUT_S}
    if set_up:
        return lab.run([clone / "install.sh", "--yes"], **options)
    done = lab.run([clone / "install.sh"], check=False, **options)  # with no terminal, setup changes nothing
    assert "Linked paced" in done.stdout, done.report()
    return done


def _git(*arguments):
    return subprocess.run([need("git"), "-C", REPO, *arguments], capture_output=True, timeout=60)
