"""Runs the daemon until it is told to stop."""

import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable
from typing import IO

import anyio
import structlog

from paced import __version__
from paced.daemon import home, watcher
from paced.daemon.engine import Engine
from paced.daemon.faults import Faults
from paced.daemon.listener import Listener
from paced_client import paths

log = structlog.get_logger()


def run() -> None:
    """Raises home.CannotStartError."""
    os.umask(0o077)
    _fill_standard_streams()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        logger_factory=structlog.WriteLoggerFactory(_Stderr()),  # type: ignore[arg-type]
    )
    gc.freeze()  # a full collection would otherwise walk every module, and stall requests for milliseconds
    with home.lock() as lock:
        anyio.run(_serve, lock, backend_options={"use_uvloop": True})


def _fill_standard_streams() -> None:
    """If one is closed, the lock or the loop takes its number, and libuv aborts on closing such a descriptor."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


class _Stderr:
    """A log that cannot be written, on a full disk or a closed terminal, is no reason to stop."""

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, text.encode("utf-8", "replace"))

    def flush(self) -> None:
        pass


async def _serve(lock: IO[str]) -> None:
    faults, stop = Faults(), anyio.Event()
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        engine = Engine(home.load_state(faults), faults, lambda: home.holds_lock(lock))
        engine.sources.refresh()
        engine.saver.save()
        async with anyio.create_task_group() as group:
            listener = Listener(engine, group)

            def on_tick() -> None:
                if stop.is_set():
                    return
                if home.holds_lock(lock):
                    listener.keep_open()
                else:
                    log.warning("daemon.homeless")
                    os.kill(os.getpid(), signal.SIGTERM)

            listener.keep_open()
            group.start_soon(engine.keep_time, on_tick)
            group.start_soon(engine.saver.keep_saving)
            group.start_soon(engine.recorder.keep_writing)
            group.start_soon(engine.announcer.run_commands)
            group.start_soon(_watch, engine, on_tick, stop)
            log.info("daemon.started", version=__version__, pid=os.getpid())
            _notify_systemd(b"READY=1")
            await anext(signals)
            _notify_systemd(b"STOPPING=1")
            stop.set()  # before cancelling, or the watcher's thread never returns
            group.cancel_scope.cancel()
            if home.holds_lock(lock):
                # State first: a client that finds no socket reads the file next.
                engine.saver.save()
                listener.unlink()
            listener.close()
    log.info("daemon.stopped")


async def _watch(engine: Engine, look_at_home: Callable[[], None], stop: anyio.Event) -> None:
    def on_change() -> None:
        look_at_home()
        engine.sources.refresh()

    while not stop.is_set():
        try:
            await watcher.watch([*engine.sources.watched, paths.lock_file()], on_change, stop)
        except Exception as error:  # a folder went away, or inotify is used up; ticks and requests still look
            log.warning("watcher.failed", error=type(error).__name__)
            await anyio.sleep(60)


def _notify_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message, "\0" + address[1:] if address.startswith("@") else address)
