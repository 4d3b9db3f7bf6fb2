"""Turns what the user gave to `add` into jobs, and refuses what could not work."""

import os
import shlex
import shutil
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from paced.claude import transcript
from paced.claude.arguments import Arguments, is_claude
from paced.core.config import Project
from paced.core.jobs.record import Job, JobError, Orders, Tree
from paced.jobs import credentials, origin, records, variables
from paced.jobs.origin import Origin
from paced.store import config_file, job_db
from paced.store.job_recipe import Recipe
from paced.words import briefs
from paced.words.text import printable, shorten

MAX_WORD_BYTES = 120_000  # Linux refuses an argument of over 128 KiB
MAX_INPUT_BYTES = 10 << 20
NAME_COLUMNS = 60


@dataclass
class Wish:
    """What the user asked for. For `setup` and `verify`, None leaves the choice to the project."""

    command: list[str]  # with `tasks`, a `claude` and its options
    orders: Orders
    tasks: list[str] = field(default_factory=list)
    may_edit: bool = False  # the command was not spelt out, so it gets the usual permission to edit
    wants_worktree: bool | None = None
    name: str | None = None
    given_input: bytes = b""


@dataclass
class Batch:
    jobs: list[Job]
    recipes: list[Recipe]
    origin: Origin | None
    in_place_because: str | None  # why a job that would usually get a worktree has none


def batch(wish: Wish) -> Batch:
    """Raises JobError. Nothing is stored."""
    folder, command = os.getcwd(), [program(wish.command[0]), *wish.command[1:]]
    found = origin.find(folder)
    project_folder, project = _project(folder, found)
    arguments = Arguments.read(command[1:]) if is_claude(command[0]) else None
    if arguments is not None:
        arguments = _with_defaults(pinned(arguments), project, wish)
    with job_db.reading() as jobs:
        every = records.current(jobs) if wish.orders.after else []
    followed = list(
        {job.id: job for job in (records.named(every, each) for each in wish.orders.after)}.values()
    )
    tree, in_place_because = _tree(wish, found, command[0], arguments, followed)
    if arguments is not None:
        command = [command[0], *(arguments.anchored(folder) if tree else arguments).words]
    # The `--` keeps a task from being read as an option, or as one more value of --allowedTools.
    commands = [[*command, "--", each] for each in wish.tasks] or [command]

    def chosen(own: str | None, the_projects: str, applies: bool) -> str | None:
        if own is None and applies and the_projects:  # the project's commands are meant for its own folder
            return (
                the_projects
                if project_folder == "."
                else f"cd {shlex.quote(project_folder)} && {the_projects}"
            )
        return own if own and own.strip() else None

    orders = replace(
        orders_here(wish.orders, arguments),
        project=found and found.repository,
        after=[job.id for job in followed],
        setup=chosen(wish.orders.setup, project.setup, tree is not None),
        verify=chosen(wish.orders.verify, project.verify, tree is not None or arguments is not None),
    )
    check(commands, orders, wish.given_input)
    prompts = wish.tasks or [(arguments.prompt if arguments else None) or ""]
    shell, now = variables.shell(), time.time()
    names = (
        [wish.name]
        if len(commands) == 1
        else [wish.name and f"{wish.name} {n + 1}" for n in range(len(commands))]
    )
    new = [
        _job(_name(name, each, task, wish.given_input), orders, tree, now)
        for each, name, task in zip(commands, names, prompts, strict=True)
    ]
    return Batch(new, [Recipe(each, shell, wish.given_input) for each in commands], found, in_place_because)


def orders_here(orders: Orders, arguments: Arguments | None) -> Orders:
    """With what any job takes from this shell and from its command."""
    return replace(
        orders,
        folder=os.getcwd(),
        account=variables.account(),
        logins=variables.logins(),
        is_claude=arguments is not None,
        model=arguments and next(reversed(arguments.values("--model")), os.environ.get("ANTHROPIC_MODEL")),
    )


def pinned(arguments: Arguments) -> Arguments:
    """`--continue` means the conversation that is the latest now, and not whichever is when the job starts."""
    if not arguments.has("-c", "--continue"):
        return arguments
    if not (session := transcript.latest_in(os.getcwd())):
        raise JobError("There is no conversation in this folder for --continue to take up.")
    return Arguments((("--resume", session), *arguments.without("-c", "--continue").groups))


def _with_defaults(arguments: Arguments, project: Project, wish: Wish) -> Arguments:
    options = Arguments.read(project.claude)
    if not options.has_only_options:
        raise JobError(f"In [projects], claude is {project.claude}; give only options of `claude`.")
    usual = Arguments.read(["--permission-mode", "acceptEdits"] if wish.may_edit else []).overridden_by(
        options
    )
    kept = usual.overridden_by(arguments).groups[: -len(arguments.groups) or None]
    own = (*[("-p",)] * bool(wish.tasks and not arguments.is_headless), *arguments.groups)
    # The defaults go last, or a list of tools among them might take in the prompt.
    end = len(own) - any(group[0] == "--" for group in own)
    return Arguments((*own[:end], *kept, *own[end:]))


def _project(folder: str, found: Origin | None) -> tuple[str, Project]:
    """The deepest configured project that holds this folder, and the way there from here."""
    places = [os.path.realpath(folder), *([os.path.join(found.main_checkout, found.inside)] if found else [])]
    best: tuple[int, str, Project] = (-1, ".", Project())
    for name, project in config_file.load().projects.items():
        root = os.path.realpath(os.path.expanduser(name))
        for place in places:
            if os.path.commonpath([root, place]) == root and len(root) > best[0]:
                # A folder of several repositories gives its commands to each.
                way, to_top = (
                    os.path.relpath(root, place),
                    os.path.relpath(".", found.inside or ".") if found else None,
                )
                best = (len(root), way if to_top is None or len(way) <= len(to_top) else to_top, project)
    return best[1:]


def _tree(
    wish: Wish, found: Origin | None, program: str, arguments: Arguments | None, followed: list[Job]
) -> tuple[Tree | None, str | None]:
    """A new conversation gets a worktree unless told not to. So does a script that follows a job in one."""
    follows = any(job.tree and found and job.tree.repository == found.repository for job in followed)
    is_usual = follows if arguments is None else not (arguments.joins or arguments.has("-w", "--worktree"))
    if not (is_usual if wish.wants_worktree is None else wish.wants_worktree):
        return None, None
    obstacle = found.obstacle(program, bool(wish.wants_worktree) or follows) if found else None
    if wish.wants_worktree and (obstacle or not found):
        raise JobError(
            f"--worktree cannot be used: {obstacle}." if obstacle else "--worktree needs a git repository."
        )
    return (found.tree(), None) if found and not obstacle else (None, obstacle)


def check(commands: list[list[str]], orders: Orders, given_input: bytes = b"") -> None:
    """Raises JobError unless each command can be a queued job. The commands differ only in their prompts."""
    command = commands[0]
    arguments = Arguments.read(command[1:]) if is_claude(command[0]) else None
    prompt = arguments and arguments.prompt
    tasks = [prompt or "", *(each[-1] for each in commands[1:])]
    check_text(
        [*(word for word in command if word != prompt), orders.setup or "", orders.verify or ""], tasks
    )
    if given_input:
        if len(given_input) * len(commands) > MAX_INPUT_BYTES:
            raise JobError(
                f"Jobs take at most {MAX_INPUT_BYTES >> 20} MiB of input. Put it in a file, and name the file."
            )
        if found := credentials.found_in([], [given_input.decode(errors="replace")]):
            raise JobError(f"The input holds {found}, and a queued job's input is stored.")
    if arguments is None:
        return
    mistakes = {
        "A job has no terminal, so it needs `claude -p`, without --bg.": (
            arguments.is_background or not arguments.is_headless
        ),
        "With --no-session-persistence a job could not be resumed. Leave it out.": (
            arguments.has("--no-session-persistence")
        ),
        "The command has no prompt. Put the prompt right after -p, or pipe it in.": (
            (arguments.lacks_prompt or (prompt or ".").isspace()) and not given_input.strip()
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise JobError(message)


def check_text(words: list[str], tasks: list[str]) -> None:
    if max(len(os.fsencode(each)) for each in (*words, *tasks)) > MAX_WORD_BYTES:
        raise JobError(
            f"A prompt may have at most {MAX_WORD_BYTES:,} bytes. Put it in a file, and name the file."
        )
    if any("\0" in each for each in tasks):
        raise JobError("A prompt cannot hold a NUL character.")
    if found := credentials.found_in([" ".join(words)], tasks):
        raise JobError(
            f"The command holds {found}, and a queued command is stored. Name a file or a variable in its place."
        )


def program(word: str) -> str:
    if os.sep in word and os.path.isfile(word) and not shutil.which(word):
        raise JobError(f"{word} is not executable. To make it so: chmod +x {shlex.quote(word)}")
    if is_claude(word) and not shutil.which(word):
        raise JobError(f"{word}: command not found. Put Claude Code's folder on this shell's PATH.")
    if not shutil.which(word):
        raise JobError(
            f"{word}: command not found. Queue a task with -p \"TASK\", and a line of shell as `sh -c 'LINE'`."
        )
    # A script keeps its relative path, so that a job in a worktree runs that worktree's copy.
    return os.path.abspath(word) if os.sep in word and is_claude(word) else word


def _name(given: str | None, command: list[str], prompt: str, given_input: bytes) -> str:
    text = prompt or (given_input[:4096].decode(errors="replace") if is_claude(command[0]) else "")
    return printable(given or "") or shorten(
        briefs.title(text) or printable(shlex.join(command)), NAME_COLUMNS
    )


def _job(name: str, orders: Orders, tree: Tree | None, now: float) -> Job:
    job_id = os.urandom(4).hex()
    return Job(
        id=job_id,
        state="waiting",
        queued=True,
        name=name,
        added_at=now,
        changed_at=now,
        due_at=orders.not_before_at,
        orders=replace(orders, terms=orders.terms | {"PACED_RUN": job_id}),
        tree=tree and origin.named(tree, job_id, name),
    )
