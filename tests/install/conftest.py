import pytest

from tests.install.machine import Machine


@pytest.fixture
def machine():
    with Machine() as machine:
        yield machine


@pytest.fixture
def here(machine, monkeypatch):
    """The same, with this process's own environment pointed at it."""
    for name in ("PACED_HOME", "PACED_CONFIG", "CLAUDE_PACE_STATE", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    return machine
