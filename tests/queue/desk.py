"""Works the queue as a user does."""

import contextlib
import json
import os
from unittest import mock

import psutil

from paced.store import job_db
from tests.harness import wait_until


class Desk:
    def __init__(self, lab):
        self.lab = lab

    def __call__(self, *words, **options):
        return self.lab.run(["paced", "queue", *words], **options)

    def add(self, *words, **options):
        return self("add", "--json", *words, **options).json()["jobs"][0]["id"]

    def script(self, text, *flags, **options):
        return self.add(*flags, "--", "sh", "-c", text, **options)

    def jobs(self):
        return self("--json").json()["jobs"]

    def job(self, job_id):
        return next(each for each in self.jobs() if each["id"] == job_id)

    def until(self, job_id, state, timeout_s=60):
        return wait_until(lambda: (job := self.job(job_id))["state"] == state and job, f"{state}", timeout_s)

    def wait(self, *names):
        return self("wait", *names, check=False, timeout_s=110).returncode

    def started(self, job_id):
        """How the stand-in for `claude` was last started."""
        lines = (self.lab.paced_home / "jobs" / f"{job_id}.log").read_text().splitlines()
        return json.loads([line for line in lines if line.startswith("{")][-1])

    def prompt(self, job_id):
        return self.started(job_id)["argv"][-1]

    def report(self, *words):
        return self.lab.run(["paced", "report", "--json", *words]).json()

    def processes(self, word):
        """Those of this lab with that word in their command line."""
        found = psutil.process_iter(["cmdline", "environ"])
        own = (each for each in found if (each.info["environ"] or {}).get("HOME") == str(self.lab.home))
        return [each for each in own if word in (each.info["cmdline"] or ())]

    def on_disk(self, text):
        files = (path for path in self.lab.paced_home.rglob("*") if path.is_file())
        return [path.name for path in files if text.encode() in path.read_bytes()]

    def sh(self, line, **options):
        return self.lab.run(["bash", "-c", line], **options)

    def follow(self, job, **options):
        """Paste the command that the job offers."""
        return self.sh(job["next"], **options)

    def until_begun(self, name, folder=None):
        """Wait for a job to write this file, and return what it wrote."""
        path = (folder or self.lab.project) / name
        return wait_until(
            lambda: path.exists() and (path.read_text().strip() or True), f"a job to write {name}"
        )

    @contextlib.contextmanager
    def stored(self):
        """The database, to put in what no command could, or what would take hours."""
        with mock.patch.dict(os.environ, PACED_HOME=str(self.lab.paced_home)), job_db.writing() as jobs:
            yield jobs

    @contextlib.contextmanager
    def editing(self, job_id):
        with self.stored() as jobs:
            yield (job := jobs.get(job_id))
            jobs.save(job)

    def repository(self, files=(), folder=None):
        folder = folder or self.lab.project
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", cwd=folder)
        self.commit(files, folder)
        return folder

    def commit(self, files=(), folder=None):
        folder = folder or self.lab.project
        self.write(files, folder)
        self.git("add", "-A", cwd=folder)
        self.git("commit", "-q", "--allow-empty", "--no-verify", "-m", "The user's work", cwd=folder)
        return self.git("rev-parse", "HEAD", cwd=folder)

    def write(self, files, folder=None):
        """A file that starts with #! is made executable."""
        for name, text in dict(files).items():
            path = (folder or self.lab.project) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)

    def git(self, *words, cwd=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return self.lab.run(["git", *identity, *words], cwd=cwd, timeout_s=300).stdout.strip()
