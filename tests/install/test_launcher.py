import json
import shutil
import sys
from pathlib import Path

import pytest

from paced.install import launcher, plugin
from paced.store import files
from tests.install.machine import REPO


def write(machine, python, folders):
    files.replace(machine.launcher, launcher.render(python, folders), launcher.MODE)
    return machine.launcher


@pytest.mark.parametrize(
    "folder", ["plain", "a b", 'it\'s "$HOME" `x` \\N é', "long" * 60], ids=lambda n: n[:8]
)
def test_the_launcher_runs_isolated_from_any_path(machine, folder):
    place = machine.root / folder
    (place / "paced_client").mkdir(parents=True)
    (place / "python").symlink_to(Path(sys.executable).resolve())
    (place / "paced_client/main.py").write_text(
        "import sys\ndef main(): print(sys.flags.isolated, sys.flags.no_site, sys.argv[1:])"
    )
    done = machine.run(write(machine, place / "python", [place]), "hook", "a b")
    assert (done.stdout, done.stderr) == ("1 1 ['hook', 'a b']\n", "")


START = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})


def lose_python(machine):
    return write(machine, machine.root / "gone away/python", [REPO / "clients", REPO])


def lose_package(machine):
    return write(machine, Path(sys.executable), [])


def lose_dependencies(machine):
    (machine.root / "bare").mkdir()
    (machine.root / "bare/msgspec.py").write_text("raise ImportError")
    machine.env["PACED_SOCKET"] = str(machine.root / "no.sock")  # so that no daemon is started
    return write(machine, Path(sys.executable), [REPO / "clients", REPO, machine.root / "bare"])


def change_python(machine):
    script = write(machine, Path(sys.executable), [REPO / "clients", REPO])
    script.write_text(script.read_text().replace(sys.implementation.cache_tag, "cpython-39"))
    return script


@pytest.fixture(params=[lose_python, lose_package, lose_dependencies, change_python])
def broken(request, machine):
    return request.param(machine)


def test_a_broken_install_tells_the_user_once_and_names_the_fix(machine, broken):
    def start(**env):
        return machine.run(broken, "hook", "--start", stdin=START, env=env).stdout

    assert start(PACED_OFF=1) == ""
    assert start(CLAUDE_CODE_SESSION_ATTENDED=0), "a headless run does not use up the person's notice"
    notice = json.loads(start())["systemMessage"]
    assert "nothing is being paced" in notice and "install.sh" in notice and "paced setup" in notice
    assert start() == ""
    assert machine.run(broken, "hook", stdin=START).stdout == ""
    assert "paced setup" in machine.run(broken, "policy", code=69).stderr


def test_a_broken_install_still_shows_the_users_line_or_else_the_fix(machine, broken):
    for flags in (["--wrap", "tr a-z A-Z"], ["--number", "--wrap=tr a-z A-Z", "--no-topic"]):
        assert machine.run(broken, "bridge", *flags, stdin='{"mine": 1}').stdout == '{"MINE": 1}'
    assert "paced setup" in machine.run(broken, "bridge", stdin="{}").stdout


def test_a_python_that_dies_as_it_starts_is_reported_and_so_is_a_later_break(machine):
    python = machine.bin / "fragile"
    script = write(machine, python, [])
    for body, is_told in (("exit 134", True), ("exit 134", False), ("exit 0", False), ("exit 1", True)):
        machine.program("fragile", body)
        assert ("paced setup" in machine.run(script, "hook", "--start").stdout) == is_told


def test_the_compiled_bundle_is_used_only_while_it_matches_the_source(machine, monkeypatch):
    client = machine.root / "site/paced_client"
    shutil.copytree(REPO / "clients/paced_client", client, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(launcher, "_packages", lambda: [client])
    source = client / "main.py"
    source.write_text("def main(): print('old', __spec__ is None)")
    launcher.write(machine.launcher)
    assert machine.run(machine.launcher).stdout == "old True\n"
    source.write_text("def main(): print('newer', __spec__ is None)")
    assert machine.run(machine.launcher).stdout == "newer False\n"
    assert not launcher.is_current(machine.launcher)


def test_a_plugin_copy_that_is_current_is_not_written_again(tmp_path):
    def inodes():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*")}

    plugin.write_copy(tmp_path)
    before = inodes()
    plugin.write_copy(tmp_path)
    assert inodes() == before
    assert (tmp_path / plugin.SCRIPT).read_bytes() == launcher.current()


def test_refreshing_a_plugin_copy_drops_old_files_and_keeps_claude_codes_own(tmp_path):
    plugin.write_copy(tmp_path)
    for name in ("hooks/hooks.json", "hooks/old.ts", "tsconfig.json"):
        (tmp_path / name).write_text("old")
    assert not plugin.is_current(tmp_path)
    with open(tmp_path / "hooks/hooks.json") as reader:
        plugin.write_copy(tmp_path)
        assert reader.read() == "old"
    assert plugin.is_current(tmp_path)
    assert not (tmp_path / "hooks/old.ts").exists()
    assert (tmp_path / "tsconfig.json").exists()
