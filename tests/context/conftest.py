import json
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from paced.cli.context import command


class Project:
    """A scratch home and project, with the stand-in for Claude Code first on PATH."""

    def __init__(self, root, monkeypatch):
        self.home, self.folder, self._runs = root / "home", root / "home/project", root / "runs"
        self.settings = self.folder / ".claude/settings.local.json"
        self.user_settings = self.home / ".claude/settings.json"
        self._monkeypatch = monkeypatch
        self.settings.parent.mkdir(parents=True)
        self.user_settings.parent.mkdir()
        self._runs.touch()
        words = [sys.executable, "-S", str(Path(__file__).with_name("claude.py"))]
        (root / "claude").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (root / "claude").chmod(0o755)
        for name in ("CLAUDE_CONFIG_DIR", "PACED_HOME", "PACED_SOCKET", "PACED_CONFIG"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"HOME": self.home, "PATH": f"{root}:/usr/bin:/bin", "RUNS": self._runs}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(self.folder)

    def fault(self, kind, **when):
        self._monkeypatch.setenv("FAULT", json.dumps({"kind": kind, **when}))

    def runs(self):
        """The tools denied in each run so far."""
        return [json.loads(line) for line in self._runs.read_text().splitlines()]

    def run(self, *words, answer=""):
        return CliRunner().invoke(command, words, input=answer, catch_exceptions=False)

    def json(self, *words):
        result = self.run(*words, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path.resolve(), monkeypatch)
