"""Rewrites what version 0.2.0 stored as format 3. Its fields have moved into records that have one writer each."""

from typing import Any

import msgspec

from paced.core.state import Rates
from paced.core.usage import rates
from paced.core.windows import KINDS

Json = dict[str, Any]


def state_file(old: Json) -> Json:
    return old | {"format": 3, "state": _state(old["state"], old["written_at"])}


def inbox_line(old: Json) -> Json:
    new = old | {"format": 3, "kind": "Answer" if old["kind"] == "Decline" else old["kind"]}
    if service := old["event"].get("service"):
        service["is_refusal"] = service["paid_by"] is None and service["rejected_until_at"] is not None
    return new | {"state": _state(old["state"], old["at"])} if old.get("state") else new


def _state(old: Json, at: float) -> Json:
    purses = {key: each["purse"] | {"pool": _pool(each)} for key, each in old["sessions"].items()}
    return old | {
        "accounts": {key: _account(each, old.get("skew_s", 0.0)) for key, each in old["accounts"].items()},
        "waiting": {key: _ticket(each) for key, each in old["waiting"].items()},
        "flying": {key: _ticket(each) for key, each in old["flying"].items()},
        "budgeting": {
            key: each | {"is_chosen": each["budget_chosen"]}
            for key, each in purses.items()
            if any(each.get(name) for name in ("budget", "budget_chosen", "pool", "dispatched"))
        },
        "believed_at": at,
    }


def _pool(session: Json) -> object:
    return session["purse"].get("pool") or session["caller"]["terms"].get("pool")


def _account(old: Json, skew_s: float) -> Json:
    weeks = old.get("splits", {})
    known = msgspec.convert(old["rates"], Rates)
    checked_at = old.get("checked_at") or None
    return old | {
        "former": {"windows": old.get("former", {}), "at": old.get("former_at", 0.0)},
        "clock": {"skew_s": skew_s},
        "billing": {"has_credits": old.get("has_credits") or None, "rejections": old.get("rejections", {})},
        "checks": {"asked_at": checked_at, "answered_at": checked_at},
        "weeks": weeks,
        "ledgers": {name: _ledger(each, known, name) for name, each in weeks.items()},
    }


def _ledger(split: Json, known: Rates, name: str) -> Json:
    """Format 2 kept the unread spend in points, and did not say which sessions it was from."""
    model = next(iter(KINDS[name].models), rates.DOLLARS)

    def load(pct: float) -> Json:
        return {model: [pct / rates.per_token(known, name, model), 0, 0, 0, 1]}

    agents_pct = split["unread_agents_pct"]
    return {"unread": {"": load(agents_pct + split["unread_own_pct"])}, "unread_agents": load(agents_pct)}


def _ticket(old: Json) -> Json:
    is_held = bool(old.get("hold")) and old["hold"]["reason"] != "queue"
    excused: Json = {"probe": []} if old.get("is_probe") else {}
    excused |= {"errand": old["errand_in"]} if old.get("errand_in") else {}
    held = {"held_at": old["since_at"] if is_held else None, "was_held": is_held}
    return old | held | {"spend_before": old.get("mark"), "excused": excused}
