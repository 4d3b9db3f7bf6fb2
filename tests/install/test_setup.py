import json
import os
import pty
import shlex
import subprocess

import pytest

from tests.harness import is_running
from tests.harness.waiting import DEADLINE_S

MINE = {"type": "command", "command": "printf '%s é' \"$(wc -c | tr -d ' 0-9')mine\"", "padding": 2}
HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "paced-client-lookalike hook"}]}]}


def setup(machine, **options):
    return machine.run("paced", "setup", "--yes", **options)


def uninstall(machine, **options):
    return machine.run("paced", "uninstall", "--yes", **options)


def answer_at_a_terminal(machine, answer, meanwhile=lambda: None):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["paced", "setup"], env=machine.env, stdin=terminal, stdout=subprocess.PIPE
    ) as process:
        shown = b""
        while b"[y/N]" not in shown:
            chunk = os.read(process.stdout.fileno(), 4096)
            assert chunk, shown
            shown += chunk
        meanwhile()
        os.write(keyboard, answer)
        process.communicate(timeout=DEADLINE_S)
    os.close(keyboard)
    os.close(terminal)
    return process.returncode


def test_after_setup_the_status_line_feeds_the_policy(machine):
    said = setup(machine).stdout
    assert "no service is installed" in said
    assert "10% reserve" in said and "20 minutes" in said and "never held" in said
    assert machine.read_settings()["statusLine"]["refreshInterval"] == 30
    assert "75" in machine.status_line(75)
    policy = json.loads(machine.run(machine.launcher, "policy", "--json").stdout)
    assert (policy["windows"]["five_hour"]["used_pct"], policy["mode"]) == (75, "low")


def test_the_summary_gives_the_users_own_reserve(machine):
    config = machine.root / "config.toml"
    config.write_text("reserve_pct = 25")
    assert "25% reserve" in machine.run("paced", "setup", "--dry-run", env={"PACED_CONFIG": config}).stdout


def test_a_wrapped_status_line_looks_the_same_and_keeps_its_options(machine):
    machine.write_settings({"statusLine": MINE | {"refreshInterval": 5}})
    before = machine.status_line()
    setup(machine)
    line = machine.read_settings()["statusLine"]
    assert shlex.split(line["command"]) == [str(machine.launcher), "bridge", "--wrap", MINE["command"]]
    assert (line["padding"], line["refreshInterval"]) == (2, 5)
    assert machine.status_line() == before == "mine é"


@pytest.mark.parametrize(
    "original",
    [
        None,
        "",
        "{ }",
        '{"statusLine": null}',
        json.dumps({"statusLine": MINE, "hooks": HOOKS}, indent=4),
        '\ufeff{\r\n\t"statusLine": {"type": "command", "command": ".\\/x", "refreshInterval": 30}\r\n}',
    ],
    ids=["missing", "empty", "braces", "null", "escaped", "windows"],
)
def test_uninstall_restores_the_home_to_the_byte(machine, original):
    if original is not None:
        machine.write_settings(original)
    before = machine.tree()
    setup(machine)
    installed = machine.tree()
    assert "already set up" in machine.run("paced", "setup").stdout
    assert machine.tree() == installed != before
    uninstall(machine)
    assert machine.tree() == before


def test_uninstall_keeps_later_edits_and_history_and_stops_the_daemon(machine):
    machine.write_settings({"statusLine": MINE, "hooks": HOOKS})
    setup(machine)
    pid = machine.start_daemon()
    machine.status_line()
    edited = machine.read_settings() | {"model": "opus"}
    edited["statusLine"]["padding"] = 0
    machine.write_settings(edited)
    setup(machine)
    uninstall(machine)
    assert machine.read_settings() == {"statusLine": MINE | {"padding": 0}, "hooks": HOOKS, "model": "opus"}
    assert machine.daemon_pid() is None and pid
    assert json.loads(machine.run("paced-client", "policy", "--json").stdout)["usage_available"]
    assert "nothing to undo" in uninstall(machine).stdout


def test_a_status_line_that_the_user_has_replaced_is_left_alone(machine):
    setup(machine)
    theirs = {"statusLine": MINE | {"refreshInterval": 30}}
    machine.write_settings(theirs)
    uninstall(machine)
    assert machine.read_settings() == theirs
    assert not machine.data.exists()


def test_a_command_built_around_the_launcher_is_neither_wrapped_nor_left_dead(machine):
    setup(machine)
    theirs = machine.read_settings()
    theirs["statusLine"]["command"] += " | tr 4 X"
    machine.write_settings(theirs)
    setup(machine)
    assert "runs paced-client" in uninstall(machine, code=1).stdout
    assert machine.read_settings() == theirs
    assert "X2" in machine.status_line(42)


@pytest.mark.parametrize("home", ["~", '"$HOME"', '"${HOME}"'])
def test_a_command_that_the_user_made_portable_and_gave_flags_is_still_paceds(machine, home):
    setup(machine)
    command = f"{home}/.local/share/paced/bin/paced-client bridge --number --width 80"
    machine.write_settings({"statusLine": {"type": "command", "command": command, "refreshInterval": 30}})
    assert "already set up" in setup(machine).stdout
    assert "settings.json feeds paced" in machine.run("paced", "doctor").stdout
    uninstall(machine)
    assert machine.read_settings() == {}


@pytest.mark.parametrize("rest", ["--wrap 'echo mine'", "--no-topic --wrap 'echo mine' --margin=2"])
def test_settings_synced_from_another_home_are_repointed_not_wrapped_again(machine, rest):
    command = f"/Users/me/.local/share/paced/bin/paced-client bridge {rest}"
    machine.write_settings({"statusLine": {"type": "command", "command": command}})
    setup(machine)
    assert machine.status_line() == "mine\n"
    uninstall(machine)
    assert machine.read_settings()["statusLine"]["command"] == "echo mine"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"deny": 1,}', "trailing comma"),
        ("[]", "an array"),
        ('{"statusLine": "date"}', "statusLine"),
        ('{"statusLine": {"type": "static", "text": "hi"}}', "statusLine"),
    ],
)
def test_settings_that_cannot_be_understood_stop_everything(machine, content, cause):
    machine.write_settings(content)
    before = machine.tree()
    assert cause in setup(machine, code=1).stderr
    assert machine.tree() == before


def test_a_chain_of_links_survives_setup_and_uninstall(machine):
    target = machine.home / "dotfiles/claude.json"
    machine.write_settings({"model": "opus"}, target)
    target.chmod(0o664)
    (machine.home / "hop").symlink_to(target)
    machine.settings.parent.mkdir()
    machine.settings.symlink_to("../hop")
    before = machine.tree()
    setup(machine)
    assert "statusLine" in machine.read_settings(target)
    uninstall(machine)
    assert machine.tree() == before


def test_read_only_settings_get_a_printed_change_that_works(machine):
    machine.write_settings("{}")
    machine.settings.chmod(0o444)
    printed = setup(machine, code=1).stdout.split("+ statusLine: ")[1].splitlines()[0]
    assert machine.settings.read_text() == "{}"
    machine.settings.unlink()
    machine.write_settings({"statusLine": json.loads(printed)})
    assert "42" in machine.status_line(42)


def test_a_skill_of_the_users_named_paced_is_not_replaced(machine):
    (machine.home / ".claude/skills/paced").mkdir(parents=True)
    before = machine.tree()
    assert "in the way" in setup(machine, code=1).stderr
    uninstall(machine)
    assert machine.tree() == before


def test_nothing_changes_on_a_dry_run_or_without_consent(machine):
    assert "+ statusLine" in machine.run("paced", "setup", "--dry-run", "--yes").stdout
    assert "--yes" in machine.run("paced", "setup", stdin="y\n", code=1).stderr
    assert answer_at_a_terminal(machine, b"\n") == 1
    assert list(machine.home.iterdir()) == []
    setup(machine)
    installed = machine.tree()
    assert "--yes" in machine.run("paced", "uninstall", code=1).stderr
    assert machine.tree() == installed


def test_settings_saved_while_the_question_is_open_are_kept(machine):
    machine.write_settings({})
    assert answer_at_a_terminal(machine, b"y\n", lambda: machine.write_settings({"statusLine": MINE})) == 0
    assert "bridge --wrap" in machine.read_settings()["statusLine"]["command"]
    uninstall(machine)
    assert machine.read_settings() == {"statusLine": MINE}


@pytest.mark.parametrize("shared", [[], ["settings.json", "skills"]], ids=["apart", "linked"])
def test_uninstalling_one_config_folder_leaves_the_other_working(machine, shared):
    machine.write_settings({"statusLine": MINE})
    (machine.home / ".claude/skills").mkdir()
    work = machine.home / "work"
    work.mkdir()
    for name in shared:
        (work / name).symlink_to(machine.home / ".claude" / name)
    before = machine.tree()
    setup(machine)
    setup(machine, env={"CLAUDE_CONFIG_DIR": work})
    pid = machine.start_daemon()
    uninstall(machine)
    command = machine.read_settings(work / "settings.json")["statusLine"]["command"]
    assert shlex.split(command)[0] == str(machine.launcher)
    machine.run(work / "skills/paced/scripts/paced-client", "policy")
    assert is_running(pid)
    uninstall(machine, env={"CLAUDE_CONFIG_DIR": work})
    assert machine.tree() == before


def test_setup_refreshes_a_stale_launcher_and_plugin_and_keeps_the_daemon(machine):
    setup(machine)
    installed, pid = machine.tree(), machine.start_daemon()
    for path in (machine.launcher, machine.data / "plugin/hooks/hooks.json"):
        path.write_text("from an older version")
    assert f"(pid {pid}) is kept" in setup(machine).stdout
    assert machine.tree() == installed
    assert machine.daemon_pid() == pid
