"""Tab, in a real bash, and the list of commands behind it."""

import shlex
import sys
import sysconfig

import pytest

from paced.cli import COMMANDS
from tests.harness.tools import need


def offered(home, line):
    words = line.split(" ")
    script = f"""
        eval "$(paced completion bash)"
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _paced_completion paced
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    bash = home.spawn([need("bash"), "-c", script], PATH=f"{sysconfig.get_path('scripts')}:/usr/bin:/bin")
    assert (bash.wait(), bash.stderr) == (0, "")
    return bash.stdout.split()


def test_tab_completes_commands_options_and_choices(home):
    assert offered(home, "paced ") == list(COMMANDS)
    assert offered(home, "paced release --sp") == ["--spend"]
    assert offered(home, "paced queue add --priority b") == ["background"]
    assert offered(home, "paced release ") == offered(home, "paced queue logs ") == []
    assert offered(home, "paced context fix git") == ["git-instructions"]
    assert not home.folder.exists()


@pytest.mark.parametrize("line", ["paced run -- ./x", "paced queue add -- ./x"])
def test_the_words_of_a_command_to_run_are_left_to_the_shells_paths(home, line):
    asked = {"_PACED_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    answer = home.spawn([f"{sysconfig.get_path('scripts')}/paced"], **asked)
    assert (answer.wait(), answer.stdout) == (0, "file,./x\n")


def test_tab_completes_sessions_pools_and_jobs_but_no_word_that_a_shell_would_read(served):
    for session in ("abc-1", "abd-2", "other"):
        served.feed(10, session)
    for pool in ("nightly", "n$(touch x)"):
        served.call("budget", spec="$3", pool=pool)
    served.run("paced queue pause")
    plain, odd = (
        served.run(f"paced queue add --json --name '{name}' -- true").json()["id"]
        for name in ("lint", "l; touch x")
    )
    assert sorted(offered(served, "paced hold ab")) == ["abc-1", "abd-2"]
    assert offered(served, "paced run --pool n") == ["nightly"]
    assert sorted(offered(served, "paced queue cancel ")) == sorted(["lint", plain, odd])
    served.stop()
    assert offered(served, "paced budget --session o") == ["other"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script_too(home, shell):
    assert f"_PACED_COMPLETE={shell}_complete" in home.run(f"paced completion {shell}").stdout


@pytest.mark.parametrize(
    ("shell", "current", "answer"),
    [
        ("zsh", "2", "plain\n--priority=background\n_\n"),
        ("fish", "--priority=b", "plain,--priority=background\n"),
    ],
)
def test_tab_keeps_an_option_that_is_joined_to_its_value(home, shell, current, answer):
    asked = {"COMP_WORDS": "paced run --priority=b", "COMP_CWORD": current}
    done = home.spawn(
        [f"{sysconfig.get_path('scripts')}/paced"], _PACED_COMPLETE=f"{shell}_complete", **asked
    )
    assert (done.wait(), done.stdout) == (0, answer)


def test_the_script_for_fish_leaves_the_commas_in_a_description(home):
    assert 'string split ","' not in home.run("paced completion fish").stdout


def test_the_list_of_commands_imports_none_of_them(home):
    listing = home.spawn([sys.executable, "-I", "-v", "-m", "paced", "--help"])
    assert listing.wait() == 0 and all(f"\n  {name} " in listing.stdout for name in COMMANDS)
    assert "import 'paced.cli'" in listing.stderr and "import 'paced.cli." not in listing.stderr
