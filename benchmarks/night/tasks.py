"""The night's tasks and their repositories, and a judge of branches that asks neither tool."""

import hashlib
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.harness.claude import CACHE

FOLDER = CACHE / "night"
VERIFY = "pytest -q"
JUDGE_TIMEOUT_S = 60


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    sha256: str
    module: str
    imports: str
    tests: str

    def archive(self):
        """Its source release, which is downloaded once."""
        path = FOLDER / f"{self.name}-{self.version}.tar.gz"
        if not path.exists():
            wanted = ("--no-deps", "--no-binary", self.name, f"{self.name}=={self.version}")
            with tempfile.TemporaryDirectory() as venv:  # an environment that uv made has no pip
                subprocess.run([sys.executable, "-m", "venv", venv], check=True)
                subprocess.run([f"{venv}/bin/pip", "download", "-qq", "-d", FOLDER, *wanted], check=True)
        assert hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256, f"{path} is not the pinned file"
        return path

    def folder(self, lab):
        return lab.home / "code" / self.name

    def check_in(self, desk):
        with tarfile.open(self.archive()) as archive:
            archive.extractall(desk.lab.root, filter="data")
        folder = self.folder(desk.lab)
        folder.parent.mkdir(exist_ok=True)
        (desk.lab.root / f"{self.name}-{self.version}").rename(folder)
        desk.repository({".gitignore": "__pycache__/\n.pytest_cache/\n"}, folder)


@dataclass(frozen=True, eq=False)
class Task:
    project: Project
    name: str
    title: str
    before: str
    code: str
    checks: list[str]
    slip: list[str] | None = None
    question: str | None = None
    answer: str | None = None

    @property
    def prompt(self):
        return f"{self.title}\nGive it a test. RUN:{self.name}"

    @property
    def test_file(self):
        return Path(self.project.tests, f"test_{self.name}.py")

    @property
    def test(self):
        checks = "".join(f"    assert {each}\n" for each in self.checks)
        names = sorted({self.name, *(each for each in ["parse"] if f"{each}(" in checks)})
        return f"from {self.project.imports} import {', '.join(names)}\n\n\ndef test_{self.name}():\n{checks}"


_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
PROJECTS = {name: Project(name, **fields) for name, fields in _DATA["projects"].items()}
TASKS = [Task(**fields | {"project": PROJECTS[fields["project"]]}) for fields in _DATA["tasks"]]


def of(project):
    return [task for task in TASKS if task.project is project]


def tips(desk):
    """The commit of each branch other than main, with its project."""
    return [
        (project, commit)
        for project in PROJECTS.values()
        for commit in desk.git(
            "branch", "--no-merged", "main", "--format=%(objectname)", cwd=project.folder(desk.lab)
        ).split()
    ]


def done_in(desk, project, commit):
    """The tasks that a commit has done. It must pass the project's own suite, and our copy of each task's test."""
    with tempfile.TemporaryDirectory(dir=desk.lab.root) as scratch:
        folder = Path(scratch)
        desk.sh(f"git archive {commit} | tar -xC {folder}", cwd=project.folder(desk.lab))
        found = [task for task in of(project) if (folder / task.test_file).exists()]
        desk.write({task.test_file: task.test for task in found}, folder)
        line = f"timeout {JUDGE_TIMEOUT_S} {VERIFY}"
        run = desk.sh(line, cwd=folder, check=False, timeout_s=2 * JUDGE_TIMEOUT_S)
    return set() if run.returncode else set(found)
