"""What is stored beside a job's record, and the JSON in which both are written."""

import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")


class Shell(Struct, frozen=True):
    """The variables of the shell that added a job."""

    salt: str
    kept: dict[str, str]  # those that are harmless to store
    digests: dict[str, str] | None  # a salted digest of each other one; None if the job is older than these


class Recipe(Struct, frozen=True):
    """What a keeper needs to run a job, and a listing does not."""

    command: list[str]
    shell: Shell
    input: bytes = b""


# msgspec's own JSON is the faster, but it refuses the stand-ins for bytes that are not UTF-8, as in a file's name.


def encode(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value))


def decode(text: str | bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        plain: Any = json.loads(text)
        return msgspec.convert(plain, kind)
