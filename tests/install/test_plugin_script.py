"""The script of a plugin that came from a marketplace."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from paced import __version__
from tests.install.machine import REPO

SCRIPT = REPO / "clients/plugin/scripts/paced-client"
CONSENT = {"CLAUDE_PLUGIN_OPTION_ENABLE_USAGE_FEED": "true"}
EVENT = json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "source": "startup"})


def start(machine, env=None):
    answer = machine.run(SCRIPT, "hook", "--start", stdin=EVENT, env=env).stdout
    return json.loads(answer or "{}").get("systemMessage")


def test_the_plugin_carries_the_packages_version():
    manifest = json.loads((REPO / "clients/plugin/.claude-plugin/plugin.json").read_text())
    assert manifest["version"] == __version__


def test_without_the_package_it_says_so_once_and_blocks_nothing(machine):
    (machine.bin / "paced-client").unlink()
    assert start(machine, {"PACED_OFF": 1}) is None
    start(machine, {"CLAUDE_CODE_SESSION_ATTENDED": 0})
    assert "install.sh" in start(machine, CONSENT)
    assert start(machine) is None
    assert machine.run(SCRIPT, "hook", stdin="{}").stdout == ""
    assert "install.sh" in machine.run(SCRIPT, "policy", code=69).stderr


def test_a_client_whose_python_has_gone_counts_as_missing(machine):
    machine.program("paced-client", "")
    (machine.bin / "paced-client").write_text("#!/gone/bin/python\n")
    assert "install.sh" in start(machine)
    assert start(machine) is None


def test_it_finds_the_client_under_a_bare_path_and_never_runs_itself(machine):
    (machine.home / ".local/bin").mkdir(parents=True)
    (machine.bin / "paced-client").rename(machine.home / ".local/bin/paced-client")
    done = machine.run(SCRIPT, "policy", "--json", env={"PATH": f"{SCRIPT.parent}:/usr/bin:/bin"})
    assert json.loads(done.stdout)["source"] == "none"


def test_with_consent_the_feed_is_wired_once_and_a_revert_sticks(machine):
    machine.write_settings({"model": "opus"})
    with ThreadPoolExecutor() as sessions:
        said = list(filter(None, sessions.map(lambda _: start(machine, CONSENT), range(3))))
    assert len(said) == 1 and "paced uninstall" in said[0] and ".bak" in said[0]
    assert "42" in machine.status_line(42)
    assert machine.daemon_pid()
    assert not (machine.home / ".claude/skills").exists()
    machine.run("paced", "uninstall", "--yes")
    assert start(machine, CONSENT) is None
    assert machine.read_settings() == {"model": "opus"}


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"CLAUDE_PLUGIN_OPTION_ENABLE_USAGE_FEED": "false"},
        CONSENT | {"PACED_AUTOWIRE": 0},
        CONSENT | {"CLAUDE_PACE_AUTOWIRE": 0},
        CONSENT | {"PACED_OFF": 1},
    ],
    ids=lambda env: "+".join(env) or "unset",
)
def test_without_consent_or_with_a_kill_switch_nothing_is_wired(machine, env):
    start(machine, env)
    assert not machine.settings.exists()


def test_settings_that_do_not_parse_are_reported_and_the_session_goes_on(machine):
    machine.write_settings('{"a": 1,}')
    assert "trailing comma" in start(machine, CONSENT)
    assert machine.settings.read_text() == '{"a": 1,}'
