"""One call's surroundings. The daemon and the file fallback each provide them, and share the handlers."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from paced.claude import environment
from paced.core import machine
from paced.core.events import Caller, Event
from paced.core.state import Moment, Session
from paced.shapes import DaemonView, Notice, Source
from paced.words.notices import Speaker
from paced.words.text import printable

MAX_WAIT_S = 30.0
MAX_LABEL_CHARS = 200

Name = Annotated[str, Meta(min_length=1, max_length=128, pattern=r"^[!-~]+$")]
WaitSeconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_S, description="Long-poll for this long.")]


class Params(Struct, kw_only=True, forbid_unknown_fields=True):
    env: Annotated[dict[str, str], Meta(description="The caller's CLAUDE_* and PACED_* variables.")] = {}


class Call(Struct):
    m: Moment
    source: Source
    source_note: str | None = None
    daemon: DaemonView | None = None
    labels: dict[str, str] = {}  # by session; never stored
    notices: Sequence[Notice] = ()
    cursor: int = 0
    is_blind: bool = False  # the daemon's state could not be had
    is_lone_file: bool = False  # one file is the whole source, so there is no gate to agree with
    # What the handler did
    events: list[Event] = []
    wait_for: str | None = None  # a ticket, or NOTICES: call again when it changes

    def apply(self, event: Event) -> Any:
        reply = machine.apply(self.m, event)
        self.events.append(event)
        return reply

    def identify(
        self, params: Params, session: object = None, folder: object = None
    ) -> tuple[Caller, Speaker]:
        found = environment.identify(params.env, self.m.config, session, folder)
        return found.caller, Speaker(self.m, params.env, found.problems)

    def session(self, caller: Caller) -> Session:
        """Past the limit on sessions, a caller gets a record that is not kept."""
        return self.m.state.sessions.get(caller.session or "") or Session(
            caller.session or "", caller, self.m.now
        )

    def note(self, problem: str) -> None:
        """Add to `source_note`, once."""
        said, problem = self.source_note, printable(problem)
        if problem not in (said or ""):
            self.source_note = f"{said}; {problem}" if said else problem

    def label(self, caller: Caller, text: str | None, replace: bool = False) -> None:
        if caller.session and text and (replace or caller.session not in self.labels):
            self.labels[caller.session] = text[:MAX_LABEL_CHARS]


NOTICES = "notices"
