"""Claude Code understands each thing that the mock service says in the way that tests rely on."""

import email.utils
import json
import time

import pytest

from tests.harness import (
    API_KEY_ENV,
    FAST_MODE_ARGS,
    LONG_CONTEXT,
    SDK_APP,
    THROTTLED,
    Step,
    agent,
    bash,
    question,
)

PROBE = """
export const register = on => {
  on('http.fetch', async ($, e, next) => {
    const result = await next(e)
    $.ui.log('date ' + result.value.headers.date)
    return result
  })
  on('prompt.submit', async ($, e, next) => {
    $.ui.log('origin ' + e.origin.kind)
    await $.model.complete({ model: 'haiku', prompt: '.', maxTokens: 1 })
    return next(e)
  })
}
"""


def probe(lab):
    """Arguments that load a mod which sends a check at each prompt, and logs what it sees."""
    folder = lab.root / "probe"
    files = {
        ".claude-plugin/plugin.json": '{"name": "probe"}',
        "hooks/hooks.json": '{"modules": ["./probe.ts"]}',
        "hooks/probe.ts": PROBE,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return "--plugin-dir", folder


def run(lab, *args, steps=(), env=None):
    """The result of one turn, and the last limits that Claude Code reported in it."""
    session = lab.host(SDK_APP, *args, env=env)
    session.send(lab.mock.script("turn", steps))
    result = session.result()
    session.close()
    events = session.rows(type="rate_limit_event")
    return result, events[-1]["rate_limit_info"] if events else None


@pytest.mark.parametrize("model", ["opus", "fable"])
def test_a_full_model_week_refuses_that_model_only(lab, model):
    getattr(lab.account, f"{model}_week").used_pct = 103

    refused, limits = run(lab, "--model", model)
    served, others = run(lab)

    assert f"hit your {model.title()} limit" in refused["result"]
    own_week = limits["unifiedWindows"].get("seven_day_overage_included", {})
    assert own_week.get("utilization") == (1.03 if model == "fable" else None)
    assert not served["is_error"]
    assert set(others["unifiedWindows"]) == {"five_hour", "seven_day"}


def test_the_wrap_up_allowance_is_served_before_paid_credits(lab):
    lab.account.five_hour.used_pct, lab.account.grace_requests, lab.account.paid_credits = 100, 1, True

    (_, free), (_, paid) = run(lab), run(lab)

    assert [request.paid_by for request in lab.mock.requests] == ["grace", "credits"]
    assert (free.get("rateLimitGraceActive"), free["isUsingOverage"]) == (True, False)
    assert (paid.get("rateLimitGraceActive"), paid["isUsingOverage"]) == (None, True)


def test_fast_mode_bills_credits_and_burns_no_window(lab):
    lab.account.paid_credits = True

    result, _ = run(lab, *FAST_MODE_ARGS)

    [request] = lab.mock.find(fast=True, paid_by="credits")
    assert result["total_cost_usd"] == pytest.approx(request.cost_usd)
    assert lab.account.five_hour.used_pct == 10


def test_a_429_without_limit_headers_is_retried_unless_it_asks_for_credits(lab):
    lab.account.refusal, lab.account.refuse_next = THROTTLED, 1
    assert not run(lab)[0]["is_error"]

    lab.account.refusal, lab.account.refuse_next = LONG_CONTEXT, 1
    assert run(lab)[0]["api_error"] == "long_context_credits_required"

    assert [request.limit_headers for request in lab.mock.find(status=429)] == [{}, {}]


def test_each_login_reports_its_own_windows_and_an_api_key_none(lab):
    other, env = lab.add_login("other")
    other.weekly_only()

    windows = run(lab, env=env)[1]["unifiedWindows"]
    run(lab, env=API_KEY_ENV)

    assert list(windows) == ["seven_day"]
    assert windows["seven_day"]["resetsAt"] > lab.account.seven_day.resets_at + 3600
    assert [(r.account, r.paid_by) for r in lab.mock.requests] == [(other, "plan"), (None, "api_key")]


def test_a_subagents_cache_is_cheaper_to_write_and_expires_first(lab):
    lab.mock.cache_lasts_s["5m"] = 0
    work = lab.mock.script("work", [Step(tools=[bash()])])

    done = lab.run(
        ["claude", "-p", lab.mock.script("main", [Step(tools=[agent(work)])]), "--output-format", "json"]
    )

    def cache(script):
        return [
            (r.tokens["write_5m"], r.tokens["write_1h"], r.tokens["read"])
            for r in lab.mock.find(script=script)
        ]

    assert cache("work") == [(500, 0, 4000), (4500, 0, 0)]
    assert set(cache("main")) == {(0, 500, 4000)}
    assert done.json()["total_cost_usd"] == pytest.approx(sum(r.cost_usd for r in lab.mock.requests))


def test_burn_can_follow_tokens_and_a_check_burns_next_to_nothing(lab):
    lab.account.burn_by_tokens(2)

    run(lab, *probe(lab), steps=[Step(tools=[bash()]), Step(output_tokens=808)])

    assert [r.is_check for r in lab.mock.requests] == [True, False, False]
    assert [r.five_hour_pct for r in lab.mock.requests] == pytest.approx([10, 12, 16], abs=0.01)


def test_the_services_clock_moves_its_date_and_its_resets(lab):
    lab.account.clock_offset_s = -4 * 3600
    session = lab.host(SDK_APP, *probe(lab))

    session.send("hello")

    date = email.utils.parsedate_to_datetime(session.wait_for('"date ')["text"].removeprefix("date "))
    assert date.timestamp() == pytest.approx(time.time() - 4 * 3600, abs=120)
    reset = lab.mock.requests[0].limit_headers["anthropic-ratelimit-unified-5h-reset"]
    assert int(reset) == pytest.approx(date.timestamp() + 3 * 3600, abs=120)


def test_a_host_marks_prompts_answers_dialogs_and_interrupts(lab):
    def write(name):
        return Step(tools=[("Write", {"file_path": str(lab.project / name), "content": "x"})])

    steps = [
        write("allowed"),
        write("denied"),
        Step(tools=[question("Which?", "Tea", "Coffee")]),
        write("late"),
    ]
    session = lab.host("claude-vscode", *probe(lab))

    session.send(lab.mock.script("ask", steps), human=True)
    session.allow()
    session.deny()
    session.choose("Coffee")
    session.permission_request()
    session.interrupt()
    assert session.result()["is_error"]
    session.send(lab.mock.script("again", [Step("Hello")]))

    assert session.result()["result"] == "Hello"
    assert [path.name for path in lab.project.iterdir()] == ["allowed"]
    assert r"\"Which?\"=\"Coffee\"" in json.dumps(lab.mock.requests[-1].body)
    logged = [row["text"] for row in session.rows(subtype="ui_log")]
    assert [text for text in logged if text.startswith("origin")] == ["origin composer", "origin sdk"]
    assert session.close() == 0
