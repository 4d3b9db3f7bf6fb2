"""`paced-client bridge`'s options. Each overrides the config key of the same name."""

import argparse
import sys

from paced_client import api, paths
from paced_client.stdio import EXIT_USAGE
from paced_client.usage import Parser


def parse(arguments: list[str]) -> tuple[str | None, dict[str, object]] | int:
    """The wrapped command and the style, or an exit code if there is nothing more to do."""
    parser = Parser(
        prog="paced-client bridge",
        description="Claude Code's status-line command: feeds paced, and prints the line.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--wrap", dest="command", metavar="COMMAND", help="print this command's line instead of paced's")
    add("--demo", action="store_true", help="show the line at several widths, with made-up figures")
    add("--bar", dest="display", action="store_const", const="bar")
    add("--number", dest="display", action="store_const", const="number")
    add("--topic", action=argparse.BooleanOptionalAction)
    add("--context", action=argparse.BooleanOptionalAction)
    add("--width", type=int, metavar="COLUMNS")
    add("--tier", choices=("auto", "full", "compact", "minimal"))
    add("--two-lines", dest="wrap", choices=("auto", "never"))
    add("--no-wrap", dest="wrap", action="store_const", const="never", help="the same as --two-lines never")
    add("--margin", type=int, metavar="COLUMNS")
    try:
        style = vars(parser.parse_args(arguments))
    except SystemExit as done:
        return EXIT_USAGE if done.code else 0
    command = style.pop("command", None)
    if not style.pop("demo", False):
        return command, style

    api.load_site()
    from paced.core.config import ConfigError, parse_config
    from paced.store import config_file
    from paced.words.line import demo

    try:
        print(demo(parse_config(style, config_file.load()), colour=not paths.getenv("NO_COLOR")))
    except ConfigError as error:
        print(error, file=sys.stderr)
        return EXIT_USAGE
    return 0
