"""The commands that run often, whole process, as installed, against an empty interpreter."""

import itertools
import shutil

from benchmarks.installed import call, from_a_wheel, installed
from benchmarks.scratch import status_payload
from benchmarks.timing import EMPTY, Command, race

ROUNDS = 200
SESSIONS = 5


def measure():
    with installed() as machine:
        commands = rows(filled(machine), from_a_wheel(machine))
        race(commands.values(), ROUNDS)
    for name, command in commands.items():
        yield name, f"{command.median_ms:.1f} ms, {command.against(commands[EMPTY])}"


def filled(machine):
    for number in range(SESSIONS):
        call(machine.paced_home, "push", env=machine.env, payload=status_payload(f"s{number}", 1))
    call(machine.paced_home, "hold", session="s0")  # an order, so that state.json is on disk
    return machine


def rows(machine, wheel):
    env, launcher, costs = machine.env, machine.launcher, itertools.count(1, 0.001)
    down = machine.root / "down"
    down.mkdir(exist_ok=True)
    shutil.copy(machine.paced_home / "state.json", down)
    hook = {"session_id": "bench", "hook_event_name": "PreToolUse", "tool_input": {"command": "true"}}

    def payload():  # each follows a new response, which is the dearer case
        return status_payload("bench", next(costs))

    found = {
        EMPTY: Command([machine.python, "-IS", "-c", "pass"], env),
        "status line": Command([launcher, "bridge"], env, payload, "12%"),
        "wrapped status line": Command([launcher, "bridge", "--wrap", "echo mine"], env, payload, "mine"),
        "hook": Command([launcher, "hook"], env, hook),
    }
    for way, folder in (("", machine.commands), (", wheel", wheel)):
        client, paced, from_daemon = folder / "paced-client", folder / "paced", '"source": "daemon"'
        found |= {
            f"policy{way}": Command(
                [client, "policy", "--task-size", "large", "--json"], env, says=from_daemon
            ),
            f"verdict{way}": Command([client, "verdict"], env, says="GO"),
            # The lease has expired by the next run, so each is a new one, which waits for the disk.
            f"acquire{way}": Command(
                [client, "acquire", "--agents", "1", "--ttl", "0.001", "--json"], env, says=from_daemon
            ),
            f"policy, no daemon{way}": Command(
                [client, "policy"], env | {"PACED_HOME": str(down)}, says="12%"
            ),
            f"paced status{way}": Command([paced, "status"], env, says="12% used"),
            f"paced --help{way}": Command([paced, "--help"], env, says="simulate"),
        }
    if node := shutil.which("node"):
        found["node -e 0"] = Command([node, "-e", "0"], env)
    return found
