import json

import pytest

from paced.context import prerequisites

MODS_SINCE = (2, 1, 288)


def examine(project, version, checkpoint=False):
    (project.home.parent / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
    configs = {"paced@skills-dir": {"options": {"settings_checkpoint": checkpoint}}}
    project.user_settings.write_text(json.dumps({"pluginConfigs": configs}))
    return prerequisites.examine(MODS_SINCE)


@pytest.mark.parametrize(
    ("version", "checkpoint", "said", "needs_fix"),
    [
        ("2.1.358", False, "checkpoint is off", False),
        ("2.1.358", True, "checkpoint is on", False),
        ("2.1.250", False, "audit can run", False),
        ("2.1.250", True, "never asks", True),
        ("2.0.9", False, "older than", True),
        ("broken", False, "no working `claude`", True),
    ],
)
def test_it_says_what_would_not_work(project, version, checkpoint, said, needs_fix):
    detail, fix = examine(project, version, checkpoint)
    assert said in detail and bool(fix) == needs_fix


def test_a_ledger_that_cannot_be_written_is_found(project):
    (project.home / ".local").write_text("")
    assert "ledger cannot be written" in examine(project, "2.1.358")[0]
