"""A real Claude Code is killed outright."""

import signal
import threading

from tests.harness import Step, wait_until
from tests.real.scenes import set_up, status, work


def test_the_next_run_in_a_pool_does_not_wait_for_a_killed_runs_request(lab):
    set_up(lab)
    lab.run(["paced", "budget", "--pool", "p", "$1000"])
    pool, ended = {"PACED_POOL": "p"}, threading.Event()
    killed = lab.headless(lab.mock.script("endless", [Step(text="x", until=ended)]), env=pool)
    wait_until(lambda: lab.mock.find(script="endless"), "its request")

    def in_flight():
        return sum(each["in_flight"] for each in status(lab)["sessions"])

    try:
        assert in_flight() == 1
        killed.signal(signal.SIGKILL)
        wait_until(lambda: in_flight() == 0, "the death to be noticed", 20)
        assert lab.headless(work(lab, 1), env=pool).wait() == 0
    finally:
        ended.set()
