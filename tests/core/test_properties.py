"""Seeded properties of the merge, and of the daemon against the file."""

import random

import msgspec
import pytest

from paced.fallback import calls as offline
from paced.store import state_file
from tests.core.desk import HEADLESS, Desk, R

SEEDS = range(40)


def busy_day(desk, rng, steps=120, drop_at=None):
    """Sessions that answer late, repeat, and start afresh. Yields the truth and the best that was told."""
    truth, told, heard, out = 0.0, None, {}, {}
    sessions = [f"s{number}" for number in range(rng.randint(1, 6))]
    for step in range(steps):
        desk.now += rng.uniform(0, 30)
        session = rng.choice(sessions)
        if step == drop_at:
            truth = 0.0
        if session not in heard:
            heard[session] = None
            desk.push(session)
        elif session in out:  # its response ends, with the reading from when it began
            heard[session] = out.pop(session)
            told = max(told or 0, heard[session])
            desk.push(session, heard[session], 30, spend=0.1)
        elif rng.random() < 0.5:
            desk.push(session, heard[session], None if heard[session] is None else 30)
            truth = min(100.0, truth + rng.uniform(0, 3))
            out[session] = int(truth)
        elif heard[session] is not None:
            desk.push(rng.choice([session, f"{session}-cleared-{step}"]), heard[session], 30)
        yield truth, told


@pytest.mark.parametrize("seed", SEEDS)
def test_while_usage_only_rises_the_figure_is_the_highest_that_anyone_was_told(seed):
    desk = Desk()
    for truth, told in busy_day(desk, random.Random(seed)):
        assert desk.used() == told
        assert (told or 0) <= truth
    assert desk.resets() == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_real_drop_is_followed_whatever_idle_sessions_repeat(seed):
    desk = Desk()
    desk.respond("idle", 90, 30)
    for truth, _ in busy_day(desk, random.Random(seed), steps=40, drop_at=0):  # noqa: B007
        desk.push("idle", 90, 30)
    assert desk.used() <= truth
    assert len(desk.resets()) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_first_pushes_does_not_matter(seed):
    rng = random.Random(seed)
    figures = [rng.randint(0, 100) for _ in range(8)]
    desk = Desk()
    for number, used in enumerate(figures):
        desk.push(f"s{number}", (used, R + rng.uniform(-400, 400)), spend=1)
    assert desk.used() == max(figures)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_daemon_and_the_file_give_the_same_answer_for_the_same_state_and_time(
    seed, tmp_path, monkeypatch
):
    rng, desk = random.Random(seed), Desk()
    for _ in busy_day(desk, rng, steps=rng.randint(0, 120)):
        if rng.random() < 0.05:
            desk.ask(f"headless{rng.randint(0, 2)}")
        if rng.random() < 0.02:
            desk.call("acquire", agents=rng.randint(1, 5))
    (tmp_path / "state.json").write_bytes(state_file.encode(state_file.Stored(state=desk.state)))
    desk.now += rng.choice([1, 50, 2000, 3 * 3600, 8 * 86400])
    for name, value in {"HOME": tmp_path, "PACED_HOME": tmp_path, "PACED_NOW": repr(desk.now)}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("PACED_CONFIG", "CLAUDE_PACE_STATE"):
        monkeypatch.delenv(name, raising=False)

    env = {"HOME": "/home/u", "TZ": "UTC", "CLAUDE_CODE_SESSION_ID": rng.choice(["s0", "headless0", "new"])}
    size = {"task_size": rng.choice(["small", "medium", "large", "open-ended"])}
    for method, params in (("policy", size), ("verdict", {}), ("status", {})):
        from_file = offline.call(method, params | {"env": env | HEADLESS}, FileNotFoundError())
        from_daemon = msgspec.json.decode(msgspec.json.encode(desk.call(method, env | HEADLESS, **params)))
        assert (from_file["source"], from_daemon["source"]) == ("file", "daemon")
        said_of_the_source = dict.fromkeys(["source", "source_note", "text"])
        assert from_file | said_of_the_source == from_daemon | said_of_the_source
