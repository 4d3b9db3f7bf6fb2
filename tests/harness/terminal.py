"""Commands in a real terminal: on a tmux server of the lab's own, or on a bare pseudo-terminal."""

import contextlib
import os
import re
import shlex
import signal
import subprocess

from tests.harness.processes import kill
from tests.harness.tools import need
from tests.harness.waiting import DEADLINE_S, wait_until

CONFIG = "set -g remain-on-exit on\nset -g status off\nset -s escape-time 0\n"
INPUT_BOX = re.compile(r"^─+.*\n❯", re.MULTILINE)


class Tmux:
    def __init__(self, folder, enter, env):
        (folder / "tmux.conf").write_text(CONFIG)
        self.folder, self._env = folder, env
        self._argv = [need("tmux"), "-u", "-S", folder / "tmux.sock", "-f", folder / "tmux.conf"]
        # The server starts inside the namespace, so every pane does.
        start = [*enter, *self._argv, "start-server", ";", "set", "-s", "exit-empty", "off"]
        subprocess.run(start, env=env, stdin=subprocess.DEVNULL, check=True, timeout=DEADLINE_S)

    def __call__(self, *args, stdin_text=""):
        argv = [*self._argv, *args]
        done = subprocess.run(
            argv, env=self._env, input=stdin_text, capture_output=True, encoding="utf-8", timeout=DEADLINE_S
        )
        assert done.returncode == 0, f"tmux {args[0]}: {done.stderr}"
        return done.stdout

    def close(self):
        for line in self("list-sessions", "-F", "#{pane_dead} #{pane_pid}").splitlines():
            dead, pid = line.split()
            if dead == "0":
                kill(-int(pid))
        self("kill-server")


class Pty:
    """A command on a bare pseudo-terminal, as a terminal emulator or sshd gives it."""

    def __init__(self, start, argv):
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self.device, self._seen = os.ttyname(self._slave), ""
        # The leader of a new session takes the first terminal that it opens for its own.
        start(["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', self.device, *argv])

    def screen(self, history=True):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._seen += os.read(self._master, 65536).decode(errors="replace")
        return self._seen

    def wait_for(self, text, timeout_s=DEADLINE_S):
        __tracebackhide__ = True
        wait_until(lambda: text in self.screen(), f"{text!r} on the screen", timeout_s)
        return self._seen

    def type(self, text):
        os.write(self._master, f"{text}\n".encode())

    def close(self):
        os.close(self._master)
        os.close(self._slave)

    def report(self):
        return self.screen()[-4000:]


class Terminal:
    """One command in one pane. The screen stays readable after the command ends."""

    def __init__(self, tmux, name, argv, *, env, cwd, columns, rows):
        self.name = shlex.join(argv)
        self._tmux, self._target, self._closed = tmux, f"={name}:", False
        # Through a file, because tmux limits a command's length and gives `;` a meaning.
        launcher = tmux.folder / f"{name}.sh"
        pairs = [f"{key}={value}" for key, value in env.items()]
        launcher.write_text(f"cd {shlex.quote(str(cwd))} && exec env -i {shlex.join([*pairs, *argv])}\n")
        tmux("new-session", "-d", "-s", name, "-x", str(columns), "-y", str(rows), "/bin/sh", launcher)
        self.pid, self.device = int(self._ask("#{pane_pid}")), self._ask("#{pane_tty}")

    def screen(self, history=False):
        """The visible text, and with `history` what has scrolled away too."""
        history = history or self.returncode is not None  # tmux scrolls to say that the pane is dead
        lines = self._tmux("capture-pane", "-p", "-t", self._target, *(["-S", "-"] if history else []))
        return lines.replace("\xa0", " ").rstrip()

    def wait_for(self, text, timeout_s=DEADLINE_S):
        """Wait for a string or a compiled pattern to be on the screen, and return the screen."""
        __tracebackhide__ = True
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        return wait_until(lambda: pattern.search(self.screen()), f"{text!r} on the screen", timeout_s).string

    def ready(self):
        """Wait for Claude Code's input box."""
        self.wait_for(INPUT_BOX)
        return self

    def wait_for_input(self, text):
        """Wait until Claude Code's input box begins with the text, its sign included. Keys sent sooner are lost."""
        self.wait_for(re.compile(rf"^─+.*\n{re.escape(text)}", re.MULTILINE))

    def type(self, text):
        """Type a line and press Enter, once it is echoed: Claude Code takes both at once as a paste."""
        tail = "".join(text.split())[-20:]

        def echoes():
            return "".join(self.screen().split()).count(tail)

        before = echoes()
        self._tmux("load-buffer", "-b", "line", "-", ";", "paste-buffer", "-b", "line", "-t", self._target,
                   stdin_text=text)  # fmt: skip
        wait_until(lambda: echoes() > before, f"{text!r} to be echoed")
        self.key("Enter")

    def key(self, *keys):
        """Press keys by their tmux names: `Enter`, `Escape`, `C-c`, `Down`, `y`."""
        self._tmux("send-keys", "-t", self._target, *keys)

    @property
    def returncode(self):
        """None while it runs, and minus the signal's number if one ended it."""
        if self._ask("#{pane_dead}") == "0":
            return None
        self._tmux("run-shell", "true")  # tmux can miss a SIGCHLD, and then reaps only at the next one
        if status := self._ask("#{pane_dead_status}"):
            return int(status)
        if name := self._ask("#{pane_dead_signal}"):  # a number on Linux
            return -(int(name) if name.isdigit() else signal.Signals[f"SIG{name.upper()}"])
        return None

    def wait(self, timeout_s=DEADLINE_S):
        """Wait for the end, and return the exit code."""
        wait_until(lambda: self.returncode is not None, f"{self.name} to end", timeout_s)
        return self.returncode

    def hang_up(self):
        """Close the terminal, as a person closes its window."""
        self._tmux("kill-session", "-t", self._target)
        self._closed = True

    def report(self):
        return f"$ {self.name:.300}\n" + (
            "(hung up)" if self._closed else re.sub(r"\n{3,}", "\n\n", self.screen())
        )

    def _ask(self, question):
        return self._tmux("display-message", "-p", "-t", self._target, question).strip()
