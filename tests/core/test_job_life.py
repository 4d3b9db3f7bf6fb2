"""The machine of a job's life, and the choice of whose turn it is."""

import copy
import math

import pytest
from msgspec.structs import replace

from paced.core.jobs import events as ev
from paced.core.jobs import life, turns
from paced.core.jobs.record import Counts, Job, Orders, Switches, Talk, Why
from tests.core.job_world import TREE, Life

LIVES = 10_000
NOW = 1e9


def lived(seed):
    try:
        return Life(seed).live()
    except Exception as error:
        error.add_note(f"Life({seed}).live() replays this.")
        raise


def test_ten_thousand_lives_keep_every_promise_and_need_every_transition(monkeypatch):
    """The promises are the assertions of the world. The table holds nothing that they can do without."""
    first_seed = {}
    for seed in range(LIVES):
        for edge in lived(seed).edges:
            first_seed.setdefault(edge, seed)
    table = life.TRANSITIONS
    assert {(*key, to) for key, row in table.items() for to in row.leads_to} == first_seed.keys()

    for (*key, to), seed in first_seed.items():
        row = table[tuple(key)]
        narrower = replace(row, leads_to=tuple(each for each in row.leads_to if each != to))
        without_the_row = {each: value for each, value in table.items() if each != tuple(key)}
        for maimed in (table | {tuple(key): narrower}, without_the_row):
            monkeypatch.setattr(life, "TRANSITIONS", maimed)
            with pytest.raises((AssertionError, life.RefusedError)):
                Life(seed).live()


@pytest.mark.parametrize(
    ("limit", "broken"),
    [
        ("MAX_INTERRUPTIONS", "without limit"),
        ("MAX_ROUNDS", "rounds"),
        ("MAX_TRIES", "tries"),
        ("MAX_OUTAGE_S", "an outage"),
    ],
)
def test_the_simulation_notices_when_a_limit_is_removed(monkeypatch, limit, broken):
    monkeypatch.setattr(life, limit, float("inf"))
    with pytest.raises(AssertionError, match=broken):
        for seed in range(LIVES):
            lived(seed)


def test_the_simulation_notices_when_a_turn_is_given_without_a_second_look(monkeypatch):
    row = life.TRANSITIONS["waiting", ev.Turn]
    blind = replace(row, handler=lambda job, event, now: row.handler(job, replace(event, chosen=job), now))
    monkeypatch.setitem(life.TRANSITIONS, ("waiting", ev.Turn), blind)
    with pytest.raises(AssertionError, match="terms that nobody had judged"):
        for seed in range(LIVES):
            lived(seed)


def job(name="job", state="waiting", stage=None, tree=TREE, **orders):
    usual = {"is_claude": True, "folder": "/app", "terms": {"PACED_PRIORITY": "idle"}}
    started_at = None if state == "waiting" else NOW - 100
    return Job(
        id=name,
        state=state,
        stage=stage,
        queued=True,
        tree=tree,
        started_at=started_at,
        orders=Orders(**usual | orders),
    )


def at_work(**orders):
    return job(state="running", stage="work", **orders)


def test_a_step_leaves_the_job_that_it_was_given_as_it_was():
    before = at_work(verify="check")
    kept = copy.deepcopy(before)
    for event in (ev.Progress(5.0, active=("s",)), ev.Worked(replied=True, claim="complete"), ev.Cancel()):
        assert life.step(before, event, NOW) == life.step(kept, event, NOW)
        assert before == kept != life.step(before, event, NOW)[0]


def test_time_spent_held_does_not_count_towards_the_time_limit():
    held, _ = life.step(at_work(timeout_s=60.0), ev.Progress(50.0, hold="the window is full"), NOW)
    free, effects = life.step(held, ev.Progress(9000.0), NOW)
    assert (held.state, free.cost.worked_s, effects) == ("held", 50, [])
    assert life.step(free, ev.Progress(10.0), NOW)[1] == [ev.Stop()]


@pytest.mark.parametrize(
    ("progress", "effects"),
    [
        (ev.Progress(silent_s=1799), []),
        (ev.Progress(silent_s=1800), [ev.Stop()]),
        (
            ev.Progress(silent_s=600, has_finished=True),
            [],
        ),  # a Stop hook or a background command may be at work
        (ev.Progress(silent_s=1800, has_finished=True), [ev.Judge()]),
        (ev.Progress(silent_s=29, has_finished=True, has_printed=True), []),
        (ev.Progress(silent_s=30, has_finished=True, has_printed=True), [ev.Judge()]),
    ],
)
def test_a_quiet_claude_is_stopped_or_if_it_has_answered_judged(progress, effects):
    assert life.step(at_work(), progress, NOW)[1] == effects


@pytest.mark.parametrize(
    ("verify", "end", "comes_to"),
    [
        ("check", {"denied": ("Bash",), "wrote": True}, "verify"),
        (None, {"denied": ("Bash",), "wrote": True, "claim": "complete"}, "commit"),
        (None, {"denied": ("Bash",), "wrote": True}, "denied"),
        ("check", {"denied": ("Bash",), "wrote": True, "claim": "partial"}, "denied"),
        ("check", {"denied": ("Write",), "was_denied_edits": True, "claim": "complete"}, "denied"),
        ("check", {"claim": "partial"}, "partial"),
        ("check", {"claim": "question", "denied": ("Bash",)}, "question"),
    ],
)
def test_a_denial_needs_you_unless_the_job_plainly_managed_without(verify, end, comes_to):
    after, _ = life.step(at_work(verify=verify), ev.Worked(**end), NOW)
    assert (after.stage or after.cause) == comes_to


def test_passing_errors_are_tried_from_half_a_minute_to_a_quarter_of_an_hour_apart_for_a_day():
    own, now, waits = at_work(), NOW, []
    while own.is_live:
        own, effects = life.step(replace(own, stage="work"), ev.Worked(1, trouble="service"), now)
        assert not any(isinstance(each, ev.Tally) for each in effects)
        waits, now = [*waits, (own.due_at or now) - now], own.due_at or now
    assert waits[:8] == [30, 30, 60, 120, 240, 480, 900, 900]
    assert (own.state, own.cause) == ("needs_you", "service")
    assert 86400 <= now - NOW < 86400 + 900


def failing(name, at, **orders):
    return replace(
        job(name, **orders), why=Why("service"), counts=Counts(outage=(at, at)), due_at=at + 30, started_at=at
    )


def may_start(found, now, past=()):
    return [lane.jobs[0].id for lane in turns.lanes(found, list(past), now) if lane.is_open(now)]


def test_in_an_outage_one_job_at_a_time_tries_the_service_and_others_do_not_wait_for_it():
    others = [job("script", is_claude=False), job("other model", model="haiku")]
    found = [failing("a", NOW), failing("b", NOW + 1), job("new"), job("elsewhere", folder="/other"), *others]
    assert may_start(found, NOW + 20) == ["script", "other model"]
    assert may_start(found[:3], NOW + 31) == ["new"]  # the error may be the first two jobs' own
    probe = replace(at_work(), changed_at=NOW + 31)
    assert may_start([*found[:4], probe], NOW + 600) == []
    just_chosen = replace(probe, stage="start", started_at=None)
    assert may_start([*found[:4], just_chosen], NOW + 32) == []
    answered = replace(probe, talk=Talk(answered_at=NOW + 40))
    assert may_start([*found[:4], answered], NOW + 41) == ["a", "elsewhere"]


@pytest.mark.parametrize(
    "differs",
    [
        {"model": "sonnet"},
        {"folder": "/other"},
        {"account": {"PACED_ACCOUNT": "work"}},
        {"terms": {"PACED_PRIORITY": "foreground"}},
    ],
)
def test_a_job_that_waits_keeps_back_none_whose_priority_model_account_or_folder_differs(differs):
    parked, waiting = job("parked", "held"), job("held in its process", "held", "work", tree=None)
    found = [parked, waiting, job("alike"), job("other", tree=None, **differs), job("in place", tree=None)]
    lanes = turns.lanes(found, [], NOW)
    assert [[each.id for each in lane.jobs] for lane in lanes] == [["parked", "alike"], ["other"]]
    assert [len(turns.backlog(lane, lanes, found, [], NOW)["running"]) for lane in lanes] == [1, 0]


@pytest.mark.parametrize(("passed_in_s", "limit_s"), [(2.0, 1800), (600.0, 6000), (None, math.inf)])
def test_verifying_is_taken_to_hang_only_when_it_takes_far_longer_than_it_did_before(passed_in_s, limit_s):
    prepared = ev.Prepared(passed_before=passed_in_s is not None, passed_in_s=passed_in_s)
    found = life.step(job("one", "running", "prepare"), prepared, NOW)[0]
    assert found.verify_limit_s == limit_s

    found.state, found.stage = "needs_you", None
    for verify, limit_s_then in ((found.orders.verify, limit_s), ("another command", math.inf)):
        retry = ev.Retry(replace(found.orders, verify=verify), found.tree)
        assert life.step(found, retry, NOW)[0].verify_limit_s == limit_s_then


def test_a_job_that_is_sent_on_with_a_reply_needs_the_room_of_a_new_one_until_it_has_been_started():
    def counts_as_started(found):
        return "started" in turns.backlog(turns.Lane([found]), [], [found], [], NOW)

    asking = job("asking", "needs_you")
    asking.talk = Talk(session="one", begun=True, asked_at=NOW)
    retried, replied = (
        life.step(asking, ev.Retry(asking.orders, asking.tree, reply=each), NOW)[0] for each in (None, "Yes")
    )
    assert counts_as_started(retried) and not counts_as_started(replied)
    replied.talk.asked_at = NOW
    assert counts_as_started(replied)


def test_only_failures_that_the_next_job_would_share_pause_the_queue():
    def pauses(end):
        switches = Switches()
        for effect in life.step(at_work(), end, NOW)[1] * 3:
            switches = (
                turns.tally(switches, effect.failure, "why") if isinstance(effect, ev.Tally) else switches
            )
        return switches.paused

    assert pauses(ev.Worked(1)) and pauses(ev.Worked(1, trouble="login"))
    assert not any(
        map(pauses, [ev.Worked(claim="question"), ev.Worked(1, trouble="disk"), ev.Snag(Why("moved"))])
    )


def test_the_next_copy_of_a_job_is_due_at_its_next_time_and_skips_those_that_have_passed():
    chore = job(not_before_at=NOW, every_s=86400.0)
    due = [life.again(chore, chore.orders, "copy", None, NOW + late_s).due_at for late_s in (60, 3.5 * 86400)]
    assert due == [NOW + 86400, NOW + 4 * 86400]


def test_a_resumed_claude_that_exits_well_without_a_reply_has_not_finished():
    resumed = replace(at_work(), talk=Talk(session="s", begun=True, answered_at=NOW - 60, asked_at=NOW - 5))
    assert life.step(resumed, ev.Worked(replied=False), NOW)[0].cause == "interrupted"
    assert life.step(resumed, ev.Worked(replied=True), NOW)[0].stage == "commit"
