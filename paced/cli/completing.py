"""What Tab offers for a session, a pool, an account, a lever or a job."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from paced.words.text import printable
from paced_client import api

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Offers = Iterable[tuple[str | None, str]]  # each word, and what it stands for
OFFERED_S = 7 * 86400
# A shell puts the word on the command line as it is, so one that would need quoting is not offered.
_PLAIN = r"\w[\w.@+-]*"


def _completer(
    offers: Callable[[], Offers],
) -> "Callable[[click.Context, click.Parameter, str], list[CompletionItem]]":
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        from paced.core.jobs.record import JobError

        # The command itself will say what is wrong.
        with contextlib.suppress(OSError, api.PacedError, JobError):
            return [
                CompletionItem(word, help=printable(about))
                for word, about in dict(offers()).items()
                if word and word.startswith(typed) and re.fullmatch(_PLAIN, word)
            ]
        return []

    return complete


@_completer
def sessions() -> Offers:
    found = (each for each in api.call("status")["sessions"] if each["state"] != "ended")
    return [(each["id"], f"{each['state']} {each['label'] or ''}") for each in found]


@_completer
def pools() -> Offers:
    return [(each["pool"], each["text"]) for each in api.call("status")["pools"]]


@_completer
def accounts() -> Offers:
    return [(each.get("name") or each["id"], each["verdict"]) for each in api.call("status")["accounts"]]


@_completer
def levers() -> Offers:
    """Those that take no argument."""
    from paced.context.levers import catalogue

    return [(each.name, each.does) for each in catalogue() if each.setting]


def files(context: click.Context, parameter: click.Parameter, typed: str) -> "list[CompletionItem]":
    """For the words of another command, which the shell would have completed as paths."""
    return click.Path().shell_complete(context, parameter, typed)


@_completer
def jobs() -> Offers:
    """By name where that is one plain word, and by id. Of those that are over, only the last week's."""
    from paced.jobs import records
    from paced.store import job_db

    with job_db.reading() as stored:
        found = records.current(stored, time.time() - OFFERED_S)
    return [(word, f"{job.state} {job.name or ''}") for job in found for word in (job.name, job.id)]
