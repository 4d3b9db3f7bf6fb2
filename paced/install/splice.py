"""Changes a JSON object's text to hold new data, leaving every byte that need not change.

Parsing and dumping would reflow the user's file, respell its numbers and undo its escapes.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'\n([ \t]*)"')
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class _Member(NamedTuple):
    key: str
    value: Any
    gap: str  # the space before the key
    label: str  # from the key's first quote up to the value
    text: str


class _Layout(NamedTuple):
    newline: str  # empty in a file that is all on one line
    step: str


def splice(text: str, data: dict[str, Any]) -> str:
    """`text` must be a valid JSON object."""
    start, end = text.index("{"), text.rindex("}") + 1
    body = text[start:end]
    newline = "\r\n" if "\r\n" in text else "\n"
    if indent := _INDENT.search(body):
        layout = _Layout(newline, indent[1])
    else:
        layout = _Layout("", "") if json.loads(body) else _Layout(newline, "  ")
    return text[:start] + _object(body, data, layout, layout.newline) + text[end:]


def dump_line(value: object) -> str:
    return _dump(value, _Layout("", ""), "")


def _object(text: str, data: dict[str, Any], layout: _Layout, margin: str) -> str:
    """`margin` is the line break and indentation of the line on which the object opens."""
    members = list(_members(text))
    if not (members and data):
        return _dump(data, layout, margin)
    # Of two members with one key the last counts, as in JavaScript.
    counted = {member.key: member for member in members}
    gap = members[-1].gap
    parts: list[str] = []
    for member in members:
        if member.key in data:
            value = _value(member, data[member.key], layout) if counted[member.key] is member else member.text
            parts.append((member.gap if parts else members[0].gap) + member.label + value)
    for key in data:
        if key not in counted:
            parts.append(f"{gap}{_dump(key, layout, gap)}: {_dump(data[key], layout, gap)}")
    inside = text[:-1]
    return "{" + ",".join(parts) + inside[len(inside.rstrip()) :] + "}"


def _value(member: _Member, value: object, layout: _Layout) -> str:
    # Compared as text, because True == 1.
    if json.dumps(member.value, sort_keys=True) == json.dumps(value, sort_keys=True):
        return member.text
    if isinstance(member.value, dict) and isinstance(value, dict):
        return _object(member.text, value, layout, member.gap)
    return _dump(value, layout, member.gap)


def _members(text: str) -> Iterator[_Member]:
    end = 1
    while text[key_start := _skip(text, end)] != "}":
        gap = text[end:key_start].rpartition(",")[2]
        key, key_end = _DECODER.raw_decode(text, key_start)
        start = _skip(text, key_end)
        value, end = _DECODER.raw_decode(text, start)
        yield _Member(key, value, gap, text[key_start:start], text[start:end])


def _skip(text: str, position: int) -> int:
    found = _PUNCTUATION.match(text, position)
    assert found
    return found.end()


def _dump(value: object, layout: _Layout, margin: str) -> str:
    if "\n" in margin:
        text = json.dumps(value, ensure_ascii=False, indent=layout.step)
        text = text.replace("\n", layout.newline + margin.rpartition("\n")[2])
    else:
        text = json.dumps(value, ensure_ascii=False)
    return _LONE_SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
