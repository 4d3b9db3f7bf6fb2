"""Drives the real Claude Code against a scripted API. docs/testing.md is the guide."""

from tests.harness.account import Account, Window
from tests.harness.lab import Lab
from tests.harness.mock import Mock, Request
from tests.harness.processes import Process, is_running
from tests.harness.scripts import Step, agent, bash
from tests.harness.terminal import Terminal
from tests.harness.tools import need
from tests.harness.waiting import wait_until

__all__ = [
    "Account",
    "Lab",
    "Mock",
    "Process",
    "Request",
    "Step",
    "Terminal",
    "Window",
    "agent",
    "bash",
    "is_running",
    "need",
    "wait_until",
]
