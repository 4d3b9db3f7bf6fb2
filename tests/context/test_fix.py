import json
import subprocess

import pytest

from paced.context import ledger, levers
from tests.harness import need

DENIED = {"permissions": {"deny": ["Workflow"]}}


def entries(project):
    return project.json("ledger")["entries"]


def test_the_catalogue_has_each_kind_of_lever_with_its_setting_and_source(project):
    found = project.json("levers")["levers"]
    kinds = {"removes_weight", "saves_nothing", "blocks_only", "cannot_remove", "costs_more"}
    assert {lever["effect"] for lever in found} == kinds
    for lever in found:
        assert lever["source"].startswith("https://")
        assert bool(lever["setting"]) == (lever["effect"] != "cannot_remove")
    assert '{"deniedMcpServers": [{"serverName": "SERVER"}]}' in project.run("levers").stdout


@pytest.mark.parametrize(
    ("word", "setting"),
    [
        ("Workflow", DENIED),
        (" deny: Workflow ", DENIED),
        ("deny:Task", {"permissions": {"deny": ["Agent"]}}),
        ('Bash(echo "\\$ARG":*)', {"permissions": {"deny": ['Bash(echo "\\$ARG":*)']}}),
        ("skill:team:ship", {"skillOverrides": {"team:ship": "user-invocable-only"}}),
        ("memory:**/CLAUDE.md", {"claudeMdExcludes": ["**/CLAUDE.md"]}),
    ],
)
def test_an_argument_goes_into_the_setting_as_typed(word, setting):
    assert levers.choose(word).setting == setting


def test_a_memory_file_may_be_named_from_here(project):
    assert levers.choose("memory:../CLAUDE.md").setting == {"claudeMdExcludes": [f"{project.home}/CLAUDE.md"]}


def test_a_set_is_measured_in_one_run_and_not_summed(project):
    assert project.json("measure", "Workflow", "ScheduleWakeup")["saves_tokens"] == 1500 + 1100 - 200
    assert project.runs() == [[], ["ScheduleWakeup", "Workflow"]]
    assert not project.settings.exists()


def test_a_fix_shows_the_diff_asks_and_keeps_the_rest_of_the_file(project):
    project.settings.write_text('\ufeff{\n\t"permissions": {"deny": ["Read"]},\n\t"model":  "x"\n}\n')

    result = project.run("fix", "deny:Workflow", answer="y\n")

    assert '+ permissions.deny: ["Read", "Workflow"]' in result.stdout.partition("Apply this change?")[0]
    assert project.settings.read_text() == (
        '\ufeff{\n\t"permissions": {"deny": ["Read", "Workflow"]},\n\t"model":  "x"\n}\n'
    )
    [entry] = entries(project)
    assert (entry["before"]["total_tokens"], entry["after"]["total_tokens"]) == (5800, 4300)
    assert (entry["change"], entry["saves_tokens"]) == ("deny:Workflow", 1500)
    assert "5,800 → 4,300: saves 1,500" in project.run("ledger").stdout


@pytest.mark.parametrize(
    ("words", "answer", "said"),
    [
        (["Workflow"], "n\n", "Apply this change?"),
        (["Workflow"], "", "Apply this change?"),
        (["Workflow", "--dry-run", "--yes"], "", "+ permissions"),
        (["Workflow", "--scope", "user", "--yes"], "", "all your projects"),
        (["Monitor", "--yes"], "", "saves nothing here"),
        (["Bash(rm:*)", "--yes"], "", "blocks without saving"),
        (["system-prompt", "--yes"], "", "no setting"),
        (["Workflow", "skill:typo", "--yes"], "", "Choose from demo"),
        (["deny:", "--yes"], "", "There is no lever"),
    ],
)
def test_nothing_is_written_without_a_saving_and_consent(project, words, answer, said):
    assert said in project.run("fix", *words, answer=answer).output
    assert list(project.home.rglob("settings*")) == []
    assert entries(project) == []


def test_user_settings_are_only_printed_even_when_they_are_the_projects_too(project, monkeypatch):
    project.user_settings.write_text("{}")
    project.settings.symlink_to(project.user_settings)
    assert not project.json("fix", "Workflow", "--yes")["applied"]
    monkeypatch.chdir(project.home)
    assert not project.json("fix", "Workflow", "--yes", "--scope", "project")["applied"]
    assert project.user_settings.read_text() == "{}"


def test_by_default_a_fix_says_what_is_lost_and_leaves_nothing_to_commit(project):
    subprocess.run([need("git"), "init", "-q"], check=True, timeout=30)
    project.settings.write_text('{"env": {"SECRET": "1"}}')
    said = [project.run("fix", tool, "--yes").stdout for tool in ("ScheduleWakeup", "Workflow")]
    assert "You lose /loop" in " ".join(said[0].split())
    assert ["info/exclude" in each for each in said] == [True, False]
    assert json.loads(project.settings.read_text())["permissions"]["deny"] == ["ScheduleWakeup", "Workflow"]
    assert subprocess.check_output(["git", "status", "--porcelain"], timeout=30) == b""


def test_the_audit_says_what_each_lever_costs_and_proposes_none(project):
    found = project.json("audit")
    assert all(each["loses"] for each in found["tools"] + found["levers"])
    said = project.run("audit").stdout
    assert "you lose /loop" in next(line for line in said.splitlines() if "ScheduleWakeup" in line)
    assert "deny:" not in said


def test_the_teams_settings_are_changed_only_when_asked_and_once(project):
    applied = [project.json("fix", "Workflow", "--scope", "project", "--yes")["applied"] for _ in range(2)]
    assert applied == [True, False]
    assert json.loads(project.settings.with_name("settings.json").read_text()) == DENIED
    assert len(entries(project)) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": 1,}', "trailing comma"),
        ('{"permissions": {"deny": "Read"}}', "permissions.deny should be a list"),
    ],
)
def test_a_faulty_settings_file_is_named_before_any_run(project, text, said):
    project.settings.write_text(text)
    assert said in project.run("fix", "Workflow", "--yes").stderr
    assert (project.settings.read_text(), project.runs()) == (text, [])


def test_a_change_that_cannot_be_measured_again_is_still_entered(project):
    project.fault("uncounted", from_run=3)
    assert project.json("fix", "Workflow", "--yes")["saves_tokens"] is None
    [entry] = entries(project)
    assert (entry["file"], entry["after"]) == (str(project.settings), None)


def test_nothing_is_changed_when_the_ledger_cannot_be_written(project):
    (project.home / ".local").write_text("")
    assert "cannot be written" in project.run("fix", "Workflow", "--yes").stderr
    assert not project.settings.exists()


def test_a_change_by_hand_is_recorded_and_a_torn_line_costs_no_other(project):
    assert project.json("record", "as it was")["saves_tokens"] is None
    with ledger.path_of(project.folder).open("a") as file:
        file.write('\n{"effect": "rem')
    project.settings.write_text(json.dumps(DENIED))

    assert project.json("record", "no workflows")["saves_tokens"] == 1500

    report = project.json("ledger")
    assert [entry["change"] for entry in report["entries"]] == ["as it was", "no workflows"]
    assert report["damaged_lines"] == 1


def test_each_project_has_its_own_private_ledger(project, monkeypatch):
    project.json("record", "here")
    assert (project.home / ".local/state/paced").stat().st_mode & 0o777 == 0o700
    monkeypatch.chdir(project.home)
    assert entries(project) == []
