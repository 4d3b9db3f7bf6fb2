"""Who may pass which of the gate's lines. Each row's function says how far, and why."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paced.core.events import Caller
from paced.core.gate import errands, probes
from paced.core.gate.view import Line, Objection, View
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Moment, Session
from paced.core.usage import service, standing
from paced.core.windows import WindowName

PLAN_PASS, LEASE_PASS = "pace", "leased"  # the other passes are named for their windows
Answer = Literal[
    "yes", "no", "soon"
]  # "soon": the requests in flight must first show that it is within its bound


def _fast_mode(view: View, objection: Objection) -> Answer:
    """Until a response is not a fast one. Choosing fast mode is choosing to pay, and it draws on no window."""
    return "yes" if view.session.feed.paid_by == "fast" else "no"


def _allowed_credits(view: View, objection: Objection) -> Answer:
    """With `spend_credits`, for as long as credits would pay. Until then the work keeps to the plan's lines."""
    m, headroom, model = view.m, view.headroom, view.ticket.model
    if not (m.config.spend_credits and headroom):
        return "no"
    account = headroom.account
    is_full = standing.rejected_until(m, account, model) or any(
        each.window.used_pct >= 100 for each in view.rooms
    )
    bills = service.bills_for(m, account, model, view.session.feed.bills)
    would_pay = (is_full and account.billing.has_credits) or any(service.stands(m, each) for each in bills)
    return "yes" if would_pay or "credits" in objection.lines else "no"


def _pass(view: View, objection: Objection) -> Answer:
    """Until the window resets. A person has released the session, or has agreed to spend the reserve."""
    names = [objection.room.window.name if objection.room else objection.hold.window or ""]
    names += [PLAN_PASS] * bool({"plan", "order"} & {*objection.lines}) + [LEASE_PASS] * (
        "lease" in objection.lines
    )
    return "yes" if any(_has_pass(view.m, view.session, each) for each in names) else "no"


def _second_try(view: View, objection: Objection) -> Answer:
    """One request. A person has released a session that was held on a bill, which only a response can disprove."""
    is_unused = view.session.orders.tries_at_grant == view.session.pause.grants
    return "yes" if is_unused and objection.hold.window is None else "no"


def _typed_errand(view: View, objection: Objection) -> Answer:
    """Three requests each, and a third of the reserve in all. The person has just asked, and is waiting."""
    return _within(view, errands.of_typed(view, objection))


def _scripted_errand(view: View, objection: Objection) -> Answer:
    """Three requests each, and a weekly point a day in all. A script that is not answered hangs, and cron's pile up."""
    return _within(view, errands.of_scripted(view, objection))


def _within(view: View, bound: errands.Bound | None) -> Answer:
    if bound is None or (left_pct := errands.left_pct(view, bound)) < 0:
        return "no"
    return "soon" if errands.in_flight_pct(view, bound) > left_pct else "yes"


def _probe(view: View, objection: Objection) -> Answer:
    """One request at a time, for the reading that a hold would otherwise never get. `probes` has the bounds."""
    return "yes" if probes.is_due(view, objection) else "no"


class Row(Struct, frozen=True):
    name: str
    lines: tuple[Line, ...]
    allows: Callable[[View, Objection], Answer]


TABLE = (
    Row("fast", ("plan", "reserve", "lease", "order", "turn", "limit", "credits"), _fast_mode),
    Row("credits", ("plan", "reserve", "lease", "order", "turn", "limit", "credits"), _allowed_credits),
    Row("pass", ("plan", "reserve", "lease", "order", "limit"), _pass),
    Row("try", ("credits",), _second_try),
    Row(errands.TYPED, ("plan", "reserve"), _typed_errand),
    Row(errands.SCRIPTED, ("plan",), _scripted_errand),
    Row("probe", ("plan", "reserve", "limit", "refusal"), _probe),
)


def find(view: View, objection: Objection) -> tuple[str, Answer]:
    """The first exception that has anything to say for the request."""
    for row in TABLE:
        if (
            any(each in row.lines for each in objection.lines)
            and (answer := row.allows(view, objection)) != "no"
        ):
            return row.name, answer
    return "", "no"


def _has_pass(m: Moment, session: Session, name: str) -> bool:
    return m.now < max(session.orders.passes.get(name, 0.0), session.caller.terms.passes.get(name, 0.0))


# Advice, meters and the policy must agree with the gate about the exceptions that last.


def is_free_of(m: Moment, session: Session, name: WindowName) -> bool:
    """Whether no line of this window will hold the session."""
    return session.feed.paid_by == "fast" or _has_pass(m, session, name)


def has_any_pass(m: Moment, session: Session) -> bool:
    return any(_has_pass(m, session, name) for name in (*session.orders.passes, *session.caller.terms.passes))


def claim_of(m: Moment, caller: Caller) -> Claim:
    """The line at which a caller's work will in fact wait."""
    session, claim = m.state.sessions.get(caller.session or ""), line.claim_of(m, caller)
    return replace(claim, is_fixed=True) if session and _has_pass(m, session, PLAN_PASS) else claim
