"""Runs a command under `paced run`, and asks on the terminal about the reserve when its sessions cannot."""

import sys
import time
from collections.abc import Callable

from paced.claude import environment
from paced.claude.arguments import Arguments, is_claude
from paced.core.config import Config
from paced.core.events import Caller
from paced.core.gate import runs
from paced.core.state import Hold, Moment, State
from paced.jobs import child, launch, outcome, terminal
from paced.jobs.launch import Variables
from paced.jobs.outcome import EXIT_STOPPED, Stop, say
from paced.words import briefs, notices
from paced_client import api

KEY_TICK_S = 0.1
EXIT_CANNOT_RUN, EXIT_NOT_FOUND = 126, 127


def caller(terms: Variables) -> Caller:
    return environment.identify(api.environment() | terms, Config()).caller


def _run_once(command: list[str], terms: Variables, tick: Callable[[], float] | None) -> int:
    ready = launch.prepare(command, terms)
    if ready.ungoverned:
        say(f"This command is not paced: the plugin does not run {ready.ungoverned}.")
    try:
        return child.run(ready.argv, ready.env, tick)
    except OSError as error:
        say(f"{command[0]} cannot be run: {error.strerror}.")
        sys.exit(EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else EXIT_CANNOT_RUN)
    finally:
        launch.clean_up(terms)


def _decline(session: str, terms: Variables, headless: bool) -> None:
    """Turn a session's hold into a stop."""
    kind = {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli" if headless else "cli"}
    env = api.environment() | terms | kind | {"CLAUDE_PID": ""}
    api.call("answer", env=env, session=session, spend=False)


def run(command: list[str], terms: Variables) -> int:
    """The exit code, or minus the signal that ended the command."""
    own = caller(terms)
    asks = own.terms.at_reserve == "ask" and terminal.is_attached()
    arguments = Arguments.read(command[1:]) if is_claude(command[0]) else None
    starts_sessions = arguments is None or arguments.starts_sessions
    if asks and starts_sessions and runs.asks_before_launch(own):
        found = outcome.status()
        if holds := runs.reached(outcome.readings(found), outcome.lines_pct(found, own.terms)):
            if not _consents(holds):
                say("Stopped: the reserve is kept, and nothing was run.")
                return EXIT_STOPPED
            terms = _with_consent(terms, holds)

    while True:
        asker = _Asker(terms)
        owns_screen = arguments is not None and not arguments.is_headless
        try:
            code = _run_once(command, terms, asker.tick if asks and not owns_screen else None)
        finally:
            asker.close()
        if asks and terminal.is_attached():
            _ask_for_those_left(terms)
        found = outcome.status()
        stops = outcome.stops(found, own.terms)
        unasked = [each for each in stops if each[0].route == "hook" and each[1].reason == "reserve"]
        if not (asks and arguments and owns_screen and unasked and terminal.is_attached()):
            break
        if arguments.subcommand or not _consents(holds := _holds(unasked)):
            break
        command, terms = (
            [command[0], *arguments.resuming(unasked[0][0].id, briefs.AFTER["hold"])],
            _with_consent(terms, holds),
        )

    for stop in stops:
        outcome.report(stop, found.now)
    leaves_sessions = arguments and (arguments.is_background or arguments.subcommand or not starts_sessions)
    if launch.is_budgeted(terms) and not (leaves_sessions or code or outcome.sessions(found, own.terms)):
        say("No session of this command reported to paced, so nothing was counted against the budget.")
    return EXIT_STOPPED if stops else code


def _holds(stops: list[Stop]) -> list[Hold]:
    return [Hold(hold.reason, hold.window, None, hold.until_at) for _, hold in stops]


def _question(hold: Hold) -> str:
    return notices.Speaker(Moment(State(), Config(), time.time()), api.environment()).question(hold)


def _consents(holds: list[Hold]) -> bool:
    """Whether the work may go on: the user said yes, or the reset came before an answer."""
    ends_at = max(hold.until_at or float("inf") for hold in holds)
    with terminal.Question(_question(holds[0])) as question:
        while (answer := question.answer(child.TICK_S)) is None:
            if time.time() >= ends_at:
                return True
    return answer


def _with_consent(terms: Variables, holds: list[Hold]) -> Variables:
    given = [terms["PACED_CONSENT"]] if "PACED_CONSENT" in terms else []
    given += [f"{hold.window}:{int(hold.until_at or time.time() + 5 * 3600)}" for hold in holds]
    return terms | {"PACED_CONSENT": ",".join(given)}


def _at_the_reserve(terms: Variables) -> list[Stop]:
    held = outcome.in_state("held", outcome.status(), caller(terms).terms)
    return [each for each in held if each[1].reason == "reserve"]


def _carry_out(spend: bool, held: list[Stop], terms: Variables) -> None:
    for session, _ in held:
        if spend:
            api.call("release", session=session.id)
        else:
            _decline(session.id, terms, session.headless)


def _ask_for_those_left(terms: Variables) -> None:
    """Ask for the background sessions that were held while the command had the terminal."""
    if held := _at_the_reserve(terms):
        say(f"Waiting at the reserve: {', '.join(session.id[:8] for session, _ in held)}.")
        spend = _consents(_holds(held))
        _carry_out(spend, _at_the_reserve(terms), terms)


class _Asker:
    """Asks for `claude -p`, which stays held meanwhile, so that nothing is lost."""

    def __init__(self, terms: Variables) -> None:
        self._terms = terms
        self._question: terminal.Question | None = None
        self._answers: dict[tuple[object, object], bool] = {}  # by window and reset
        self._held: list[Stop] = []
        self._looked_at = 0.0

    def tick(self) -> float:
        if abs(time.time() - self._looked_at) >= child.TICK_S:
            self._looked_at = time.time()
            self._held = [each for each in _at_the_reserve(self._terms) if each[0].headless]
        if not (self._held and terminal.is_attached()):
            self.close()
            return child.TICK_S
        hold = _holds(self._held)[0]
        key = (hold.window, hold.until_at)
        if key not in self._answers:
            self._question = self._question or terminal.Question(_question(hold))
            if (answer := self._question.answer(0)) is None:
                return KEY_TICK_S
            self._answers[key] = answer
            self.close()
        _carry_out(
            self._answers[key], [each for each in self._held if each[1].window == hold.window], self._terms
        )
        self._held = []
        return child.TICK_S

    def close(self) -> None:
        if self._question:
            self._question.close()
        self._question = None
