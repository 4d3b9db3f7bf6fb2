"""`paced-client policy`, `verdict`, `wait`, `acquire` and `release`, as people and scripts type them."""

import json
import os
import shlex

import pytest

from tests.processes.home import Home, five_hour_pct, stays_held

NOW = 1_800_000_000  # 15 January 2027, 08:00 UTC
POLICY_KEYS = {
    "mode", "most_restrictive", "task_size", "exploration", "max_subagents", "validation", "broad_refactor",
    "checkpoint", "continuation_plan", "usage_available", "plan", "plan_source", "policy_source", "source", "windows",
}  # fmt: skip


def window(pct, resets_in_s=7200):
    return {"used_percentage": pct, "resets_at": NOW + resets_in_s}


def from_file(home, command, content, **env):
    path = home.write(home.path / "usage.json", content)
    return home.run(f"paced-client {command} --state-file {path}", **{"PACED_NOW": str(NOW)} | env)


def test_policy_comes_from_the_daemon_else_the_file_else_the_task_alone(home):
    nothing = home.ask("paced-client policy")
    assert (nothing["source"], nothing["mode"], nothing["windows"]) == ("none", "moderate", {})
    assert not home.folder.exists(), "a question creates nothing"
    home.serve()
    home.bridge(75)
    live = home.ask("paced-client policy")
    home.stop()
    stored = home.ask("paced-client policy")
    assert [(each["source"], each["mode"], five_hour_pct(each)) for each in (live, stored)] == [
        ("daemon", "low", 75),
        ("file", "low", 75),
    ]
    assert live.keys() >= POLICY_KEYS and live.keys() == stored.keys() == nothing.keys()
    text = home.run("paced-client policy").stdout
    assert "75% used, 25% left" in text and "the daemon is not running" in text


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ("", {}, {"mode": "moderate", "task_size": "medium", "usage_available": True, "max_subagents": 2}),
        ("--task-size large", {}, {"mode": "low"}),
        ("--task-size Open_Ended", {}, {"task_size": "open-ended", "checkpoint": True}),
        ("", {"TASK_SIZE": "large"}, {"mode": "low"}),
        ("--task-size small", {"TASK_SIZE": "nonsense"}, {"task_size": "small"}),
        ("--context-remaining 5%", {}, {"mode": "critical", "most_restrictive": "context"}),
        ("", {"CONTEXT_REMAINING": "20"}, {"mode": "low"}),
        ("--context-remaining 0", {"CONTEXT_REMAINING": "90"}, {"mode": "critical"}),
        ("--max-age 0", {}, {"usage_available": False}),
        ("", {"MAX_AGE": "0"}, {"usage_available": False}),
        ("--wait-fresh", {}, {"usage_available": True}),
        ("--max-age 0", {"WAIT_FRESH": "0.1"}, {"usage_available": False}),
    ],
)
def test_policy_takes_each_flag_or_its_variable(shared, flags, env, expected):
    variables = {f"CLAUDE_PACE_{name}": value for name, value in env.items()}
    assert shared.ask(f"paced-client policy {flags}", **variables).items() >= expected.items()


def test_the_plan_comes_from_the_flag_the_variable_the_file_and_detection_in_that_order(served):
    def plan(flags="", **env):
        answer = served.ask(f"paced-client policy {flags}", **env)
        assert "someone" not in json.dumps(answer) and "default_claude" not in json.dumps(answer)
        return answer["plan"], answer["plan_source"]

    def account(tier):
        return {"oauthAccount": {"emailAddress": "someone@example.com", "organizationRateLimitTier": tier}}

    for unusable in ("{not json", account("default_claude_ai")):
        served.write(served.path / ".claude.json", unusable)
        assert plan() == ("unknown", "unavailable")
    served.write(served.path / ".claude.json", account("default_claude_max_5x"))
    served.write(served.path / "work/.claude.json", account("default_claude_max_20x"))
    assert plan() == plan("--detect-plan", CLAUDE_PACE_DETECT_PLAN="0") == ("max-5x", "auto-detected")
    assert plan(CLAUDE_CONFIG_DIR="~/work") == ("max-20x", "auto-detected")
    assert plan("--no-detect-plan") == plan(CLAUDE_PACE_DETECT_PLAN="0") == ("unknown", "unavailable")
    served.write(served.monitor, {"plan": "pro"})
    assert plan() == plan(CLAUDE_PACE_PLAN="gold") == ("pro", "state-file")
    assert plan(CLAUDE_PACE_PLAN="Max 20x") == ("max-20x", "environment")
    assert plan("--plan max-5x", CLAUDE_PACE_PLAN="pro") == ("max-5x", "cli")


@pytest.mark.parametrize(
    "content",
    [
        {"short_window": window(25), "weekly": window(40), "model_weekly": window(75), "available": True},
        {"five_hour": window(25), "seven_day": window(40), "model_weekly": {"remaining_percentage": 25}},
        {"rate_limits": {"five_hour": window(25), "seven_day": window(40), "a": window(75), "b": window(9)}},
    ],
)
def test_a_state_file_may_use_either_schema_and_any_alias(home, content):
    answer = from_file(home, "policy --json", content | {"updated_at": "2027-01-15T07:59:00Z"}).json()
    assert {name: (each["used_pct"], each["age_s"]) for name, each in answer["windows"].items()} == {
        "five_hour": (25, 60),
        "seven_day": (40, 60),
        "model_weekly": (75, 60),
    }
    assert (answer["mode"], answer["most_restrictive"], answer["source"]) == ("low", "model_weekly", "file")


def test_a_monitors_stale_or_impossible_value_is_ignored(home):
    content = {"updated_at": NOW - 1801, "short_window": window(95), "weekly": window(101)}
    answer = from_file(home, "policy --json", content).json()
    assert answer["windows"] == {} and "30m old, and is ignored as stale" in answer["source_note"]
    assert list(from_file(home, "policy --json --max-age 1802", content).json()["windows"]) == ["five_hour"]


def test_a_monitors_file_dated_in_the_future_still_goes_stale(home):
    path = home.write(home.monitor, {"updated_at": NOW + 9 * 3600, "short_window": window(5)})
    os.utime(path, (NOW, NOW))
    assert home.ask("paced-client policy", PACED_NOW=str(NOW + 60))["windows"]["five_hour"]["age_s"] == 60
    assert home.ask("paced-client policy", PACED_NOW=str(NOW + 1801))["windows"] == {}


@pytest.mark.parametrize("with_daemon", [True, False])
def test_a_monitors_file_that_cannot_be_read_is_named_once(home, with_daemon):
    home.write(home.monitor, "{")
    if with_daemon:
        home.serve()
    assert (
        f"{home.monitor} is not valid JSON"
        in home.run("paced doctor" if with_daemon else "paced status").stdout
    )
    for path in (home.monitor, home.path / "missing.json"):
        for question in ("policy", "verdict"):
            answer = home.ask(f"paced-client {question}", CLAUDE_PACE_STATE=str(path))
            assert answer["source_note"].count(str(path)) == 1


def test_a_state_file_with_no_usable_figure_says_why(home):
    answer = from_file(home, "policy --json", {"updated_at": NOW, "five_hour": window("25")}).json()
    assert answer["windows"] == {} and "used_percentage is a number" in answer["source_note"]


def test_a_state_file_outranks_the_daemon_and_may_be_a_pipe_or_paceds_own(served):
    served.feed(40)
    content = json.dumps({"five_hour": {"used_percentage": 80}})
    piped = (
        f"(sleep 0.5; echo {shlex.quote(content)}) | {served.launcher} policy --json --state-file /dev/stdin"
    )
    shell = served.spawn(["sh", "-c", piped])
    assert shell.wait() == 0 and five_hour_pct(shell.json()) == 80
    served.write(served.path / "other.json", content)
    assert five_hour_pct(served.ask("paced-client policy", CLAUDE_PACE_STATE="~/other.json")) == 80
    assert five_hour_pct(served.ask("paced-client policy")) == 40, "that was for one answer only"
    served.stop()
    with Home() as elsewhere:
        assert (
            five_hour_pct(elsewhere.ask(f"paced-client policy --state-file {served.folder}/state.json")) == 40
        )


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "is not valid JSON"), ("[]", "does not hold a JSON object")]
)
def test_an_unreadable_state_file_is_named_once_and_gives_no_data(home, content, cause):
    waited = from_file(home, "wait --timeout 0.6", content)
    assert waited.returncode == 3 and waited.stderr.count(f"usage.json {cause}") == 1


@pytest.mark.parametrize(
    ("pct", "word", "code"), [(20, "GO", 0), (86, "PACE", 1), (95, "STOP", 2), (None, "NO-DATA", 3)]
)
def test_the_verdict_is_one_line_and_an_exit_code(home, pct, word, code):
    verdict = from_file(home, "verdict", {"updated_at": NOW, "five_hour": window(pct)})
    assert verdict.returncode == code and verdict.stdout.startswith(f"{word} — ")
    assert verdict.stdout.count("\n") == 1


def test_a_clock_is_in_the_callers_zone_and_dated_when_it_is_not_today(home):
    content = {"updated_at": NOW, "five_hour": window(20)}
    assert "(now 17:00; 5h resets 19:00)" in from_file(home, "verdict", content, TZ="JST-9").stdout
    assert "(now 23:00; 5h resets 01-15 01:00)" in from_file(home, "verdict", content, TZ="AKST9").stdout


def test_the_daemons_own_zone_never_stands_in_for_the_callers(shared):
    for zone, offset_s in (("JST-9", 9 * 3600), ("PST8", -8 * 3600)):
        hour, minute = divmod((shared.resets_at + offset_s) % 86400 // 60, 60)
        assert (
            f"{hour:02}:{minute:02}"
            in shared.run("paced-client verdict", TZ=zone).stdout.split("5h resets")[1]
        )


@pytest.mark.parametrize(
    ("command", "env", "named"),
    [
        ("", {}, "COMMAND"),
        ("frobnicate", {}, "frobnicate"),
        ("verdict --loud", {}, "--loud"),
        ("bridge --loud", {}, "--loud"),
        ("policy --task-size huge", {}, "'huge'"),
        ("policy --context-remaining 140", {}, "0-100"),
        ("policy --plan gold", {}, "gold"),
        ("verdict --max-age nan", {}, "'nan'"),
        ("verdict", {"CLAUDE_PACE_MAX_AGE": "soon"}, "CLAUDE_PACE_MAX_AGE"),
        ("verdict --state-file x", {"PACED_NOW": "noon"}, "PACED_NOW"),
        ("acquire --agents 0", {}, "1 or more"),
        ("acquire --agents 1 --ttl 0", {}, "ttl"),
        ("release", {}, "required"),
    ],
)
def test_a_mistake_names_its_cause_and_exits_64_never_2(shared, command, env, named):
    mistaken = shared.run(f"paced-client {command}", **env)
    assert (mistaken.returncode, mistaken.stdout) == (64, "") and named in mistaken.stderr


def test_a_crash_exits_70_from_a_command_and_0_from_a_hook_and_leaves_a_trace(home):
    home.folder.mkdir(parents=True)
    bug = "from paced_client import api\napi.call = lambda *a, **k: int('A PROMPT'.lower())"
    codes = [
        home.run(f"paced-client {each}", "{}", before=bug).returncode
        for each in ("verdict", "hook", "bridge")
    ]
    assert codes == [70, 0, 0]
    assert home.run("paced-client bridge --wrap 'echo mine'", "{}", before=bug).stdout == "mine\n"
    trace = home.folder / "client-fault.txt"
    assert "ValueError" in trace.read_text() and "a prompt" not in trace.read_text()
    trace.unlink()


def test_wait_and_wait_fresh_end_when_a_good_reading_comes(served):
    unfed = served.run("paced-client wait --timeout 1")
    assert unfed.returncode == 3 and unfed.stderr.count("waiting for GO. The verdict is NO-DATA") == 1
    waiters = [served.begin(f"paced-client {each} --json") for each in ("wait", "policy --wait-fresh 60")]
    assert stays_held(waiters[0], 1) and waiters[1].returncode is None
    served.feed(10)
    assert [(each.wait(), five_hour_pct(each.json())) for each in waiters] == [(0, 10), (0, 10)]
    served.feed(95)
    assert served.run("paced-client wait --timeout 0.1").returncode == 2


def test_five_dispatchers_asking_together_fit_the_headroom(served):
    served.feed(70)  # 20 points to the reserve, at 2 an agent
    asking = [served.begin("paced-client acquire --agents 4 --json") for _ in range(5)]
    answers = [(each.wait(), each.json()) for each in asking]
    assert sorted((answer["granted"], code) for code, answer in answers) == [
        (0, 1),
        (0, 1),
        (2, 0),
        (4, 0),
        (4, 0),
    ]
    first, second = (answer["lease"] for _, answer in answers if answer["granted"] == 4)
    assert served.run(f"paced-client release {first}").stdout == "Released.\n"
    assert served.ask(f"paced-client release --lease {second}")["released"] is True
    assert served.ask(f"paced-client release {second}")["released"] is False
    assert served.run("paced-client release ''").returncode == 0, (
        "what a script holds when nothing was granted"
    )
    keyed = [served.ask("paced-client acquire --agents 5 --key nightly --ttl 60") for _ in range(2)]
    assert (
        keyed[0]["expires_at"]
        == keyed[1]["expires_at"]
        == pytest.approx(served.call("status")["now"] + 60, abs=30)
    )
    assert served.call("status")["accounts"][0]["leased_agents"] == 7


def test_paced_off_opens_every_gate_and_touches_nothing(home):
    home.write(home.monitor, {"five_hour": {"used_percentage": 99, "resets_at": home.resets_at}})
    home.env["PACED_OFF"] = "1"
    assert home.run("paced-client wait").returncode == 0
    assert home.ask("paced-client acquire --agents 6")["granted"] == 6
    for event in ("SessionStart", "PreToolUse"):
        payload = json.dumps({"session_id": "a", "hook_event_name": event})
        hook = home.run("paced-client hook", payload, PACED_PRIORITY="background")
        assert (hook.returncode, hook.stdout) == (0, "")
    assert home.bridge(99, flags="--wrap 'echo mine'").stdout == "mine\n"
    assert not home.folder.exists()
    assert home.run("paced-client verdict").returncode == 2, "a question still gets its true answer"
