"""Keeps the usual run short: of cases that each take long, it has some, and `-m slow` has the others."""

import pytest


def usually(chosen, among):
    return [each if each in chosen else pytest.param(each, marks=pytest.mark.slow) for each in among]
