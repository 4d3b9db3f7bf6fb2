"""Six jobs on the real client, through a reserve, a reset and the death of everything around them."""

import json
import os
import signal
import threading
import time

import pytest

from tests.harness import Step, bash, wait_until
from tests.queue.desk import Desk
from tests.real.scenes import kill_daemon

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


@pytest.mark.timeout(300)
def test_six_jobs_cross_a_reserve_a_reset_and_the_killing_of_everything(lab):
    desk, backlog = Desk(lab), Backlog(lab, "job3")
    resets_at = lab.account.five_hour.reset_in(25)
    desk("add", "--from", "-", "--priority", "background", stdin_text=backlog.tasks)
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
        added = guest.run("paced queue add --from tasks.md --priority background")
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
