"""Setup, uninstall and the marketplace route, as the real Claude Code sees them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from paced.install import launcher
from tests.harness import Step, bash, wait_until
from tests.install.machine import REPO, payload


def session(lab, prompt="hello"):
    """What a headless session reports: its rows, and the paced plugins that it loaded."""
    done = lab.run(["claude", "-p", prompt, "--output-format", "stream-json", "--verbose"])
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    start = next(row for row in rows if row.get("subtype") == "init")
    return done.stdout, [plugin["source"] for plugin in start["plugins"] if plugin["name"] == "paced"]


def doctor(lab):
    done = lab.run(["paced", "doctor", "--json"], check=False)
    return {check["name"]: check["state"] for check in done.json()["checks"]}


def install_from_marketplace(lab, *options):
    # A copy, because Claude Code runs a folder's plugin in place and may write into it.
    market = lab.root / "market"
    for name in (".claude-plugin", "clients/plugin"):
        shutil.copytree(REPO / name, market / name)
    documented = re.search("claude plugin marketplace add .*", (REPO / "docs/install.md").read_text())[0]
    lab.run(["sh", "-c", documented], cwd=market)
    lab.run(["claude", "plugin", "install", "paced@paced", *options])


@pytest.mark.parametrize("client", ["lab", "lab_before_mods"])
@pytest.mark.real
def test_the_first_session_after_setup_has_the_plugin_and_the_first_after_uninstall_has_not(request, client):
    lab = request.getfixturevalue(client)
    before = (lab.config_dir / "settings.json").read_bytes()
    lab.run([lab.bin / "paced", "setup", "--yes"], env={"PATH": "/nowhere"})
    assert session(lab)[1] == ["paced@skills-dir"]
    assert lab.daemon_pid()
    lab.run(["paced", "uninstall", "--yes"])
    assert session(lab)[1] == []
    assert lab.daemon_pid() is None
    assert (lab.config_dir / "settings.json").read_bytes() == before
    assert "paced" not in lab.run(["claude", "plugin", "list"]).stdout


def test_a_wrapped_status_line_shows_and_feeds_and_doctor_finds_no_fault(lab):
    lab.settings(statusLine={"type": "command", "command": "echo 'my own line'"})
    lab.run(["paced", "setup", "--yes"])
    terminal = lab.terminal()
    terminal.wait_for("my own line")
    terminal.type("hello")
    wait_until(lambda: set(doctor(lab).values()) == {"ok"}, "doctor to find every link sound")
    lab.run(["claude", "plugin", "disable", "paced@skills-dir"])
    assert doctor(lab)["plugin"] == "broken"


@pytest.mark.parametrize("client", ["lab", "lab_before_mods"])
@pytest.mark.real
def test_held_work_stays_held_through_a_refresh_and_goes_on_at_uninstall(request, client):
    lab = request.getfixturevalue(client)
    lab.run(["paced", "setup", "--yes"])
    mod = next((lab.config_dir / "skills/paced/hooks").glob("register.*"))
    mod.write_text(mod.read_text() + "// from an older version\n")
    lab.account.five_hour.used_pct = 95
    lab.run(["paced-client", "bridge"], stdin_text=payload(95, 1))
    work = lab.headless(lab.mock.script("work", [Step(tools=[bash("true")])] * 2))

    def is_held():
        return "held" in [each["state"] for each in lab.run(["paced", "status", "--json"]).json()["sessions"]]

    wait_until(is_held, "the hold")
    sent = len(lab.mock.find(script="work"))
    assert "Copy the plugin" in lab.run(["paced", "setup", "--yes"]).stdout
    assert is_held() and len(lab.mock.find(script="work")) == sent
    lab.run(["paced", "uninstall", "--yes"])
    assert work.wait() == 0
    assert lab.mock.find(script="work", step=2, status=200)


@pytest.mark.parametrize("client", ["lab", "lab_before_mods"])
@pytest.mark.real
def test_the_skill_asks_without_a_permission_prompt_from_a_path_with_a_space(request, client):
    lab = request.getfixturevalue(client)
    _, env = lab.add_account("o'my work")
    Path(env["CLAUDE_CONFIG_DIR"], "settings.json").write_text('{"permissions": {"defaultMode": "default"}}')
    lab.run(["paced", "setup", "--yes"], env=env)

    def follow_the_skill(asked):
        if asked.step == 0:
            command = json.loads('"' + re.search("unless it is medium: `(.*?)`", asked.text)[1] + '"')
            return Step(tools=[bash(command.replace("SIZE", "large"))])

    lab.run(["claude", "-p", f"/paced:pace {lab.mock.script('skill', follow_the_skill)}"], env=env)
    assert re.findall(r"task size +: (\w+)", lab.mock.find(script="skill", step=1)[0].text) == [
        "medium",
        "large",
    ]


def test_without_its_python_a_terminal_shows_the_users_line_and_one_notice(lab):
    lab.settings(statusLine={"type": "command", "command": "echo 'my own line'"})
    lab.run(["paced", "setup", "--yes"])
    for name in ("bin", "plugin/scripts"):
        script = lab.home / ".local/share/paced" / name / "paced-client"
        script.write_bytes(launcher.render(lab.root / "gone/python", []))
    lab.terminal().wait_for("paced cannot run")
    second = lab.terminal()
    second.type(lab.mock.script("work", [Step(tools=[bash("true")]), Step(text="work finished")]))
    for text in ("work finished", "my own line"):
        second.wait_for(text)
    assert not re.search("paced cannot run|hook (error|failed)", second.screen())


def test_the_marketplace_plugin_wires_the_feed_and_setup_adds_no_second_copy(lab):
    install_from_marketplace(lab, "--config", "enable_usage_feed=true")
    assert lab.headless("hello").wait() == 0  # which could tell nobody
    lab.terminal().wait_for("paced now reads usage")
    assert "bridge" in json.loads((lab.config_dir / "settings.json").read_text())["statusLine"]["command"]
    lab.run(["paced", "setup", "--yes"])
    assert not (lab.config_dir / "skills").exists()
    assert session(lab)[1] == ["paced@paced"]
    assert "broken" not in doctor(lab).values()


def test_the_marketplace_plugin_without_the_package_says_so_once_and_blocks_nothing(lab):
    install_from_marketplace(lab, "--config", "enable_usage_feed=true")
    for name in ("paced", "paced-client"):
        (lab.bin / name).unlink()
    work = lab.mock.script("work", [Step(tools=[bash("touch ran")])])
    assert "install.sh" in session(lab, work)[0]
    assert (lab.project / "ran").exists()
    assert "install.sh" not in session(lab)[0]
    assert "statusLine" not in json.loads((lab.config_dir / "settings.json").read_text())
