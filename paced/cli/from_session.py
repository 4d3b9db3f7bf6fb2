"""`/paced queue` and `/paced report`: turns what was typed in a session into a `paced` command, and runs it."""

import os
import re
import sys

from paced import cli
from paced.words.text import printable

COLUMNS = "100"
_SUBCOMMANDS = ("logs", "show", "diff", "retry", "first", "cancel", "discard", "rm", "pause", "resume")
_IN_A_TERMINAL = ("merge", "open")  # these take long, or need the keyboard
_OPTION = re.compile(
    r"(--(?:worktree|here|in-order|dry-run))(?:\s+|$)"
    r"|(--(?:from|name|priority|reserve|budget|pool|after|at|every|timeout|setup|verify|model|effort|permission-mode))"
    r"""(?:=|\s+)(?:"([^"]*)"|'([^']*)'|(\S+))\s*"""
)


def command_line(typed: str) -> list[str]:
    """A task is taken as it was typed. Only options before it are read, and no quoting is needed."""
    name, rest = (*typed.split(maxsplit=1), "")[:2]
    words = rest.split()
    if name == "report":
        return ["report", *words[:1], *filter(None, [" ".join(words[1:])])]
    if len(words) < 2 and not rest.startswith("--") and not set(words) & set(_SUBCOMMANDS):
        # One word is no task, and a mistyped command must not become a job.
        return ["queue", *(["--help"] if words and words[0] not in ("list", "ls", "status") else [])]
    if words in (["--all"], ["--json"]):
        return ["queue", *words]
    # `retry the failed upload` is a task. `retry upload` and `retry 3f9a --fresh` are not.
    if words[0] in _SUBCOMMANDS and (len(words) <= 2 or _is_id_or_option(words[1])):
        return ["queue", *(word for word in words if word not in ("-f", "--follow"))]
    if words[0] == "reply" and _is_id_or_option(words[1]):
        return ["queue", *rest.strip().split(maxsplit=2)]
    if words[0] in _IN_A_TERMINAL and (len(words) == 2 or _is_id_or_option(words[1])):
        sys.exit(f"Give that in a terminal: paced queue {printable(rest)}")
    rest = re.sub(r"^add\s+(?=--\w|-p\s)", "", rest)
    options: list[str] = []
    while option := _OPTION.match(rest):
        options += [each for each in option.groups() if each is not None]
        rest = rest[option.end() :]
    if rest.startswith("--"):  # click then names the option that it does not know
        return ["queue", "add", *options, rest.split()[0]]
    task = re.sub(r"^-p\s+", "", rest).strip()
    return ["queue", "add", *options, *["-p", task] * bool(task)]


def _is_id_or_option(word: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)[0-9a-f]{3,8}|[a-f]{8}|--(all|done)", word))


if __name__ == "__main__":
    os.environ["COLUMNS"] = COLUMNS
    sys.argv[1:] = command_line(os.fsdecode(sys.stdin.buffer.read()))
    cli.main()
