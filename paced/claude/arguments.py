"""Reads as much of a `claude` command line as it takes to add to it, or to resume what it began."""

import os
from dataclasses import dataclass

# Any other option is taken to have one value, if a word without a dash follows it.
_SWITCHES = """
    -p --print -c --continue --bg --background --bare --safe-mode --restricted --verbose --brief --chrome
    --no-chrome --ide --desktop --tmux --fork-session --strict-mcp-config --no-session-persistence
    --dangerously-skip-permissions --allow-dangerously-skip-permissions --allow-account-switch
    --disable-slash-commands --exclude-dynamic-system-prompt-sections --forward-subagent-text
    --include-hook-events --include-partial-messages --replay-user-messages --ax-screen-reader
    -h --help -v --version
""".split()  # noqa: SIM905
_LISTS = """
    --add-dir --allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools --betas --file
    --mcp-config
""".split()  # noqa: SIM905
_TEXTS = ("--system-prompt", "--append-system-prompt")  # their value may start with a dash
_ONLY_AT_THE_START = """
    -c --continue -r --resume --session-id --fork-session --from-pr --teleport -w --worktree --tmux --file
    --input-format --replay-user-messages
""".split()  # noqa: SIM905
# These hold no text of the user's and no secret, so a job that was not queued may keep them on disk.
_PLAIN = """
    -p --print --model --fallback-model --effort --permission-mode --dangerously-skip-permissions --verbose
    --output-format --max-turns --max-budget-usd
""".split()  # noqa: SIM905
_JOINING = ("-c", "--continue", "-r", "--resume", "--from-pr", "--teleport")
_PATHS = """
    --settings --mcp-config --add-dir --plugin-dir --agents --system-prompt-file --append-system-prompt-file
""".split()  # noqa: SIM905
_STARTING_NO_SESSION = """
    accept-program attach auth auto-mode daemon doctor gateway import install kill logs mcp plugin plugins
    purge respawn rm setup-token stop ultrareview update upgrade
""".split()  # noqa: SIM905

Group = tuple[str, ...]  # an option with its values, or one word that is no option, or `--` and the rest


def is_claude(program: str) -> bool:
    return os.path.basename(program) == "claude"


@dataclass(frozen=True)
class Arguments:
    groups: tuple[Group, ...]

    @classmethod
    def read(cls, words: list[str]) -> "Arguments":
        groups, rest = [], list(words)
        while rest:
            word, size = rest[0], 1
            if word == "--":
                size = len(rest)
            elif word in _TEXTS:
                size = 2
            elif word.startswith("-") and "=" not in word and _names(word)[-1] not in _SWITCHES:
                most = len(rest) if word in _LISTS else min(2, len(rest))
                while size < most and not rest[size].startswith("-"):
                    size += 1
            groups.append(tuple(rest[:size]))
            del rest[:size]
        return cls(tuple(groups))

    @property
    def words(self) -> list[str]:
        return [word for group in self.groups for word in group]

    @property
    def subcommand(self) -> str | None:
        first = next((group[0] for group in self.groups if not group[0].startswith("-")), None)
        return first if first in ("agents", *_STARTING_NO_SESSION) and not self.is_headless else None

    @property
    def starts_sessions(self) -> bool:
        return self.subcommand in (None, "agents") and not self.has("-h", "--help", "-v", "--version")

    @property
    def is_headless(self) -> bool:
        return self.has("-p", "--print")

    @property
    def is_background(self) -> bool:
        return self.has("--bg", "--background")

    @property
    def joins(self) -> bool:
        """Whether it takes up a conversation that is there already."""
        return self.has(*_JOINING)

    @property
    def prompt(self) -> str | None:
        for first, *rest in self.groups:
            if first == "--" or not first.startswith("-"):
                return next(iter(rest), None) if first == "--" else first
        return None

    @property
    def has_only_options(self) -> bool:
        return all(group[0].startswith("-") and group[0] != "--" for group in self.groups)

    @property
    def lacks_prompt(self) -> bool:
        """Whether it surely has none. The word after an option that is not known here may be one."""
        known = (*_LISTS, *_TEXTS, *_PLAIN, "--settings", "--resume", "--session-id")
        return not self.prompt and all(len(group) == 1 or group[0] in (*known, "--") for group in self.groups)

    @property
    def plain_resume_options(self) -> list[str] | None:
        """The options that a resume needs, if all of them are harmless to store."""
        kept = self._resume_options()
        return kept.words if all(_is(group, tuple(_PLAIN)) for group in kept.groups) else None

    def has(self, *options: str) -> bool:
        return any(_is(group, options) for group in self.groups)

    def values(self, option: str) -> list[str]:
        found = (group for group in self.groups if _is(group, (option,)))
        return [value for group in found for value in (*group[0].split("=", 1)[1:], *group[1:])]

    def without(self, *options: str) -> "Arguments":
        kept = []
        for group in self.groups:
            names = _names(group[0])
            if len(names) > 1 and (rest := [name[1] for name in names if name not in options]):
                kept.append((f"-{''.join(rest)}", *group[1:]))
            elif not _is(group, options):
                kept.append(group)
        return Arguments(tuple(kept))

    def anchored(self, folder: str) -> "Arguments":
        """With the files and folders that its options name spelt out, so that it can run in another folder."""

        def anchor(value: str) -> str:
            path = os.path.normpath(os.path.join(folder, value))
            return path if value and os.path.exists(path) else value

        def of(group: Group) -> Group:
            name, is_joined, value = group[0].partition("=")
            return (name, *map(anchor, [value] if is_joined else group[1:])) if name in _PATHS else group

        return Arguments(tuple(map(of, self.groups)))

    def telling(self, text: str) -> "Arguments":
        """With this after its own addition to the system prompt. Claude Code reads only the last such option."""
        option = "--append-system-prompt"
        return Arguments(
            ((option, "\n\n".join([*self.values(option)[-1:], text])), *self.without(option).groups)
        )

    def resuming(self, session: str, prompt: str) -> list[str]:
        """The same options, for a new prompt in that session."""
        return [*self._resume_options().words, "--resume", session, prompt]

    def overridden_by(self, other: "Arguments") -> "Arguments":
        """With the other's options too. A list of tools or folders grows, and any other value is replaced."""
        names = [name for group in other.groups for name in _names(group[0]) if name not in _LISTS]
        kept = self.without(*names).groups
        end = len(kept) - any(group[0] == "--" for group in kept)
        return Arguments((*kept[:end], *other.groups, *kept[end:]))

    def _resume_options(self) -> "Arguments":
        groups = self.without(*_ONLY_AT_THE_START).groups
        kept = Arguments(tuple(group for group in groups if group[0].startswith("-") and group[0] != "--"))
        return Arguments((("-p",), *kept.groups)) if self.is_headless and not kept.is_headless else kept


def _names(word: str) -> list[str]:
    """`-cp` is two options."""
    if word.startswith("-") and word[1:].isalpha():
        return [f"-{letter}" for letter in word[1:]]
    return [word.partition("=")[0]]


def _is(group: Group, options: tuple[str, ...]) -> bool:
    return any(name in options for name in _names(group[0]))
