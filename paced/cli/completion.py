import click
from click import shell_completion

from paced.cli import shells


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, options, sessions, pools and jobs.

    \b
    bash, in ~/.bashrc:               eval "$(paced completion bash)"
    zsh, in ~/.zshrc after compinit:  eval "$(paced completion zsh)"
    fish, once:                       paced completion fish > ~/.config/fish/completions/paced.fish
    """
    shells.register()
    shell_completion.shell_complete(
        context.find_root().command, {}, "paced", "_PACED_COMPLETE", f"{shell}_source"
    )
