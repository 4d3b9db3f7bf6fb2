"""The command behaves as it would without `paced run` in front of it."""

import re
import signal

import pytest

from tests.harness import wait_until

COUNT_SIGNALS = """
import signal, time
for name in "INT TERM HUP QUIT USR1 CONT".split():
    signal.signal(getattr(signal, "SIG" + name), lambda *_, name=name: os.write(1, f"got {name}\\n".encode()))
print("ready", os.isatty(0), flush=True)
"""


def start(machine, then, **options):
    return machine.start(["paced", "run", "--", "claude"], env={"THEN": then}, **options)


def test_stdin_and_the_exit_code_pass_through(machine):
    done = start(machine, "print(sys.stdin.read()); sys.exit(7)", stdin_text="piped")
    assert (done.wait(), done.stdout.splitlines()[1], done.stderr) == (7, "piped", "")


def test_a_command_that_a_signal_ends_ends_paced_run_likewise(machine):
    assert start(machine, "os.kill(os.getpid(), 15)").wait() == -signal.SIGTERM


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_run_exits_as_in_a_shell(machine, program, code):
    done = machine.run(["paced", "run", program], check=False)
    assert done.returncode == code
    assert program in done.stderr


def test_each_signal_sent_to_paced_run_reaches_the_command_once(machine):
    running = start(machine, COUNT_SIGNALS + "time.sleep(60)")
    wait_until(lambda: "ready" in running.stdout, "the command to start")
    names = ["INT", "TERM", "HUP", "QUIT", "USR1"]
    for name in names:
        running.signal(signal.Signals[f"SIG{name}"])
        wait_until(lambda name=name: f"got {name}" in running.stdout, name)
    assert re.findall(r"got (\w+)", running.stdout) == names
    assert running.returncode is None


def test_ctrl_c_arrives_once_and_suspending_gives_the_shell_back(machine):
    then = COUNT_SIGNALS + "input(); os.kill(os.getpid(), signal.SIGSTOP); input(); sys.exit(7)"
    shell = machine.terminal("bash", "--norc", "-i", env={"THEN": then}, rows=100)
    shell.type("paced run -- claude")
    shell.wait_for("ready True")
    shell.key("C-c")
    shell.wait_for("got INT")
    for stops, key in enumerate(["C-z", "Enter"], 1):  # by the terminal, then by the command itself
        shell.key(key)
        wait_until(lambda stops=stops: shell.screen().count("Stopped") == stops, "the job to stop")
        shell.type("fg; echo code=$?")
        shell.wait_for(re.compile(r"got CONT\Z"))
    shell.key("Enter")
    assert shell.wait_for("code=7").count("got INT") == 1
