"""Drives the real Claude Code against a scripted API. docs/testing.md is the guide."""

from tests.harness.account import (
    BURST,
    LONG_CONTEXT,
    OVERLOADED,
    THROTTLED,
    USAGE_LIMIT,
    Account,
    Refusal,
    Window,
)
from tests.harness.host import DESKTOP, SDK_APP, VS_CODE, Host
from tests.harness.lab import API_KEY_ENV, FAST_MODE_ARGS, Lab
from tests.harness.mock import Mock, Request
from tests.harness.processes import Process, is_running
from tests.harness.scripts import Step, agent, bash, question
from tests.harness.terminal import Terminal
from tests.harness.tools import need
from tests.harness.waiting import wait_until

__all__ = [
    "API_KEY_ENV",
    "BURST",
    "DESKTOP",
    "FAST_MODE_ARGS",
    "LONG_CONTEXT",
    "OVERLOADED",
    "SDK_APP",
    "THROTTLED",
    "USAGE_LIMIT",
    "VS_CODE",
    "Account",
    "Host",
    "Lab",
    "Mock",
    "Process",
    "Refusal",
    "Request",
    "Step",
    "Terminal",
    "Window",
    "agent",
    "bash",
    "is_running",
    "need",
    "question",
    "wait_until",
]
