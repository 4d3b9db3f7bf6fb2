"""`--worktree`, with real git."""

from pathlib import Path

import pytest

COMMIT = "git add -A && git -c user.name=job -c user.email=job@example.invalid commit -qm work"


@pytest.fixture
def repository(desk):
    project = desk.lab.project
    (project / "a.txt").write_text("one\ntwo\n")
    (project / ".gitignore").write_text("out\n")
    desk.git("init", "-q")
    desk.git("add", "-A")
    desk.git("commit", "-qm", "start")
    return project


def test_parallel_jobs_cannot_collide_and_no_work_is_deleted_with_them(desk, repository):
    (repository / "a.txt").write_text("the user's own\n")
    before = desk.git("status", "--porcelain", "--branch")
    scripts = {
        "commits": f"echo three >> a.txt && {COMMIT}",
        "leaves": "echo other > a.txt; echo new > b.txt",
        "ignored": "echo result > out",
        "nothing": "true",
    }
    for name, script in scripts.items():
        desk.script(script, "--worktree", "--name", name)
    assert desk.wait() == 0
    jobs = {job["name"]: job for job in desk.report()["jobs"]}
    assert jobs["commits"]["diff"] == {"files": 1, "added": 1, "removed": 0, "uncommitted": False}
    assert jobs["leaves"]["diff"] == {"files": 2, "added": 2, "removed": 2, "uncommitted": True}
    shown = desk.lab.run(["paced", "report"], env={"COLUMNS": "80"}).stdout
    assert "+2 -2*" in shown and "git worktree list" in shown and jobs["leaves"]["branch"] in shown
    assert desk.git("status", "--porcelain", cwd=jobs["leaves"]["worktree"]).split() == [
        "M",
        "a.txt",
        "??",
        "b.txt",
    ]

    desk("rm", "--done")
    assert {name for name, job in jobs.items() if Path(job["worktree"]).exists()} == {"leaves", "ignored"}
    assert desk.git("show", f"{jobs['commits']['branch']}:a.txt") == "one\ntwo\nthree"
    assert not desk.git("branch", "--list", jobs["nothing"]["branch"])
    assert desk.git("status", "--porcelain", "--branch") == before
    assert (repository / "a.txt").read_text() == "the user's own\n"


def test_a_job_takes_up_the_work_of_the_one_it_follows_in_the_same_subfolder(desk, repository):
    (folder := repository / "sub folder").mkdir()
    first = desk.script("echo draft > notes", "--worktree", cwd=folder)
    second = desk.script("cat notes; pwd", "--worktree", "--after", first, cwd=folder)
    assert desk.wait() == 0
    assert desk("logs", second).stdout.splitlines() == ["draft", f"{desk.job(second)['worktree']}/sub folder"]
    assert desk.git("status", "--porcelain", cwd=desk.job(first)["worktree"]) == '?? "sub folder/"'


def test_a_worktree_that_would_shed_the_projects_rules_is_refused(desk, repository):
    (repository / ".claude").mkdir()
    (repository / ".claude/settings.json").write_text('{"permissions": {"deny": ["Bash(rm:*)"]}}')
    assert "would run without its rules" in desk("add", "--worktree", "true", check=False).stderr


def test_a_job_never_starts_without_the_work_that_it_was_to_take_up(desk, repository):
    first, other = (desk.script("echo draft > notes", "--worktree") for _ in range(2))
    assert desk.wait() == 0
    desk("pause")
    both = desk("add", "--worktree", "--after", first, "--after", other, "true", check=False)
    assert "only one job" in both.stderr
    second = desk.script("cat notes", "--worktree", "--after", first)
    desk("rm", "--done")
    assert {job["id"]: job["state"] for job in desk.jobs()} == {first: "done", second: "waiting"}
    desk("rm", first)
    assert desk.job(second)["state"] == "needs_you"


def test_a_retry_checks_out_a_worktree_that_its_user_has_removed(desk, repository):
    job = desk.script(f"echo more >> a.txt && {COMMIT}", "--worktree")
    tree = desk.until(job, "done")
    desk.git("worktree", "remove", tree["worktree"])
    desk("retry", job)
    assert desk.wait(job) == 0
    assert desk.git("show", f"{tree['branch']}:a.txt") == "one\ntwo\nmore\nmore"


def test_a_worktree_needs_a_commit_that_has_the_script(desk):
    desk.git("init", "-q")
    (desk.lab.project / "job.sh").touch(0o755)
    assert "has none yet" in desk("add", "--worktree", "./job.sh", check=False).stderr
    desk.git("commit", "--allow-empty", "-qm", "start")
    assert "./job.sh is not committed" in desk("add", "--worktree", "./job.sh", check=False).stderr
