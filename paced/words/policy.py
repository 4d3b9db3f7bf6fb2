"""The policy, for a person or a model."""

from paced.core.windows import KINDS
from paced.shapes import PolicyAnswer
from paced.words.amounts import clock, pct, span
from paced.words.forecast import outlook


def render(answer: PolicyAnswer, now: float, zone: str | None) -> str:
    usage = "available" if answer.usage_available else "stale" if answer.windows else "unavailable"
    rows = [("usage data", usage + (f" ({answer.source_note})" if answer.source_note else ""))]
    for name, window in answer.windows.items():
        parts = [f"{pct(window.used_pct)} used, {window.remaining_pct:g}% left"]
        if window.resets_at and window.resets_at > now:
            parts.append(f"resets {clock(window.resets_at, now, zone)}")
        if window.stale:
            parts.append(f"stale, read {span(window.age_s)} ago")
        if window.forecast and window.forecast.state == "ok":
            parts.append(outlook(window.forecast))
        rows.append((KINDS[name].label, "; ".join(parts)))
    if answer.context_left_pct is not None:
        rows.append(("context", f"{answer.context_left_pct:g}% left"))
    least = (
        f"{answer.most_restrictive} ({answer.remaining_pct:g}% left)" if answer.most_restrictive else "none"
    )
    others = f" ({answer.others_working} other sessions working)" if answer.others_working else ""
    rows += [
        ("most restrictive", least),
        ("task size", answer.task_size),
        (
            "plan",
            f"{answer.plan} ({answer.plan_source}; reported only, the thresholds are the same on every plan)",
        ),
        ("mode", answer.mode),
        ("exploration", answer.exploration),
        ("subagents", f"max {answer.max_subagents}{others.replace('(1 other sessions', '(1 other session')}"),
        ("validation", answer.validation),
        ("broad refactor", answer.broad_refactor),
        ("checkpoint", "yes, after the next unit of work" if answer.checkpoint else "not needed"),
    ]
    if answer.continuation_plan:
        then = (
            "go on; paced pauses this work at the reserve and resumes it" if answer.gate_resumes else "stop"
        )
        rows.append(("continuation plan", f"write one, then {then}"))
    return "\n".join(["paced policy", *(f"  {label:<17}: {value}" for label, value in rows)])
