"""What `paced run` starts, and what it refuses to."""

import json
import stat
from pathlib import Path

import pytest

from paced.claude.arguments import Arguments
from tests.run_command.conftest import started


def run(machine, *words, **options):
    return machine.run(["paced", "run", *words], check=False, **options)


def test_arguments_arrive_untouched_and_terms_are_not_in_the_environment(machine):
    words = ["-p", "$(id) 'é' --budget", "", "--model", "haiku", "--", "--settings", "--bare"]
    found = started(run(machine, "--reserve", "20%", "--", "claude", *words, env={"PACED_BUDGET": "3$"}))
    assert found["argv"][4:] == words
    terms = found["settings"]["env"]
    assert (terms["PACED_BUDGET"], terms["PACED_RESERVE"], terms.get("PACED_PRIORITY")) == ("3$", "20%", None)
    assert not [name for name in found["env"] if name.startswith("PACED_")]


def test_inline_settings_are_added_to_and_a_status_line_is_wrapped_once(machine):
    machine.settings(statusLine={"type": "command", "command": "echo 'mine'", "refreshInterval": 5})
    theirs = {"type": "command", "command": "true"}
    own = {
        "model": "haiku",
        "env": {"A": "1", "PACED_PRIORITY": "idle"},
        "hooks": {"Stop": [{"hooks": [theirs]}]},
    }
    found = started(
        run(
            machine,
            "--at-reserve",
            "stop",
            "--priority",
            "background",
            "claude",
            f"--settings={json.dumps(own)}",
        )
    )["settings"]
    assert (found["model"], found["env"]["A"], found["env"]["PACED_PRIORITY"]) == ("haiku", "1", "background")
    assert found["hooks"]["Stop"][0]["hooks"] == [theirs]
    assert found["statusLine"]["refreshInterval"] == 5
    assert machine.run(["sh", "-c", found["statusLine"]["command"]], stdin_text="{}").stdout == "mine\n"

    machine.settings(statusLine=found["statusLine"])
    assert "statusLine" not in started(run(machine, "claude"))["settings"]


def test_a_settings_file_stays_off_the_command_line_and_its_paths_keep_their_meaning(machine):
    rules = ["Read(/a)", "Read(//b)", "Read(./c)", "Bash(/bin/ls)"]
    own = {
        "env": {"KEY": "hush"},
        "permissions": {"deny": rules},
        "sandbox": {"filesystem": {"denyRead": ["./d"]}},
    }
    (machine.home / "own.json").write_text(json.dumps(own))
    argv = started(run(machine, "claude", "--bg", "--settings", machine.home / "own.json"))["argv"]
    assert "hush" not in " ".join(argv)
    assert stat.S_IMODE(Path(argv[1]).stat().st_mode) == 0o600
    copy = json.loads(Path(argv[1]).read_text())
    assert copy["permissions"]["deny"] == [f"Read(/{machine.home}/a)", *rules[1:]]
    assert copy["sandbox"]["filesystem"]["denyRead"] == [f"{machine.home}/d"]


def test_a_subcommand_that_starts_no_session_is_left_as_it_is(machine):
    assert started(run(machine, "claude", "stop", "1234"))["argv"] == ["stop", "1234"]


def test_a_wrapper_scripts_claude_gets_the_terms_and_cannot_shed_the_budget(machine):
    done = run(machine, "--budget", "$3", "--", "sh", "-c", "claude --bg hi && claude --bare -p hi")
    found = started(done)
    assert found["settings"]["env"]["PACED_BUDGET"] == "$3"
    assert not {"PACED_BUDGET", "CLAUDE_CODE_PLUGIN_DIRS"} & found["env"].keys()
    assert found["env"]["PATH"] == machine.env["PATH"]
    assert (done.returncode, len(done.stdout.splitlines())) == (75, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--budget 10% claude", "does not say which window. Write $3"),
        ("--reserve 140 claude", "not a percentage from 0 to 99"),
        ("--max-wait soon claude", "not a length of time"),
        ("--pool nightly claude", "no pool named 'nightly'"),
        ("--pause-prompt x --at-reserve stop claude", "not both"),
        ("--priority foreground --at-reserve ask claude", "Foreground work may spend the reserve"),
        ("--detach claude", "needs `claude -p`"),
        ("--resume-at-reset 1234 claude words", "use --handoff for text"),
        ("claude --settings missing.json", "missing.json, which does not exist"),
        ("claude --settings {oops", "not valid JSON"),
        ("--budget $3", "Name the command"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_launched(machine, words, message):
    done = run(machine, *words.split())
    assert (done.returncode, done.stdout) == (64, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("words", "env", "settings", "cause"),
    [
        ([], {"PACED_OFF": "1"}, {}, "PACED_OFF"),
        ([], {"CLAUDE_CODE_SIMPLE": "1"}, {}, "CLAUDE_CODE_SIMPLE"),
        (["--bare"], {}, {}, "--bare"),
        (["-p", "hi", "--safe-mode"], {}, {}, "--safe-mode"),
        ([], {}, {"disableAllHooks": True}, "disableAllHooks in"),
        ([], {}, {"enabledPlugins": {"paced@inline": False}}, "paced@inline disabled in"),
        ([], {}, {"env": {"PACED_OFF": "true"}}, "PACED_OFF set in"),
        (["--settings", '{"disableAllHooks": true}'], {}, {}, "disableAllHooks in --settings"),
    ],
)
def test_a_budget_that_cannot_be_enforced_refuses_the_task(machine, words, env, settings, cause):
    machine.settings(**settings)
    done = run(machine, "--budget", "$3", "claude", *words, env=env)
    assert (done.returncode, done.stdout) == (75, "")
    assert done.stderr.startswith(f"[paced] Stopped: the budget cannot be enforced with {cause}")


def test_without_a_budget_a_command_that_paced_cannot_reach_runs_and_is_called_unpaced(machine):
    done = run(machine, "claude", "--bare")
    assert (done.returncode, started(done)["argv"][-1]) == (0, "--bare")
    assert "not paced" in done.stderr


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("-p task --model haiku", "-p --model haiku"),
        ("--verbose task -r old --fork-session", "--verbose"),
        ("-cp task", "-p"),
        ("task --add-dir a b --effort=low", "--add-dir a b --effort=low"),
        ("--append-system-prompt -terse -w name -- -task", "--append-system-prompt -terse"),
    ],
)
def test_a_resume_keeps_the_options_and_drops_the_task(words, kept):
    assert Arguments.read(words.split()).resuming("ID", "go") == [*kept.split(), "--resume", "ID", "go"]
