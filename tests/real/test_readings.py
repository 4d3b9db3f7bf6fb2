"""Nobody is held on a wrong reading, and a refusal is taken at its word."""

import json
import re
import time

import pytest

from tests.harness import FAST_MODE_ARGS, LONG_CONTEXT, THROTTLED, Lab, Step, agent, bash, claude, wait_until
from tests.real.scenes import prime, sessions_in, set_up, status, wait_for_holds, work

FABLE, OPUS = ("--model", "claude-fable-5-2"), ("--model", "claude-opus-5-6")


def sent(lab, script="work", **more):
    return lab.mock.find(script=script, **more)


def doctor(lab):
    return lab.run(["paced", "doctor"], check=False).stdout.replace("\n", " ")


@pytest.mark.parametrize("has_same_resets", [False, True])
@pytest.mark.slow
def test_two_logins_in_one_folder_never_hold_each_other(lab, has_same_resets):
    set_up(lab)
    other, env = lab.add_login("b")
    other.five_hour.used_pct = 3
    for name in ("five_hour", "seven_day") if has_same_resets else ():
        getattr(other, name).resets_at = getattr(lab.account, name).resets_at
    prime(lab, 95)
    held = lab.headless(work(lab, 1, "held"))
    wait_for_holds(lab)

    assert lab.headless(work(lab, 2), env=env).wait() == 0
    back = lab.headless(work(lab, 1, "back"))
    wait_for_holds(lab, 2)
    assert lab.headless(work(lab, 2, "again"), env=env).wait() == 0
    assert held.returncode is back.returncode is None
    assert sent(lab, "held") == sent(lab, "back") == []
    assert sorted(each["windows"]["five_hour"]["used_pct"] for each in status(lab)["accounts"]) == [3, 95]


def test_accounts_are_shown_by_their_names(lab):
    set_up(lab)
    other, env = lab.add_login("b")
    prime(lab, 95)
    other.five_hour.used_pct = 3
    lab.headless(
        lab.mock.script("slow", [Step(tools=[bash("true")]), Step(delay_s=30)]),
        env=env | {"PACED_ACCOUNT": "work"},
    )
    wait_until(lambda: sent(lab, "slow", step=1), "its second request")
    assert "Account work" in lab.run(["paced", "status"]).stdout
    assert [each["account_name"] for each in status(lab)["sessions"]] == ["work"]
    assert "Five-hour 3%" in lab.run(["paced", "top", "--account", "work"]).stdout
    planned = lab.run(["paced", "plan", "--account", "work", "--json"]).json()["account"]
    assert [each["name"] for each in status(lab)["accounts"] if each["id"] == planned] == ["work"]


def test_a_project_on_an_api_key_helper_runs_beside_a_full_subscription(lab):
    prime(set_up(lab), 95)
    (lab.project / ".claude").mkdir()
    (lab.project / ".claude/settings.json").write_text(json.dumps({"apiKeyHelper": "echo made-up-key"}))
    run = lab.headless(work(lab, 2), env={"CLAUDE_CODE_OAUTH_TOKEN": None})
    assert run.wait() == 0 and "Held" not in run.stderr
    assert {each.paid_by for each in sent(lab)} == {"api_key"}


def test_runs_whose_responses_name_no_window_go_in_parallel(lab):
    set_up(lab)
    lab.account.five_hour.reported = lab.account.seven_day.reported = False
    prompt = lab.mock.script("work", [Step(delay_s=6)])
    assert [run.wait() for run in [lab.headless(prompt) for _ in range(3)]] == [0] * 3
    assert max(each.at for each in sent(lab)) < min(each.ended_at for each in sent(lab))


@pytest.mark.slow
def test_held_work_checks_and_goes_on_when_the_provider_empties_the_window(lab):
    set_up(lab)
    quick = "from paced.core.gate import checks\nchecks.EVERY_S = 2\nfrom paced.daemon import server\nserver.run()"
    lab.start([lab.bin.joinpath("paced").resolve().with_name("python"), "-c", quick])
    wait_until(lambda: (lab.paced_home / "paced.sock").exists(), "the daemon")
    prime(lab, 95)
    run = lab.headless(work(lab, 1))
    wait_for_holds(lab)
    lab.account.five_hour.used_pct = 0
    assert run.wait() == 0
    assert len(status(lab)["accounts"]) == 1


def test_a_sessions_own_reading_outranks_a_monitors_file(lab):
    set_up(lab)
    path = lab.home / ".claude/claude-pace/usage-state.json"
    path.parent.mkdir()
    weekly = {"used_percentage": 96, "resets_at": time.time() + 5 * 86400}
    path.write_text(json.dumps({"short_window": {"used_percentage": 92}, "weekly": weekly}))
    run = lab.headless(work(lab, 2))
    assert run.wait() == 0 and "Held" not in run.stderr
    assert status(lab)["windows"]["five_hour"]["used_pct"] == 10


def test_a_clock_that_is_ahead_of_the_reset_does_not_blind_the_gate(lab):
    set_up(lab)
    lab.account.clock_offset_s = -4 * 3600
    lab.account.five_hour.used_pct = 95
    lab.headless(work(lab, 5))
    (held,) = wait_for_holds(lab)
    assert len(sent(lab)) == 1
    assert held["hold"]["until_at"] - time.time() == pytest.approx(3 * 3600, abs=120)
    assert "ahead of the service's" in doctor(lab)


def test_a_refusal_that_no_wait_can_cure_ends_the_run_with_claude_codes_message(lab):
    set_up(lab)
    lab.account.refusal, lab.account.refuse_next = LONG_CONTEXT, 9
    run = lab.headless(work(lab, 0))
    assert run.wait(30) == 1 and "Usage credits required" in run.stdout
    assert len(sent(lab)) == 1 and sessions_in(lab, "stopped") == []


def test_a_refusal_with_no_limit_headers_is_left_to_claude_code(lab):
    set_up(lab)
    lab.account.refusal, lab.account.refuse_next = THROTTLED, 2
    assert lab.headless(work(lab, 0)).wait() == 0
    lab.account.refuse_next = 9
    run = lab.headless(work(lab, 0), env={"CLAUDE_CODE_MAX_RETRIES": 1})
    assert run.wait(30) == 1 and "not your usage limit" in run.stdout and "paced" not in run.stderr


def test_a_refusal_for_one_models_week_ends_at_once_and_holds_only_that_model(lab):
    set_up(lab)
    lab.account.opus_week.used_pct = 100
    run = lab.headless(work(lab, 1), *OPUS)
    assert run.wait(30) == 1 and "Opus limit" in run.stdout
    assert "the Opus weekly window is full" in run.stderr and "That lasts until" in run.stderr
    assert lab.headless(work(lab, 1, "other")).wait() == 0
    assert lab.headless(work(lab, 1), *OPUS).wait(30) != 0
    assert len(sent(lab)) == 1
    assert "Opus week 100%" in lab.run(["paced", "top"]).stdout
    assert "Opus weekly window full" in lab.run(["paced", "history"]).stdout


@pytest.mark.slow
def test_a_models_week_holds_that_model_after_one_request_and_no_other(lab):
    set_up(lab)
    lab.account.fable_week.used_pct = 96
    run = lab.headless(work(lab, 3), *FABLE)
    assert run.wait() != 0 and "Fable weekly" in run.stderr
    assert lab.headless(work(lab, 3), *FABLE).wait() != 0
    assert len(sent(lab)) == 1
    assert lab.headless(work(lab, 3, "other")).wait() == 0
    assert status(lab)["windows"]["model_weekly"]["forecast"]["expected_pct"] >= 96
    assert "Fable week 96%" in lab.run(["paced", "top"]).stdout
    past = lab.run(["paced", "history", "--window", "model_weekly", "--json"]).json()["window"]
    assert past["used_pct"] == 96
    assert [each["id"] for each in past["sessions"]] == [sent(lab)[0].session_id]


def test_a_models_week_shows_on_the_line_and_in_the_policy_of_that_model_only(lab):
    set_up(lab)
    lab.account.fable_week.used_pct = 96
    ask = lab.mock.script("ask", [Step(tools=[bash("paced-client policy")])])
    terminal = lab.terminal("claude", *FABLE).ready()
    terminal.type(ask)
    terminal.wait_for(re.compile(r"Fable \S+ 96%"))
    assert lab.headless(ask).wait() == 0
    wait_until(lambda: sent(lab, "ask", step=1, model=FABLE[1]), "the terminal's policy")
    for each in sent(lab, "ask", step=1):
        assert ("model_weekly (4% left)" in each.text) == (each.model == FABLE[1])


@pytest.mark.parametrize("week", ["fable_week", "opus_week"])
@pytest.mark.parametrize(("config", "requests"), [("", 1), ("spend_credits = true", 4)])
def test_background_work_falls_onto_credits_only_if_it_is_allowed_to(lab, week, config, requests):
    set_up(lab, config)
    lab.account.paid_credits, getattr(lab.account, week).used_pct = True, 100
    run = lab.headless(work(lab, 3), *(FABLE if week == "fable_week" else OPUS))
    assert (run.wait() == 0) == bool(config)
    assert len(sent(lab, paid_by="credits")) == requests and "paid usage credits" in run.stderr


def test_fast_mode_is_told_and_not_held(lab):
    lab.account.paid_credits = True
    prime(set_up(lab), 95)
    run = lab.headless(work(lab, 2), *FAST_MODE_ARGS)
    assert run.wait() == 0 and run.stderr.count("In fast mode") == 1


def test_the_free_wrap_up_allowance_is_not_called_paid(lab):
    set_up(lab)
    lab.account.five_hour.used_pct, lab.account.grace_requests = 100, 5
    run = lab.headless(work(lab, 3), env={"PACED_PRIORITY": "foreground"})
    assert run.wait() == 0
    assert "credits" not in run.stderr and "spending paid" not in sent(lab)[-1].text


def test_a_subagent_that_is_refused_beside_others_is_sent_again_and_the_service_is_quoted(lab):
    set_up(lab)
    once = iter([1])

    def step(request):
        lab.account.refuse_next += next(once, 0)
        return None if request.step else Step(tools=[bash("true")], delay_s=0.3)

    run = lab.headless(lab.mock.script("fleet", [Step(tools=[agent(lab.mock.script("work", step))] * 3)]))
    assert run.wait() == 0
    assert len(sent(lab, step=1, status=200)) == 3 and "The mock's limit is reached" in run.stderr


def test_the_mod_leaves_the_request_as_it_is(lab):
    set_up(lab)
    session = "5b0c2c4e-7a52-4e0e-9d41-0123456789a"
    for number, off in enumerate("10"):
        assert (
            lab.headless(work(lab, 0), "--session-id", f"{session}{number}", env={"PACED_OFF": off}).wait()
            == 0
        )
    without, with_it = (json.dumps(each.body).replace(each.session_id, "") for each in sent(lab))
    assert with_it == without
    source = (lab.config_dir / "skills/paced/hooks/service.ts").read_text()
    hook = source[source.index("on('http.fetch'") : source.index("on('telemetry.log'")]
    assert re.findall(r"(?:\w+\()?\be\b\S?", hook) == [
        "e,",
        "next(e)",
    ]  # named, passed on whole, and never looked at


def test_with_checks_off_none_is_sent(lab):
    prime(set_up(lab, "check = false"), 95)
    lab.headless(work(lab, 5))
    wait_for_holds(lab)
    assert lab.mock.find(is_check=True) == [] and len(sent(lab)) <= 1


def test_where_headers_cannot_be_seen_the_gate_works_and_doctor_says_what_is_unseen():
    with Lab(claude.binary("2.1.288")) as lab:
        prime(set_up(lab), 95)
        _, env = lab.add_login("b")
        run = lab.headless(work(lab, 5, "held"))
        wait_for_holds(lab)
        assert len(sent(lab, "held")) <= 1
        assert "cannot see response headers" in doctor(lab)
        assert lab.headless(work(lab, 2), env=env).wait() == 0
        assert run.returncode is None or run.wait() == 0
