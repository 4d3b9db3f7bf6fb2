"""The status-line command and the hook, as Claude Code runs them."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys

import pytest

from paced.install import launcher
from paced.store import state_file
from paced_client import codec, preload
from tests.harness.folders import contents
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.processes.home import BACKGROUND, five_hour_pct, goes_on, has_ended, hook_input, request

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "StopFailure",
    "SessionEnd",
    "Novel",
)
OURS = {
    "paced_client",
    *(f"paced_client.{name}" for name in ("main", "api", "wire", "codec", "paths", "stdio", "typing_time")),
}
ODD_VALUES = (
    "null", "true", '""', '"50"', "[]", "{}", "-1", "201", "1800000000", "1e999", "-1e999", "NaN", "Infinity",
    "9" * 400, '"\\ud83d"', '"\\u001b[2J\\u0000"', '"2027-13-45"', '"0001-01-01T00:00+23:59"', "[" * 50 + "]" * 50,
    json.dumps("é" * 5000),
)  # fmt: skip


def test_the_bridge_feeds_the_daemon_and_prints_one_line(served):
    line = served.bridge(42, COLUMNS="160").stdout
    assert "42%" in line and line.count("\n") == 1 and "\x1b" not in line
    assert five_hour_pct(served.call("status")) == 42
    assert "\x1b[" in served.bridge(42, NO_COLOR="").stdout


def test_each_flag_changes_the_line(shared):
    extras = {"session_name": "refactoring", "context_window": {"used_percentage": 37}}
    payload = json.dumps(shared.payload("styled", 40, **extras))

    def line(flags):
        return shared.run(f"paced-client bridge {flags}", payload, COLUMNS="200").stdout

    assert "refactoring" in line("--topic") and "refactoring" not in line("--no-topic")
    assert "37%" in line("--context") and "37%" not in line("--no-context")
    assert len(line("--tier minimal")) < len(line("--number")) < len(line("--bar"))
    for flags in ("--width 40 --no-wrap", "--margin 160 --two-lines never"):
        assert len(line(flags)) <= 41 and line(flags).count("\n") == 1
    assert "width is 5000; use" in line("--width 5000")


def test_the_demo_needs_no_input_and_stores_nothing(home):
    demo = home.run("paced-client bridge --demo --number")
    assert demo.returncode == 0 and demo.stdout.count("%") > 3 and not home.folder.exists()


def test_a_wrapped_line_gets_the_same_input_and_is_printed_unchanged(shared):
    payload = json.dumps(shared.payload("wrapped", 40, session_name="é" * 100_000), indent=1)
    assert shared.run("paced-client bridge --wrap cat", payload).stdout == payload
    odd = shared.run(r"""paced-client bridge --wrap 'printf "\033[31mone\n\ntwo  "; exit 3'""", payload)
    assert (odd.stdout, odd.returncode) == ("\x1b[31mone\n\ntwo  ", 3)
    assert shared.run("paced-client bridge --wrap 'exit 2'", payload).returncode == 1


def test_a_wrapped_line_that_prints_too_much_is_ended_and_still_shown(shared):
    endless = shared.bridge(40, flags="--wrap yes")
    assert (endless.returncode, endless.stdout[:4]) == (0, "y\ny\n")


def test_a_wrapped_line_gains_a_badge_only_when_there_is_something_to_say(served):
    served.call("hold", all=True)
    line = served.bridge(10, flags="--wrap 'echo mine'").stdout
    assert line.startswith("mine ") and "held" in line.lower() and line.count("\n") == 1
    served.write(served.config, "badge = false")
    assert served.bridge(10, flags="--wrap 'echo mine'").stdout == "mine\n"


@pytest.mark.parametrize(
    ("command", "more"),
    [
        ("bridge", ["bridge"]),
        ("bridge --wrap true", ["bridge", "wrap"]),
        ("hook", ["hook"]),
        *(
            (each, preload.OTHERWISE)
            for each in (
                "policy --task-size large --json",
                "verdict",
                "acquire --agents 1 --key k",
                "release k",
            )
        ),
    ],
)
def test_the_hot_path_imports_only_its_own_modules_and_two_c_ones(shared, command, more):
    def imported(*arguments):
        payload = json.dumps(shared.payload("hot", 40, hook_event_name="PreToolUse"))
        process = shared.spawn([sys.executable, "-IS", "-X", "importtime", *arguments], payload)
        assert process.wait() == 0
        return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}

    found = wait_until(
        lambda: "paced.fallback" not in (names := imported(shared.launcher, *command.split())) and names
    )
    expected = OURS | {f"paced_client.{name}" for name in more} | {"_json", "_socket"}
    assert {"_json", "_socket"} <= found - imported("-c", "pass") <= expected  # ours may come from the bundle


@pytest.mark.parametrize("command", ["bridge", "bridge --wrap cat", "hook"])
@pytest.mark.parametrize("given", ["whole", "cut short"])
def test_a_stdin_that_never_closes_is_not_waited_for(shared, command, given):
    payload = json.dumps(shared.payload("open", 40, hook_event_name="PreToolUse")).encode()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([shared.launcher, *command.split()], env=shared.env, **pipes) as client:
        client.stdin.write(payload if given == "whole" else payload[:20])
        client.stdin.flush()
        assert client.wait(DEADLINE_S) == 0
        assert bool(client.stdout.read()) is (command != "hook")


def test_cancelled_and_hanging_status_lines_leave_no_process_behind(served):
    hanging = "paced-client bridge --wrap 'sleep 300 & echo $! > pid-{}; echo partial; wait'"
    impatient = "from paced_client import wrap\nwrap.TIMEOUT_S = 2"
    runs = [
        served.begin(
            hanging.format(n), json.dumps(served.payload(f"s{n}", 40)), before="" if n % 2 else impatient
        )
        for n in range(10)
    ]
    for number, run in enumerate(runs):
        file = served.path / f"pid-{number}"
        wait_until(lambda: file.exists() and file.read_text())  # noqa: B023
        if number % 2:
            run.signal(signal.SIGTERM)
    assert [(run.wait(), run.stdout) for run in runs] == [(0, "partial\n"), (143, "")] * 5
    assert all(has_ended(int(file.read_text())) for file in served.path.glob("pid-*"))


def test_a_wrapped_line_that_leaves_a_refresh_running_shows_without_it_and_does_not_end_it(served):
    refresh = "until [ -e go ]; do sleep 0.1; done; echo late && touch refreshed"
    line = served.bridge(40, flags=shlex.join(["--wrap", f"printf mine; ({refresh}) &"]))
    assert (line.returncode, line.stdout) == (0, "mine")
    (served.path / "go").touch()
    wait_until((served.path / "refreshed").exists, "the refresh to finish", 10)


def test_a_tool_result_of_many_megabytes_is_ordinary(served):
    served.call("hold", all=True)
    huge = {"tool_input": {"content": "}" * (20 << 20)}, "tool_response": ["x"] * 500_000}
    hook = served.begin("paced-client hook", json.dumps(huge | json.loads(hook_input("writer"))))
    wait_until(lambda: served.session("writer").get("waiting"))
    served.call("release", all=True)
    assert goes_on(hook)


def test_a_hook_answers_each_event_in_that_events_own_form_and_never_allows(served):
    served.feed(88)
    outputs = {}
    for event in EVENTS:
        hook = served.run("paced-client hook --unknown-flag", hook_input(f"at-{event}", event))
        assert goes_on(hook) and "allow" not in hook.stdout
        outputs |= {event: hook.json()["hookSpecificOutput"]} if hook.stdout else {}
    assert {event: output["hookEventName"] for event, output in outputs.items()} == {
        "UserPromptSubmit": "UserPromptSubmit",
        "PreToolUse": "PreToolUse",
    }


def test_three_hundred_tool_calls_in_one_band_bring_one_message_for_each_agent(served):
    served.feed(86)
    for agent in (None, "sub"):
        call = request("hook", payload=json.loads(hook_input("busy", agent_id=agent)), env=served.env)
        replies = [reply for _ in range(2) for reply in served.exchange([call] * 150)[0]]
        (output,) = (each["result"]["output"] for each in replies if each["result"]["output"])
        assert "86%" in json.dumps(output)


def test_a_hook_whose_package_has_gone_blocks_nothing(home):

    home.launcher.write_bytes(launcher.render(sys.executable, [home.path / "removed"]))
    assert goes_on(home.run("paced-client hook", hook_input("a"), **BACKGROUND))
    assert home.bridge(10, flags="--wrap 'echo mine'").stdout == "mine\n"
    assert home.run("paced-client verdict").returncode == 69


def spoil(value, rng):
    """As JSON text, with a value here and there replaced by an odd one or left out."""
    if rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    if not isinstance(value, dict):
        return json.dumps(value)
    return (
        "{"
        + ",".join(f'"{key}":{spoil(each, rng)}' for key, each in value.items() if rng.random() < 0.9)
        + "}"
    )


@pytest.mark.parametrize("seed", range(2))
def test_bad_input_never_erases_a_good_reading(served, seed):
    rng = random.Random(seed)
    served.feed(40)
    fields = {
        "model": {"display_name": "Opus"}, "effort": {"level": "high"}, "workspace": {"project_dir": "/x"},
        "context_window": {"used_percentage": 5}, "session_name": "x", "cwd": "/x", "agent_id": "a", "prompt": "p",
    }  # fmt: skip
    for number in range(400):
        payload = served.payload(f"s{number % 3}", 40, hook_event_name=rng.choice(EVENTS), **fields)
        raw = spoil(payload, rng).encode()
        for method, depth in (("push", 3), ("hook", 1)):
            params = {"env": served.env, "payload": codec.slim(codec.loads(raw), depth) or {}}
            assert "result" in served.exchange(codec.dumps(request(method, **params)))[0], raw
    for junk in ("", "\0\0", "[1]", '{"rate_limits":', "[" * 100_000, '{"a":' * 100_000 + "}"):
        assert "40%" in served.run("paced-client bridge", junk).stdout
        assert goes_on(served.run("paced-client hook", junk))
    status = served.call("status")
    assert {name: each["used_pct"] for name, each in status["windows"].items()} == {
        "five_hour": 40,
        "seven_day": 20,
    }
    assert served.faults() == {} and served.stop() == 0
    assert state_file.load(str(served.folder / "state.json")).state.accounts


def test_no_prompt_title_folder_or_key_reaches_any_file_or_log(home):
    home.write(home.config, 'notify_command = "true PRIVATE"\n[folders]\n"/PRIVATE" = "foreground"')
    names = (
        "ANTHROPIC_API_KEY",
        "PACED_PAUSE_PROMPT",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_CONFIG_DIR",
    )
    env = dict.fromkeys(names, "/PRIVATE")
    words = dict.fromkeys(
        ("prompt", "cwd", "session_name", "transcript_path", "last_assistant_message"), "/PRIVATE"
    )
    words["tool_input"] = {"command": "PRIVATE"}

    def work_and_look():
        home.run("paced-client bridge", json.dumps(home.payload("a", 88, **words)), **env)
        for event in ("UserPromptSubmit", "PreToolUse", "StopFailure"):
            home.run("paced-client hook", hook_input("a", event, error="rate_limit", **words), **env)
        return look()

    def look():
        return b"".join(os.fsencode(path) + data for path, data in contents(home.folder).items())

    queued = work_and_look()
    home.serve()
    live = work_and_look()
    assert "PRIVATE" in home.session("a")["label"], "the daemon did hear it"
    home.stop()
    assert b"Prompt" in queued and b"five_hour" in live
    assert b"PRIVATE" not in queued + live + look() + home.daemon.stderr.encode()
