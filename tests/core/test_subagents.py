"""How long a main thread with no mod and no transcript keeps its turn open for its subagents."""

from paced.core import events as ev
from paced.core.gate import requests
from paced.core.state import Moment
from tests.core.gate_world import Gate


def fleet():
    gate = Gate()
    gate.climb(30)
    gate.caller = gate.join("a")
    assert [gate.ask(name, route="hook") for name in ("a", "a/1", "a/2")] == ["go"] * 3
    return gate


def finish(gate, agent):
    gate.step(ev.Withdraw(gate.caller, agent, done=True))


def awaits(gate, *tasks):
    m = Moment(gate.state, gate.config, gate.now)
    return requests.awaits_subagents(m, gate.state.sessions["a"], list(tasks))


def test_the_turn_ends_when_a_subagent_does():
    gate = fleet()
    finish(gate, ev.MAIN)
    gate.wait(600)
    assert awaits(gate, "1", "2")
    gate.woken()
    finish(gate, "2")
    assert gate.woken() == {"a"}
    assert not awaits(gate, "1", "2")


def test_a_subagent_that_ended_as_the_turn_did_is_not_waited_for_unless_it_was_resumed_since():
    gate = fleet()
    finish(gate, "2")
    finish(gate, ev.MAIN)
    assert not awaits(gate, "1", "2")
    gate.wait(10)
    finish(gate, ev.MAIN)
    assert awaits(gate, "1", "2")


def test_a_workflow_is_waited_for_until_its_agents_have_long_been_idle():
    gate = fleet()
    for agent in (ev.MAIN, "1", "2"):
        finish(gate, agent)
    assert awaits(gate, "workflow")
    gate.wait(requests.IDLE_AGENTS_S + 1)
    assert not awaits(gate, "workflow")
