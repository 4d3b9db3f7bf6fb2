"""What the mod does when paced's client cannot run."""

import pytest

from tests.harness import wait_until
from tests.real.scenes import kill_daemon, set_up, work


def break_client(lab):
    """Returns a function that counts the calls that have failed."""
    client, log = lab.config_dir / "skills/paced/scripts/paced-client", lab.root / "failed"
    log.touch()
    client.unlink()
    client.write_text(f'#!/bin/sh\necho "$1" >>{log}\nexit 1\n')
    client.chmod(0o755)
    return lambda: log.read_text().split().count("call")


def test_a_hold_outlasts_calls_that_fail_in_a_row(lab):
    set_up(lab)
    lab.run(["paced", "hold", "--all"])
    run = lab.headless(work(lab, 1))
    wait_until(lambda: "`paced hold` was run" in run.stderr, "the notice")
    failures = break_client(lab)
    kill_daemon(lab)
    wait_until(lambda: failures() > 3 or lab.mock.requests, "four calls to fail")
    assert not lab.mock.requests
    set_up(lab)
    lab.run(["paced", "release", "--all"])
    assert run.wait() == 0
    assert "work finished" in run.stdout


@pytest.mark.parametrize(
    ("env", "is_stopped"),
    [
        ({"PACED_BUDGET": "$3", "PACED_OFF": "0"}, True),
        ({"PACED_BUDGET": "$3", "PACED_OFF": "1"}, False),
        ({"PACED_BUDGET": "off"}, False),
    ],
)
def test_work_is_stopped_only_if_it_has_a_budget(lab, env, is_stopped):
    break_client(set_up(lab))
    run = lab.headless(work(lab, 0), env=env)
    assert (run.wait() != 0) == is_stopped
    assert len(lab.mock.requests) == (0 if is_stopped else 1)
