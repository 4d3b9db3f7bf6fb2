"""The main thread's queue, as a Stop hook reads it from the transcript."""

import json
import math
import os

import pytest

from paced_client import inbound

SINCE_AT = 1_600_000_000  # in 2020


def row(operation, year=2019, **more):
    fields = {"type": "queue-operation", "operation": operation, "timestamp": f"{year}-01-01T00:00:00.000Z"}
    return json.dumps(fields | more, separators=(",", ":")) + "\n"


PROMPT, RESULT = row("enqueue"), row("enqueue", content="<task-notification>")
LATER_RESULT = row("enqueue", 2021, content="<task-notification>")
TAKEN, ABSORBED, REPLY = row("dequeue"), row("remove"), '{"type":"assistant"}\n'


@pytest.mark.parametrize(
    ("rows", "has_input"),
    [
        ([PROMPT, TAKEN, REPLY], False),
        ([PROMPT, TAKEN, RESULT, REPLY], True),
        ([PROMPT, TAKEN, RESULT, ABSORBED, REPLY], False),
        ([PROMPT, TAKEN, RESULT, RESULT, TAKEN, REPLY], True),
        ([PROMPT, TAKEN, RESULT, PROMPT, TAKEN, REPLY], False),  # resumed after a kill
        ([PROMPT, TAKEN, LATER_RESULT, TAKEN], True),
        ([REPLY], False),
        ([], False),
    ],
)
def test_input_for_the_main_thread_is_seen(tmp_path, rows, has_input):
    if rows:
        (tmp_path / "t").write_text("".join(rows))
    assert inbound.Messages(str(tmp_path / "t"), SINCE_AT).has_input() == has_input


@pytest.mark.parametrize(
    ("rows", "age_s", "is_logged"),
    [([PROMPT, TAKEN], 0, True), ([PROMPT, TAKEN], 60, False), ([REPLY], 0, False), ([], 0, False)],
)
def test_only_this_runs_log_of_its_queue_is_relied_on(tmp_path, monkeypatch, rows, age_s, is_logged):
    monkeypatch.setattr(inbound, "FLUSH_S", 0)
    if rows:
        (tmp_path / "t").write_text("".join(rows))
        os.utime(tmp_path / "t", (SINCE_AT - age_s, SINCE_AT - age_s))
    assert inbound.Messages(str(tmp_path / "t"), SINCE_AT).is_logged() == is_logged


def test_a_transcript_that_lags_is_not_believed_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(inbound, "FLUSH_S", math.inf)
    path, whole = tmp_path / "t", PROMPT + TAKEN + RESULT + TAKEN + LATER_RESULT
    queue = inbound.Messages(str(path), SINCE_AT)
    for length in range(0, len(whole), 30):
        path.write_text(whole[:length])
        assert not queue.has_input()
    path.write_text(whole)
    assert queue.has_input()
