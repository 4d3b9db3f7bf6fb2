"""`paced history --by`."""

import json
import time

import pytest

from tests.history.home import DAY, HOUR, MINUTE, T


def reply(model, output_tokens):
    message = {"id": model, "model": model, "usage": {"output_tokens": output_tokens}}
    return {"type": "assistant", "message": message}


def save(home, session, folder, *rows):
    path = home.folder / ".claude/projects/any" / f"{session}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in ({"cwd": str(folder)}, *rows)))


@pytest.fixture
def spent(home):
    """Three sessions, each in a window of its own, at two points a dollar: 30, 20 and 10 points."""
    for session, opened_at, points in (
        ("a", T // DAY * DAY - 3 * DAY, 30),
        ("b", T - 6 * HOUR, 20),
        ("c", T, 10),
    ):
        for step in range(points + 1):
            home.push(opened_at + step * MINUTE, session, step, step / 2, opened_at + 5 * HOUR)
    tree = home.folder / "tree"
    tree.mkdir()
    (tree / ".git").write_text(f"gitdir: {home.folder}/shop/.git/worktrees/tree\n")
    costs = {"claude-opus-5[1m]": {"costUSD": 12}, "claude-haiku-5": {"costUSD": 3}}
    save(
        home,
        "a",
        home.folder / "shop",
        reply("claude-opus-5", 1),
        {"type": "cost-state", "modelUsage": costs},
    )
    save(home, "b", tree, *[reply("claude-opus-5", 100)] * 2, reply("claude-haiku-5", 500))
    return home.save()


def totals(home, *words):
    found = home.json("history", "--by", *words)["totals"]
    return {each["name"]: (each["usd"], each["five_hour_pts"]) for each in found}


def test_projects_and_models_are_found_in_transcripts_and_never_stored(spent):
    assert totals(spent, "project") == {f"{spent.folder}/shop": (25, 50), None: (5, 10)}
    assert totals(spent, "model") == {"claude-opus-5": (17, 34), "claude-haiku-5": (8, 16), None: (5, 10)}
    shown = spent.run("history", "--by", "project").stdout
    assert [line.split()[:2] for line in shown.splitlines()[1:4]] == [
        ["~/shop", "50.0"],
        ["(no", "transcript)"],
        ["Total", "60.0"],
    ]
    assert not [path for path in spent.db.parent.iterdir() if b"shop" in path.read_bytes()]


def test_days_are_whole_and_local(spent):
    first = time.strftime("%Y-%m-%d", time.gmtime(T - 3 * DAY))
    assert next(iter(totals(spent, "day").items())) == (first, (15, 30))
    assert sum(usd for usd, _ in totals(spent, "day", "--days", "2").values()) == 15
    assert spent.json("history", "--by", "day", TZ="America/Denver")["totals"][0]["name"] < first
