"""What a person or a model is told about holds, stops and pressure."""

import shlex
from collections.abc import Mapping

from msgspec import Struct

from paced.core import sessions
from paced.core.events import Payer
from paced.core.gate import budgeting, budgets, meter
from paced.core.gate.advice import Advice
from paced.core.gate.holds import REASONS, parks
from paced.core.state import POOL, Account, Hold, Moment, Session
from paced.core.usage import accounts, standing
from paced.core.windows import FIVE_HOUR, KINDS, WEEKLY_WINDOWS, WindowName
from paced.words import budget as budget_text
from paced.words.amounts import clock, dollars, pct, span
from paced.words.week import to_allow
from paced_client import paths

STOP_OR_SPEND = ["Stop here", "Spend the reserve"]  # a stray Enter takes the first
WAIT_OR_GO = ["Keep waiting", "Go on now"]


def window_name(name: WindowName | None) -> str:
    return KINDS[name].label if name else "usage"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def billing(paid_by: Payer | None) -> str:
    if paid_by is None:
        return "requests still succeed past the limit, and paced cannot see whether they are free or billed"
    return f"{'in fast mode' if paid_by == 'fast' else 'outside the plan'}, this session is spending paid usage credits"


def way_out_by_shell(m: Moment, session: Session, hold: Hold) -> str:
    if hold.short_of == "credits":
        again = f" To try one request, which may be billed: `paced release {session.id[:8]}`."
        return (
            f"To let credits pay: `spend_credits = true` in {paths.config_file()}.{again * (not hold.window)}"
        )
    if hold.reason == "limit" and hold.window and KINDS[hold.window].models:
        return "Other models can go on."
    verb = (
        "try" if hold.reason in ("limit", "retry", "uncovered") else "go on"
    )  # the service may refuse it again
    return f"{_allowing(m, session, hold)}To {verb} now: `paced release {session.id[:8]}`."


def allow_command(m: Moment, account: Account | None, hold: Hold) -> str | None:
    """For a hold at the agents' share. It may be pasted in any shell, so of several accounts it names the one."""
    if hold.reason != "pace" or hold.window not in WEEKLY_WINDOWS:
        return None
    return "paced allow 20" + (
        f" --account {shlex.quote(name)}" if (name := among_several(m, account)) else ""
    )


def among_several(m: Moment, account: Account | None) -> str | None:
    """What to call an account, if another is in use too."""
    others = (each for each in m.state.accounts.values() if each is not account)
    if account is None or not any(standing.live(m, each.windows) for each in others):
        return None
    return account.label or account.id


def _allowing(m: Moment, session: Session, hold: Hold) -> str:
    command = allow_command(m, accounts.of_session(m, session), hold)
    return f"{to_allow(command)} " if command else ""


def resume_command(m: Moment, session: Session) -> str:
    """A pool has to be named again. And with no `paced setup`, only a run would enforce a run's budget."""
    terms, plain = session.caller.terms, f"claude --resume {session.id}"
    if terms.pool:
        return f"paced run --pool {shlex.quote(terms.pool)} -- {plain}"
    return f"paced run -- {plain}" if terms.run and budgeting.of(m, session.id).budget else plain


class Speaker(Struct, frozen=True):
    """Puts the core's findings into words, for one caller."""

    m: Moment
    env: Mapping[str, str]
    problems: tuple[str, ...] = ()

    def _allowing(self, session: Session, hold: Hold) -> str:
        return _allowing(self.m, session, hold)

    def _clock(self, at: float) -> str:
        return clock(at, self.m.now, self.env.get("TZ"))

    def why(self, hold: Hold) -> str:
        window = f"the {window_name(hold.window)} window"
        used = "" if hold.used_pct is None else f" ({pct(hold.used_pct)} used)"
        match hold.reason:
            case "queue" if hold.short_of == "check":
                return "a check must first show where the account stands"
            case "queue":
                return f"the requests in flight must first show that {'the budget has' if hold.budget else 'there is'} room"
            case "reserve" if hold.short_of == "lease":
                return f"what {window} has left before the reserve is leased to other agents{used}"
            case "reserve" if hold.short_of:
                return f"the next request would not fit in {window} without using the reserve{used}"
            case "reserve":
                return f"{window} has reached the reserve{used}"
            case "pace" if hold.short_of == "others":
                return "other agents are finishing first, since there is too little room for all to take up their work"
            case "pace" if hold.window == FIVE_HOUR:
                return f"{window} is being kept three quarters free for you{used}"
            case "pace":
                return f"the week's plan is keeping the rest of {window} for you{used}"
            case "limit" if hold.short_of == "credits" and not hold.window:
                return "a request was billed to paid usage credits, and more work would be too"
            case "uncovered" if hold.short_of == "credits":
                return "this work is billed to paid usage credits, and no reset of the plan will change that"
            case "uncovered":
                return (
                    "the service refused this work for want of usage credits, and no reset of the plan will change "
                    "that; add credits, or use a model that the plan covers"
                )
            case "limit" if hold.short_of == "credits":
                return f"{window} is full, so more work would be billed to paid usage credits"
            case "limit":
                return f"{window} is full"
            case "retry":
                return "the service refused a request, although no window that paced can see is full"
            case "manual":
                return "`paced hold` was run"
            case "no_pool":
                pool = (hold.budget or "").removeprefix(POOL)
                return f"there is no pool named {pool!r}; create it with `paced budget --pool {shlex.quote(pool)} '$10'`"
            case "no_meter":
                return self._why_unmetered(hold)
            case "budget" if hold.budget in self.m.state.budgets:
                spend = budget_text.spend(meter.read(self.m, hold.budget))
                cost = f" (up to {dollars(hold.request_usd)})" if hold.request_usd else ""
                return f"the budget has no room for another request{cost}, with {spend} spent"
            case "budget":
                return f"the budget is bounded by {window}, which has no room for another request{used}"

    def why_and_cure(self, session: Session, hold: Hold) -> str:
        """A spent budget outlasts a resume, even one that names it again, so say what renews it."""
        if hold.reason != "budget" or hold.budget is None:
            return self.why(hold)
        pool = budget_text.pool(hold.budget)
        owner = f"--pool {shlex.quote(pool)}" if pool else f"--session {session.id[:8]}"
        spent = self.m.state.budgets.get(hold.budget)
        spec = shlex.quote(budget_text.renewed(spent.spec if spent else None))
        return f"{self.why(hold)}; `paced budget {owner} {spec}` starts it afresh"

    def _why_unmetered(self, hold: Hold) -> str:
        budget = self.m.state.budgets.get(hold.budget or "")
        if budget is None:
            found = (problem for problem in self.problems if problem.startswith("PACED_BUDGET"))
            return next(found, "PACED_BUDGET is not a budget").rstrip(".")
        if hold.window:
            return f"the budget cannot be enforced: {budgets.lacks(hold.window)}"
        cause = "paced's mod must be running (Claude Code 2.1.288 or later)"
        windows = ", and a window needs a subscription that reports it" if budget.spec.window else ""
        return f"the budget cannot be enforced: {cause}{windows}"

    def until(self, hold: Hold) -> str:
        if hold.until_at is None:
            return "until released"
        if hold.short_of == "others":
            return "until its turn"
        return f"until {self._clock(hold.until_at)} ({span(hold.until_at - self.m.now)})"

    def held(self, session: Session, hold: Hold) -> str:
        """Why, until when, and a way to go on that works where this session runs."""
        return f"Held {self.until(hold)}: {self.why(hold)}. {self.way_out(session, hold)}"

    def way_out(self, session: Session, hold: Hold) -> str:
        caller, lift = session.caller, f"`paced release {session.id[:8]}`"
        if caller.headless or hold.reason in ("limit", "retry"):  # a prompt does not lift these
            return way_out_by_shell(self.m, session, hold)
        if caller.traits and "interrupt" not in caller.traits:
            how = f"stop this turn and send a message, or run {lift} in a terminal"
        else:
            lift = "/paced go" if session.route == "mod" else lift
            how = f"type a prompt, or {lift}" if caller.terms.at_reserve == "wait" else lift
        return f"{self._allowing(session, hold)}To go on now: {how}."

    def refused_subagent(self, hold: Hold) -> str:
        """Its main thread hears of it from Claude Code and may go on, so the run has not been stopped."""
        lasts = f" That lasts {self.until(hold)}." if hold.until_at else ""
        return f"A subagent has failed: {self.why(hold)}.{lasts}"

    def offer(self, session: Session, hold: Hold) -> str:
        held = f"paced is holding this session {self.until(hold)}: {self.why(hold)}."
        return f"{held} {self._allowing(session, hold)}Go on now?"

    def waiting(self, hold: Hold) -> str:
        return f"Waiting a moment: {self.why(hold)}."

    def still_held(self, session: Session, hold: Hold) -> str:
        name, state = session.id[:8], "stopped" if session.stop else f"held {self.until(hold)}"
        cure = (
            ""
            if REASONS[hold.reason].release_grants == "nothing"
            else f" {way_out_by_shell(self.m, session, hold)}"
        )
        return f"Session {name} is still {state}: {self.why_and_cure(session, hold)}.{cure}"

    def question(self, hold: Hold) -> str:
        # The week's reserve falls before its reset, which ends the hold sooner than the consent.
        until = "until the week resets" if hold.window in WEEKLY_WINDOWS else self.until(hold)
        return f"{sentence(self.why(hold))} Spend the reserve {until}?"

    def stopped(self, session: Session, hold: Hold) -> str:
        if parks(session, hold):
            parked = f"[paced] This job gives up its process {self.until(hold)}, and is then resumed."
            return f"{parked} {self._allowing(session, hold)}".strip()
        own = hold.reason in ("budget", "no_meter") and not budget_text.pool(hold.budget or "")
        by_command = own and not session.caller.headless
        parts = [f"[paced] Stopped: {self.why(hold) if by_command else self.why_and_cure(session, hold)}."]
        if hold.until_at and hold.reason != "retry":
            parts.append(f"That lasts {self.until(hold)}.")
            terms = session.caller.terms
            too_long = hold.until_at - self.m.now > sessions.max_wait_s(self.m, session)
            chosen = terms.at_reserve == "stop" or hold.reason == "budget"
            if session.caller.headless and too_long and not chosen:
                own_limit = "`--max-wait`" if terms.run else "PACED_MAX_WAIT"
                limit = "max_wait_s" if terms.max_wait_s is None else own_limit
                parts.append(f"The wait would be longer than {limit} allows.")
            elif session.caller.headless and not (chosen or session.pause.grants):
                parts.append("Other runs with no terminal are waiting already.")
        if session.pause.grants:
            parts.append("Treat whatever was not reported as complete and verified as unfinished.")
        if hold.short_of == "credits":
            parts.append(way_out_by_shell(self.m, session, hold))
        elif session.caller.headless and hold.reason in ("reserve", "pace"):
            flag = "`--priority foreground`" if session.caller.terms.run else "`PACED_PRIORITY=foreground`"
            risk = "which may spend your reserve, and any paid credits"
            parts.append(f"{self._allowing(session, hold)}To run it now, use {flag}, {risk}.")
        if hold.window and KINDS[hold.window].models:
            parts.append("Other models can go on.")
        if by_command:
            parts.append("To go on: `/paced budget off`, or a new budget.")
        elif session.pause.grants or hold.until_at:  # last, so that it can be copied
            parts.append(f"To resume: {resume_command(self.m, session)}")
        return " ".join(parts)

    def advice(self, found: tuple[Advice, ...]) -> str:
        return "\n".join(map(self._advise, found))

    def _advise(self, advice: Advice) -> str:
        if advice.kind == "no_budget":
            return budget_text.REMOVED
        if advice.budget:
            if advice.kind == "protocol":
                return budget_text.PROTOCOL.format(budget=budget_text.title(advice.budget))
            return budget_text.meter(advice.budget)
        if advice.window is None:
            return "[paced] This session is spending paid usage credits. Tell the user."
        resets = f", resets {self._clock(advice.resets_at)}" if advice.resets_at else ""
        situation = (
            f"[paced] The {window_name(advice.window)} window is at {pct(advice.used_pct or 0)}{resets}."
        )
        line = pct(advice.line_pct or 0)
        at_limit = (
            "At the limit, work waits for the reset." if advice.survives else "Then report where it stands."
        )
        return (
            f"{situation} "
            + {
                "pace": "No action is needed.",
                "soft": "Wind down: finish what is in hand, and start nothing large.",
                "burn": f"At this rate it is full in {span(advice.wall_in_s or 0)}. Save progress; add no subagents.",
                "carry_on": "The reset is minutes away, so carry on.",
                "hard": f"Wrap up: finish this step, save progress, and start nothing new. {at_limit}",
                "checkpoint": f"Near {line} paced pauses this work, and resumes it by itself when there is room. "
                "Checkpoint your progress now, then carry on.",
                "wrap_up": f"Near {line} paced ends this run. Save progress and note what is unfinished now.",
                "instruction": f"That is the user's reserve. Their instruction: {self.env.get('PACED_PAUSE_PROMPT', '')}",
                "past_limit": "Requests still succeed, either on a small free allowance or on billed usage. Tell the user.",
                "credits": "Requests still succeed, so this session is spending paid usage credits. Tell the user.",
            }[advice.kind]
        )
