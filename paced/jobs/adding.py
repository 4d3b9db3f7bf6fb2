"""Turns a command into a job for the queue, and refuses one that could not work."""

import os
import shlex
import shutil
import time

from paced.claude.arguments import Arguments, is_claude
from paced.jobs import launch, variables, worktrees
from paced.store import job_db
from paced.store.job_record import Job, JobError
from paced.words.text import printable, shorten

MAX_WORD_BYTES = 120_000  # Linux refuses an argument of over 128 KiB
NAME_COLUMNS = 60


def check(commands: list[list[str]]) -> None:
    """Raises JobError unless each command can be a queued job. The commands differ only in their prompts."""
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
    if os.sep in word and os.path.isfile(word) and not shutil.which(word):
        raise JobError(f"{word} is not executable. To make it so: chmod +x {shlex.quote(word)}")
    if not shutil.which(word):
        raise JobError(
            f"{word}: command not found. Queue a task as `claude -p \"TASK\"`, and a line of shell as `sh -c 'LINE'`."
        )
    # A script keeps its relative path, so that a job in a worktree runs that worktree's copy.
    return os.path.abspath(word) if os.sep in word and is_claude(word) else word


def new_job(
    command: list[str], name: str | None, terms: launch.Terms, origin: worktrees.Origin | None
) -> Job:
    job_id, now = os.urandom(4).hex(), time.time()
    prompt = Arguments.read(command[1:]).prompt if is_claude(command[0]) else None
    first_line = next(filter(None, map(printable, (prompt or "").splitlines())), "")
    name = printable(name or "") or shorten(first_line or printable(shlex.join(command)), NAME_COLUMNS)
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
    if "PACED_BUDGET" in terms:  # a budget belongs to a run id, so the old id would keep the spent one
        job.terms["PACED_RUN"] = f"{job.id}-{os.urandom(2).hex()}"
    if not more.groups:
        return command
    if not (job.queued and job.resumable):
        raise JobError(f"Job {job.id} is not a queued `claude` command, so it takes no options after --.")
    amended = [command[0], *Arguments.read(command[1:]).overridden_by(more).words]
    check([amended])
    return amended
