"""What the person types for each tool: in the evening, and in the morning. Also what starts it after a restart."""

import functools
import itertools
import re
import shlex
import shutil
import time
from collections import Counter
from pathlib import Path

from benchmarks.night import clock, tasks
from benchmarks.night.tasks import PROJECTS, TASKS, VERIFY
from tests.harness import wait_until
from tests.real.scenes import set_up

AT_ONCE, ALLOWED_PCT = 2, 30
COLUMNS, ROWS, TIMEOUT_S = 80, 50, 300


class Tool:
    def __init__(self, desk):
        self.desk, self.lab = desk, desk.lab
        self.typed, self.transcript = Counter(), []

    def type(self, purpose, line, project=None):
        """Run a line as the person, count it, and return what it printed."""
        folder = project.folder(self.lab) if project else self.lab.home
        options = {"cwd": folder, "env": {"COLUMNS": COLUMNS}, "check": False, "timeout_s": TIMEOUT_S}
        return self.note(purpose, line, self.desk.sh(f"exec 2>&1; {line}", **options).stdout, project)

    def note(self, purpose, line, output, project=None):
        self.typed[purpose] += 1
        self.transcript.append(f"{f'~/code/{project.name}' if project else '~'} $ {line}\n{output}")
        return output


class Paced(Tool):
    def install(self, morning_at):
        hours = "-".join(time.strftime("%H:%M", time.gmtime(morning_at + each)) for each in (0, 9 * 3600))
        set_up(self.lab, f'jobs_at_once = {AT_ONCE}\nwork_hours = "{hours}"\n')
        self.boot()

    def boot(self):
        """As the service manager does."""
        self.lab.start(["paced", "serve"])
        self.lab.start(["paced", "queue", "work", "--until-empty"])

    def queue(self):
        self.type("queue", f"paced allow {ALLOWED_PCT}")
        for project in PROJECTS.values():
            items = (task.prompt.replace("\n", "\n  ") for task in tasks.of(project))
            self.desk.write({"tasks.md": "".join(f"- {each}\n" for each in items)}, project.folder(self.lab))
            line = f"paced queue add --from tasks.md --verify '{VERIFY}' --timeout {clock.seconds(4)}"
            self.type("queue", line, project)
        with self.desk.stored() as jobs:  # no option shortens the hold after which a job gives up its process
            for job in jobs.live():
                job.orders.terms["PACED_MAX_WAIT"] = clock.seconds(0.25)
                jobs.save(job)

    def pending(self):
        with self.desk.stored() as jobs:  # a listing would start a runner that had died
            names = {job.name for job in jobs.live()}
        return {task for task in TASKS if task.title in names}

    def look(self):
        terminal = self._terminal("paced", "report")
        terminal.wait()
        return self._note_screen("look", terminal)

    def merge(self, purpose):
        output = self.type(purpose, "paced queue merge --done")
        self._finish(purpose, re.findall(r"Sent back (\w+)", output), output)

    def answer(self, asked):
        terminal = self._terminal("paced", "review")

        def card(number):
            cards = terminal.screen(history=True).split("[q]uit")[:-1]
            return cards[number] if cards[number:] else "the end" * (terminal.returncode is not None)

        for number in itertools.count():
            shown = wait_until(functools.partial(card, number), "the next job")
            if terminal.returncode is not None:
                break
            task = next((each for each in asked if each.question in shown), None)
            terminal.key("r" if task else "s", "Enter")
            if task:
                terminal.wait_for(re.compile(r"Reply:\Z"))
                terminal.key(task.answer, "Enter")
        output = self._note_screen("answer", terminal)
        self._finish("answer", re.findall(r"Queued (\w+)", output), output)

    def _finish(self, purpose, job_ids, output):
        """The person does not wait for a reset, but takes any way on that paced offers."""
        for line in re.findall(r"sooner:\s+`(.*?)`", output):
            self.type(purpose, line)
        if job_ids:
            self.type(purpose, f"paced queue wait {' '.join(job_ids)}")
            self.type(purpose, f"paced queue merge {' '.join(job_ids)}")

    def _terminal(self, *argv):
        return self.lab.terminal(*argv, columns=COLUMNS, rows=ROWS, cwd=self.lab.home)

    def _note_screen(self, purpose, terminal):
        return self.note(
            purpose, terminal.name, terminal.screen().partition("Pane is dead")[0].rstrip() + "\n"
        )


class Pueue(Tool):
    script = "short.sh"
    # It tests each merge, and takes back one that conflicts or fails.
    MERGE = (
        "for r in ~/code/*; do cd $r; for b in $(git branch --no-merged main --format='%(refname:short)'); do "
        f"git merge -q --no-edit $b && {VERIFY} || git reset -q --hard ORIG_HEAD; done; done"
    )

    def install(self, morning_at):
        for name in ("pueue", "pueued"):
            (self.lab.bin / name).symlink_to(shutil.which(name))
        shutil.copy(Path(__file__).with_name(self.script), self.lab.bin / "task")
        hours = {"TASK_S": 2, "TESTS_S": 0.5, "PAUSE_S": 0.25}
        self.lab.env |= {name: clock.seconds(each) for name, each in hours.items()}
        self.boot()

    def boot(self):
        """pueue pauses a queue that it finds after a crash."""
        self.lab.start(["pueued"])
        wait_until(lambda: self.lab.run(["pueue", "start"], check=False).returncode == 0, "pueued")

    def queue(self):
        self.type("queue", f"pueue parallel {AT_ONCE}")
        for project in PROJECTS.values():
            words = "".join(f"{task.name}\0{task.prompt}\0" for task in tasks.of(project))
            self.desk.write({"tasks.txt": words}, project.folder(self.lab))
            self.type("queue", "xargs -0 -n 2 pueue add --escape task < tasks.txt", project)

    def _entries(self):
        by_name = {task.name: task for task in TASKS}
        entries = self.lab.run(["pueue", "status", "--json"]).json()["tasks"].values()
        return {by_name[each["command"].split()[1]]: each for each in entries}

    def pending(self):
        return {task for task, entry in self._entries().items() if "Done" not in entry["status"]}

    def look(self):
        return self.type("look", "pueue log")

    def merge(self, purpose):
        if "CONFLICT" not in self.type(purpose, self.MERGE):
            return
        for project in PROJECTS.values():
            left = self.desk.git("branch", "--no-merged", "main", cwd=project.folder(self.lab)).split()
            for task in (each for each in tasks.of(project) if f"night/{each.name}" in left):
                self.type(purpose, f"git -C ~/trees/{task.name} merge main")
                self._again(purpose, task, "Resolve the conflicts.")
        self.type(purpose, self.MERGE)

    def _again(self, purpose, task, text):
        self.type(purpose, shlex.join(["task", task.name, f"{task.prompt} {text}"]), task.project)

    def answer(self, asked):
        for task in asked:
            self._again("answer", task, task.answer)
        self.merge("answer")


class CarefulPueue(Pueue):
    script = "careful.sh"

    def boot(self):
        super().boot()
        killed = [str(each["id"]) for each in self._entries().values() if "Killed" in str(each["status"])]
        if killed:
            self.lab.run(["pueue", "restart", "--in-place", *killed])
