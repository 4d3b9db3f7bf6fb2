"""What macOS does differently, with its calls stood in for."""

import errno
import fcntl
import os
import sys

import anyio
import pytest

from paced.daemon import watcher
from paced.store import files

F_FULLFSYNC = 51


@pytest.mark.parametrize(
    ("durable", "is_supported", "expected"),
    [(True, True, [F_FULLFSYNC]), (True, False, [F_FULLFSYNC, "fsync"]), (False, True, [])],
)
def test_a_durable_write_empties_the_drives_cache(tmp_path, monkeypatch, durable, is_supported, expected):
    calls = []

    def control(descriptor, command):
        assert os.fstat(descriptor).st_size == 3 and not (tmp_path / "file").exists()
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    files.replace(tmp_path / "file", b"new", durable=durable)
    assert calls == expected and (tmp_path / "file").read_bytes() == b"new"


def test_the_daemon_notices_a_new_file_without_watching_any_folder(tmp_path, monkeypatch):
    config = tmp_path / "not/yet/config.toml"

    async def main():
        stop = anyio.Event()
        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setattr(watcher, "STEP_MS", 10)
        monkeypatch.delattr(watcher.watchfiles, "awatch")
        with anyio.fail_after(30):
            async with anyio.create_task_group() as group:
                group.start_soon(watcher.watch, [str(config)], lambda: config.exists() and stop.set(), stop)
                await anyio.sleep(0.05)
                assert not stop.is_set()
                config.parent.mkdir(parents=True)
                config.touch()

    anyio.run(main)
