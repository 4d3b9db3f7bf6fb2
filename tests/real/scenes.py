"""What the real-client tests of paced have in common."""

import os
import signal
import time

from tests.harness import Step, agent, bash, is_running, question, wait_until


def set_up(lab, config=""):
    lab.configure(config)
    lab.run(["paced", "setup", "--yes"])
    return lab


def status(lab, **options):
    return lab.run(["paced", "status", "--json"], **options).json()


def sessions_in(lab, state):
    return [each for each in status(lab)["sessions"] if each["state"] == state]


def wait_for_holds(lab, count=1, timeout_s=90):
    return wait_until(
        lambda: (held := sessions_in(lab, "held"))[count - 1 :] and held, f"{count} holds", timeout_s
    )


def kill_daemon(lab):
    pid = lab.daemon_pid()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid) or lab.daemon_pid() is None, "the daemon to die")


def work(lab, steps, name="work", **step):
    """A prompt for this many tool calls and a last reply."""
    return lab.mock.script(
        name, [Step(tools=[bash("true")], **step)] * steps + [Step(text=f"{name} finished", **step)]
    )


def fleet(lab, agents, steps, **step):
    return lab.mock.script("fleet", [Step(tools=[agent(work(lab, steps, **step))] * agents)])


def finished_agents(lab, steps):
    return {each.agent_id for each in lab.mock.find(script="work", step=steps, status=200)}


def prime(lab, used_pct=None):
    """Let paced hear the account's figures from a foreground run."""
    if used_pct is not None:
        lab.account.five_hour.used_pct = used_pct
    assert lab.headless("hello", env={"PACED_PRIORITY": "foreground"}).wait() == 0


def move_reset(lab, seconds):
    """Bring the reset forward, and let paced hear of it as it would: from responses to foreground work."""
    window = lab.account.five_hour
    burn_pct, window.burn_pct = window.burn_pct, 0
    resets_at = window.reset_in(seconds)
    visit = lab.headless(work(lab, 1, "visit"), env={"PACED_PRIORITY": "foreground"})
    assert visit.wait() == 0
    assert "Held" not in visit.stderr
    window.burn_pct = burn_pct
    return resets_at


def answer_a_late_dialog(lab):
    """In the reserve, an answer lets one request go, and the next is held. Returns the terminal."""
    prime(set_up(lab, "foreground_s = 4"), 91)
    terminal = lab.terminal()
    steps = [Step(tools=[question("Which?", "Red", "Blue")]), Step(tools=[bash("sleep 5")])]
    terminal.type(lab.mock.script("ask", steps))
    terminal.wait_for("Blue")
    time.sleep(4.5)
    terminal.key("Enter")
    wait_until(lambda: lab.mock.find(script="ask", step=1), "the request after the answer", 10)
    wait_for_holds(lab)
    return terminal
