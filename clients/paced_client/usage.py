"""Argument parsing for everything off the hot path."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from paced_client.options import COMMANDS
from paced_client.stdio import EXIT_USAGE


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse exits 2, which is the verdict's STOP and a hook's "block"."""
        self.print_usage(sys.stderr)
        self.exit(EXIT_USAGE, f"{self.prog}: {message}\n")


def parse(arguments: list[str]) -> dict[str, Any]:
    """Raises SystemExit once it has printed help or a mistake."""
    parser = Parser(prog="paced-client", description="Ask paced: its daemon, or else its state file.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    commands.add_parser("bridge", help="Claude Code's status-line command")
    commands.add_parser("hook", help="Claude Code's hook command")
    for name, (summary, table) in COMMANDS.items():
        added = (
            commands.add_parser(name, help=summary, description=summary)
            if summary
            else commands.add_parser(name)
        )
        for flag, option in table.items():
            added.add_argument(
                flag, **option | {"type": partial(_typed, option["type"])} if "type" in option else option
            )
    return vars(parser.parse_args(arguments))


def _typed(read: Callable[[str], object], text: str) -> object:
    try:
        return read(text)
    except ValueError as error:  # argparse would put its own words in place of these
        raise argparse.ArgumentTypeError(str(error)) from None
