"""Task files, times and command lines, as people write them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from paced import times
from paced.claude.arguments import Arguments
from paced.cli import from_session
from paced.jobs import cautions, task_file
from paced.store.job_record import JobError

TASKS = ["Fix the café's $(bug)", "Add tests"]


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}\n",
        "\ufeff{0}\r\n\r\n  {1}  \r\n\x1a",
        "{0}\r{1}",
        "# Weekend\n\n{0}\n{1}\n\n---\n",
        "Weekend\n=======\n- {0}\n- {1}",
        "* {0}\n\n\n+ {1}\n",
        "1. {0}\n## Later\n2) {1}\n",
        "    - {0}\n    - {1}\n",
        "•\t{0}\n•\t{1}\n",
        "-{0}\n-\xa0{1}\n-\n",
        "#\xa0Title\n\x1b[32m1.\xa0{0}\x1b[0m\n2.\xa0[\xa0]\xa0{1}",
        "- [ ] {0}\n- [x] Done already\n  - with a note\n- [ ] {1}\n",
        "---\ntags:\n  - todo\n---\n- {0}\n- {1}\n<!--\n- Not now\n-->\n",
    ],
)
def test_a_task_file_gives_the_same_tasks_however_it_was_saved(text):
    found = task_file.read(text.format(*TASKS).encode(), "tasks.md")
    assert (found.prompts, found.unused_lines) == (TASKS, [])


def test_what_is_nested_under_an_item_is_part_of_it_and_other_text_is_pointed_out():
    text = "Use tabs.\n\n- Port it:\n  - the lexer\n\n  ```sh\n  - not a task\n  ```\n- Next\n"
    found = task_file.read(text.encode(), "tasks.md")
    assert found.prompts == ["Port it:\n- the lexer\n\n```sh\n- not a task\n```", "Next"]
    assert found.unused_lines == [1]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("- café".encode("utf-16"), "not UTF-8"),
        ("- tea".encode("utf-16-le"), "not UTF-8"),
        ("- café".encode("cp1252"), "not UTF-8"),
        (b"# Title\n- [x] done\n", "no task that is not ticked off"),
        (b"x" * (task_file.MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=["utf-16", "utf-16-le", "cp1252", "ticked", "large"],
)
def test_a_task_file_that_cannot_be_read_is_refused_with_the_cause(raw, message):
    with pytest.raises(JobError, match=message):
        task_file.read(raw, "tasks.md")


BERLIN = ZoneInfo("Europe/Berlin")
SUNDAY = datetime(2026, 3, 29, 8, 0, tzinfo=BERLIN).timestamp()  # the clocks went forward in the night


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("18:00", "03-28 18:00"),
        ("6 PM", "03-28 18:00"),
        ("7.30", "03-29 07:30"),
        ("12am", "03-29 00:00"),
        ("yesterday 7:00", "03-28 07:00"),
        ("Fri 6pm", "03-27 18:00"),
        ("sunday 9:00", "03-22 09:00"),
        ("12h ago", "03-28 19:00"),
        ("2026-03-01 14:00", "03-01 14:00"),
    ],
)
def test_a_time_in_the_past_is_the_latest_that_fits(text, meant):
    assert datetime.fromtimestamp(times.past(text, SUNDAY, BERLIN), BERLIN).strftime("%m-%d %H:%M") == meant


@pytest.mark.parametrize("text", ["", "18", "25:00", "13pm", "today 9:00", "soon"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(ValueError, match="not a time in the past"):
        times.past(text, SUNDAY, BERLIN)


@pytest.mark.parametrize(
    ("options", "permissions", "may"),
    [
        ("", "{}", False),
        ("--permission-mode acceptEdits", "{}", True),
        ("--allowedTools Read,Edit(src/**)", "{}", True),
        ("", '{"defaultMode": "auto"}', True),
        ("--permission-mode plan", '{"allow": ["Edit"]}', False),
        ("--dangerously-skip-permissions --disallowedTools Edit Write", "{}", False),
    ],
)
def test_whether_a_job_may_edit_follows_its_options_and_settings(
    options, permissions, may, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    (tmp_path / "settings.json").write_text(f'{{"permissions": {permissions}}}')
    assert cautions.may_edit(["claude", "-p", "task", *options.split()]) == may


def test_options_given_at_a_retry_replace_a_value_and_add_to_a_list():
    before = Arguments.read(["-p", "--model", "opus", "--disallowedTools", "A", "--", "task"])
    more = Arguments.read(["--model=haiku", "--disallowedTools", "B"])
    expected = "-p --disallowedTools A --model=haiku --disallowedTools B -- task"
    assert " ".join(before.overridden_by(more).words) == expected


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("queue", ["queue"]),
        (" queue rm 3f9a", ["queue", "rm", "3f9a"]),
        ("queue wait", ["queue", "--help"]),
        ("queue --all", ["queue", "--all"]),
        ("queue add --from a.md", ["queue", "add", "--from", "a.md", "--", "claude", "-p"]),
        ("queue cancel parser", ["queue", "cancel", "parser"]),
        ("report --since friday 6pm", ["report", "--since", "friday 6pm"]),
        (
            "queue retry the 'upload'\n$(x)",
            ["queue", "add", "--", "claude", "-p", "--", "retry the 'upload'\n$(x)"],
        ),
        (
            "queue --worktree --budget '5% week' --model=opus Port it --name x",
            [
                "queue",
                "add",
                "--worktree",
                "--budget",
                "5% week",
                "--",
                "claude",
                "-p",
                "--model",
                "opus",
                "--",
                "Port it --name x",
            ],
        ),
    ],
)
def test_what_is_typed_in_a_session_is_a_task_unless_it_is_plainly_a_command(typed, words):
    assert from_session.command_line(typed) == words
