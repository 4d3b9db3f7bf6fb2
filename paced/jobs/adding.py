"""Turns a command into a job for the queue, and refuses or warns of what would go wrong while nobody watches."""

import contextlib
import os
import pwd
import shutil
import time

from msgspec.structs import replace

from paced.claude.arguments import Arguments, is_claude
from paced.install import settings
from paced.jobs import admission, launch, layers, outcome, starter, variables, worktrees
from paced.store import job_db
from paced.store.job_record import Job, JobError
from paced.words import jobs as job_text
from paced.words.text import printable, shorten
from paced_client.wire import PacedError

MAX_WORD_BYTES = 120_000  # Linux refuses an argument of over 128 KiB
NAME_COLUMNS = 60
_WRITING_MODES = ("acceptEdits", "auto", "bypassPermissions")
_WRITING_TOOLS = ("Edit", "Write")


def check(commands: list[list[str]]) -> None:
    """Raises JobError unless each can be a queued job. They differ only in their prompts."""
    command, words = commands[0], [word for each in commands for word in each]
    if max(len(os.fsencode(word)) for word in words) > MAX_WORD_BYTES:
        raise JobError(
            f"A prompt may have at most {MAX_WORD_BYTES:,} bytes. Put it in a file, and name the file."
        )
    if found := variables.credential_in(words):
        raise JobError(
            f"The command holds {found}, and a queued command is stored. Name a file or a variable in its place."
        )
    if not is_claude(command[0]):
        return
    arguments = Arguments.read(command[1:])
    mistakes = {
        "A job has no terminal, so it needs `claude -p`, without --bg.": (
            arguments.is_background or not arguments.is_headless
        ),
        "With --no-session-persistence a job could not be resumed. Leave it out.": (
            arguments.has("--no-session-persistence")
        ),
        "The command has no prompt, and a queued job reads no input. Put the prompt right after -p.": (
            arguments.lacks_prompt
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise JobError(message)


def program(word: str) -> str:
    if not shutil.which(word):
        raise JobError(f"{word}: {'it cannot be run' if os.path.exists(word) else 'command not found'}.")
    # A script keeps its relative path, so that a job in a worktree runs that worktree's copy.
    return os.path.abspath(word) if os.sep in word and is_claude(word) else word


def new_job(
    command: list[str], name: str | None, terms: launch.Terms, origin: worktrees.Origin | None
) -> Job:
    job_id, now = os.urandom(4).hex(), time.time()
    prompt = Arguments.read(command[1:]).prompt if is_claude(command[0]) else None
    first_line = next(filter(None, map(printable, (prompt or "").splitlines())), "")
    name = printable(name or "") or shorten(first_line or printable(" ".join(command)), NAME_COLUMNS)
    return Job(
        id=job_id,
        state="waiting",
        queued=True,
        name=name,
        folder=os.getcwd(),
        terms=terms | {"PACED_RUN": job_id},
        variables=variables.own(),
        worktree=origin.worktree(job_id, name) if origin else None,
        resumable=is_claude(command[0]),
        added_at=now,
        changed_at=now,
        log=str(job_db.log_file(job_id)),
    )


def amend(job: Job, command: list[str], terms: launch.Terms, more: Arguments) -> list[str]:
    """Give a job new terms, and return its command with more options."""
    job.terms |= terms
    if "PACED_BUDGET" in terms:  # a run's budget goes by the run's id, and would stay spent
        job.terms["PACED_RUN"] = f"{job.id}-{os.urandom(2).hex()}"
    if not more.groups:
        return command
    if not (job.queued and job.resumable):
        raise JobError(f"Job {job.id} is not a queued `claude` command, so it takes no options after --.")
    amended = [command[0], *Arguments.read(command[1:]).overridden_by(more).words]
    check([amended])
    return amended


def sooner(job: Job) -> list[str]:
    """If there is no room for the job, the mildest options of `retry` under which there would be."""
    with job_db.reading() as jobs:
        past = jobs.latest_ended(admission.PAST_JOBS)
    logins = starter.about_the_runner()[1:]
    reserve = f"{outcome.status().reserve_pct:g}"
    # A reserve of its own frees a job from the week's plan, and leaves it the fixed line.
    for more in (
        {},
        {"priority": "background"},
        {"priority": "background", "reserve": reserve},
        {"priority": "foreground"},
    ):
        tried = replace(
            job, after=[], terms=job.terms | {f"PACED_{key.upper()}": each for key, each in more.items()}
        )
        with contextlib.suppress(PacedError):
            if not any(answer["hold"] for _, answer in admission.answers([tried], past, logins)):
                return [word for key, each in more.items() for word in (f"--{key}", each)]
    return []


def may_edit(command: list[str]) -> bool:
    """Whether its mode or its rules let it change a file with nobody there to ask. A script is not judged."""
    if not is_claude(command[0]):
        return True
    arguments = Arguments.read(command[1:])
    in_force = layers.in_force(arguments, layers.given(arguments)[0])

    def rules(key: str, *options: str) -> list[str]:
        given = (value.replace(",", " ").split() for option in options for value in arguments.values(option))
        kept = (settings.table(data, "permissions").get(key) for _, data in in_force)
        return [str(rule) for each in (*given, *kept) if isinstance(each, list) for rule in each]

    if set(_WRITING_TOOLS) <= set(rules("deny", "--disallowedTools", "--disallowed-tools")):
        return False
    mode = (
        arguments.values("--permission-mode") or layers.setting(in_force, "permissions", "defaultMode")[:1]
    )[-1]
    if mode in _WRITING_MODES or arguments.has("--dangerously-skip-permissions", "--permission-prompt-tool"):
        return True
    allowed = rules("allow", "--allowedTools", "--allowed-tools")
    return mode != "plan" and any(rule.partition("(")[0] in _WRITING_TOOLS for rule in allowed)


def runner_warnings(with_notes: bool) -> list[str]:
    """How the runner differs from this shell and, `with_notes`, whether it would outlast a logout."""
    from paced.install import service, units

    found, manager = [], service.owner(units.RUNNER)
    is_systemd = isinstance(manager, service.Systemd)
    if about := starter.about_the_runner():
        own, theirs = set(variables.logins()), set(about[1:])
        if missing := sorted(own - theirs):
            found.append(job_text.runner_lacks(missing, int(about[0]), is_systemd, manager is not None))
        if extra := sorted((theirs - own) - {"CLAUDE_CODE_OAUTH_TOKEN"}):
            found.append(job_text.runner_has(extra))
    if manager is None and not starter.is_running() and starter.would_be_logged_out():
        return [job_text.START_IN_A_SHELL]
    if not with_notes:
        return found
    if manager is None:
        found.append(job_text.NO_SERVICE)
    elif not is_systemd:
        found.append(job_text.LAUNCHD_LOGOUT)
    elif not _lingers():
        found.append(job_text.NO_LINGER)
    return found


def _lingers() -> bool:
    """Whether systemd keeps this user's services running through a logout."""
    return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")
