"""Fixtures for the real Claude Code, which any test may ask for."""

import signal

import pytest

from tests.harness import Lab, claude
from tests.harness.guest import Guest

LABS = ("lab", "lab_before_mods")

# A shell's `&` and nohup make the tests ignore these. A child inherits that, but it does not inherit a handler.
for ignorable in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(ignorable) == signal.SIG_IGN:
        signal.signal(ignorable, lambda *_: None)


@pytest.fixture
def lab():
    """A scratch machine with the pinned Claude Code, or the one that PACED_TEST_CLAUDE names."""
    with Lab(claude.binary(claude.default_version())) as lab:
        yield lab


@pytest.fixture
def lab_before_mods():
    """The same with a Claude Code that runs classic hooks only."""
    with Lab(claude.binary(claude.BEFORE_MODS)) as lab:
        yield lab


@pytest.fixture
def guest(lab):
    """A booted machine with a real systemd, whose user has Claude Code and no paced yet."""
    with Guest(lab) as guest:
        guest.boot()
        yield guest


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if any(name in item.fixturenames for name in LABS):
            item.add_marker(pytest.mark.real)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown":
        for name in LABS:
            if lab := (item.funcargs or {}).get(name):
                report.sections += [(f"{name}: {title}", text) for title, text in lab.report().items()]
    return report
