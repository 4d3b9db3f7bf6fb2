"""Argument parsing for everything off the hot path."""

import argparse
import math
import sys
from typing import NoReturn

from paced_client.stdio import EXIT_USAGE


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse exits 2, which is the verdict's STOP and a hook's "block"."""
        self.print_usage(sys.stderr)
        self.exit(EXIT_USAGE, f"{self.prog}: {message}\n")


class Number:
    """An argument type: a number in a range, with a percent sign allowed after it."""

    def __init__(self, low: float, high: float = math.inf) -> None:
        self._low, self._high = low, high

    def __call__(self, text: str) -> float:
        try:
            number = float(text.strip().removesuffix("%"))
        except ValueError:
            number = math.nan
        if not self._low <= number <= self._high or math.isinf(number):
            allowed = f"{self._low:g} or more" if math.isinf(self._high) else f"{self._low:g}-{self._high:g}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a number that is {allowed}")
        return number
