"""state.json with the inbox's log already applied, so that a client need not replay a whole outage.

It is only a shortcut: without it, or once the daemon has saved again, the same state comes from the log.
"""

import contextlib

import msgspec

from paced.store import files, formats, inbox, state_file
from paced.store.state_file import Stored


class Checkpoint(msgspec.Struct):
    header: formats.CheckpointHeader
    stored: Stored


def file(folder: str) -> str:
    return f"{folder}/checkpoint"


def load(folder: str, state_stamp: files.Stamp) -> Checkpoint | None:
    """The checkpoint, if it was made from this state.json and the start of this log."""
    unusable = (OSError, ValueError, state_file.CorruptError, state_file.NewerFormatError)
    with contextlib.suppress(*unusable), open(file(folder), "rb") as source:
        header = msgspec.json.decode(source.readline(), type=formats.CheckpointHeader)
        log = files.stamp(inbox.log_file(folder))
        if (
            header.state_stamp == state_stamp
            and log
            and header.log_inode == log[0]
            and header.log_bytes <= log[2]
        ):
            return Checkpoint(header, state_file.decode(source.read(), file(folder)))
    return None


def save(
    folder: str, stored: Stored, state_stamp: files.Stamp, is_blind: bool, seen: dict[str, formats.Sighting]
) -> None:
    """Call this with the lock. Raises OSError."""
    inode, _, size = files.stamp(inbox.log_file(folder)) or (0, 0, 0)
    header = formats.CheckpointHeader(state_stamp, inode, size, is_blind, seen)
    files.replace(
        file(folder), msgspec.json.encode(header) + b"\n" + state_file.encode(stored), durable=False
    )
