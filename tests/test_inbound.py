"""The main thread's queue, as a Stop hook reads it from the transcript."""

import json

import pytest

from paced_client.inbound import Queue


def row(operation, **more):
    return (
        json.dumps({"type": "queue-operation", "operation": operation, **more}, separators=(",", ":")) + "\n"
    )


PROMPT, RESULT = row("enqueue"), row("enqueue", content="<task-notification>")
TAKEN, ABSORBED, REPLY = row("dequeue"), row("remove"), '{"type":"assistant"}\n'


@pytest.mark.parametrize(
    ("rows", "has_input"),
    [
        ([PROMPT, TAKEN, REPLY], False),
        ([PROMPT, TAKEN, RESULT, REPLY], True),
        ([PROMPT, TAKEN, RESULT, ABSORBED, REPLY], False),
        ([PROMPT, TAKEN, RESULT, RESULT, TAKEN, REPLY], True),
        ([PROMPT, TAKEN, RESULT, PROMPT, TAKEN, REPLY], False),  # resumed after a kill
        ([REPLY], True),  # a queue that is not logged cannot be waited on
    ],
)
def test_input_that_came_during_the_turn_is_seen(tmp_path, rows, has_input):
    (tmp_path / "t").write_text("".join(rows))
    assert Queue(str(tmp_path / "t")).has_input() == has_input


def test_later_input_is_seen_once_its_row_is_whole_even_if_it_has_been_taken(tmp_path):
    path = tmp_path / "t"
    queue = Queue(str(path))
    assert queue.has_input()  # no transcript
    path.write_text(PROMPT + TAKEN + RESULT[:40])
    assert not queue.has_input()
    assert not queue.has_input()
    path.write_text(PROMPT + TAKEN + RESULT + TAKEN)
    assert queue.has_input()
