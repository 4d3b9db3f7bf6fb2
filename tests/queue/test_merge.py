"""`merge`, `discard` and `review`, with real git and scripts for jobs."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.harness import is_running, need, wait_until
from tests.sampling import usually

NOT_BOTH = "! { test -e b && test -e c; } || { echo b and c clash; false; }"


@pytest.fixture
def repository(desk):
    return desk.repository({"a.txt": "one\n", "mine.txt": "old\n"})


def done(desk, *lines, verify="true"):
    ids = [
        desk.script(line, "--worktree", "--verify", verify, "--name", f"Job {n}")
        for n, line in enumerate(lines)
    ]
    assert desk.wait(*ids) == 0
    return ids


def on(desk, branch="main"):
    return desk.git("ls-tree", "--name-only", branch).split()


def test_a_branch_that_fails_with_what_has_landed_is_left_out_and_the_others_land(desk, repository):
    ids = done(desk, "touch b", "touch c", "touch d", verify=NOT_BOTH)
    desk.write({"mine.txt": "my edit\n", "draft": "staged\n"})
    desk.git("add", "draft")
    before = desk.git("status", "--porcelain")
    merged = desk("merge", "--done", check=False)
    assert merged.returncode == 1 and "b and c clash" in merged.stdout
    assert on(desk) == ["a.txt", "b", "d", "mine.txt"] and (repository / "d").exists()
    assert [(job["state"], job["merged"]) for job in map(desk.job, ids)] == [
        ("done", True),
        ("needs_you", False),
        ("done", True),
    ]
    assert (desk.git("status", "--porcelain"), (repository / "mine.txt").read_text()) == (before, "my edit\n")
    assert len(desk.git("worktree", "list").splitlines()) == len(desk.git("branch").splitlines()) == 2


def test_a_job_must_not_break_the_check_of_one_that_has_just_landed(desk, repository):
    (first,), (second,) = done(desk, "touch b", verify=NOT_BOTH), done(desk, "touch c")
    assert desk("merge", first, second, check=False).returncode == 1
    assert "c" not in on(desk)


def test_a_branch_that_hangs_with_what_has_landed_is_left_out_like_one_that_fails(desk, repository):
    verify = "! { test -e b && test -e c; } || sleep 600"
    ids = [desk.script(f"touch {name}", "--worktree", "--verify", verify, "--timeout", "32") for name in "bc"]
    assert desk.wait() == 0
    assert "It seemed to hang" in desk("merge", *ids, check=False).stdout
    assert on(desk) == ["a.txt", "b", "mine.txt"] and not desk.processes("600")


def test_a_script_that_conflicts_is_run_again_on_the_new_tip_by_its_command(desk, repository):
    _, second = done(desk, "echo two >> a.txt", "echo three >> a.txt")
    assert "a.txt" in desk("merge", "--done", check=False).stdout
    desk.follow(desk.job(second))
    assert desk.wait(second) == 0
    desk("merge", second)
    assert (repository / "a.txt").read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize("mine", ["a.txt", "new", "ignored"])
def test_a_merge_that_would_touch_uncommitted_work_is_refused(desk, repository, mine):
    (job,) = done(desk, f"echo theirs >> {mine}")
    desk.git("config", "merge.autoStash", "true")
    desk.write({mine: "my edit\n", ".git/info/exclude": "ignored\n"})
    tip, refused = desk.git("rev-parse", "main"), desk("merge", job, check=False)
    assert refused.returncode == 1 and f"It changes {mine}, which you have not committed" in refused.stdout
    assert (desk.git("rev-parse", "main"), (repository / mine).read_text()) == (tip, "my edit\n")
    assert desk.job(job)["ready"]


def test_a_job_is_merged_into_the_branch_that_it_came_from_and_nothing_is_pushed(desk, repository):
    desk.git("clone", "-q", "--bare", ".", "../origin.git")
    desk.git("remote", "add", "origin", "../origin.git")
    (job,) = done(desk, "touch b")
    desk.git("checkout", "-qb", "feature")
    desk("merge", job)
    assert "b" in on(desk) and "b" not in on(desk, "feature") and not (repository / "b").exists()
    assert desk.git("rev-parse", "main", cwd=desk.lab.home / "origin.git") == desk.git("rev-parse", "feature")


def test_a_job_is_not_blamed_for_a_branch_that_fails_without_it(desk, repository):
    (job,) = done(desk, "touch b", verify="! test -e broken")
    desk.commit({"broken": ""})
    refused = desk("merge", job, check=False)
    assert "fails on main without it too" in refused.stdout and desk.job(job)["ready"]
    desk.sh(refused.stdout.partition("unverified:")[2])
    assert "b" in on(desk)


def test_a_commit_that_the_user_makes_while_a_merge_is_verified_is_kept_and_verified_with_it(
    desk, repository
):
    root = desk.lab.root
    (job,) = done(desk, "touch b", verify=f"ls > {root}/seen; while [ -e {root}/stall ]; do sleep 0.1; done")
    (root / "stall").touch()
    (root / "seen").unlink()
    merging = desk.lab.start(["paced", "queue", "merge", job])
    desk.until_begun("seen", root)
    assert "in another terminal" in desk("retry", job, check=False).stderr
    desk.commit({"late": ""})
    (root / "stall").unlink()
    assert merging.wait() == 0
    assert {"b", "late"} <= set(on(desk)) & set((root / "seen").read_text().split())


def test_a_follower_lands_after_the_job_that_it_builds_on_and_without_it_if_that_is_discarded(
    desk, repository
):
    (first,) = done(desk, "touch b")
    second = desk.script("touch c", "--after", first)
    assert desk.wait() == 0
    assert f"paced queue merge {first} {second}" in desk("merge", second, check=False).stdout
    desk("discard", first)
    desk("merge", second)
    assert on(desk) == ["a.txt", "c", "mine.txt"]


def killed_at(desk, call, moment):
    """Run `merge` with a git that kills its whole group at this call. Returns whether it got that far."""
    count = desk.lab.root / "count"
    count.write_text("")
    kill = f"[ $(wc -l < {count}) -eq {call} ] && kill -9 -$PPID"
    before, after = (kill, "") if moment == "before" else ("", kill)
    desk.write(
        {"git": f'#!/bin/sh\necho >> {count}\n{before}\n{need("git")} "$@"\ncode=$?\n{after}\nexit $code\n'},
        desk.lab.bin,
    )
    code = desk("merge", "--done", check=False).returncode
    (desk.lab.bin / "git").unlink()
    return code == -signal.SIGKILL


@pytest.mark.timeout(900)
@pytest.mark.parametrize("stride", usually([17], [17, 1]))
def test_killing_merge_at_any_point_leaves_the_branch_before_or_after_a_whole_merge(desk, repository, stride):
    desk.write({"mine.txt": "my edit\n"})
    outcomes = []
    for call in range(1, 1000, stride):
        name = f"f{call}"
        (job,) = done(desk, f"touch {name} {name}-too")
        desk.git("commit", "--allow-empty", "-qm", "The user's work")
        was_killed = killed_at(desk, call, ("before", "after")[call % 2] if stride > 1 else "after")
        wait_until(lambda: not desk.processes("--ff-only"), "git to finish")
        outcomes.append({name, f"{name}-too"} & set(on(desk)))
        assert len(outcomes[-1]) in (0, 2)
        assert desk.git("status", "--porcelain") == "M mine.txt"
        desk("merge", "--done")
        assert name in on(desk) and desk.job(job)["merged"]
        assert desk.git("log", "--format=%s", "--", name) == "Job 0"
        if not was_killed:
            break
    assert not outcomes[0] and outcomes[-2 if stride == 1 else -1]


def test_what_a_killed_merge_left_running_is_ended_by_the_next(desk, repository):
    root = desk.lab.root
    (job,) = done(desk, "touch b", verify=f"! test -e {root}/stall || {{ echo $$ > {root}/pid; sleep 600; }}")
    (root / "stall").touch()
    merging = desk.lab.start(["paced", "queue", "merge", job])
    pid = wait_until(lambda: (root / "pid").exists() and (root / "pid").read_text().strip())
    os.kill(merging.pid, signal.SIGKILL)
    (root / "stall").unlink()
    desk("merge", job)
    assert not is_running(pid) and len(desk.git("worktree", "list").splitlines()) == 1


def test_a_branch_that_the_user_merged_with_git_counts_as_merged(desk, repository):
    (job,) = done(desk, "touch b")
    desk.git("merge", "-q", desk.job(job)["branch"])
    assert [each["merged"] for each in desk.report()["jobs"]] == [True]


def test_discarding_says_how_to_get_back_even_work_that_was_not_committed(desk, repository):
    job = desk.until(desk.script("echo half > b; false", "--worktree"), "failed")
    said = desk("discard", job["id"]).stdout
    assert not Path(job["worktree"]).exists() and desk.git("branch") == "* main"
    desk.sh(said.partition("back:")[2])
    assert desk.git("show", f"{job['branch']}:b") == "half"


def test_a_job_that_repeats_is_added_again_only_once_the_last_has_been_dealt_with(desk, repository):
    job = desk.script("date > b", "--worktree", "--every", "1d")
    assert desk.wait() == 0 and len(desk.jobs()) == 1
    desk("merge", job)
    (copy,) = [each for each in desk.jobs() if each["id"] != job]
    assert (copy["state"], copy["every_s"], copy["name"]) == ("waiting", 86400, desk.job(job)["name"])
    assert copy["due_at"] == pytest.approx(desk.job(job)["added_at"] + 86400)
    assert desk.wait() == 0

    with desk.editing(copy["id"]) as stored:
        stored.due_at = time.time()
    assert desk.until(copy["id"], "done")["branch"].endswith(copy["id"])
    desk("discard", copy["id"])
    (third,) = [each["id"] for each in desk.jobs() if each["state"] == "waiting"]
    desk("rm", third)
    assert not [each for each in desk.jobs() if each["state"] == "waiting"]


def test_review_goes_through_what_needs_you_and_then_what_is_ready(desk, repository):
    merged, dropped, skipped = done(desk, "echo Added it.; echo new > b", "touch c", "touch d")
    slow = desk.script("sleep 3", "--timeout", "1")
    desk.until(slow, "needs_you")
    desk.git("config", "core.pager", "sed s/^/paged:/")
    screen = desk.lab.terminal("paced", "review", columns=80)

    def answer(seen, key):
        wait_until(lambda: seen in (text := screen.screen()) and text.endswith("[q]uit"), seen)
        screen.key(key, "Enter")

    answer("at its time limit", "c")
    answer(f"{merged} · project · Job 0 · verified · +1 -0 in 1 file\n  │ Added it.", "d")
    assert "[m]erge  [d]iff  [o]pen  [s]kip  [x] discard  [q]uit" in screen.screen()
    answer("paged:+new", "m")
    answer(f"{dropped} · project", "x")
    answer(f"{skipped} · project", "q")
    assert screen.wait() == 0 and "Left: 1 ready to merge." in screen.screen()
    assert on(desk) == ["a.txt", "b", "mine.txt"]
    assert [desk.job(dropped)["discarded"], desk.job(skipped)["ready"], desk.wait(slow)] == [True, True, 0]


def test_what_the_user_changes_in_an_opened_job_is_no_longer_verified_and_is_merged_with_it(desk, repository):
    (job,) = done(desk, "touch b")
    desk("open", job, stdin_text="echo mine > c\n")
    assert (desk.job(job)["verified"], desk.job(job)["diff"]["files"]) == (None, 2)
    desk("merge", job)
    assert {"b", "c"} <= set(on(desk)) and desk.job(job)["verified"]


@pytest.mark.parametrize(
    "layout",
    [
        "git clone -q --bare . ../store.git && git -C ../store.git worktree add -q '../a b é' main",
        "git clone -q --depth 1 file://$PWD '../a b é' && cd '../a b é' && git branch paced",
        "git clone -q --sparse . '../a b é' && cd '../a b é' && git config merge.ff only && git config core.autocrlf true",
        "git clone -q . '../a b é' && cd '../a b é' && git tag main HEAD~ && git config status.showUntrackedFiles no",
    ],
    ids=["bare", "shallow, with a branch named paced", "sparse", "with a tag named as its branch"],
)
def test_a_job_is_merged_in_a_repository_of_any_layout(desk, repository, layout):
    desk.commit({"deep/x": ""})
    desk.sh(layout)
    folder = desk.lab.home / "a b é"
    lines = (
        "echo x > \"$(printf 'odd\\377\\nname')\"" if sys.platform == "linux" else "touch odd",
        "rm a.txt; mkdir a.txt; touch a.txt/b",
    )
    ids = [desk.script(line, "--worktree", "--verify", "true", cwd=folder) for line in lines]
    assert desk.wait() == 0
    desk("merge", *ids)
    assert len(list(folder.glob("odd*"))) == 1 and desk.git("ls-files", "a.txt", cwd=folder) == "a.txt/b"
    assert desk.git("status", "--porcelain", "-unormal", cwd=folder) == ""


def test_a_job_whose_branch_has_gone_is_over_once_its_advice_is_followed(desk, repository):
    desk.git("checkout", "-qb", "feature")
    (job,) = done(desk, "touch b")
    desk.git("checkout", "-q", "main")
    desk.git("branch", "-D", "feature")
    branch = desk.job(job)["branch"]
    assert f"git merge {branch}" in desk("merge", job, check=False).stdout
    desk.git("merge", branch)
    assert "into main in project" in " ".join(desk("merge", job, cwd=desk.lab.home).stdout.split())
    assert desk.job(job)["merged"]


def test_a_job_whose_repository_has_gone_says_how_to_merge_it_and_be_rid_of_it(desk, repository):
    (job,) = done(desk, "touch b")
    moved = repository.rename(repository.with_name("moved"))
    assert f"paced queue rm {job}" in desk("merge", job, check=False, cwd=moved).stdout
    branch = desk("show", job, "--json", cwd=moved).json()["branch"]
    desk.git("merge", branch, cwd=moved)
    desk("rm", job, cwd=moved)
    assert (moved / "b").exists() and desk("merge", "--done", cwd=moved).returncode == 0
