"""Works the queue as a user does."""

import json

import psutil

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

    def git(self, *words, cwd=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return self.lab.run(["git", *identity, *words], cwd=cwd).stdout.strip()
