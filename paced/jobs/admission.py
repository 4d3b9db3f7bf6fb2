"""Asks the daemon, which has the gate's state, whether the first job of each lane has room."""

import time
from collections.abc import Iterator
from typing import Any

from paced.core.jobs import turns
from paced.core.jobs.record import Job
from paced.core.jobs.turns import Lane
from paced_client import api

Answer = dict[str, Any]  # a `NextJob`; importing that type would slow a listing down


def answers(lanes: list[Lane], found: list[Job], past: list[Job]) -> Iterator[tuple[Lane, Answer]]:
    home = {name: value for name, value in api.environment().items() if name in ("HOME", "TZ")}
    asked: dict[str, Answer] = {}  # lanes that differ only in their projects put the same question
    for lane in lanes:
        env, backlog = (
            home | turns.line_of(lane.jobs[0]),
            turns.backlog(lane, lanes, found, past, time.time() // 1),
        )
        if (key := repr((env, backlog))) not in asked:
            asked[key] = api.call("next_job", env=env, backlog=backlog)
        yield lane, asked[key]


def next_job(found: list[Job], past: list[Job]) -> Job | None:
    now = time.time()
    lanes = [lane for lane in turns.lanes(found, past, now) if lane.is_open(now)]
    return next((lane.jobs[0] for lane, answer in answers(lanes, found, past) if answer["start"]), None)
