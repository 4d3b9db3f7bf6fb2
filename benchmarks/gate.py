"""What paced adds to a step with one tool call, on the real Claude Code against the mock API."""

import contextlib
import queue
import random
from statistics import median

import psutil

from tests.harness import Lab, Step, claude, releases
from tests.harness.waiting import DEADLINE_S

RELEASE = "0.1.0"
STEPS, WARM_UP = 40, 10
ROUNDS = 12
IDLE = "hooks that do nothing"
# The least that any such plugin costs: it stands around each request and response, and never calls a daemon.
IDLE_MOD = """export const register = on => {
  on('session.start', async ($, e, next) => {
    await $.env.set('PACED_MOD', (await $.process.hookEnv()).CLAUDE_PID)
    return next(e)
  })
  on('turn.step', async function* ($, e, next) { return yield* next(e) })
  on('http.fetch', ($, e, next) => next(e))
  on('telemetry.log', { to: 'collector', event: 'api_request' }, ($, e, next) => next(e))
}"""


class Arm:
    """A session whose steps are taken one at a time, so that the arms can take turns and share the load alike."""

    def __init__(self, lab):
        self.lab = lab
        self.gaps_ms, self.cpu_ms = [], []
        lab.account.five_hour.burn_pct = 0.01
        (lab.project / "note").write_text("x\n")
        self._read = Step(tools=[("Read", {"file_path": str(lab.project / "note")})])

    def start(self):
        self._arrivals, self._replies = queue.Queue(), queue.Queue()
        self._run = self.lab.headless(self.lab.mock.script("loop", self._answer))
        self._waiting = self._arrivals.get(timeout=DEADLINE_S)

    def step_ms(self):
        """From the end of one reply to the arrival of the next request."""
        self._replies.put(self._read)
        answered, self._waiting = self._waiting, self._arrivals.get(timeout=DEADLINE_S)
        return 1000 * (self._waiting.at - answered.ended_at)

    def used_cpu_ms(self):
        """Of Claude Code, the processes that it has started, and the daemon."""
        pids = filter(None, [self._run.pid, self.lab.daemon_pid()])
        return 1000 * sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)

    def finish(self):
        self._replies.put(None)
        assert self._run.wait() == 0, self._run.report()
        self.lab.mock.requests.clear()

    def _answer(self, request):
        self._arrivals.put(request)
        return self._replies.get()


def race(arms, rounds=ROUNDS, run_of=10):
    order, dice = list(arms), random.Random(0)
    for _ in range(rounds):
        for arm in order:
            arm.start()
            for _ in range(WARM_UP):
                arm.step_ms()
        before_ms = {arm: arm.used_cpu_ms() for arm in order}
        for _ in range(STEPS // run_of):
            dice.shuffle(order)
            for arm in order:
                arm.gaps_ms += [arm.step_ms() for _ in range(run_of)]
        for arm in order:
            arm.cpu_ms.append((arm.used_cpu_ms() - before_ms[arm]) / STEPS)
        for arm in order:
            arm.finish()


def measure():
    binary = claude.binary(claude.default_version())
    versions = {"this checkout": None, IDLE: None} | (
        {RELEASE: RELEASE} if releases.is_at_hand(RELEASE) else {}
    )
    with contextlib.ExitStack() as stack:
        arms = {name: Arm(stack.enter_context(Lab(binary))) for name in ("no plugin", *versions)}
        for name, version in versions.items():
            releases.install(arms[name].lab, version)
        (arms[IDLE].lab.config_dir / "skills/paced/hooks/register.ts").write_text(IDLE_MOD)
        race(arms.values())
    bare = arms.pop("no plugin")
    yield "no plugin", f"{median(bare.gaps_ms):.1f} ms a step, {median(bare.cpu_ms):.1f} ms of CPU"
    added = {
        name: (median(arm.gaps_ms) - median(bare.gaps_ms), median(arm.cpu_ms) - median(bare.cpu_ms))
        for name, arm in arms.items()
    }
    for name, (delay_ms, cpu_ms) in added.items():
        yield f"added by {name}", f"{delay_ms:.1f} ms a step, {cpu_ms:.1f} ms of CPU"
    if RELEASE in added:
        for name in ("this checkout", IDLE):
            delay, cpu = (new / old for new, old in zip(added[name], added[RELEASE], strict=True))
            yield f"{name}, against {RELEASE}", f"{delay:.2f}x a step, {cpu:.2f}x of CPU"
    else:
        yield f"against {RELEASE}", "not measured: this clone lacks that release's commit"
