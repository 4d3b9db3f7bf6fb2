"""Asks on the terminal whether the reserve may be spent. Anything but a yes is a no."""

import contextlib
import os
import select
import termios
import tty
from typing import Self

MIN_COLUMNS = 50
STOP, SPEND = "Stop here", "Spend the reserve"
_MOVES = (b"\x1b[C", b"\x1b[D", b"\x1bOC", b"\x1bOD", b"\t")


def is_ours() -> bool:
    """Whether this is the foreground job of a terminal."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as device:
        return os.tcgetpgrp(device.fileno()) == os.getpgrp()
    return False


def is_attached() -> bool:
    return (os.isatty(0) or os.isatty(2)) and is_ours()


class Question:
    def __init__(self, text: str) -> None:
        self._fd = os.open("/dev/tty", os.O_RDWR)
        self._modes = termios.tcgetattr(self._fd)
        self._spend = self._line_ended = False
        columns = os.get_terminal_size(self._fd).columns
        dumb = os.environ.get("TERM", "dumb") == "dumb" or os.environ.get("NO_COLOR")
        self._plain = bool(dumb) or columns < MIN_COLUMNS
        termios.tcflush(self._fd, termios.TCIFLUSH)  # a key pressed earlier is no answer
        if self._plain:
            self._write(f"[paced] {text} [y/N] ")
            return
        from rich.console import Console
        from rich.panel import Panel
        from rich.text import Text

        tty.setcbreak(self._fd)
        console = Console(force_terminal=True, width=min(columns, 100))
        with console.capture() as drawn:
            console.print(Panel(Text(text), title="paced", title_align="left", border_style="yellow"))
        self._write(drawn.get())
        self._draw_choices()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(OSError, termios.error):  # the terminal may have gone
            termios.tcsetattr(self._fd, termios.TCSANOW, self._modes)
            self._write("" if self._line_ended else "\n")
        os.close(self._fd)

    def answer(self, timeout_s: float) -> bool | None:
        """None if there is none yet."""
        if not select.select([self._fd], [], [], timeout_s)[0]:
            return None
        try:
            typed = os.read(self._fd, 256)
        except OSError:
            return False
        if self._plain:
            self._line_ended = typed.endswith(b"\n")
            return typed.strip().lower() in (b"y", b"yes")
        while move := next((each for each in _MOVES if typed.startswith(each)), None):
            self._spend, typed = not self._spend, typed.removeprefix(move)
            self._draw_choices()
            if not typed:
                return None
        if typed in (b"", b"\x1b", b"\x04"):
            return False
        return {b"y": True, b"n": False, b"\n": self._spend, b"\r": self._spend}.get(typed[:1].lower())

    def _draw_choices(self) -> None:
        stop, spend = (
            f"\x1b[7m❯ {name} \x1b[0m" if chosen else f"  {name} "
            for name, chosen in ((STOP, not self._spend), (SPEND, self._spend))
        )
        self._write(f"\r{stop} {spend} \x1b[2m←/→ y/n\x1b[0m")

    def _write(self, text: str) -> None:
        os.write(self._fd, text.encode())
