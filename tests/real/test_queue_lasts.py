"""Backlogs on the real client, through outages, resets, upgrades and the death of everything around them."""

import json
import os
import signal
import threading
import time

import psutil
import pytest

from tests.harness import OVERLOADED, Step, bash, releases, wait_until
from tests.harness.processes import kill
from tests.queue.desk import Desk
from tests.real.scenes import kill_daemon, work

STEPS, BURN_PCT, START_PCT = 5, 2.0, 72.0
NAMES = [f"job{number}" for number in range(6)]


class Backlog:
    """Each job takes five requests. One that is told to stall does so at its third, once."""

    def __init__(self, lab, *stalling):
        self._lab, self._stalls = lab, {name: threading.Event() for name in stalling}
        lab.account.five_hour.used_pct, lab.account.five_hour.burn_pct = START_PCT, BURN_PCT
        lab.account.seven_day.burn_pct = BURN_PCT / 5
        lab.account.seven_day.reset_in(4 * 3600)  # so that the week has points to spare
        self.tasks = "".join(f"- {lab.mock.script(name, self._step)}\n" for name in NAMES)

    def _step(self, request):
        if request.step >= STEPS - 1:
            return Step(text="finished")
        is_first = not self._lab.mock.find(script=request.script, step=request.step)
        stall = self._stalls.get(request.script) if request.step == 2 and is_first else None
        return Step(tools=[bash(f"echo {request.step} >> {request.script}")], until=stall)

    def wait_for_stall(self, name):
        wait_until(lambda: self._lab.mock.find(script=name, step=2), f"{name} to stall", 300)

    def has_finished(self, name):
        """A resume may add a reply of Claude Code's own, which makes the script skip a step."""
        return any(each.step >= STEPS - 1 for each in self._lab.mock.find(script=name))

    def check(self, report, project):
        requests = self._lab.mock.find(is_check=False)
        assert [job["state"] for job in report["jobs"]] == ["done"] * len(NAMES)
        for name in NAMES:
            own = self._lab.mock.find(script=name)
            assert len({each.session_id for each in own}) == 1
            assert [each.step for each in own].count(0) == sum(each.step >= STEPS - 1 for each in own) == 1
            steps = (project / name).read_text().split()
            assert len(steps) == len(set(steps))
        assert max(each.five_hour_pct for each in requests) <= 90
        meter = {"five_hour_pts": BURN_PCT * len(requests), "week_pts": BURN_PCT / 5 * len(requests)}
        reported = {key: sum(job[key] for job in report["jobs"]) for key in meter}
        print(f"the report has {reported}, and the meter {meter}")
        assert reported == pytest.approx(meter, rel=0.2)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_six_jobs_cross_a_reserve_a_reset_and_the_killing_of_everything(lab):
    desk, backlog = Desk(lab), Backlog(lab, "job3")
    resets_at = lab.account.five_hour.reset_in(25)
    desk("add", "--from", "-", "--priority", "background", "--", "claude", stdin_text=backlog.tasks)
    backlog.wait_for_stall("job3")
    assert lab.mock.find(script="job3")[0].at >= resets_at

    queue = desk("--json").json()
    victims = [-job["pid"] for job in queue["jobs"] if job["name"] == "RUN:job3"]
    for pid in [queue["runner_pid"], *victims]:
        os.kill(pid, signal.SIGKILL)
    kill_daemon(lab)
    assert desk.wait() == 0
    backlog.check(desk.report(), lab.project)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_six_jobs_cross_logouts_and_restarts_under_systemd(lab, guest):
    with guest.logged_in():
        guest.install()
        backlog = Backlog(lab, "job0", "job3", "job5")
        resets_at = lab.account.five_hour.reset_in(90)
        guest.write("project/tasks.md", backlog.tasks)
        added = guest.run("paced queue add --from tasks.md --priority background -- claude")
        assert "loginctl enable-linger" in added.stderr
        backlog.wait_for_stall("job0")
        runner = guest.run("paced queue --json").json()["runner_pid"]
        assert runner == int(guest.unit("paced-queue")["MainPID"])
        assert "NoNewPrivs:\t0" in guest.as_root(f"cat /proc/{runner}/status").stdout

    # Without lingering a logout ends the job, and the next login resumes it.
    wait_until(lambda: not guest.as_root("pgrep -u user", check=False).stdout, "the logout", 120)
    with guest.logged_in():
        wait_until(lambda: backlog.has_finished("job0"), "job0 to be resumed", 120)
        guest.as_root("loginctl enable-linger user")

    # With it, nobody need log in again.
    backlog.wait_for_stall("job3")
    assert lab.mock.find(script="job3")[0].at >= resets_at
    guest.reboot()
    backlog.wait_for_stall("job5")
    time.sleep(1)  # a job beside it is caught at some other point
    guest.cut_power()
    guest.boot()
    wait_until(lambda: all(map(backlog.has_finished, NAMES)), "the last jobs", 300)
    guest.run("paced queue wait")
    backlog.check(json.loads(guest.run("paced report --json").stdout), guest.home / "project")


def everything(lab):
    """The processes of the lab, other than those of the test itself."""
    found = psutil.process_iter(["environ", "status"])
    own = (each for each in found if (each.info["environ"] or {}).get("HOME") == str(lab.home))
    return [each for each in own if each.info["status"] != psutil.STATUS_ZOMBIE]


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    "retries", ["1", pytest.param(None, marks=pytest.mark.slow)], ids=["1 retry", "every retry"]
)
def test_twenty_jobs_meet_an_outage_a_reset_a_hung_job_and_the_killing_of_everything(lab, retries):
    """With all of Claude Code's own retries, each try of the outage takes three minutes."""
    desk, names, window = Desk(lab), [f"job{number:02}" for number in range(20)], lab.account.five_hour
    lab.env |= {"CLAUDE_CODE_MAX_RETRIES": retries} if retries else {}
    lab.configure("jobs_at_once = 2")
    resets = []

    def step(request):
        name, is_first = request.script, not lab.mock.find(script=request.script, step=request.step)
        if (name, request.step, is_first) == ("job03", 1, True):
            lab.account.refuse_next, lab.account.refusal = 10_000, OVERLOADED
        if (name, request.step, is_first) == ("job08", 1, True):
            window.used_pct = 95
            resets.append(window.reset_in(15))
        if name == "job05":
            return Step(tools=[("Bash", {"command": "setsid sleep 600 & sleep 600", "timeout": 600_000})])
        if "WRITTEN" not in request.text:  # as a model would, it does again a step that was cut short
            return Step(tools=[bash(f"echo once > {name}; echo written | tr a-z A-Z")])
        stalls = (name, request.step, is_first) == ("job14", 1, True)
        return Step(text="STATUS: COMPLETE", until=threading.Event() if stalls else None)

    desk.repository()
    desk("pause")
    tasks = "".join(f"- {lab.mock.script(name, step)}\n" for name in names)
    desk("add", "--from", "-", "--priority", "background", "--reserve", "10", stdin_text=tasks)
    desk("retry", "RUN:job05", "--timeout", "10")
    desk("resume")

    wait_until(lambda: "waiting for the service" in desk().stdout, "the outage to outlast the retries", 400)
    wait_until(lambda: not desk.processes("--plugin-dir"), "the jobs that were running to give up", 400)
    ended_at, lab.account.refuse_next = time.time(), 0
    last_error_at = lab.mock.find(status=529)[-1].at
    probe = wait_until(lambda: [each for each in lab.mock.requests if each.at > ended_at], "a probe", 400)[0]
    assert probe.at - last_error_at >= 29

    wait_until(lambda: lab.mock.find(script="job14", step=1), "the moment to kill", 400)
    for each in everything(lab):
        kill(each.pid)
    lab.run(["paced", "queue", "work", "--until-empty"], timeout_s=400)  # as the service manager does

    jobs = {job["name"].removeprefix("RUN:"): job for job in desk.jobs()}
    assert (jobs.pop("job05")["cause"], {job["state"] for job in jobs.values()}) == ("timeout", {"done"})
    for name, job in jobs.items():
        assert desk.git("show", f"{job['branch']}:{name}") == "once"
        answered = lab.mock.find(script=name, status=200)
        assert len({each.session_id for each in answered}) == answered[-1].text.count(f"RUN:{name}") == 1
    assert not lab.mock.find(status=429) and lab.mock.find(script="job19")[0].at >= resets[0]
    wait_until(
        lambda: {each.pid for each in everything(lab)} <= {lab.daemon_pid()}, "no process to be left", 10
    )


@pytest.mark.timeout(600)
def test_an_upgrade_from_0_2_0_keeps_waiting_held_running_and_ended_jobs(lab):
    releases.install(lab, "0.2.0")
    desk, line = Desk(lab), ("--priority", "foreground")
    lab.configure("jobs_at_once = 3")
    wait = f"touch begun; while [ ! -e {lab.root}/go ]; do sleep 0.1; done"
    desk.repository()
    ids = {
        "done": desk.script("echo draft > notes", "--worktree", *line),
        "failed": desk.script("exit 3", *line),
    }
    desk.wait()

    def to_the_line(request):
        lab.account.five_hour.used_pct = max(lab.account.five_hour.used_pct, 25 * (request.step == 1))
        return Step(tools=[bash("true")] * (request.step < 3))

    ids["held"] = desk.add(
        "--reserve", "80", "--priority", "background", "claude", "-p", lab.mock.script("held", to_the_line)
    )
    desk.until(ids["held"], "held")
    ids["script"] = desk.script(wait, *line)
    ids["claude"] = desk.add(*line, "claude", "-p", lab.mock.script("running", [Step(tools=[bash(wait)])]))
    ids["cancelled"] = desk.script("sleep 600", *line)
    ids["waiting"] = desk.add(*line, "--after", ids["claude"], "claude", "-p", work(lab, 1))
    wait_until(lambda: lab.mock.find(script="running") and desk.processes("600"), "three jobs to run")
    before = {job["id"]: (job["name"], job["state"], job["session"]) for job in desk.jobs()}

    releases.install(lab)
    kill_daemon(lab)
    time.sleep(3)  # so that each old keeper meets the gap in which an upgrade restarts the daemon
    lab.start(["paced", "serve"])
    wait_until(lab.daemon_pid, "the new daemon")
    assert {job["id"]: (job["name"], job["state"], job["session"]) for job in desk.jobs()} == before
    desk("cancel", ids["cancelled"])
    assert not desk.processes("600")
    (lab.root / "go").touch()
    desk("retry", ids["held"], "--reserve", "10")
    assert desk.wait(*(ids[each] for each in ("held", "script", "claude", "waiting"))) == 0
    assert desk.job(ids["held"])["session"] == before[ids["held"]][2]
    assert [len(lab.mock.find(script=name, step=0)) for name in ("held", "running", "work")] == [1, 1, 1]
    assert (desk.job(ids["failed"])["exit_code"], desk.job(ids["cancelled"])["state"]) == (3, "cancelled")
    desk("merge", ids["done"])
    assert (lab.project / "notes").read_text() == "draft\n"
    assert not (lab.paced_home / "jobs/queue.db").exists()
