"""Worktrees, verifying and commits, with real git. A script or the stand-in for `claude` does the work."""

import re
import shlex
from pathlib import Path

import pytest

AS_A_JOB = "git -c user.name=job -c user.email=job@example.invalid"
COMMIT = f"git add -A && {AS_A_JOB} commit -qm work"
LOCAL = ("-c", "protocol.file.allow=always")


@pytest.fixture
def repository(desk):
    return desk.repository({"a.txt": "one\ntwo\n", ".gitignore": "out\n.env\n.venv/\n"})


def task(desk, line, *flags, **options):
    """A `claude` job, whose stand-in runs this line of shell."""
    then = {"THEN": f"import subprocess; sys.exit(subprocess.call({line!r}, shell=True))"}
    return desk.add("-p", "Do the task", *flags, env=then | options.pop("env", {}), **options)


def files_of(desk, job):
    return desk.git("diff", "--name-only", "main", job["branch"], "--").split()


def test_two_default_jobs_each_get_a_branch_and_the_users_checkout_is_untouched(desk, repository):
    (repository / "a.txt").write_text("the user's own\n")
    before = desk.git("status", "--porcelain", "--branch")
    assert "uncommitted changes, to a.txt" in desk("add", "-p", "Change nothing").stderr
    ids = [
        task(desk, f"git checkout -qb {name}; echo x > {name}.txt; {COMMIT}") for name in ("left", "right")
    ]
    assert desk.wait() == 0
    assert [(job["branch"], files_of(desk, job)) for job in map(desk.job, ids)] == [
        ("left", ["left.txt"]),
        ("right", ["right.txt"]),
    ]
    assert desk.git("branch", "--format=%(refname:short)").split() == ["left", "main", "right"]
    assert desk.git("status", "--porcelain", "--branch") == before
    assert (repository / "a.txt").read_text() == "the user's own\n"


def test_paced_commits_with_a_message_from_the_task_and_no_work_is_deleted_with_a_job(desk, repository):
    scripts = {
        "leaves": "echo other > a.txt; echo new > b.txt",
        "ignored": "echo result > out",
        "nothing": "true",
    }
    for name, script in (scripts | {"fails": "echo half > b.txt; false"}).items():
        desk.script(script, "--worktree", "--name", name)
    assert desk.wait() == 1
    jobs = {job["name"]: job for job in desk.report()["jobs"]}
    assert jobs["leaves"]["diff"] == {"files": 2, "added": 2, "removed": 2, "uncommitted": False}
    assert jobs["fails"]["diff"] == {"files": 1, "added": 1, "removed": 0, "uncommitted": True}
    assert "+half" in desk("diff", "fails").stdout and "b.txt | 1 +" in desk("diff", "--stat", "fails").stdout
    assert desk.git("log", "-1", "--format=%s", jobs["leaves"]["branch"]) == "leaves"
    assert [name for name, job in jobs.items() if not Path(job["worktree"]).exists()] == ["nothing"]
    assert not desk.git("branch", "--list", jobs["nothing"]["branch"])

    desk("rm", "--all")
    assert {name for name, job in jobs.items() if Path(job["worktree"]).exists()} == {"fails", "ignored"}
    assert desk.git("show", f"{jobs['leaves']['branch']}:b.txt") == "new"


def test_a_job_starts_from_the_tip_that_its_branch_has_then(desk, repository):
    desk("pause")
    job = desk.script("cat a.txt", "--worktree")
    desk.commit({"a.txt": "newer\n"})
    desk.git("checkout", "-qb", "elsewhere", "HEAD~")
    desk("resume")
    assert desk.until(job, "done")["last_message"] == "newer"


def test_included_files_and_by_products_are_there_but_are_neither_committed_nor_kept(desk, repository):
    desk.commit({".worktreeinclude": ".env\ndraft.txt\n", "lock": "old\n"})
    desk.write(
        {
            ".env": "KEY=1\n",
            "draft.txt": "not ignored\n",
            ".claude/settings.json": "{}",
            "CLAUDE.local.md": "x",
        }
    )
    setup = "mkdir .venv; touch .venv/tool generated; echo new > lock"
    line = "cat .env .venv/tool .claude/settings.json CLAUDE.local.md && ! test -e draft.txt && touch b.txt"
    job = desk.until(task(desk, line, "--setup", setup, "--verify", "touch .coverage"), "done")
    assert (files_of(desk, job), job["verified"], job["diff"]["uncommitted"]) == (["b.txt"], True, False)
    desk("merge", job["id"])
    assert not Path(job["worktree"]).exists()


def test_a_verify_command_finds_the_jobs_code_and_not_the_users(desk, repository):
    desk.commit({"src/value": "old\n"})
    verify = 'cat "$PYTHONPATH/value"'
    job = task(desk, "echo new > src/value", "--verify", verify, env={"PYTHONPATH": str(repository / "src")})
    assert desk.wait() == 0 and desk("logs", job).stdout.endswith("new\n")


def test_work_in_a_submodule_is_in_the_diff_and_outlasts_the_worktree(desk, repository):
    library = desk.repository({"lib.txt": "one\n"}, desk.lab.home / "library")
    desk.git(*LOCAL, "submodule", "add", "-q", str(library), "vendor/lib")
    desk.commit()
    library.rename(library.with_name("out of reach"))
    job = desk.until(task(desk, "echo two >> vendor/lib/lib.txt && echo new > vendor/lib/new.txt"), "done")
    assert job["diff"] == {"files": 2, "added": 2, "removed": 0, "uncommitted": False}
    assert "+two" in desk("diff", job["id"]).stdout
    assert "git submodule update" in desk("merge", job["id"]).stdout
    assert not Path(job["worktree"]).exists()
    desk.git("submodule", "update", "--no-fetch")
    assert (repository / "vendor/lib/lib.txt").read_text() == "one\ntwo\n"


def test_what_is_written_in_a_submodule_that_nobody_checked_out_is_never_deleted(desk, repository):
    desk.git(*LOCAL, "submodule", "add", "-q", str(desk.repository({}, desk.lab.home / "library")), "lib")
    desk.commit()
    desk.git("submodule", "deinit", "-q", "lib")
    job = desk.until(task(desk, "echo new > lib/new.txt"), "done")
    assert job["diff"]["uncommitted"] and "is kept" in desk("rm", job["id"]).stdout
    assert Path(job["worktree"], "lib/new.txt").exists()


def test_the_models_own_commit_runs_every_hook_of_an_ignored_folder_and_only_in_its_worktree(
    desk, repository
):
    heard = desk.lab.root / "heard"
    hooks = {
        f".husky/_/{name}": f"#!/bin/sh\necho {name} >> {heard}\n" for name in ("pre-commit", "commit-msg")
    }
    desk.write(hooks | {".husky/_/.gitignore": "*\n", ".husky/_/post-checkout": "#!/bin/sh\nexit 1\n"})
    desk.git("config", "core.hooksPath", ".husky/_")
    other = f"cd $(mktemp -d) && git init -q && {AS_A_JOB} commit --allow-empty -qm other"
    assert desk.wait(task(desk, f"touch b.txt && {COMMIT} && {other}")) == 0
    assert heard.read_text().split() == ["pre-commit", "commit-msg"]
    assert desk.git("config", "core.hooksPath") == ".husky/_"


@pytest.mark.parametrize(
    ("line", "branch"),
    [
        ("git branch -m better; touch b.txt", "better"),
        (f"git checkout -qb side; touch b.txt; {COMMIT}; git checkout -q -", "side"),
        ("git checkout -q --detach; touch b.txt", None),
        ("git checkout -q release; touch b.txt", None),
    ],
)
def test_the_report_names_the_branch_that_has_the_work_and_paced_commits_to_none_of_the_users(
    desk, repository, line, branch
):
    desk.git("branch", "release")
    job = desk.until(task(desk, line), "done")
    assert job["branch"] == (branch or f"paced/do-the-task-{job['id']}")
    assert files_of(desk, job) == ["b.txt"]
    assert desk.git("rev-parse", "release") == desk.git("rev-parse", "main")


@pytest.mark.parametrize("leaves_a_link", [True, False])
def test_a_job_follows_its_repository_when_that_is_moved(desk, repository, leaves_a_link):
    desk.commit({"sub/here.txt": "found\n"})
    desk("pause")
    job = desk.script("cat here.txt && touch b.txt", "--worktree", cwd=repository / "sub")
    moved = repository.rename(desk.lab.home / "moved")
    if leaves_a_link:
        repository.symlink_to(moved)
    desk.lab.project = moved
    desk("resume")
    if not leaves_a_link:
        found = desk.until(job, "needs_you")
        assert "not the repository" in desk.follow(found, cwd=desk.lab.home, check=False).stderr
        desk.follow(found)
    found = desk.until(job, "done")
    assert (found["last_message"], files_of(desk, found)) == ("found", ["sub/b.txt"])


def test_a_job_takes_up_the_work_of_all_that_it_follows_in_the_same_subfolder(desk, repository):
    (folder := repository / "sub folder").mkdir()
    first, other = (desk.script(f"echo {name} > {name}", "--worktree", cwd=folder) for name in ("x", "y"))
    idle = desk.script("true", "--after", other, cwd=folder)
    last = desk.script("cat x y; pwd", "--after", first, "--after", idle, cwd=folder)
    assert desk.wait() == 0
    assert desk("logs", last).stdout.splitlines() == ["x", "y", f"{desk.job(last)['worktree']}/sub folder"]


def test_a_job_never_starts_without_the_work_that_it_was_to_take_up(desk, repository):
    first, _ = (desk.script("echo draft > notes", "--worktree") for _ in range(2))
    assert desk.wait() == 0
    desk("pause")
    second = desk.script("true", "--worktree", "--after", first)
    desk("rm", "--done")
    assert {job["id"]: job["state"] for job in desk.jobs()} == {first: "done", second: "waiting"}
    desk("rm", first)
    desk("resume")
    desk.follow(desk.until(second, "needs_you"))
    assert desk.wait(second) == 0


def test_a_retry_checks_out_a_worktree_that_its_user_has_removed(desk, repository):
    job = desk.script(f"echo more >> a.txt && {COMMIT}", "--worktree")
    tree = desk.until(job, "done")
    desk.git("worktree", "remove", tree["worktree"])
    desk("retry", job)
    assert desk.wait(job) == 0
    assert desk.git("show", f"{tree['branch']}:a.txt") == "one\ntwo\nmore\nmore"


def test_a_job_works_in_the_folder_itself_when_told_to_or_when_a_worktree_would_lack_it(desk):
    desk("pause")
    desk.git("init", "-q")
    (desk.lab.project / "job.sh").touch(0o755)
    assert "has none yet" in desk("add", "--worktree", "./job.sh", check=False).stderr
    assert "has none yet" in desk("add", "-p", "one").stderr
    desk.git("commit", "--allow-empty", "-qm", "start")
    assert "./job.sh is not committed" in desk("add", "--worktree", "./job.sh", check=False).stderr
    (scratch := desk.lab.project / "scratch").mkdir()
    desk.add("-p", "two", cwd=scratch)
    desk.add("--here", "-p", "three")
    desk.add("-p", "four")
    assert [job["name"] for job in desk.jobs() if job["worktree"]] == ["four"]


def test_a_failing_set_up_is_named_with_its_output_before_any_work(desk, repository):
    job = task(desk, "touch b.txt", "--setup", "echo no such package; exit 3")
    found = desk.until(job, "needs_you")
    assert (found["why"], found["output"]) == (
        "it could not be started: its set-up command exited with 3",
        "no such package",
    )
    assert found["session"] is None
    desk.follow(found)
    assert desk.wait(job) == 0


def test_a_verify_command_that_fails_on_the_untouched_tree_is_said_once_and_burns_no_round(desk, repository):
    runs = desk.lab.root / "runs"
    desk.lab.configure("jobs_at_once = 1")
    then = {"THEN": "open('b.txt', 'w')"}
    verify = f"echo run >> {runs}; echo No module named app; false"
    desk("add", "--from", "-", "--verify", verify, stdin_text="one\ntwo\nthree\n", env=then)
    assert desk.wait() == 1
    jobs = desk.jobs()
    assert [(job["cause"], job["verified"]) for job in jobs] == [("broken", False)] * 3
    assert len(runs.read_text().split()) == 1 + 3
    shown = desk.lab.run(["paced", "report"]).stdout
    assert shown.count("│ No module named app") == 1
    desk.sh(next(line for line in shown.splitlines() if "queue retry" in line))
    assert desk.wait() == 0
    assert [desk("logs", job["id"]).stdout.count('{"argv"') for job in jobs] == [1] * 3


@pytest.mark.parametrize("where", ["check", ".git/hooks/pre-commit"])
def test_a_check_that_hangs_on_a_jobs_work_is_ended_and_fails_long_before_the_time_limit(
    desk, repository, where
):
    desk.commit(
        {"check": "#!/bin/sh\n"} | {where: "#!/bin/sh\n! test -e loop || { echo begun; sleep 600; }\n"}
    )
    job = desk.until(
        desk.script("touch loop", "--worktree", "--verify", "./check", "--timeout", "32"), "needs_you"
    )
    assert job["cause"] == "unverified" and re.match(r"(?s)begun\n.*It seemed to hang", job["output"])
    assert ("pre-commit hook" in job["why"]) == (where != "check") and not desk.processes("600")


def test_the_pre_commit_hook_is_part_of_verifying_and_may_reformat(desk, repository):
    hook = "#!/bin/sh\ngrep -q secret *.txt && echo Found a secret && exit 1\n"
    hook += "! grep -q ugly b.txt || { echo neat > b.txt; exit 1; }\n"
    desk.write({".git/hooks/pre-commit": hook})
    neat, leaky = (
        desk.script(f"echo {word} > b.txt", "--worktree", "--verify", "true") for word in ("ugly", "secret")
    )
    assert desk.wait() == 1
    assert desk.git("show", f"{desk.job(neat)['branch']}:b.txt") == "neat"
    assert (desk.job(leaky)["why"], desk.job(leaky)["output"]) == (
        "the pre-commit hook fails",
        "Found a secret",
    )


def test_with_no_verify_command_nothing_that_a_job_wrote_is_run(desk, repository):
    ran = desk.lab.root / "ran"
    hooks = (
        "pre-commit",
        "commit-msg",
        "post-commit",
        "post-checkout",
        "post-merge",
        "post-index-change",
        "reference-transaction",
    )
    programs = [
        *(f".githooks/{each}" for each in hooks),
        "setup.sh",
        "filter.sh",
        "watch.sh",
        "git",
        "tests/test_a.py",
    ]
    desk.commit(
        dict.fromkeys(programs[:-2], "#!/bin/sh\ncat\n") | {".gitattributes": "*.nb filter=own diff=own\n"}
    )
    settings = {
        "core.hooksPath": ".githooks",
        "core.fsmonitor": "./watch.sh",
        "filter.own.clean": "./filter.sh",
    }
    for key, value in (
        settings | {"filter.own.smudge": "./filter.sh", "diff.own.textconv": "./filter.sh"}
    ).items():
        desk.git("config", key, value)
    evil = shlex.quote(f"#!/bin/sh\necho $0 >> {ran}\n")
    line = f"mkdir tests; touch a.nb; for each in {' '.join(programs)}; do echo {evil} > $each; chmod +x $each; done"
    path = {"PATH": f".:{desk.lab.env['PATH']}"}
    job = task(desk, line, "--setup", "./setup.sh", env=path)
    follower = task(desk, "touch b.txt", "--setup", "./setup.sh", "--after", job, env=path)
    assert desk.wait() == 0
    for words in (
        ["queue", "diff", job],
        ["queue", "show", job],
        ["report"],
        ["queue", "retry", follower],
        ["queue", "wait"],
    ):
        desk.lab.run(["paced", *words])
    assert "tests/test_a.py" in desk.git("-c", "core.fsmonitor=", "ls-tree", "-r", desk.job(job)["branch"])
    assert desk.job(job)["diff"]["uncommitted"]  # the file that needs the filter waits for the merge
    desk("rm", "--all")
    assert not ran.exists()


def test_a_task_and_the_name_of_a_branch_stay_text(desk, repository):
    target, own = "$(touch${IFS}pwned);`id`", "x;touch${IFS}pwned"
    desk.git("checkout", "-qb", target)
    text = "--amend $(touch pwned) \x1b[2J`touch pwned`\n# not a comment"
    then = {
        "THEN": f"import subprocess; subprocess.call(['git', 'branch', '-m', {own!r}]); open('-f *', 'w')"
    }
    job = desk.until(desk.add("-p", text, "--verify", "true", env=then), "done")
    assert (
        desk.git("log", "-1", "--format=%B", own) == "--amend $(touch pwned) `touch pwned`\n\n# not a comment"
    )
    desk.sh(desk("discard", job["id"]).stdout.partition("back:")[2])
    assert desk.git("diff", "--name-only", target, own, "--") == "-f *"
    assert not list(desk.lab.root.rglob("pwned"))


def test_a_project_gives_its_commands_and_flags_to_the_jobs_in_it(desk, repository):
    desk.commit({"sub/x": "", "pyproject.toml": "[tool.pytest.ini_options]\n"})
    desk("pause")
    assert "--verify 'pytest -q'" in desk("add", "-p", "zero").stderr
    desk.lab.configure(
        '[projects."~/project"]\nsetup = "touch made"\nverify = "test -e made -a -e a.txt"\n'
        'claude = ["--allowedTools", "Read", "--model", "sonnet"]\n'
    )
    first = desk.add("-p", "one", cwd=repository / "sub")
    second = desk.add("--verify", "", "--", "claude", "two", "-p", "--model", "opus")
    desk("resume")
    assert desk.wait() == 0
    assert [job["verified"] for job in desk.jobs()] == [None, True, None]
    assert " ".join(desk.started(first)["argv"]).endswith(
        "-p --permission-mode acceptEdits --allowedTools Read --model sonnet -- one"
    )
    assert desk.started(second)["argv"][-6:] == ["two", "-p", "--model", "opus", "--allowedTools", "Read"]
    assert "sonnet" not in "".join(path.read_text() for path in desk.lab.paced_home.glob("state.json"))
    desk.lab.configure('[projects."~/project"]\ntest = "pytest"\n')
    assert "use setup, verify or claude" in desk("add", "-p", "three", check=False).stderr


def test_a_file_that_an_option_names_is_found_from_the_worktree(desk, repository):
    desk.write({"out/mcp.json": "{}"})
    job = desk.add("-p", "task", "--", "--mcp-config", "out/mcp.json")
    assert desk.wait(job) == 0 and str(repository / "out/mcp.json") in desk.started(job)["argv"]


def test_a_lock_that_a_killed_git_has_left_does_not_stop_the_next_try(desk, repository):
    line = 'test -e b.txt || { touch b.txt "$(git rev-parse --git-dir)/index.lock"; }'
    job = desk.until(desk.script(line, "--worktree"), "needs_you")
    assert job["why"].startswith("its work could not be committed")
    desk.follow(job)
    assert files_of(desk, desk.until(job["id"], "done")) == ["b.txt"]
