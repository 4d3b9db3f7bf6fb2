"""A large file of junk is refused after a small part of it, by `history --import` and by `replay`."""

import io
import json
import time

import pytest

from paced.history import pacer
from paced.replay.trace import read_trace
from paced.store import lines

HEADER, ROW = b"t,window,used,resets_at\n", b"1767600000,5h,42,1767607200\n"
SIZE = 30_000_000


def bring(data):
    outcome = pacer.Outcome()
    return pacer.read(io.BytesIO(data), 0, time.time(), outcome), outcome


@pytest.fixture(autouse=True)
def fewer_empty_lines(monkeypatch):
    monkeypatch.setattr(lines, "MAX_SPARE_EMPTY_LINES", 20_000)


@pytest.mark.parametrize(
    ("junk", "said"),
    [
        (b"x\n", "10,001 of"),
        (b"{}\n", "line 1: ts is missing"),
        (b"\n", "20,001 of"),
        (b"[", "line 1 is over"),
    ],
)
def test_an_import_gives_up_early(junk, said):
    with pytest.raises(lines.LimitError, match=said):
        bring(junk * (SIZE // len(junk)))


@pytest.mark.parametrize(
    ("junk", "said"),
    [
        (b",5h\n", "10,001 of"),
        (HEADER, "10,001 of"),
        (b",,\n", "empty"),
        (b"# a\n", "empty"),
        (b",", "line 2 is"),
    ],
)
def test_a_replay_gives_up_early(junk, said):
    with pytest.raises(lines.LimitError, match=said):
        read_trace(io.BytesIO(HEADER + junk * (SIZE // len(junk))))


def test_junk_among_as_many_good_lines_costs_none_of_them():
    good = json.dumps({"ts": 1767600000000, "pct": 42, "resets_at": 1767607200}).encode()
    found, outcome = bring((good + b"\njunk\n\n") * 12_000)
    assert len(found["five_hour"]) == len(outcome.bad_lines) == 12_000
    assert len(read_trace(io.BytesIO(HEADER + (ROW + b",,,\n") * 25_000))) == 25_000
