import sys
from pathlib import Path

import pytest

from paced.install import launcher, plugin
from paced.store import files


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


@pytest.mark.parametrize("arguments", [["hook"], ["hook", "--start"], ["hook", "--unknown"], ["bridge"]])
def test_without_the_package_hooks_and_the_status_line_succeed_in_silence(machine, arguments):
    done = machine.run(write(machine, Path(sys.executable), []), *arguments, stdin="{}")
    assert done.stdout + done.stderr == ""


def test_without_the_package_a_wrapped_status_line_still_runs(machine):
    script = write(machine, Path(sys.executable), [])
    assert machine.run(script, "bridge", "--wrap", "tr a-z A-Z", stdin="mine").stdout == "MINE"


@pytest.mark.parametrize("arguments", [[], ["policy"], ["verdict"]])
def test_without_the_package_other_commands_say_so(machine, arguments):
    assert "paced setup" in machine.run(write(machine, Path(sys.executable), []), *arguments, code=69).stderr


@pytest.mark.parametrize("python", ["gone/python", "gone away/python"])
def test_without_its_interpreter_the_launcher_fails_without_blocking(machine, python):
    script = write(machine, machine.root / python, [])
    assert machine.run("/bin/sh", "-c", '"$0" hook', script, code=None).returncode in (126, 127)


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
