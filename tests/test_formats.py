"""What a release stored opens whole. Versions 0.1.0, 0.2.0 and 0.3.0 wrote the samples of formats 1, 2 and 3."""

import functools
import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect, structs

from paced.core import events as ev
from paced.core.state import State
from paced.core.usage import points, pricing, rates
from paced.store import formats, inbox, state_file

SAMPLES = Path(__file__).parent / "formats"
OLD = json.loads((SAMPLES / "state-1-every-field.json").read_text())
ACCOUNT, SESSION = "state.accounts.acct", "state.sessions.worker"

# What format 1 had in dollars is now tokens of no model.
IN_TOKENS = {
    f"{ACCOUNT}.spent_usd": f"{ACCOUNT}.spending.load",
    f"{ACCOUNT}.meters.five_hour.level_usd": f"{ACCOUNT}.levels.five_hour.load",
    f"{SESSION}.window_usd": f"{SESSION}.feed.window_load",
    "state.budgets.pool:nightly.unsettled_usd": "state.budgets.pool:nightly.unsettled",
    "state.flying.worker/helper.account_usd": "state.flying.worker/helper.spend_before.load",
    "state.waiting.worker/main.account_usd": "state.waiting.worker/main.spend_before.load",
}
MOVED = {
    f"{ACCOUNT}.meters.five_hour.level_pct": f"{ACCOUNT}.levels.five_hour.pct",
    f"{ACCOUNT}.meters": f"{ACCOUNT}.levels",
    f"{ACCOUNT}.requests.mean": f"{ACCOUNT}.spending.requests.usd",
    f"{ACCOUNT}.agents.mean": f"{ACCOUNT}.spending.agents.usd",
    **{f"{ACCOUNT}.{name}": f"{ACCOUNT}.spending.{name}" for name in ("requests", "agents", "model")},
    f"{ACCOUNT}.probes": f"{ACCOUNT}.probes.seven_day",
    f"{ACCOUNT}.verdict": "state.verdicts.acct",
    f"{SESSION}.budget": "state.budgeting.worker.budget",
    f"{SESSION}.budget_chosen": "state.budgeting.worker.is_chosen",
    f"{SESSION}.hold": "state.waiting.worker/main.hold",  # a session's hold is that of its requests
    "state.waiting.worker/main.held_until_at": "state.waiting.worker/main.held_before.until_at",
    "state.flying.worker/helper.held_until_at": "state.flying.worker/helper.held_before.until_at",
}
CHECKED_APART = (
    ".meters.five_hour.points",
    ".meters.five_hour.usd",
    ".protocol_at",
    ".probes.pct",
    "/main.usd",
    "/helper.usd",
)
# Working figures of the old slow start and margins, and what is worked out again at each step
DROPPED = (".width", ".unanswered", ".variance", ".rises_pct", ".cold_usd", ".swept_at", "format", "usage")
RENAMED = {"Decline": "Answer"}
# Where format 3 has what format 2 had, as patterns of paths
MOVED_IN_3 = {
    r"sessions\.(\w+)\.purse\.budget_chosen": r"budgeting.\1.is_chosen",
    r"sessions\.(\w+)\.purse": r"budgeting.\1",
    r"\.former_at$": ".former.at",
    r"\.former\.(?!at$)": ".former.windows.",
    r"\.(has_credits|rejections)": r".billing.\1",
    r"\.checked_at$": ".checks.asked_at",
    r"\.splits\.": ".weeks.",
    r"\.mark\.": ".spend_before.",
    r"\.errand_in$": ".excused.errand",
    r"^state\.skew_s": "state.accounts.key-1.clock.skew_s",
}
# A week's last reading is in its window, and its unread points are checked apart. The rest were working figures of
# estimates that are gone: the saved daily points, the start of a stretch, and an agent's own mean request.
APART_IN_3 = (
    r"^format$|^usage|\.splits\.\w+\.(read_pct|read_at|saved_pct|saved_at|unread_\w+)$|\.is_probe$"
    r"|\.base_at$|\.agents\.[\w-]+\.work\b"
)


def leaves(value, path=""):
    if not isinstance(value, dict):
        return {path: value}
    return {
        at: leaf
        for key, each in value.items()
        for at, leaf in leaves(each, f"{path}.{key}".lstrip(".")).items()
    }


def opened(name):
    return state_file.decode((SAMPLES / name).read_bytes(), name)


def test_every_field_of_format_1_survives_opening_and_saving():
    old = json.loads(json.dumps(OLD))
    old["state"]["sessions"]["worker"]["hold"] = old["state"]["waiting"]["worker/main"]["hold"]
    new = leaves(json.loads(state_file.encode(state_file.decode(json.dumps(old).encode(), ""))))
    lost = []
    for path, value in leaves(old).items():
        if path in IN_TOKENS:
            assert new[f"{IN_TOKENS[path]}.$"][0] * rates.USD_PER_TOKEN == pytest.approx(value), path
        elif not path.endswith(DROPPED + CHECKED_APART) and path != "config.notify_command":
            moved = next(
                (path.replace(was, now) for was, now in MOVED.items() if f"{path}.".startswith(f"{was}.")),
                path,
            )
            places = [
                moved,
                *(moved.replace(SESSION, f"{SESSION}.{part}") for part in ("feed", "orders", "pause")),
            ]
            lost += [] if any(new.get(place, ...) == value for place in places) else [path]
    assert lost == []


def test_what_format_1_had_learned_and_priced_is_kept():
    old, state = OLD["state"], opened("state-1-every-field.json").state
    meter = old["accounts"]["acct"]["meters"]["five_hour"]
    found = pricing.pct_per_usd(state.accounts["acct"], "five_hour")
    assert found == pytest.approx(meter["points"] / meter["usd"], rel=0.05)
    account = state.accounts["acct"]
    probed_pct = rates.points(account.rates, "seven_day", account.probes["seven_day"].load)
    assert probed_pct == pytest.approx(old["accounts"]["acct"]["probes"]["pct"])
    flying = state.flying["worker/helper"]
    assert flying.price.expected * rates.USD_PER_TOKEN == pytest.approx(old["flying"]["worker/helper"]["usd"])
    told_at = old["sessions"]["worker"]["agents"]["main"]["protocol_at"]
    assert f"protocol:{told_at}" in state.sessions["worker"].agents["main"].told
    assert state.sessions["worker"].hold == state.waiting["worker/main"].hold


def test_every_event_of_a_format_1_inbox_survives_opening_and_saving(tmp_path):
    lines = [json.loads(line) for line in (SAMPLES / "inbox-1-every-field.jsonl").read_text().splitlines()]
    shutil.copy(SAMPLES / "inbox-1-every-field.jsonl", tmp_path)
    folder = str(tmp_path / "inbox")
    for entry in inbox.read_loose(str(tmp_path)).entries:
        inbox.add(folder, inbox.read_loose(folder), [entry.event], entry.at)
    entries = inbox.read_loose(folder).entries
    assert [(type(each.event).__name__, each.at) for each in entries] == [
        (RENAMED.get(each["kind"], each["kind"]), each["at"]) for each in lines
    ]
    for line, entry in zip(lines, entries, strict=True):
        tokens = line["event"].pop("tokens", None)
        assert leaves(line["event"]).items() <= leaves(json.loads(msgspec.json.encode(entry.event))).items()
        assert not tokens or entry.event.list_tokens == tokens["weight"]


def test_every_field_of_format_2_survives_opening_and_saving():
    old = json.loads((SAMPLES / "state-2-every-field.json").read_text())
    stored = opened("state-2-every-field.json")
    new, lost = leaves(json.loads(state_file.encode(stored))), []
    for path, value in leaves(old).items():
        moved = functools.reduce(lambda at, rule: re.sub(*rule, at), MOVED_IN_3.items(), path)
        lost += [] if re.search(APART_IN_3, path) or new.get(moved, ...) == value else [path]
    assert lost == []
    for key, account in stored.state.accounts.items():
        for name, split in old["state"]["accounts"][key]["splits"].items():
            assert points.unread_agents_pct(account, name) == pytest.approx(split["unread_agents_pct"])
    assert all("probe" in each.excused for each in stored.state.flying.values())


def test_every_field_of_format_3_survives_opening_and_saving():
    old = json.loads((SAMPLES / "state-3-every-field.json").read_text())
    new = json.loads(state_file.encode(opened("state-3-every-field.json")))
    assert leaves(old).items() <= leaves(new).items()


@pytest.mark.parametrize("version", [2, 3])
def test_every_event_of_a_later_inbox_survives_opening_and_saving(tmp_path, version):
    sample = Path(shutil.copy(SAMPLES / f"inbox-{version}-every-field.jsonl", tmp_path))
    folder = tmp_path / "inbox"
    events = [each.event for each in inbox.read_loose(str(tmp_path)).entries]
    inbox.add(str(folder), inbox.Loose([], []), events, 0.0)
    old, new = (map(json.loads, each.read_text().splitlines()) for each in (sample, *folder.iterdir()))
    for before, after in zip(old, new, strict=True):
        assert RENAMED.get(before["kind"], before["kind"]) == after["kind"]
        assert leaves(before["event"]).items() <= leaves(after["event"]).items()


def fields(kind, path=""):
    """Every field under a type, as a path."""
    if isinstance(kind, inspect.StructType):
        return {
            at
            for each in kind.fields
            for at in {f"{path}.{each.name}"} | fields(each.type, f"{path}.{each.name}")
        }
    inner = getattr(kind, "types", None) or [
        getattr(kind, name, None) for name in ("value_type", "item_type")
    ]
    return {at for each in inner if each for at in fields(each, path)}


def test_the_format_has_a_place_for_each_field_of_the_core_and_no_other():
    core, stored = fields(inspect.type_info(State)), fields(inspect.type_info(formats.State))
    assert stored - core == set()
    in_memory = (
        "next_up",
        "judged_under",
        "swept_at",
        "ticked_at",
        "alive",
        "rank",
        "is_final",
        "is_long",
        "hours",
    )
    assert {path for path in core - stored if not set(in_memory) & set(path.split("."))} == set()
    events = set().union(*(fields(inspect.type_info(kind)) for kind in inbox._KINDS.values()))
    assert events == fields(inspect.type_info(formats.Event))
    assert set(ev.Event.__args__) == set(inbox._KINDS.values())


def test_a_field_that_is_renamed_in_the_core_cannot_be_saved_without_it():
    renamed = {
        "holds_everyone" if name == "hold_all" else name: value
        for name, value in structs.asdict(State()).items()
    }
    with pytest.raises(msgspec.ValidationError, match="hold_all"):
        state_file.encode(state_file.Stored(state=msgspec.defstruct("State", list(renamed))(**renamed)))
