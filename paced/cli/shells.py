"""Corrections to click's completion for zsh and fish."""

from click.shell_completion import (
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)


class _WholeWords(ShellComplete):
    """These shells replace the whole of `--priority=b`, and click offers only the value."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        option, equals, _ = incomplete.partition("=")
        prefix = option + equals if equals and option.startswith("--") else ""
        return [
            CompletionItem(f"{prefix}{each.value}", help=each.help) if each.type == "plain" else each
            for each in super().get_completions(args, incomplete)
        ]


class _Zsh(_WholeWords, ZshComplete):
    pass


class _Fish(_WholeWords, FishComplete):
    # click's script cuts a description at its first comma.
    source_template = FishComplete.source_template.replace('string split ","', 'string split -m 1 ","')


def register() -> None:
    add_completion_class(_Zsh)
    add_completion_class(_Fish)
