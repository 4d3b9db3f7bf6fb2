"""Each way of installing gives a paced that works once its source has gone."""

import json
import shutil
import subprocess
import sys

import pytest

from paced import __version__
from tests.harness import need
from tests.harness.guest import SHIPPED
from tests.install.machine import REPO

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="session")
def uv(tmp_path_factory):
    if found := shutil.which("uv"):
        return found
    venv = tmp_path_factory.mktemp("uv")
    subprocess.run([sys.executable, "-m", "venv", venv], check=True, timeout=120)
    subprocess.run([venv / "bin/pip", "install", "--quiet", "uv"], check=True, timeout=240)
    return venv / "bin/uv"


@pytest.fixture
def source(machine):
    """A copy of the checkout, on a machine that has no paced yet."""
    for name in ("paced", "paced-client"):
        (machine.bin / name).unlink()
    machine.env["PATH"] = f"{machine.home}/.local/bin:{machine.env['PATH']}"
    copy = machine.root / "the source"
    copy.mkdir()
    for name in SHIPPED:
        if (REPO / name).is_dir():
            shutil.copytree(REPO / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(REPO / name, copy / name)
    return copy


def assert_does_the_main_job(machine, source):
    shutil.rmtree(source)
    machine.run("paced", "setup", "--yes")
    script = machine.home / ".claude/skills/paced/scripts/paced-client"
    assert str(REPO) not in script.read_text()
    assert (script.parents[1] / "hooks/hooks.json").exists()
    assert list(machine.home.rglob("paced_client/__pycache__/main.*.pyc"))
    machine.run(script, "hook", "--start", stdin='{"hook_event_name": "SessionStart", "session_id": "s"}')
    assert "95" in machine.status_line(95)
    assert (machine.home / ".local/bin/paced-client").read_bytes() == machine.launcher.read_bytes()
    policy = json.loads(machine.run("paced-client", "policy", "--json").stdout)
    assert (policy["mode"], policy["source"]) == ("critical", "daemon")
    machine.run("paced", "doctor")


def test_the_install_script_needs_only_python(machine, source):
    machine.fetch(source / "install.sh", "--yes")
    assert "statusLine" in machine.read_settings()
    assert_does_the_main_job(machine, source)


@pytest.mark.slow
def test_the_install_script_upgrades_and_restarts_the_older_daemon(machine, source, uv):
    (machine.bin / "uv").symlink_to(uv)
    init = source / "paced/__init__.py"
    current = init.read_text()
    init.write_text(current.replace(__version__, "0.0.1"))
    machine.fetch(source / "install.sh", "--yes")
    old_pid = machine.start_daemon(machine.data / "venv/bin/python")
    init.write_text(current)
    assert f"from 0.0.1 to {__version__}" in machine.fetch(source / "install.sh", "--yes").stdout
    assert machine.daemon_pid() not in (None, old_pid)

    old_pid = machine.daemon_pid()
    init.write_text(current + "# a commit that leaves the version alone\n")
    assert "to a new build" in machine.fetch(source / "install.sh", "--yes").stdout
    assert machine.daemon_pid() not in (None, old_pid)
    assert "is kept" in machine.fetch(source / "install.sh", "--yes").stdout
    assert_does_the_main_job(machine, source)


def test_the_install_script_replaces_no_command_that_it_did_not_make(machine, source):
    theirs = machine.home / ".local/bin/paced"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("someone else's")
    before = machine.tree()
    assert str(theirs) in machine.run(source / "install.sh", "--yes", code=1).stderr
    assert "--yes" in machine.run(source / "install.sh", "--force", code=64).stderr
    assert machine.tree() == before


def test_a_wheel_built_from_the_sdist_works_as_a_uv_tool(machine, source, uv):
    machine.fetch(uv, "build", source, "--out-dir", machine.root / "dist")
    machine.fetch(uv, "tool", "install", *machine.root.glob("dist/*.whl"))
    assert_does_the_main_job(machine, source)


@pytest.mark.slow
def test_a_git_url_works_with_pipx(machine, source, uv):
    source = source.rename(machine.root / "repo")
    git = [need("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        machine.run(*git, *arguments)
    machine.fetch(uv, "tool", "run", "pipx", "install", f"git+file://{source}")
    assert_does_the_main_job(machine, source)
