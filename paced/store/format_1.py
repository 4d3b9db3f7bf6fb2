"""Rewrites what version 0.1.0 stored as format 2. It counted spend in dollars, which become tokens of no model."""

from typing import Any

from msgspec import structs, to_builtins

from paced.core.state import Rates
from paced.core.usage import rates

Json = dict[str, Any]


def state_file(old: Json) -> Json:
    state = old["state"]
    new = {
        "accounts": {key: _account(each) for key, each in state["accounts"].items()},
        "sessions": {key: _session(each, state["waiting"]) for key, each in state["sessions"].items()},
        "waiting": {key: _ticket(each) for key, each in state["waiting"].items()},
        "flying": {key: _ticket(each) for key, each in state["flying"].items()},
        "budgets": {
            key: each | {"unsettled": _load(each["unsettled_usd"])} for key, each in state["budgets"].items()
        },
        "verdicts": {key: each["verdict"] for key, each in state["accounts"].items() if each["verdict"]},
    }
    return old | {"format": 2, "state": state | new}


def inbox_line(old: Json) -> Json:
    event = old["event"]
    if tokens := event.get("tokens"):  # it kept their list price, the part of it for the cache, and their sum
        written = tokens.get("written", 0) / 2
        cached = max(0, tokens["context"] - written)
        output = max(0, tokens["weight"] - 2 * written - 0.1 * cached) / 4.9
        event |= {"tokens": [0, output, written, max(0, cached - output), 1], "list_tokens": tokens["weight"]}
    return old | {"format": 2}


def _load(usd: float) -> Json:
    return {rates.DOLLARS: [usd / rates.USD_PER_TOKEN, 0, 0, 0, usd]} if usd else {}


def _costs(old: Json) -> Json:
    load = {rates.DOLLARS: structs.astuple(rates.from_usd(old["mean"]))} if old["count"] else {}
    return {"count": old["count"], "usd": old["mean"], "load": load}


def _account(old: Json) -> Json:
    known, meters = Rates(), old["meters"]
    for name, meter in meters.items():
        if meter["usd"] > 0:
            rates.learn(
                known,
                name,
                {rates.DOLLARS: rates.from_usd(meter["usd"])},
                meter["points"],
                0.2,
                0.0,
                insist=True,
            )
    levels = {
        name: meter | {"pct": meter["level_pct"], "load": _load(meter["level_usd"])}
        for name, meter in meters.items()
        if meter["level_pct"] is not None
    }
    costs = {"requests": _costs(old["requests"]), "agents": _costs(old["agents"])}
    spending = {"load": _load(old["spent_usd"]), "model": old["model"], **costs}
    pct_per_usd = rates.points(known, "seven_day", {rates.DOLLARS: rates.from_usd(1)})
    probes = {"seven_day": old["probes"] | {"load": _load(old["probes"]["pct"] / pct_per_usd)}}
    return old | {"levels": levels, "rates": to_builtins(known), "spending": spending, "probes": probes}


def _session(old: Json, waiting: Json) -> Json:
    own = [each for each in waiting.values() if each["session"] == old["id"] and each["hold"]]
    holds = {each["agent"]: each["hold"] for each in own if old["hold"] and each["hold"]["reason"] != "queue"}
    flat = old | {"holds": holds, "load": _load(old["spent_usd"]), "window_load": _load(old["window_usd"])}
    agents = {key: _agent(each) for key, each in old["agents"].items()}
    return flat | dict.fromkeys(("feed", "orders", "pause", "purse"), flat) | {"agents": agents}


def _agent(old: Json) -> Json:
    told = {f"protocol:{at}": at for at in [old["protocol_at"]] if at}
    return old | {"load": _load(old["spent_usd"]), "told": old["told"] | told}


def _ticket(old: Json) -> Json:
    until_at = old["held_until_at"]
    before = until_at and dict.fromkeys(("window", "used_pct", "budget")) | {
        "reason": "reserve",
        "until_at": until_at,
    }
    price = [old["usd"] / rates.USD_PER_TOKEN, 0, 0, old["cold_usd"] > 0]
    mark = {"load": _load(old["account_usd"]), "flying": 1} if old["account"] else None
    return old | {"model": rates.DOLLARS, "price": price, "held_before": before, "mark": mark}
