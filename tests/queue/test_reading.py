"""Times, command lines and last messages, as they are really written."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from paced import times
from paced.claude.arguments import Arguments
from paced.cli import from_session
from paced.core.jobs import claims
from paced.jobs import cautions, credentials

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
        ("queue add --from a.md", ["queue", "add", "--from", "a.md"]),
        ("queue cancel parser", ["queue", "cancel", "parser"]),
        ("report --since friday 6pm", ["report", "--since", "friday 6pm"]),
        (
            "queue retry the 'upload'\n$(x)",
            ["queue", "add", "-p", "retry the 'upload'\n$(x)"],
        ),
        (
            "queue --worktree --budget '5% week' --model=opus Port it --name x",
            [
                "queue",
                "add",
                "--worktree",
                "--budget",
                "5% week",
                "--model",
                "opus",
                "-p",
                "Port it --name x",
            ],
        ),
        ("queue reply 3f9a Keep it,\nand say so", ["queue", "reply", "3f9a", "Keep it,\nand say so"]),
        ("queue show 3f9a", ["queue", "show", "3f9a"]),
        ("queue merge the two parsers", ["queue", "add", "-p", "merge the two parsers"]),
        (
            "queue --here --verify 'make test' Fix it",
            ["queue", "add", "--here", "--verify", "make test", "-p", "Fix it"],
        ),
    ],
)
def test_what_is_typed_in_a_session_is_a_task_unless_it_is_plainly_a_command(typed, words):
    assert from_session.command_line(typed) == words


@pytest.mark.parametrize(
    ("message", "claim"),
    [
        ("Added 14 cases.\n\nSTATUS: COMPLETE", "complete"),
        ("**Status:** Complete\n\nShall I also do the lexer?", "complete"),
        ("Done. `STATUS: COMPLETE`", "complete"),
        ("STATUS: PARTIAL\nThe lexer is done, and the parser is not.", "partial"),
        ("I was told to end with STATUS: COMPLETE if done.\n\n## STATUS: BLOCKED", "partial"),
        ("Which one is meant.\nSTATUS: QUESTION", "question"),
        ("Should I keep the old format?", "question"),
        ("Should I keep the old format? The exporter reads it.", "question"),
        ("Which do you want?\n\n1. Keep it\n2. Drop it", "question"),
        ("Two ways fit. Let me know which you prefer.", "question"),
        ("古い形式を残しますか？", "question"),
        ("The tests still fail", "partial"),
        ("I changed the lexer, but 3 tests are failing.", "partial"),
        ("I couldn't find the module that the task names.", "partial"),
        ("I was unable to reproduce it.", "partial"),
        ("The build still doesn't compile.", "partial"),
        ("All tests pass.", None),
        ("Fixed the failing test. No tests fail.", None),
        ("Why was it slow? The cache was cold.\n\nIt is now warmed at start-up.", None),
        ("The pattern is now `colou?r`, as https://example.invalid/a?b says.", None),
        ("It prints:\n```\nContinue? The tests still fail\n```", None),
        ("The status: complete flag is now stored.", None),
    ],
)
def test_a_last_message_is_read_by_its_mark_and_otherwise_by_what_it_says(message, claim):
    assert claims.read(message)[0] == claim


def test_the_mark_is_no_part_of_the_message():
    assert claims.read("Added 14 cases.\n\n**STATUS: COMPLETE**") == ("complete", "Added 14 cases.")


@pytest.mark.parametrize(
    "text",
    [
        "export GITHUB_TOKEN=ghp_" + "a1" * 18,
        "cd app && DB_PASSWORD='hunter2' ./migrate",
        "curl -H 'Authorization: Bearer abc123def' https://example.invalid",
        "git clone https://me:token@example.invalid/app",
        "psql postgres://app:s3cret@db.example.invalid/app",
        "curl -u me:pa55word https://example.invalid",
        "deploy --token=abc12345",
        "use AKIA" + "A1" * 8,
    ],
)
def test_a_credential_is_recognised_in_a_command_and_in_a_task(text):
    assert credentials.found_in([text], []) == credentials.found_in([], [text]) == "a key or a token"


@pytest.mark.parametrize(
    ("command", "task"),
    [
        ('curl -H "Authorization: Bearer $TOKEN" https://me:$PASS@example.invalid', ""),
        ("GITHUB_TOKEN=$(cat ~/.token) ./release --token-file ~/.token", ""),
        ("DATABASE_URL=postgres://app:app@localhost/test pytest", ""),
        ("", "Send the Authorization: Bearer header, and document API_KEY=your-key-123"),
        ("", "Add a --token option, and read MAX_TOKEN=4096 from https://example.invalid:8080/a@b"),
    ],
)
def test_talk_of_a_credential_and_a_variable_in_its_place_are_not_refused(command, task):
    assert credentials.found_in([command], [task]) is None
