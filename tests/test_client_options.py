"""The quick reader of `paced-client`'s options agrees with argparse."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from paced_client import codec, commands, options, usage

VALUES = (
    "1",
    "0",
    "20%",
    "140",
    "nan",
    "-1",
    "large",
    "Max 5x",
    "pro",
    "",
    " 2 ",
    "a b",
    "--",
    "-",
    "lease",
    "=",
)


@st.composite
def command_lines(draw):
    name = draw(st.sampled_from(sorted(options.COMMANDS)))
    flags = st.sampled_from([*options.COMMANDS[name][1], "--json"])
    values = st.sampled_from(VALUES)
    part = st.one_of(
        st.tuples(flags, values), st.tuples(flags, st.just("1")), st.tuples(flags), st.tuples(values)
    )
    return [name, *(word for each in draw(st.lists(part, max_size=3)) for word in each)]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(command_lines())
def test_whatever_is_read_quickly_is_what_argparse_gives(arguments):
    if (quick := options.read(arguments)) is not None:
        assert quick == usage.parse(arguments)


def test_every_option_can_be_read_quickly_and_every_command_has_its_function():
    lines = [
        "policy --json --state-file f --max-age 5 --task-size Large --context-remaining 20% --wait-fresh 2 --plan pro",
        "policy --detect-plan --no-detect-plan",
        "wait --timeout 3",
        "acquire --agents 2 --ttl 5 --key k",
        "release k",
        "release --lease k",
    ]
    for line in lines:
        assert options.read(line.split()) == usage.parse(line.split())
    assert {f"do_{name}" for name in options.COMMANDS} == {
        name for name in vars(commands) if name.startswith("do_")
    }


def test_json_is_printed_as_the_standard_library_would():
    answer = {"text": "é\x9b\U0001f680\ud83d\n", "list": [1, 2.5, None, True], "nested": {"a": {}}}
    assert codec.for_a_terminal(answer).decode() == json.dumps(answer)
