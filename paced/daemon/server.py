"""Runs the daemon until it is told to stop."""

import contextlib
import gc
import os
import signal
import socket
from typing import IO, NoReturn

import anyio
import structlog

from paced import __version__
from paced.api import methods
from paced.daemon import home, watcher
from paced.daemon.engine import Engine
from paced.daemon.faults import Faults
from paced.daemon.listener import Listener

log = structlog.get_logger()

LAST_REPLIES_S = 0.05  # for the acknowledgements that were waiting for the last save


def run() -> None:
    """Raises home.CannotStartError."""
    os.umask(0o077)
    _fill_standard_streams()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
            _write_log,
        ],
        logger_factory=structlog.ReturnLoggerFactory(),
    )
    # A collection stalls every request. It need not walk the modules, or run during each snapshot.
    methods.table()  # all imported now, since an upgrade may replace their files under this process
    gc.freeze()
    gc.set_threshold(50_000)
    with home.lock() as lock:
        anyio.run(_serve, lock, backend_options={"use_uvloop": True})


def _fill_standard_streams() -> None:
    """If one is closed, the lock or the loop takes its number, and libuv aborts on closing such a descriptor."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _write_log(logger: object, level: str, line: object) -> NoReturn:
    """A log that cannot be written, on a full disk or a closed terminal, is no reason to stop."""
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode("utf-8", "replace"))
    raise structlog.DropEvent


async def _serve(lock: IO[str]) -> None:
    faults = Faults()
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        engine = Engine(home.load_state(faults), faults, lambda: home.holds_lock(lock))
        async with anyio.create_task_group() as group:
            listener = Listener(engine, group)

            def look_around() -> None:
                if engine.stopping.is_set():
                    return
                if home.holds_lock(lock):
                    listener.keep_open()
                    engine.sources.refresh()
                else:
                    log.warning("daemon.homeless")
                    os.kill(os.getpid(), signal.SIGTERM)

            engine.sources.refresh()
            group.start_soon(engine.saver.keep_saving, engine.sources.tidy)
            await engine.saver.save().wait()
            listener.keep_open()
            group.start_soon(engine.keep_time, look_around)
            group.start_soon(engine.processes.keep_looking)
            group.start_soon(engine.recorder.keep_writing)
            group.start_soon(engine.announcer.run_commands)
            group.start_soon(watcher.watch, engine.sources.watched, look_around, engine.stopping)
            log.info("daemon.started", version=__version__, pid=os.getpid())
            _notify_systemd(b"READY=1")
            await anext(signals)
            log.info("daemon.stopping")
            _notify_systemd(b"STOPPING=1")
            engine.stopping.set()  # before cancelling, or the watcher's thread never returns
            if home.holds_lock(lock):
                # State first: a client that finds no socket reads the file next.
                await engine.saver.save(whole=True).wait()
                listener.unlink()
                await anyio.sleep(LAST_REPLIES_S)
            group.cancel_scope.cancel()
    log.info("daemon.stopped")


def _notify_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message, "\0" + address[1:] if address.startswith("@") else address)
