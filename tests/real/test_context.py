"""`paced context`, its skill, the live view and the checkpoint, on the real Claude Code."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.harness import Step, bash, wait_until
from tests.harness.prices import DEFAULT_MODEL, PRICES

PLUGIN = Path(__file__).parents[2] / "clients/plugin"
SLOW_SERVER = """
import json, sys, time
time.sleep(2.5)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        hello = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "instructions": "Look." * 99}
        hello["serverInfo"] = {"name": "slow", "version": "1"}
        tools = {"tools": [{"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}]}
        result = hello if request["method"] == "initialize" else tools
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def context(lab, *words, **options):
    return lab.run(["paced", "context", *words], **options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_skill(lab, name):
    write(
        lab.project / f".claude/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Mine.\n---\nGo.\n"
    )


def add_plugin(lab, **options):
    shutil.copytree(PLUGIN, lab.config_dir / "skills/paced")
    lab.settings(pluginConfigs={"paced@skills-dir": {"options": options}})


def without_exact_route(lab):
    script = (
        '#!/bin/sh\ncase "$*" in *--input-format*) echo unknown option >&2; exit 1;; esac\nexec claude "$@"\n'
    )
    write(lab.root / "old-claude", script)
    (lab.root / "old-claude").chmod(0o755)
    return "--binary", lab.root / "old-claude"


def first_request(lab):
    lab.run(["claude", "-p", "hello"])
    return lab.mock.requests[-1].body


@pytest.mark.timeout(400)
def test_an_audit_attributes_every_tool_and_sends_no_model_request(lab):
    add_skill(lab, "context")  # which would turn `/context` into a prompt
    write(
        lab.project / ".claude/agents/checker.md", "---\nname: checker\ndescription: Checks.\n---\nCheck.\n"
    )

    report = context(lab, "audit", "--json", timeout_s=360).json()

    assert lab.mock.requests == []
    assert list(lab.config_dir.rglob("*.jsonl")) == []
    assert report["version"] in lab.run(["claude", "--version"]).stdout
    assert (report["binary"], report["precision"]) == (str((lab.bin / "claude").resolve()), "exact")
    assert "context" in [skill["name"] for skill in report["skills"]]
    assert [agent["name"] for agent in report["agents"]] == ["checker"]
    assert (
        sum(row["tokens"] for row in report["categories"] if not row.get("deferred"))
        == report["total_tokens"]
    )
    tools = {tool["name"]: tool for tool in report["tools"]}
    assert (tools["Skill"]["effect"], tools["Skill"]["saves_tokens"]) == ("incomparable", None)
    assert tools["ToolSearch"]["effect"] == "costs_more" and tools["ToolSearch"]["saves_tokens"] < 0
    assert {lever["effect"] for lever in report["levers"]} == {"removes_weight"}

    # The mock counts four characters to a token, so a real request shows what is true.
    sent = {tool["name"]: tool for tool in first_request(lab)["tools"] if not tool.get("defer_loading")}
    assert {name for name, tool in tools.items() if not tool["deferred"]} == sent.keys()
    assert tools["Workflow"]["saves_tokens"] == pytest.approx(len(json.dumps(sent["Workflow"])) / 4, rel=0.02)


def test_a_fix_is_measured_and_ledgered_and_shrinks_the_next_request(lab):
    before = first_request(lab)

    terminal = lab.terminal("paced", "context", "fix", "deny:Workflow")
    assert '+ permissions: {"deny": ["Workflow"]}' in terminal.wait_for("Apply this change?")
    terminal.key("y", "Enter")

    assert terminal.wait() == 0
    assert len(lab.mock.requests) == 1
    [entry] = context(lab, "ledger", "--json").json()["entries"]
    assert entry["before"]["total_tokens"] - entry["after"]["total_tokens"] == entry["saves_tokens"]
    shrinkage = (len(json.dumps(before)) - len(json.dumps(first_request(lab)))) / 4
    assert entry["saves_tokens"] == pytest.approx(shrinkage, rel=0.02)


@pytest.mark.parametrize("lever", ["deny:Skill", "bundled-skills"])
def test_a_shorter_skill_listing_that_costs_more_is_not_applied(lab, lever):
    refused = context(lab, "fix", lever, "--yes", check=False)
    assert refused.returncode == 1 and "no saving" in refused.stderr
    assert not (lab.project / ".claude").exists()


def test_levers_reach_a_slow_server_a_memory_file_and_a_skill(lab):
    write(lab.project / "CLAUDE.md", "Be brief. " * 100)
    add_skill(lab, "ship")
    server = {"command": "python3", "args": ["-c", SLOW_SERVER]}
    write(lab.project / ".mcp.json", json.dumps({"mcpServers": {"slow": server}}))

    made = context(lab, "fix", "mcp:slow", "memory:CLAUDE.md", "skill:ship", "--yes", "--json").json()

    def loaded(snapshot):
        return {item["name"] for key in ("mcp_tools", "memory_files", "skills") for item in snapshot[key]}

    assert loaded(made["before"]) - loaded(made["after"]) == {
        "mcp__slow__look",
        f"{lab.project}/CLAUDE.md",
        "ship",
    }
    assert made["applied"] and made["saves_tokens"] is None


@pytest.mark.slow
def test_the_audit_shows_progress_and_a_chart_on_an_older_client(lab_before_mods):
    terminal = lab_before_mods.terminal("paced", "context", "audit", "--tool", "Workflow", rows=70)
    terminal.wait_for(re.compile(r"Measuring .* \d/3"))
    terminal.wait_for(re.compile(r"Workflow +[\d,]+ +█+"))
    assert terminal.wait() == 0
    assert lab_before_mods.mock.requests == []


def test_rounded_figures_stand_in_for_exact_ones_and_say_so(lab):
    shown = context(lab, "measure", "Workflow", *without_exact_route(lab)).stdout
    assert "Rounded figures from /context" in shown
    assert re.search(r"saves ~[\d,]+00 tokens", shown)
    assert lab.mock.requests == []


def test_a_skill_that_hides_the_rounded_route_is_not_sent_to_the_model(lab):
    add_skill(lab, "context")
    failed = context(lab, "audit", *without_exact_route(lab), check=False)
    assert failed.returncode == 1 and "named `context`" in failed.stderr
    assert lab.mock.requests == []


def test_signed_out_guesses_are_not_passed_off_as_figures(lab):
    failed = context(lab, "audit", env={"CLAUDE_CODE_OAUTH_TOKEN": None}, check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "signed in" in failed.stderr


@pytest.mark.slow
def test_probes_never_reach_the_daemon_and_a_saving_is_priced_from_what_it_learned(lab):
    add_plugin(lab)
    lab.settings(env={"PACED_OFF": "0"})  # which overrides a process's own environment
    assert context(lab, "measure", "Workflow", "--json").json()["estimate"] is None
    assert lab.daemon_pid() is None
    lab.mock.default_step = step = Step(cache_read_tokens=100_000, cache_write_tokens=0)
    lab.run(["claude", "-p", lab.mock.script("work", [replace(step, tools=[bash()])] * 3)])
    assert lab.daemon_pid(), "any other session starts the daemon"
    lab.run(["paced", "hold"])

    tried = context(lab, "measure", "Workflow", "--json").json()

    rates = lab.run(["paced", "status", "--json"]).json()["rates"]
    uncached, _, _, cached = PRICES[DEFAULT_MODEL]
    assert rates["usd_per_token"] == pytest.approx(uncached / 1e6)
    saved_usd = tried["saves_tokens"] * cached / 1e6
    assert tried["estimate"]["window_pct"] == pytest.approx(100 * saved_usd / rates["request_usd"], rel=0.01)


@pytest.mark.slow
def test_the_skill_measures_from_inside_a_session_and_costs_nothing_until_used(lab):
    add_plugin(lab)
    # Claude Code keeps an inherited token from Bash. This one stands for a stored login.
    lab.settings(permissions={}, env={"CLAUDE_CODE_OAUTH_TOKEN": lab.env["CLAUDE_CODE_OAUTH_TOKEN"]})
    prompt = lab.mock.script("trim", [Step(tools=[bash("paced context measure deny:Workflow")])])

    lab.run(["claude", "-p", f"/paced:context-audit {prompt}"])

    assert re.search(r"saves [\d,]+ tokens a request", lab.mock.find(script="trim", step=1)[0].text)
    assert "context-audit" not in json.dumps(first_request(lab))


def test_the_pane_and_the_band_follow_the_fill_and_leave_no_trace(lab):
    add_plugin(lab)
    session = lab.terminal(columns=80, rows=24)  # the pane has room for four categories

    def reply(tokens):
        step = Step(input_tokens=tokens, cache_read_tokens=0, cache_write_tokens=0)
        session.type(lab.mock.script(f"fill{tokens}", [step]))
        return session.wait_for(re.compile(rf"Context {tokens // 1000}k of .*, compacts at \d+k"))

    session.type("/paced context")
    session.wait_for("waiting for a response")
    assert re.search(r"Messages +[\d.]+k +[\d.]+%.*\n.*System tools +[\d.]+k", reply(40_000))

    session.type("/paced context band")
    wait_until(lambda: "│ Context" not in session.screen())
    assert re.search(r"█ Messages [\d.]+k  █ System tools", reply(90_000))
    assert "/paced" not in lab.mock.find(script="fill90000")[0].text
    assert lab.mock.token_counts == []

    session.type("/compact")
    session.wait_for("waiting for a response")
    session.type("/paced context off")
    wait_until(lambda: "waiting for a response" not in session.screen())
    [transcript] = lab.config_dir.glob("projects/*/*.jsonl")
    assert "<command-name>/paced" not in transcript.read_text()


def test_the_view_is_not_mistaken_for_a_prompt_under_p(lab):
    add_plugin(lab)
    assert "no screen" in lab.run(["claude", "-p", "/paced context"], check=False).stdout
    assert lab.mock.requests == []


@pytest.mark.parametrize("is_on", [False, True])
def test_the_checkpoint_stops_a_write_to_real_settings_only_when_on(lab, is_on):
    add_plugin(lab, **({"settings_checkpoint": True} if is_on else {}))
    real, fixture = lab.project / ".claude/settings.json", lab.project / "fixture/.claude/settings.json"
    steps = [Step(tools=[("Write", {"file_path": str(path), "content": "{}"})]) for path in (real, fixture)]

    argv = ["claude", "-p", lab.mock.script("edit", steps), "--permission-mode", "bypassPermissions"]
    lab.run(argv, env={"IS_SANDBOX": "1"})  # without which root may not bypass permissions

    assert (real.exists(), fixture.exists()) == (not is_on, True)


def test_the_mods_own_tests_pass(lab):
    add_plugin(lab)
    done = lab.run(["claude", "plugin", "test", lab.config_dir / "skills/paced"])
    assert "hooks/context.test.tsx" in done.stdout + done.stderr
