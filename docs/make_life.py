"""Draws a job's life in architecture.md from the table of transitions: `python docs/make_life.py`."""

import re
from pathlib import Path

from paced.core.jobs import events as ev
from paced.core.jobs import life

PAGE = Path(__file__).with_name("architecture.md")
# These can happen almost anywhere, so the page gives them a sentence and no arrows.
ANYWHERE = (ev.Progress, ev.Snag, ev.Interrupted, ev.Cancel, ev.Retry, ev.Visited, ev.Discarded, ev.Orphaned)
UNFINISHED = ("stop", "needs_you", "failed", "cancelled")


def render() -> str:
    arrows: dict[tuple[str, str], list[str]] = {}
    for (place, event), transition in life.TRANSITIONS.items():
        for to in transition.leads_to if event not in ANYWHERE and place not in UNFINISHED else ():
            arrows.setdefault((place, to), []).append(event.__name__)
    rows = [f"{place} --> {to}: {'/'.join(events)}" for (place, to), events in arrows.items() if place != to]
    diagram = "\n".join(["```mermaid", "stateDiagram-v2", *rows, "```"])
    return re.sub(r"```mermaid.*?```", lambda _: diagram, PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(render())
