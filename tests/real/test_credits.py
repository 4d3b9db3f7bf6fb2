"""What the real service has been seen to send, through the real client. The mock's own bill is the judge."""

import pytest

from tests.harness import BURST, FAST_MODE_ARGS, Refusal, shapes, wait_until
from tests.queue.desk import Desk
from tests.real.scenes import prime, set_up, status, wait_for_holds, work
from tests.sampling import usually

FABLE = ("--model", "claude-fable-5-2")


def paid(lab):
    return lab.mock.find(paid_by="credits")


def filled_elsewhere(lab, shape, config=""):
    lab.account.paid_credits, lab.account.credits_shape = True, shape
    prime(set_up(lab, config), 40)
    lab.account.five_hour.used_pct = 100


@pytest.mark.parametrize("shape", usually(["no windows"], shapes.BILLED))
def test_credits_pay_only_for_what_was_in_flight_and_the_runs_go_on_after_the_reset(lab, shape):
    filled_elsewhere(lab, shape)
    runs = [lab.headless(work(lab, 6)) for _ in range(3)]
    wait_for_holds(lab, 3)
    before = len(paid(lab))
    runs.append(lab.headless(work(lab, 6), env={"PACED_BUDGET": "$5"}))
    wait_for_holds(lab, 4)
    assert 1 <= before == len(paid(lab)) <= 3 and not any(each.step for each in paid(lab))
    wait_until(lambda: all("spend_credits = true" in run.stderr for run in runs), "each run to say why")
    (account,) = status(lab)["accounts"]
    assert account["credits"]["background_usd"] == pytest.approx(sum(each.cost_usd for each in paid(lab)))
    assert "Usage credits have paid about $0.0" in lab.run(["paced", "status"]).stdout

    lab.account.five_hour.reset_in(0)
    prime(lab)
    assert [run.wait() for run in runs] == [0] * 4 and len(paid(lab)) == before


def test_a_check_that_is_billed_lifts_no_hold(lab):
    prime(set_up(lab), 99)
    lab.account.bills, lab.account.credits_shape = ("",), "no windows"
    for count in (1, 2):
        lab.headless(work(lab, 3))
        wait_for_holds(lab, count)
    assert [each.is_check for each in paid(lab)] == [True] and lab.mock.find(script="work") == []


@pytest.mark.parametrize("shape", ["windows", "no windows"])
def test_a_person_on_credits_is_told_and_their_background_work_sends_nothing(lab, shape):
    filled_elsewhere(lab, shape)
    terminal = lab.terminal()
    terminal.type(work(lab, 2, "mine"))
    assert "spending paid usage credits" in terminal.wait_for("mine finished")
    lab.headless(work(lab, 2))
    wait_for_holds(lab)
    assert {each.session_id for each in paid(lab)} == {lab.mock.find(script="mine")[0].session_id}


def test_on_a_seat_that_is_billed_by_use_work_stops_at_once_unless_credits_are_allowed(lab):
    set_up(lab)
    lab.account.billed_by_use()
    for _ in range(2):
        run = lab.headless(work(lab, 6))
        assert run.wait() != 0 and "spend_credits = true" in run.stderr
    assert len(paid(lab)) == 1
    lab.configure("spend_credits = true")
    assert lab.headless(work(lab, 6)).wait() == 0
    budgeted = lab.headless(work(lab, 60, "budgeted"), env={"PACED_BUDGET": "$0.1"})
    assert budgeted.wait() != 0 and sum(each.cost_usd for each in lab.mock.find(script="budgeted")) <= 0.1


def test_fable_on_credits_stops_after_one_request_and_other_models_go_on(lab):
    prime(set_up(lab))
    lab.account.bills, lab.account.credits_shape = ("fable",), "no windows"
    for _ in range(2):
        assert lab.headless(work(lab, 3), *FABLE).wait() != 0
    assert lab.headless(work(lab, 3, "other")).wait() == 0 and len(paid(lab)) == 1


def test_fast_mode_that_names_no_window_is_not_held_and_holds_nobody(lab):
    lab.account.paid_credits, lab.account.credits_shape = True, "no windows"
    prime(set_up(lab))
    assert lab.headless(work(lab, 3), *FAST_MODE_ARGS).wait() == 0
    assert lab.headless(work(lab, 1, "other")).wait() == 0
    assert status(lab)["accounts"][0]["credits"]["usd"] == pytest.approx(
        sum(each.cost_usd for each in paid(lab))
    )


def test_in_an_organisation_a_run_that_loses_its_windows_is_held(lab):
    lab.env["CLAUDE_CODE_SUBSCRIPTION_TYPE"] = "team"
    filled_elsewhere(lab, "no windows")
    for count in (1, 2):
        lab.headless(work(lab, 6))
        wait_for_holds(lab, count)
    assert len(paid(lab)) == 1


@pytest.mark.parametrize("shape", shapes.REFUSED)
def test_a_refusal_of_credits_ends_the_run_at_once_and_holds_no_other(lab, shape):
    prime(set_up(lab))
    lab.account.bills, lab.account.credits_refused = ("fable",), shape
    run = lab.headless(work(lab, 1), *FABLE, env={"PACED_MAX_WAIT": "8d"})
    assert run.wait(30) != 0 and "no reset of the plan will change that" in run.stderr
    assert lab.headless(work(lab, 1, "next")).wait() == 0


def test_a_burst_of_refusals_is_retried_by_claude_code_and_holds_nobody(lab):
    prime(set_up(lab))
    lab.account.refusal, lab.account.refuse_next = BURST, 2
    run = lab.headless(work(lab, 1))
    assert run.wait() == 0 and "paced" not in run.stderr


@pytest.mark.parametrize("code", [404, 500])
def test_a_run_whose_check_fails_is_not_held_on_another_accounts_reading(lab, code):
    prime(set_up(lab), 95)
    other, env = lab.add_login("b")
    other.check_refusal = Refusal("No.", limit_headers=False, status=code, kind="api_error")
    run = lab.headless(work(lab, 2), env=env)
    assert run.wait() == 0 and "Held" not in run.stderr


def test_doctor_names_a_limit_header_that_paced_does_not_know(lab):
    lab.account.extra_headers = {"1d-utilization": 0.5}
    prime(set_up(lab))
    assert "1d-utilization" in lab.run(["paced", "doctor"], check=False).stdout


@pytest.mark.parametrize("shape", usually(["no windows"], shapes.BILLED))
def test_jobs_wait_after_the_first_paid_request_and_the_report_says_why_and_how_much(lab, shape):
    filled_elsewhere(lab, shape)
    desk = Desk(lab)
    first, second = (desk.add("-p", work(lab, 4), "--priority", "background") for _ in range(2))
    desk.until(first, "held")
    assert len(paid(lab)) == 1 and desk.job(second)["state"] == "waiting"
    assert desk.report()["totals"]["credits_usd"] == pytest.approx(paid(lab)[0].cost_usd)
    text = " ".join(lab.run(["paced", "report"]).stdout.split())
    assert f"Usage credits paid about $0.006, for {first}." in text and "paid usage credits" in text
    lab.account.five_hour.reset_in(0)
    prime(lab)
    with desk.editing(first) as job:  # a job that no window has parked is tried again after ten minutes
        job.changed_at -= 600
    assert desk.wait() == 0 and len(paid(lab)) == 1


def test_no_priority_lets_a_job_spend_credits_and_none_is_offered(lab):
    filled_elsewhere(lab, "no windows")
    desk = Desk(lab)
    desk.until(desk.add("-p", work(lab, 4), "--priority", "foreground"), "held")
    said = " ".join((desk("add", "-p", "Another task").stdout + desk().stdout).split())
    assert "For now, more work would be billed to paid usage credits" in said and "--priority" not in said
    assert len(paid(lab)) == 1


@pytest.mark.parametrize("shape", shapes.REFUSED)
def test_a_job_that_no_reset_would_cure_needs_you_and_the_next_runs(lab, shape):
    prime(set_up(lab))
    lab.account.bills, lab.account.credits_refused = ("fable",), shape
    desk = Desk(lab)
    first, second = desk.add("--", "claude", "-p", work(lab, 1), *FABLE), desk.add("-p", work(lab, 1, "next"))
    desk.until(second, "done")
    assert desk.until(first, "needs_you")["due_at"] is None
