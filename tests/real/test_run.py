"""`paced run`, on the real client. Unless a test says otherwise, `paced setup` has not been run."""

import json
import re
import time
import uuid

import pytest

from tests.harness import Step, agent, bash, is_running, wait_until
from tests.harness.folders import contents
from tests.harness.lab import TOKEN
from tests.real.scenes import fleet, kill_daemon, sessions_in, set_up, status, wait_for_holds, work

DEAR = {"output_tokens": 4000}  # about four cents a request
STOPPED = 75


def run(lab, options, *claude, **more):
    return lab.start(["paced", "run", *options, "--", "claude", *claude], **more)


def in_terminal(lab, options, *claude, **more):
    return lab.terminal("paced", "run", *options, "--", "claude", *claude, **more)


def spent_usd(lab):
    return sum(each.cost_usd for each in lab.mock.requests)


def into_the_reserve(lab, name="work", steps=3, used_pct=92):
    """A prompt whose first reply brings a reading past the line."""

    def step(request):
        if request.step == 0:
            lab.account.five_hour.used_pct = used_pct
        return Step(tools=[bash("true")]) if request.step < steps else Step(text=f"{name} finished")

    return lab.mock.script(name, step)


def choose(terminal, option):
    """Claude Code ignores Enter in a dialog that has only just appeared."""

    def is_taken():
        terminal.key("Enter")
        time.sleep(0.5)
        return option not in terminal.screen()

    terminal.wait_for(f"❯ {option}")
    wait_until(is_taken, "the answer to be taken")


def job_in(lab, state, timeout_s=60):
    return wait_until(
        lambda: [each for each in status(lab)["jobs"] if each["state"] == state], f"a {state} job", timeout_s
    )[0]


def test_five_subagents_land_under_a_budget_that_claude_codes_own_cap_overshoots(lab):
    prompt = fleet(lab, 5, 50, delay_s=0.2, **DEAR)
    governed = run(lab, ["--budget", "$1"], "-p", prompt)
    assert governed.wait() == STOPPED
    ours_usd = spent_usd(lab)
    assert len({each.agent_id for each in lab.mock.find(script="work")}) == 5
    assert f"claude --resume {lab.mock.requests[0].session_id}" in governed.stderr

    lab.headless(prompt, "--max-budget-usd", "1").wait()
    theirs_usd = spent_usd(lab) - ours_usd
    print(f"of $1: paced run spent ${ours_usd:.3f}, --max-budget-usd ${theirs_usd:.3f}")
    assert 0.75 <= ours_usd <= 1.0 < theirs_usd


@pytest.mark.slow
def test_three_sessions_stay_within_one_pool_and_exit_75_with_the_daemon_dead(lab):
    prompt = work(lab, 50, delay_s=0.3, **DEAR)
    runs = [run(lab, ["--pool", "nightly", "--budget", "$1"], "-p", prompt) for _ in range(3)]
    wait_until(lambda: len({each.session_id for each in lab.mock.requests}) == 3, "all three to start")
    kill_daemon(lab)
    assert [each.wait(90) for each in runs] == [STOPPED] * 3
    print(f"of $1: the pool spent ${spent_usd(lab):.3f}")
    assert 0.75 <= spent_usd(lab) <= 1.0
    assert lab.daemon_pid() is None


@pytest.mark.slow
def test_the_users_own_hooks_settings_plugin_and_status_line_keep_working(lab):
    def hook(name):
        return {
            "SessionStart": [{"hooks": [{"type": "command", "command": f"echo {name} >> {lab.root}/ran"}]}]
        }

    files = {
        ".claude/settings.json": {
            "hooks": hook("project"),
            "statusLine": {"type": "command", "command": "echo no"},
        },
        ".claude/settings.local.json": {"statusLine": {"type": "command", "command": "echo local-line"}},
        "conf/own.json": {"hooks": hook("flag"), "permissions": {"deny": ["Read(/secret.txt)"]}},
        "theirs/.claude-plugin/plugin.json": {"name": "theirs"},
        "theirs/hooks/hooks.json": {"hooks": hook("plugin")},
        "conf/secret.txt": "hush-hush",
    }
    for name, content in files.items():
        (lab.project / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.project / name).write_text(json.dumps(content))
    lab.settings(hooks=hook("user"))
    watched = [lab.config_dir / "settings.json", *(lab.project / name for name in files)]
    before = [path.read_bytes() for path in watched]

    terminal = in_terminal(
        lab, ["--budget", "$0.20"], "--settings", "conf/own.json", "--plugin-dir", "theirs"
    ).ready()
    terminal.wait_for("local-line")
    read = Step(tools=[("Read", {"file_path": str(lab.project / "conf/secret.txt")})], **DEAR)
    terminal.type(lab.mock.script("work", [read] * 20))
    terminal.wait_for("[paced] Stopped")
    assert "hush-hush" not in lab.mock.requests[-1].text
    terminal.type("/paced budget off")
    terminal.wait_for("No budget is set")
    terminal.type(work(lab, 0, "rest"))
    terminal.wait_for("rest finished")
    terminal.type("/exit")
    assert terminal.wait() == 0  # the stop was lifted
    assert sorted((lab.root / "ran").read_text().split()) == ["flag", "plugin", "project", "user"]
    assert [path.read_bytes() for path in watched] == before
    assert not list(lab.paced_home.glob("run/settings-*"))


def test_after_setup_a_wrapper_scripts_sessions_load_one_plugin_and_share_one_budget(lab):
    set_up(lab)
    stream = "--output-format stream-json --verbose --include-hook-events"
    script = f"claude -p {work(lab, 2, 'first', **DEAR)} {stream} && {lab.bin}/claude -p {work(lab, 50, **DEAR)} {stream}"
    wrapper = lab.start(["paced", "run", "--budget", "$0.40", "--", "sh", "-c", script])
    assert wrapper.wait() == STOPPED
    assert lab.mock.find(script="work")
    assert spent_usd(lab) <= 0.4
    rows = [json.loads(line) for line in wrapper.stdout.splitlines()]
    loaded = [each["name"] for row in rows if row.get("subtype") == "init" for each in row["plugins"]]
    started = [row["hook_name"] for row in rows if row.get("subtype") == "hook_started"]
    assert loaded.count("paced") == started.count("SessionStart:startup") == 2


def test_ask_in_the_session_goes_on_after_a_yes_and_stops_by_default(lab):
    yes, no = (in_terminal(lab, ["--at-reserve", "ask"]).ready() for _ in range(2))
    yes.type(into_the_reserve(lab))
    yes.wait_for("Spend the reserve until")
    assert len(lab.mock.find(script="work")) == 1
    yes.key("Down")
    choose(yes, "2. Spend the reserve")
    yes.wait_for("work finished")
    yes.type(work(lab, 1, "later"))
    yes.wait_for("later finished")  # the consent lasts

    no.type(work(lab, 1, "refused"))
    choose(no, "1. Stop here")
    assert no.wait() == STOPPED
    assert not lab.mock.find(script="refused")
    (stopped,) = sessions_in(lab, "stopped")
    assert f"To resume: claude --resume {stopped['id']}" in no.screen()
    yes.type("/exit")
    assert yes.wait() == 0


def test_ask_on_the_terminal_for_a_headless_run_and_before_a_launch(lab):
    ask = ["--at-reserve", "ask"]
    declined = in_terminal(lab, ask, "-p", into_the_reserve(lab, "declined"))
    declined.wait_for("Stop here")
    declined.key("Enter")
    assert declined.wait() == STOPPED
    assert len(lab.mock.find(script="declined")) == 1
    assert "max_wait_s" not in declined.screen()

    dumb = in_terminal(lab, ask, "-p", work(lab, 2), env={"TERM": "dumb"})
    assert "(92% used)" in dumb.wait_for("[y/N]")
    dumb.type("yes")
    assert dumb.wait() == 0
    assert dumb.screen().count("Spend the reserve") == 1

    unattended = run(lab, ask, "-p", work(lab, 0, "unattended"))
    (held,) = wait_for_holds(lab)
    lab.run(["paced", "release", held["id"]])
    assert unattended.wait() == 0


def test_without_the_mod_ask_stops_asks_on_the_terminal_and_resumes(lab_before_mods):
    lab = lab_before_mods
    lab.account.five_hour.used_pct = 92
    prompt = lab.mock.script("work", [Step(tools=[bash("sleep 1")])] * 20)
    terminal = in_terminal(lab, ["--at-reserve", "ask"], "--model", "haiku", prompt)
    terminal.wait_for("Stop here")
    sent = len(lab.mock.requests)
    terminal.key("y")
    wait_until(lambda: len(lab.mock.requests) > sent + 2, "the work to go on past two tool calls")
    last = lab.mock.find(script="work")[-1]
    assert (last.session_id, last.model) == (
        lab.mock.find(script="work")[0].session_id,
        lab.mock.find(script="work")[0].model,
    )
    assert last.text.count(prompt) == last.text.count("Carry on with the task") == 1


def stop_beside_a_running_tool(lab):
    """A prompt: one agent meets the reserve while another's command is half done."""
    begun, done = lab.root / "begun", lab.root / "done"
    slow = lab.mock.script("slow", [Step(tools=[bash(f"touch {begun}; sleep 5; touch {done}")])] * 2)

    def quick(request):
        if begun.exists():
            lab.account.five_hour.used_pct = 92
        return Step(tools=[bash("sleep 0.3")])

    return lab.mock.script("boss", [Step(tools=[agent(slow), agent(lab.mock.script("quick", quick))])]), done


def test_stop_lets_a_running_tool_finish_in_a_headless_run(lab):
    prompt, done = stop_beside_a_running_tool(lab)
    assert run(lab, ["--at-reserve", "stop"], "-p", prompt).wait() == STOPPED
    assert done.exists()


def test_stop_lets_a_running_tool_finish_in_a_terminal(lab):
    prompt, done = stop_beside_a_running_tool(lab)
    assert in_terminal(lab, ["--at-reserve", "stop"], prompt).wait() == STOPPED
    assert done.exists()


@pytest.mark.slow
def test_stop_lets_a_running_tool_finish_without_the_mod(lab_before_mods):
    lab = lab_before_mods
    lab.settings(statusLine={"type": "command", "command": "true", "refreshInterval": 1})
    prompt, done = stop_beside_a_running_tool(lab)
    assert in_terminal(lab, ["--at-reserve", "stop"], prompt).wait() == STOPPED
    assert done.exists()


def test_background_and_dispatched_sessions_get_the_terms_and_no_other_does(lab):
    set_up(lab)
    view = in_terminal(lab, ["--at-reserve", "stop"], "agents")
    view.wait_for("describe a task")
    view.type(into_the_reserve(lab, "dispatched"))
    wait_until(lambda: sessions_in(lab, "stopped"), "the dispatched session to stop")
    assert run(lab, ["--at-reserve", "stop"], "--bg", work(lab, 1, "background")).wait() in (0, STOPPED)
    lab.run(["claude", "--bg", work(lab, 1, "plain")])
    (plain,) = wait_for_holds(lab)
    assert plain["run"] is None

    stopped = wait_until(lambda: (found := sessions_in(lab, "stopped"))[1:] and found, "both to stop")
    wait_until(lambda: not any(is_running(each["pid"]) for each in stopped), "both to end")
    listed = {
        each["sessionId"]: each["state"] for each in lab.run(["claude", "agents", "--json", "--all"]).json()
    }
    assert [listed[each["id"]] for each in stopped] == ["stopped"] * 2
    doctor = lab.run(["paced", "doctor"], check=False).stdout
    assert all(f"claude --resume {each['id']}" in doctor for each in stopped)


def test_the_pause_prompt_reaches_each_agent_exactly_once(lab):
    lab.account.five_hour.used_pct, lab.account.five_hour.burn_pct = 86, 0.35
    boss = lab.mock.script(
        "boss",
        [Step(tools=[agent(work(lab, 6))] * 4), Step(tools=[bash("sleep 4")]), Step(tools=[bash("true")])],
    )
    assert run(lab, ["--pause-prompt", "Commit $HOME, then stop."], "-p", boss).wait() == 0
    last = {each.agent_id: each for each in lab.mock.requests if each.script}
    assert [each.text.count("Commit $HOME, then stop.") for each in last.values()] == [1] * 5
    assert re.search(r"5-hour window is at \d+%, resets", last[None].text)


@pytest.mark.slow
def test_a_detached_run_outlives_its_terminal_waits_out_one_reset_and_no_more(lab):
    window = lab.account.five_hour

    def step(request):
        if request.step == 0:
            window.used_pct = 92
            window.reset_in(8)
        if request.step == 3:
            window.used_pct = 92
        return Step(tools=[bash("true")])

    prompt = lab.mock.script("private", step)
    shell = lab.terminal("sh", "-c", f"paced run --detach --max-resumes 1 -- claude -p {prompt}; sleep 60")
    shell.wait_for("paced run --cancel")
    shell.hang_up()
    waiting = job_in(lab, "held")
    assert f"Job {waiting['id']}: goes on after" in lab.run(["paced", "status"]).stdout
    job = job_in(lab, "needs_you")
    assert (job["resumes"], job["exit_code"]) == (1, STOPPED)
    assert [each.at >= waiting["due_at"] for each in lab.mock.find(script="private")] == [
        False,
        True,
        True,
        True,
    ]
    assert not [
        path
        for path, data in contents(lab.paced_home).items()
        if b"private" in data and "plugin" not in path.parts
    ]


@pytest.mark.slow
def test_at_the_reset_a_session_that_went_on_is_left_alone_and_the_other_is_resumed_once(lab):
    folder = lab.project / "its own folder"
    folder.mkdir()
    notes = lab.root / "handoff.md"
    notes.write_text(lab.mock.script("rest", [Step(tools=[bash("touch here")]), Step(text="rest finished")]))
    terms = ["--at-reserve", "stop", "--pool", "nightly", "--budget", "$5", "--reserve", "20"]
    window, ids = lab.account.five_hour, {name: str(uuid.uuid4()) for name in "ab"}
    window.used_pct, resets_at = 92, window.reset_in(20)
    stopped = {
        name: run(lab, terms, "-p", work(lab, 3, name), "--session-id", ids[name], cwd=folder)
        for name in "ab"
    }
    for name, zone in zip("ab", ("Asia/Tokyo", "America/Los_Angeles"), strict=True):
        assert stopped[name].wait() == STOPPED
        arm = [
            "paced",
            "run",
            "--resume-at-reset",
            ids[name][:8],
            "--handoff",
            notes,
            "--grace",
            "8",
            "--json",
        ]
        assert lab.run(arm, env={"TZ": zone}).json()["due_at"] == resets_at
    assert "is there already" in lab.run(arm, check=False).stderr

    wait_until(lambda: time.time() > resets_at, "the reset")
    assert lab.headless("by hand", "--resume", ids["a"], cwd=folder).wait() == 0  # paced hears nothing of it
    kill_daemon(lab)
    assert job_in(lab, "cancelled")["session"] == ids["a"]
    job = job_in(lab, "done")
    resumed = lab.mock.find(script="rest")
    assert [(each.session_id, each.step) for each in resumed] == [(ids["b"], 0), (ids["b"], 1)]
    assert resumed[0].at >= resets_at + 8
    assert (folder / "here").exists()
    (session,) = [each for each in status(lab)["sessions"] if each["run"] == job["id"]]
    assert (session["budget"]["pool"], session["reserve_pct"]) == ("nightly", 20)
    assert "rest finished" in (lab.paced_home / "jobs" / f"{job['id']}.log").read_text()
    assert lab.daemon_pid() is not None  # restarted, with both jobs on disk
    wait_until(lambda: not is_running(job["pid"]), "the job to end")


@pytest.mark.slow
def test_a_terminal_at_the_limit_is_resumed_with_nothing_typed_into_its_menu(lab):
    lab.settings(autoContinueAtUsageLimit=False)
    terminal = in_terminal(lab, ["--priority", "foreground"]).ready()
    lab.account.five_hour.used_pct = 100
    lab.account.five_hour.reset_in(8)
    terminal.type(work(lab, 2))
    terminal.wait_for("❯ 1. Stop and wait")
    (stopped,) = wait_until(lambda: sessions_in(lab, "stopped"), "the stop to be recorded")
    lab.run(["paced", "run", "--resume-at-reset", stopped["id"], "--grace", "1"])
    job_in(lab, "done")
    served = lab.mock.find(script="work", status=200)
    assert served
    assert all(each.text.count("Carry on with the task") == 1 for each in served)
    assert "❯ 1. Stop and wait" in terminal.screen()


def test_a_detached_run_that_stops_at_the_reserve_is_resumed_with_its_options_and_budget(lab):
    def step(request):
        if len(lab.mock.requests) == 0:
            lab.account.five_hour.used_pct = 92
            lab.account.five_hour.reset_in(5)
        return Step(tools=[bash("true")], **DEAR)

    options = ["--detach", "--at-reserve", "stop", "--grace", "0", "--budget", "$0.30"]
    assert run(lab, options, "-p", lab.mock.script("work", step), "--model", "opus").wait() == 0
    assert job_in(lab, "needs_you")["resumes"] == 1
    first, *_, last = lab.mock.requests
    assert (last.session_id, last.model) == (first.session_id, first.model)
    assert "Carry on with the task" in last.text
    assert spent_usd(lab) <= 0.3


def test_a_run_inside_a_run_draws_on_the_outer_budget(lab):
    token = f"CLAUDE_CODE_OAUTH_TOKEN={TOKEN}"  # Claude Code keeps it from its tools
    inner = f"{token} paced run -- claude -p {work(lab, 50, **DEAR)}"
    outer = lab.mock.script("outer", [Step(tools=[bash(inner)], output_tokens=10_000)])
    assert run(lab, ["--budget", "$0.40"], "-p", outer).wait() == STOPPED
    assert lab.mock.find(script="work")
    assert spent_usd(lab) <= 0.4


def test_a_claude_code_without_mods_refuses_a_budget(lab_before_mods):
    refused = run(lab_before_mods, ["--budget", "$3"], "-p", "hello")
    assert refused.wait() == STOPPED
    assert "the budget cannot be enforced" in refused.stderr
    assert not lab_before_mods.mock.requests
