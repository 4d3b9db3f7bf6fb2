"""What `paced queue show`, `merge` and `discard` print."""

import shlex

from paced.core.jobs.record import Job
from paced.words import cards
from paced.words import jobs as job_text
from paced.words.amounts import clock
from paced.words.jobs import JobView
from paced.words.text import printable
from paced.words.wrapping import quote, wrap

LABEL_COLUMNS = 14


def show(
    view: JobView,
    job: Job,
    asked: tuple[str | None, str | None],
    said: str | None,
    now: float,
    zone: str | None,
    width: int,
) -> list[str]:
    """`asked` is its task and its command without that, and `said` the model's last message, whole."""
    state = "ready to merge" if view.ready else job_text.state_name(view.outcome)
    lines = cards.title(view, width, "", state, *cards.verdict(view))
    lines += cards.trouble(view, width, "  ", None) if view.why else []
    lines += [f"  {printable(view.next)}"] if view.next else []
    if said and not (view.question or view.cause in ("partial", "denied")):
        lines += ["", "Its last message", *quote(said, width, "  ")]
    if asked[0]:
        lines += ["", "Its task", *quote(asked[0], width, "  ")]

    def at(when: float | None) -> str | None:
        return clock(when, now, zone) if when else None

    orders, tree, counts = job.orders, job.tree, job.counts
    budget = orders.terms.get("PACED_BUDGET", "off")
    tries = (
        (counts.tries, "start"),
        (counts.rounds, "mending round"),
        (counts.interruptions, "interruption"),
        (counts.resumes, "resume"),
    )
    facts = {
        "Command": asked[1],
        "Folder": orders.folder,
        "Worktree": tree and tree.made and not job.result.fate and tree.path,
        "Branch": tree
        and f"{tree.branch}, from {tree.target or 'a detached HEAD'}" + f" at {tree.base[:8]}" * tree.made,
        "Last commit": tree and tree.head != tree.base and tree.head,
        "Set-up": orders.setup,
        "Verify": orders.verify,
        "Denied": ", ".join(view.denied),
        "Follows": ", ".join(orders.after),
        "Priority": view.priority,
        "Budget": ", ".join(
            filter(None, [None if budget == "off" else budget, orders.terms.get("PACED_POOL")])
        ),
        "Time limit": job_text.length(orders.timeout_s),
        "Repeats": orders.every_s and f"every {job_text.length(orders.every_s)}",
        "Added": at(view.added_at),
        "Started": at(view.started_at),
        "Due": view.is_due_later(now) and at(view.due_at),
        "Ended": not job.is_live and at(view.changed_at),
        "Cost": ", ".join(cards.cost(view)),
        "Tries": ", ".join(job_text.plural(count, noun) for count, noun in tries if count),
        "Conversation": view.session,
        "Log": view.started_at and view.log,
    }
    lines.append("")
    for label, value in facts.items():
        lines += wrap(str(value), width, label.ljust(LABEL_COLUMNS), " " * LABEL_COLUMNS) if value else []
    return lines


def sent_back(job: Job, kind: str | None, target: str) -> str:
    fault = (
        f"it conflicts with {target} in these files"
        if kind == "conflict"
        else f"it fails together with {target}"
    )
    return f"{'Sent back' if job.is_live else 'Not merged'} {job.id} ({job.name}): {fault}."


def to_finish(job_ids: list[str]) -> str:
    names = " ".join(job_ids)
    return f"To merge what was sent back: `paced queue wait {names} && paced queue merge {names}`."


def how_to_restore(job: Job) -> str | None:
    tree = job.tree
    if not (tree and tree.head and tree.head != tree.base):
        return None
    return (
        f"To get it back: {shlex.join(['git', '-C', tree.repository, 'branch', tree.branch, tree.head[:12]])}"
    )
