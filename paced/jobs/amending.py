"""What `paced queue retry` and `reply` change about a job as they send it on."""

import os
from dataclasses import dataclass, field

from msgspec.structs import replace

from paced.claude.arguments import Arguments
from paced.core.jobs import turns
from paced.core.jobs.events import Retry
from paced.core.jobs.record import Job, JobError, Orders, Tree
from paced.jobs import variables
from paced.store.job_recipe import Recipe


@dataclass(frozen=True)
class Amendment:
    terms: dict[str, str] = field(default_factory=dict)
    orders: dict[str, object] = field(default_factory=dict)  # by the name of the field
    options: Arguments = field(default_factory=lambda: Arguments(()))
    without: tuple[str, ...] = ()
    moves: bool = False
    fresh: bool = False
    reply: str | None = None

    def of(self, job: Job, recipe: Recipe | None) -> tuple[Retry, Recipe | None]:
        if job.is_live and not job.stage and self == Amendment() and job.cause not in ("service", "disk"):
            raise JobError(f"Job {job.id} is in the queue already.")
        orders, tree = replace(job.orders, terms=job.orders.terms | self.terms, **self.orders), job.tree
        if (
            "PACED_BUDGET" in self.terms
        ):  # a budget belongs to a run id, so the old id would keep the spent one
            orders.terms["PACED_RUN"] = f"{job.id}-{os.urandom(2).hex()}"
        if self.moves:
            tree = _move(job, orders)
        if recipe and job.cause == "setup" and recipe.shell.digests is not None:  # a program may have moved
            recipe = replace(recipe, shell=variables.renewed(recipe.shell, ("PATH",)))
        elif recipe and job.cause in ("login", "payer") and _pays_alike(job, recipe):
            recipe = replace(recipe, shell=variables.renewed(recipe.shell, variables.LOGINS))
            orders.logins = variables.logins()
        elif job.cause == "payer":
            wanted = ", ".join(job.orders.logins) or "no API key"
            raise JobError(
                f"This shell has another kind of login than job {job.id} was added under. Retry it in one with {wanted}."
            )
        if self.options.groups or self.without:
            if not (recipe and job.queued and job.orders.is_claude):
                raise JobError(
                    f"Job {job.id} is not a queued `claude` command, so it has no options to change."
                )
            more = self.options.anchored(os.getcwd())
            arguments = Arguments.read(recipe.command[1:]).without(*self.without).overridden_by(more)
            recipe = replace(recipe, command=[recipe.command[0], *arguments.words])
            orders.model = next(
                reversed(arguments.values("--model")), recipe.shell.kept.get("ANTHROPIC_MODEL")
            )
        if recipe and job.queued and (self.orders or self.options.groups or self.without):
            from paced.jobs import adding

            adding.check([recipe.command], orders, recipe.input)
        return Retry(orders, tree, self.fresh, self.reply), recipe


def _pays_alike(job: Job, recipe: Recipe) -> bool:
    """Whether this shell has the job's kind of login. A job from an earlier release has none on record."""
    is_same = turns.payer(variables.logins()) == turns.payer(job.orders.logins)
    return variables.account() == job.orders.account and (is_same or recipe.shell.digests is None)


def _move(job: Job, orders: Orders) -> Tree | None:
    """Make this folder the job's. If it has a worktree, this must be where its repository now is."""
    from paced.jobs import origin
    from paced.jobs.git import Git

    found, tree = origin.find(os.getcwd()), job.tree
    orders.folder, orders.project = os.getcwd(), found.repository if found else None
    if tree is None:
        return None
    if not (found and Git(found.repository).commit_of(tree.base)):
        raise JobError(f"This is not the repository of job {job.id}, which was at {tree.repository}.")
    if os.path.isdir(tree.path):
        Git(found.repository)("worktree", "repair", tree.path)
    orders.folder = os.path.normpath(os.path.join(found.repository, tree.inside))
    return replace(tree, repository=found.repository)
