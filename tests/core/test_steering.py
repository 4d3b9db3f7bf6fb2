"""Priorities, holds by hand and leases."""

import pytest

from paced.api.jsonrpc import RpcError
from tests.core.desk import HEADLESS, Desk, R, W


def at(used, week=30, **config):
    desk = Desk(**config)
    desk.respond("meter", used, week)
    return desk


def prompt(desk, session, text, env=None):
    desk.call(
        "hook", env, payload={"session_id": session, "hook_event_name": "UserPromptSubmit", "prompt": text}
    )


def tool(desk, session, env=None):
    return desk.call("hook", env, payload={"session_id": session, "hook_event_name": "PreToolUse"})


def test_a_persons_prompt_lifts_a_hold_and_a_machines_does_not():
    desk = at(92)
    assert tool(desk, "A")["waiting"] is None
    desk.now += 20 * 60 + 1
    assert tool(desk, "A")["waiting"] == "reserve"
    for text in ("<task-notification>\n…", "Your claude.ai usage limit has reset. Continue"):
        prompt(desk, "A", text)
        assert tool(desk, "A")["waiting"] == "reserve"
    prompt(desk, "A", "go on")
    assert tool(desk, "A")["waiting"] is None


def test_a_set_priority_outlasts_prompts_except_one_typed_into_its_hold():
    desk, env = at(92), {"PACED_PRIORITY": "Background "}
    prompt(desk, "A", "start", env)
    assert tool(desk, "A", env)["waiting"] == "reserve"
    prompt(desk, "A", "go on", env)
    assert tool(desk, "A", env)["waiting"] is None


def test_priority_comes_from_the_command_then_the_environment_then_the_deepest_folder():
    desk = Desk(folders={"~/jobs": "idle", "/home/u/jobs/urgent/": "foreground"})

    def priority(folder, **env):
        desk.call("start", HEADLESS | {"CLAUDE_PROJECT_DIR": folder} | env, session="A")
        return desk.session("A")["priority"]

    folders = ("/home/u/jobs/a", "/home/u/jobs/urgent", "/home/u/jobs-old")
    assert [priority(folder) for folder in folders] == ["idle", "foreground", "background"]
    assert priority("/home/u/jobs", PACED_PRIORITY="background") == "background"
    desk.call("command", HEADLESS, session="A", args="priority idle")
    assert priority("/", PACED_PRIORITY="background") == "idle"


def test_a_misspelt_priority_is_named_at_the_start():
    payload = {"session_id": "A", "hook_event_name": "SessionStart"}
    message = Desk().call("hook", {"PACED_PRIORITY": "bg"}, payload=payload)["output"]["systemMessage"]
    assert "PACED_PRIORITY: 'bg' is not one of foreground, background, idle" in message


def test_the_mod_and_the_hooks_never_both_gate_a_session():
    desk = at(92)
    assert desk.ask("A")["action"] == "wait"
    assert tool(desk, "A", HEADLESS)["waiting"] is None


def test_hold_all_covers_later_sessions_and_undoing_it_does_not_spend_the_reserve():
    desk = at(92)
    desk.call("hold", all=True)
    assert desk.ask("A")["reason"] == "manual"
    desk.call("release", all=True)
    assert desk.ask("A")["reason"] == "reserve"
    assert desk.call("release", session="A")["sessions"] == ["A"]
    assert desk.ask("A")["action"] == "go"
    assert desk.ask("B")["reason"] == "reserve"


def test_go_lasts_until_the_reset_and_leaves_the_weekly_reserve_alone():
    desk = at(92)
    desk.call("command", HEADLESS, session="A", args="go")
    desk.work("A", 93, 30)
    desk.now = R
    desk.work("A", (92, R + 18000), 30)
    assert desk.ask("A")["reason"] == "reserve"
    desk.call("command", HEADLESS, session="A", args="go")
    desk.work("A", (93, R + 18000), 91)
    assert desk.ask("A")["action"] == "stop"


def test_go_says_so_if_the_session_still_cannot_go_on():
    desk, env = at(10), HEADLESS | {"PACED_POOL": "missing"}
    assert desk.ask("A", env=env)["action"] == "stop"
    answer = desk.call("command", env, session="A", args="go")
    assert answer["failed"] and "still stopped: there is no pool named" in answer["text"]


def test_a_session_is_named_by_an_unambiguous_prefix():
    desk = Desk()
    for session in ("abc1", "abc2"):
        desk.push(session)
    for prefix, problem in (
        ("abc", "2 session ids start"),
        ("x", "no session id starts"),
        ("", "no session id"),
    ):
        with pytest.raises(RpcError, match=problem):
            desk.call("hold", session=prefix)
    assert desk.call("hold", session="abc2")["sessions"] == ["abc2"]


def test_dispatchers_asking_together_fit_the_headroom():
    desk = at(70)
    grants = [desk.call("acquire", agents=4) for _ in range(5)]
    assert [grant["granted"] for grant in grants] == [4, 4, 2, 0, 0]
    assert (grants[-1]["lease"], grants[-1]["retry_at"]) == (None, grants[0]["expires_at"])
    assert desk.call("end_lease", lease=grants[0]["lease"])["released"]
    assert desk.call("acquire", agents=9)["granted"] == 4


def test_a_lease_expires_and_a_key_makes_a_retry_harmless():
    desk = at(80)
    assert [desk.call("acquire", agents=3, key="k", ttl_s=60)["granted"] for _ in range(3)] == [3, 3, 3]
    assert desk.call("acquire", agents=9, ttl_s=60)["granted"] == 2
    desk.now += 60
    assert desk.call("acquire", agents=9)["granted"] == 5


@pytest.mark.parametrize(("used", "week", "granted"), [(89, 30, 0), (10, 89, 4), (10, 90, 0), (0, 0, 45)])
def test_leases_reach_into_neither_reserve(used, week, granted):
    assert at(used, week).call("acquire", {"PACED_PRIORITY": "foreground"}, agents=100)["granted"] == granted


@pytest.mark.parametrize(("used", "week", "retry_at"), [(89, 30, R), (10, 91, W), (95, 91, W)])
def test_more_is_free_when_the_window_that_is_short_resets(used, week, retry_at):
    assert at(used, week, reserve_pct=10).call("acquire", agents=3)["retry_at"] == retry_at


def test_a_hold_by_hand_is_named_as_the_reason_for_no_lease():
    desk = at(10)
    desk.call("hold", all=True)
    grant = desk.call("acquire", agents=3)
    assert (grant["retry_at"], grant["text"]) == (None, "granted 0 of 3; `paced hold` was run")


def refuse(desk):
    limit = {"status": "rejected", "representative-claim": "five_hour", "reset": f"{R:.0f}"}
    refusal = {"status": 429, "headers": {f"anthropic-ratelimit-unified-{key}": limit[key] for key in limit}}
    desk.call("report", HEADLESS, session="A", request="r", refused=True, response=refusal)


@pytest.mark.parametrize("close", [refuse, lambda desk: desk.call("hold", all=True)])
def test_while_all_background_work_is_held_there_is_no_go_and_no_lease(close):
    desk = at(10)
    assert desk.call("verdict")["verdict"] == "GO"
    close(desk)
    assert desk.ask("B")["action"] == "wait"
    assert (desk.call("verdict")["verdict"], desk.call("acquire", agents=1)["granted"]) == ("PACE", 0)


def test_a_dispatcher_is_told_of_a_reserve_that_cannot_be_read():
    desk, env = at(10), {"PACED_RESERVE": "thirty"}
    for answer in (desk.call("acquire", env, agents=1), desk.call("verdict", env)):
        assert "ignores PACED_RESERVE: 'thirty'" in answer["text"]


def test_a_killed_session_that_is_resumed_under_the_same_pid_leaves_no_request_behind():
    desk, container = at(10), HEADLESS | {"CLAUDE_PID": "7"}
    desk.ask("A", "helper", container)
    desk.call("start", container, session="A", compacted=True)
    desk.call("command", container, session="A")
    assert desk.session("A")["in_flight"] == 1
    desk.call("start", container, session="A")
    assert desk.session("A")["in_flight"] == 0


def test_with_nothing_known_one_agent_is_leased():
    desk = Desk()
    assert [desk.call("acquire", agents=5)["granted"] for _ in range(2)] == [1, 0]


def test_an_agents_cost_is_learned_from_those_that_finished():
    desk, used = Desk(), 10
    for agent in "abcd":
        for _ in range(5):
            desk.work("A", used := used + 1, agent=agent)
        desk.call("withdraw", HEADLESS, session="A", agent=agent, done=True)
    grant = desk.call("acquire", agents=100)
    assert grant["agent_pct"] == pytest.approx(5, rel=0.1)
    assert grant["granted"] in (11, 12)


def test_releasing_one_config_directory_leaves_the_others_held():
    desk, work = at(92), HEADLESS | {"CLAUDE_CONFIG_DIR": "/work"}
    desk.respond("other meter", 92, env=work)
    assert [desk.ask("A")["action"], desk.ask("B", env=work)["action"]] == ["wait", "wait"]
    desk.call("release", all=True, spend=True, own_directory=True)
    assert [desk.ask("A")["action"], desk.ask("B", env=work)["action"]] == ["go", "wait"]


def test_a_release_lifts_only_the_hold_that_is_there():
    desk = at(40)
    desk.ask("A")
    desk.call("report", HEADLESS, session="A", request=desk.request, refused=True)
    assert desk.ask("A")["reason"] == "retry"
    assert desk.call("release", session="A")["sessions"] == ["A"]
    desk.work("A", 90, 30)
    assert desk.ask("A")["reason"] == "reserve"


def held_by_a_lease(desk):
    desk.call("acquire", {"CLAUDE_CODE_SESSION_ID": "boss"}, agents=30)


def held_by_the_week(desk):
    desk.respond("meter", 40, 95)


def held_by_a_limit_of_no_known_window(desk):
    limit = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": f"{R:.0f}",
    }
    desk.ask("A")
    refusal = {"status": 429, "headers": limit}
    desk.call("report", HEADLESS, session="A", request=desk.request, refused=True, response=refusal)


@pytest.mark.parametrize("hold", [held_by_a_lease, held_by_the_week, held_by_a_limit_of_no_known_window])
def test_a_release_from_another_hold_leaves_the_five_hour_reserve(hold):
    desk = at(40, max_wait_s=9e5)
    hold(desk)
    assert desk.ask("A")["action"] == "wait"
    assert desk.call("release", session="A")["sessions"] == ["A"]
    desk.work("A", 90)
    assert desk.ask("A")["action"] == "wait" and desk.session("A")["hold"]["window"] == "five_hour"


def test_only_a_release_from_that_hold_lets_credits_pay_for_a_limit_that_was_not_named():
    desk, paid = at(40), {"status": 200, "headers": {"anthropic-ratelimit-unified-overage-in-use": "true"}}
    held_by_a_lease(desk)
    desk.ask("A")
    desk.call("release", session="A")
    assert desk.ask("A")["action"] == "go"
    desk.report("A", 40, 30)
    desk.call("report", HEADLESS, session="A", request="paid", response=paid)
    assert "credits" in desk.ask("A")["text"]
    desk.call("release", session="A")
    assert desk.session("A")["in_flight"] == 1
    assert desk.ask("A")["action"] == "wait", "a release is good for one request"


def test_releasing_a_stop_that_has_ended_leaves_the_next_windows_reserve():
    desk = at(92, max_wait_s=60)
    assert desk.ask("A")["action"] == "stop"
    desk.now = R
    desk.respond("meter", (5, R + 18000), 30)
    desk.call("release", session="A")
    desk.work("A", (90, R + 18000), 30)
    assert desk.ask("A")["reason"] == "reserve"


def test_releasing_everyone_spends_no_reserve_unless_it_is_told_to():
    desk = at(92)
    assert [desk.ask(name)["reason"] for name in "AB"] == ["reserve"] * 2
    answer = desk.call("release", all=True)
    assert answer["sessions"] == []
    assert all(f"Session {name} is still held until" in answer["text"] for name in "AB")
    assert desk.ask("A")["action"] == "wait"
    assert desk.call("release", all=True, spend=True)["sessions"][-2:] == ["A", "B"]
    assert desk.ask("A")["action"] == "go"


def test_a_hold_by_hand_lasts_until_it_is_released():
    desk = at(10, max_wait_s=60)
    desk.call("hold", all=True)
    for _ in range(10):
        desk.now += 20
        assert desk.call("admit", HEADLESS, session="A", request="r")["action"] == "wait"


def spend_until_held(desk, session, used_pct, agent="main"):
    while desk.ask(session, agent)["action"] == "go":
        used_pct += 0.25
        desk.report(session, int(used_pct), 30, agent=agent)
    return used_pct


def test_a_lease_keeps_its_room_from_others_and_its_holder_can_spend_it():
    desk = at(70)
    assert desk.call("acquire", {"CLAUDE_CODE_SESSION_ID": "boss"}, agents=5)["granted"] == 5
    used_pct = spend_until_held(desk, "other", 70)
    assert 78.5 <= used_pct <= 80.25
    assert "is leased to other agents" in desk.session("other")["hold"]["why"]
    assert 88.5 <= spend_until_held(desk, "boss", used_pct, "helper") <= 90.25


@pytest.mark.parametrize(("leased", "waits_for_reset"), [(5, False), (0, True)])
def test_waiting_for_a_lease_uses_none_of_a_jobs_resumes(leased, waits_for_reset):
    desk = at(70)
    if leased:
        desk.call("acquire", {"CLAUDE_CODE_SESSION_ID": "boss"}, agents=leased)
    spend_until_held(desk, "job", 70)
    assert desk.session("job")["hold"]["waits_for_reset"] == waits_for_reset


@pytest.mark.parametrize(
    ("env", "config", "setting"),
    [
        ({}, {"max_wait_s": 60}, "max_wait_s"),
        ({"PACED_MAX_WAIT": "1m"}, {}, "PACED_MAX_WAIT"),
        ({"PACED_MAX_WAIT": "1m", "PACED_RUN": "r"}, {}, "`--max-wait`"),
    ],
)
def test_a_stop_names_the_setting_that_cut_the_wait_short(env, config, setting):
    answer = at(95, **config).ask("job", env=HEADLESS | {"PACED_PRIORITY": "background"} | env)
    assert f"longer than {setting} allows" in str(answer)


def test_the_runs_that_a_script_starts_spend_its_lease():
    desk = at(80)
    desk.work("earlier", 80, 30)
    assert desk.call("acquire", agents=4)["granted"] == 4
    used_pct = spend_until_held(desk, "earlier", 80)
    assert used_pct <= 82.25
    for number in range(4):
        before_pct, used_pct = used_pct, spend_until_held(desk, f"run{number}", used_pct)
        assert 1.25 <= used_pct - before_pct <= 2.75


@pytest.mark.parametrize("leases", [[5], [1] * 5])
def test_a_stranger_that_starts_after_a_scripts_lease_takes_one_agents_room_and_no_more(leases):
    desk = at(70)
    assert [desk.call("acquire", agents=each)["granted"] for each in leases] == leases
    used_pct = spend_until_held(desk, "stranger", 70)
    assert 80.5 <= used_pct <= 82.25
    for number in range(4):
        before_pct, used_pct = used_pct, spend_until_held(desk, f"run{number}", used_pct)
        assert 1.25 <= used_pct - before_pct <= 2.75


def test_a_scripts_run_takes_room_for_each_of_its_agents_and_gives_back_the_rest_when_it_ends():
    desk = at(70)
    assert desk.call("acquire", agents=10)["granted"] in (9, 10)
    for number in range(10):
        desk.work("run", 70 + number // 4, 30, agent=f"helper{number}")
    assert desk.call("acquire", agents=10)["granted"] == 0
    desk.call("end", HEADLESS, session="run")
    assert desk.call("acquire", agents=10)["granted"] == 8


@pytest.mark.parametrize("entrypoint", ["sdk-cli", "cli"], ids=["-p", "--bg"])
def test_a_holders_runs_and_theirs_may_spend_all_of_its_leases(entrypoint):
    desk, env = at(80), HEADLESS | {"CLAUDE_CODE_ENTRYPOINT": entrypoint}
    for agents in (1, 4):
        desk.call("acquire", {"CLAUDE_CODE_SESSION_ID": "boss"}, agents=agents)
    assert desk.ask("child", env=env, parent="boss")["action"] == "go"
    desk.report("child", 84, 30, env=env)
    assert desk.ask("stranger", env=env)["action"] == "wait"
    assert desk.ask("grandchild", env=env, parent="child")["action"] == "go"


def test_spend_comes_off_a_lease():
    desk, boss = at(50, week_plan=False), {"CLAUDE_CODE_SESSION_ID": "boss"}
    assert desk.call("acquire", boss, agents=10)["granted"] == 10
    for quarter in range(201, 281):
        desk.work("boss", quarter // 4, 30, agent=f"helper{quarter % 10}")
    assert desk.call("acquire", boss, agents=20)["granted"] in (9, 10)


def test_a_lease_respects_its_callers_own_reserve():
    assert at(75).call("acquire", {"PACED_RESERVE": "30"}, agents=9)["granted"] == 0


def test_a_plan_with_only_a_week_gets_a_verdict_leases_fairness_and_advice():
    desk = at(None, 6, week_plan=False)
    assert desk.call("verdict")["verdict"] == "GO"
    assert desk.call("acquire", agents=20, ttl_s=1)["granted"] == 20
    desk.respond("meter", None, 76)
    for quarter in range(4 * 76, 4 * 84):
        assert desk.work("rich", None, quarter // 4)["context"] is None
    assert 6.5 <= desk.session("rich")["spent_pct"] <= 9.5
    assert "weekly window is at 89%" in desk.work("poor", None, 89)["context"]
    assert "7d" in desk.push("meter") and "5h" not in desk.push("meter")


def test_a_hold_on_an_estimate_does_not_claim_that_the_reserve_is_reached():
    desk = Desk()
    for used in range(71, 82):
        desk.work("A", used, 30)
    text = desk.call("admit", HEADLESS, session="B", request="r", usage={"context": {"tokens": 90_000}})[
        "text"
    ]
    assert "the next request would not fit" in text and "(81% used)" in text and "reached" not in text
