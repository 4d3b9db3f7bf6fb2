"""One job's life in a world that kills its keeper, its runner, its command or its disk at any point.

The world keeps the truth for itself: which processes there are, what the conversation holds, and whether
anything has been changed. It learns nothing from the job's record, so the checks cannot share a mistake with it.
"""

import random
from dataclasses import dataclass, field

from msgspec.structs import replace

from paced.core.jobs import events as ev
from paced.core.jobs import life, turns
from paced.core.jobs.record import Diff, Job, Message, Orders, Spend, Talk, Tree, Why

# What the manual promises, written out again so that a change to the machine's own limits is noticed
MOST_INTERRUPTIONS, MOST_ROUNDS, MOST_TRIES, DAY_S, TIMEOUT_S = 5, 3, 200, 86400, 4 * 3600
MOST_MOVES = 20_000
SESSION = "the-session"
TREE = Tree(repository="/app", path="/tree", branch="paced/job", target="main", base="a")
KINDS = ("claude",) * 5 + ("script", "script", "detached", "detached script", "unstored", "at reset")
# How a command can end. Some jobs meet one of these every time.
ENDS = ("well",) * 8 + (
    "killed", "service", "hold", "error", "question", "partial", "denied", "budget", "login", "disk",
    "hangs", "silent", "lingers", "resets",
)  # fmt: skip


@dataclass
class Keeper:
    pid: int
    order: object = None  # what it has to do next
    report: list = field(default_factory=list)  # what it has yet to save
    has_verified: bool = False


class Life:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.kind, self.now, self.edges = dice.choice(KINDS), 1e9, set()
        self.is_claude = "script" not in self.kind
        self.curse = dice.choice(ENDS[8:]) if dice.random() < 0.03 else None
        self.violence, self.meddling = dice.choice((0, 0.02, 0.1, 0.3)), dice.choice((0, 0, 0.01, 0.08))
        self.user_moves, self.bad_luck = 4, 0.02
        if self.curse:  # nothing else ends such a job
            self.violence = self.meddling = self.bad_luck = 0
        self.keeper = self.chosen = None
        self.commands = 0  # how many of its commands have processes, whether or not their keeper lives
        self.conversation, self.has_changed, self.has_finished = None, False, False
        self.is_disk_full = self.is_cancelled = False
        self.spent_usd = self.saved_usd = 0.0
        self.renew()
        queued = self.kind in ("claude", "script")
        orders = Orders(
            is_claude=self.is_claude,
            is_stored=queued or self.kind in ("detached", "at reset"),
            verify=dice.choice((None, "check")) if queued else None,
            max_resumes=None if queued else 2,
            every_s=dice.choice((None, None, 3600.0)) if queued else None,
        )
        tree = dice.choice((None, TREE, TREE)) if queued else None
        self.job = Job(id="job", state="waiting", queued=queued, added_at=self.now, orders=orders, tree=tree)
        if self.kind == "at reset":
            self.conversation, self.has_changed = "open", True
            talk = Talk(session=SESSION, begun=True, responses=1)
            self.job = replace(self.job, why=Why("hold"), due_at=self.now + 600, talk=talk)
        self.responses = dice.choice((3, 3, None))
        self.passes_before, self.repeats = dice.random() < 0.9, 0
        if not queued:
            self.start(self.job)

    def renew(self):
        """The user has sent the job on, so its bounds begin again."""
        self.kills = self.rounds = self.tries = 0
        self.failing_since, self.is_verified, self.ended_well = None, False, False

    def live(self):
        for _ in range(MOST_MOVES):
            self.now += 1
            self.harm()
            if self.user_moves and (self.dice.random() < self.meddling or not self.job.is_live):
                self.user()
            elif not (self.job.is_live or self.keeper):
                assert self.commands == 0, "a process has outlived its job"
                assert self.repeats <= 1, "copies of a job that repeats have stacked up"
                return self
            if self.keeper:
                self.keep()
            self.run()
        raise AssertionError(f"it never ends: {self.job}")

    def apply(self, *events):
        """One transaction. Returns the last event's order."""
        job, order = self.job, None
        for event in events:
            before, (job, effects) = job, life.step(job, event, self.now)
            self.edges.add((life.place(before), type(event), life.place(job)))
            order = next((each for each in effects if isinstance(each, ev.Order)), None)
            self.repeats += sum(isinstance(each, ev.Repeat) for each in effects)
        was, self.job = self.job, job
        assert job.stage is None or job.is_live
        assert job.stage is not None or job.state != "running", "it is running, and nobody has it"
        if job.state == "done" and was.state != "done" and not job.result.fate:
            assert self.ended_well and not self.is_cancelled, "it is done, and its command did not end well"
            assert self.is_verified or not job.orders.verify, "it is done, and was not verified"
        assert job.why or job.state not in ("needs_you", "failed"), "it has ended with no cause"
        return order

    def harm(self):
        if self.dice.random() < self.violence:
            victim = self.dice.choice(("keeper", "runner", "disk", "everything"))
            self.is_disk_full = victim == "disk"
            if victim in ("keeper", "everything"):
                self.keeper = None
            if victim in ("runner", "everything"):
                self.chosen = None
            if victim == "everything":
                self.commands = 0
        elif self.dice.random() < 0.5:
            self.is_disk_full = False

    # The runner. Other things may happen between its choice and its transaction.

    def run(self):
        job, chosen, self.chosen = self.job, self.chosen, None
        if self.is_disk_full:
            return
        if chosen and not self.keeper:
            if self.dice.random() < self.bad_luck and job == chosen:
                self.apply(ev.Snag(Why("payer")))
            else:
                self.start(chosen)
        elif job.stage and not self.keeper:
            self.commands = 0
            self.apply(ev.Interrupted())
        elif job.is_live and not job.stage:
            self.now = max(self.now, job.due_at or 0)
            lanes = turns.lanes([job], [], self.now)
            self.now = max([self.now, *(lane.outage_until_at or 0 for lane in lanes)])
            assert lanes or not job.queued, "it waits, and its turn never comes"
            self.chosen = job

    def start(self, chosen):
        pid, was = self.dice.randrange(1 << 22), self.job
        try:
            self.apply(ev.Turn(pid, chosen))
        except life.RefusedError:
            assert was != chosen
            return
        assert was == chosen, "it was started under terms that nobody had judged"
        self.keeper = Keeper(pid, report=[ev.Progress(), ev.Kept()])

    # The keeper. Each call is one effect, or one save.

    def keep(self):
        keeper = self.keeper
        if not keeper.report:
            keeper.report = self.perform(keeper.order)
            if (
                len(keeper.report) == 2 and self.dice.random() < self.bad_luck
            ):  # it ends just at its time limit
                keeper.report[0] = replace(keeper.report[0], elapsed_s=TIMEOUT_S)
        elif not self.is_disk_full:
            order, is_progress = self.apply(*keeper.report), len(keeper.report) == 1
            self.saved_usd = keeper.report[0].totals.get(SESSION, Spend(self.saved_usd)).usd
            keeper.order, keeper.report = order or (keeper.order if is_progress else None), []
            if order and is_progress:
                self.commands = 0  # a keeper that gets a new order ends what it was running
            if keeper.order is None:
                assert self.job.stage is None, "its keeper has left, and it still has a stage"
                self.keeper = None

    def perform(self, order):
        dice, job = self.dice, self.job
        if isinstance(order, ev.Stop):
            self.commands = 0
            return [ev.Progress(), ev.Interrupted()]
        if isinstance(order, ev.Work) and self.commands:
            return self.go_on()
        assert self.commands == 0, "something runs beside its command"
        if dice.random() < self.bad_luck and not isinstance(order, ev.Judge):
            return [ev.Progress(), ev.Snag(Why(dice.choice(("disk", "setup", "error"))))]
        if dice.random() < self.bad_luck:  # a logout tells the keeper to end
            return [ev.Progress(), ev.Interrupted()]
        if isinstance(order, ev.Prepare | ev.Verify) and dice.random() < self.bad_luck:
            return [ev.Progress(elapsed_s=dice.choice((60, TIMEOUT_S)))]
        match order:
            case ev.Await():
                self.now = max(self.now, job.due_at or 0)
                return [ev.Progress(), ev.Due(is_taken_over=dice.random() < 0.05 and not self.curse)]
            case ev.Prepare():
                self.tries += 1
                assert self.tries <= MOST_TRIES, "its tries have no end"
                # Claude Code clears a conversation away after a month, which is long after it was last saved.
                if self.saved_usd == self.spent_usd and dice.random() < self.bad_luck:
                    self.conversation = None
                standing = (
                    "finished" if self.conversation and self.has_finished else self.conversation or "none"
                )
                tree = job.tree and replace(job.tree, made=True)
                return [
                    ev.Progress(tree=tree),
                    ev.Prepared(standing, SESSION, passed_before=self.passes_before),
                ]
            case ev.Work():
                return self.begin(order)
            case ev.Judge():
                assert self.has_finished
                return [ev.Progress(), self.worked(self.last_end)]
            case ev.Verify():
                self.is_verified, self.keeper.has_verified = dice.random() < 0.5, True
                failure = None if self.is_verified else Why("unverified", text="1 failed")
                return [ev.Progress(), ev.Verified(failure, dice.random() < 0.5, dice.random() < 0.5)]
        diff = Diff(dice.choice((0, 1, 1, 1)), 1, 0, False)
        return [ev.Progress(tree=job.tree and replace(job.tree, diff=diff)), ev.Committed()]

    def begin(self, order):
        assert not (self.is_cancelled and self.job.stage != "stop"), "it runs although it was cancelled"
        assert order.resumes or not self.has_changed, "it starts afresh after it has changed something"
        assert not order.resumes or self.conversation, "it resumes a conversation that is not there"
        assert self.kills <= MOST_INTERRUPTIONS, "it is resumed without limit"
        assert self.failing_since is None or self.now - self.failing_since < 1.5 * DAY_S, (
            "an outage has no end"
        )
        self.rounds += self.keeper.has_verified  # so this is a round of mending
        assert self.rounds <= MOST_ROUNDS, "its rounds have no end"
        self.commands, self.ended_well, self.is_verified = 1, False, False
        self.has_finished, self.has_changed = False, self.has_changed or not self.is_claude
        self.conversation = "open" if self.is_claude else None
        return [ev.Progress(active=(SESSION,) * self.is_claude)]

    def go_on(self):
        end = self.last_end = self.curse or self.dice.choice(ENDS)
        if end != "service":
            self.has_changed, self.spent_usd, self.failing_since = True, self.spent_usd + 0.1, None
        spent = ev.Progress(totals={SESSION: Spend(self.spent_usd)})
        if end == "hangs":
            return [replace(spent, elapsed_s=3600.0)]
        if end == "resets":
            is_held = self.dice.random() < 0.5
            hold = "the window is full" if is_held else None
            return [replace(spent, elapsed_s=600.0, hold=hold, meets_reset=is_held)]
        if end in ("silent", "lingers") and self.is_claude:
            self.has_finished = self.ended_well = end == "lingers"
            return [
                replace(spent, silent_s=1800.0, has_finished=self.has_finished, has_printed=self.has_finished)
            ]
        self.commands = 0
        self.has_finished = self.is_claude and end in ("well", "question", "partial", "denied")
        self.ended_well = end in ("well", "silent", "lingers")
        self.kills += end == "killed"
        if end == "service" and self.failing_since is None:
            self.failing_since = self.now
        return [spent, self.worked(end)]

    def worked(self, end):
        hold = ev.GateStop("hold", Why("hold"), self.now + 3600)
        facts = {
            "killed": {"is_killed": True, "exit_code": 137},
            "service": {"trouble": "service", "exit_code": 1, "replied": False},
            "disk": {"trouble": "disk", "exit_code": 1},
            "login": {"trouble": "login", "exit_code": 1},
            "error": {"exit_code": 1},
            "hold": {"stop": hold, "exit_code": 75, "responses": self.responses},
            "budget": {"stop": ev.GateStop("budget", Why("budget")), "exit_code": 75},
            "question": {"claim": "question"},
            "partial": {"claim": "partial"},
            "denied": {"denied": ("Write",), "was_denied_edits": True, "claim": "complete"},
        }
        return ev.Worked(**{"replied": self.is_claude} | facts.get(end, {}))

    # The user, who may do at any time whatever the manual allows then

    def user(self):
        job, dice = self.job, self.dice
        if self.is_disk_full:
            return
        self.user_moves -= 1
        tree = job.tree
        can_retry = job.queued or (
            job.orders.is_stored and job.talk.begun and job.state != "done" and not job.result.fate
        )
        moves = [ev.Cancel()] * (job.is_live or job.state == "needs_you")
        if job.stage is None:
            moves += [ev.Orphaned("gone")] * (job.is_live and job.queued)
            terms = {"PACED_PRIORITY": dice.choice(("idle", "background"))}
            moves += [
                ev.Retry(replace(job.orders, terms=terms), tree, fresh=job.queued and dice.random() < 0.2)
            ] * can_retry
            moves += [ev.Retry(job.orders, tree, reply="Keep it")] * (job.queued and self.is_claude)
        if not job.is_live and tree and tree.made and not job.result.fate:
            moves += [
                ev.Merged(tree),
                ev.Discarded(tree),
                ev.Visited(tree),
                ev.SentBack(tree, Message("conflict", "a.py")),
            ]
        if not moves:
            return
        move = dice.choice(moves)
        self.apply(move)
        if isinstance(move, ev.Cancel):
            self.is_cancelled = True
        elif self.job.is_live and isinstance(move, ev.Retry | ev.SentBack):
            ended_well, self.is_cancelled, self.has_finished = self.ended_well, False, False
            self.renew()
            self.ended_well = ended_well and isinstance(move, ev.Retry) and not move.reply and not move.fresh
            was_over = job.state == "done" or job.result.fate
            if isinstance(move, ev.Retry) and (
                move.fresh or (was_over and not move.reply) or not self.is_claude
            ):
                self.has_changed, self.conversation = (
                    False,
                    None,
                )  # the user has asked for it to be done again
