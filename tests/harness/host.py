"""A program that drives Claude Code over stream-json, as an editor, the desktop app or an SDK app does."""

import json
import uuid

from tests.harness.waiting import DEADLINE_S, wait_until

VS_CODE, DESKTOP, SDK_APP = "claude-vscode", "claude-desktop", "sdk-ts"  # values of CLAUDE_CODE_ENTRYPOINT
ARGUMENTS = (
    *("--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-prompt-tool", "stdio"),
)


class Host:
    """One session. `process` is its Process, and its input stays open until `close`."""

    def __init__(self, process):
        self.process = process
        self._answered = set()
        self._results_taken = 0

    def rows(self, **fields):
        """What Claude Code has written so far with these values, such as `subtype="ui_log"`."""
        *lines, _unfinished = self.process.stdout.split("\n")
        rows = (json.loads(line) for line in lines)
        return [row for row in rows if all(row.get(name) == value for name, value in fields.items())]

    def wait_for(self, text, timeout_s=DEADLINE_S):
        """Wait for a row whose JSON holds this text, and return it."""
        __tracebackhide__ = True

        def first():
            return next((row for row in self.rows() if text in json.dumps(row, ensure_ascii=False)), None)

        return wait_until(first, f"{text!r} in the stream", timeout_s)

    def send(self, text, *, human=False, **fields):
        """Send a prompt. `human` marks it as a person's, which not every host does."""
        message = {"type": "user", "uuid": str(uuid.uuid4()), "message": {"role": "user", "content": text}}
        self._write(message | ({"origin": {"kind": "human"}} if human else {}) | fields)

    def result(self, timeout_s=DEADLINE_S):
        """Wait for the next turn to end, and return its `result` row."""
        __tracebackhide__ = True
        rows = wait_until(lambda: self.rows(type="result")[self._results_taken :], "a result", timeout_s)
        self._results_taken += 1
        return rows[0]

    def control(self, subtype, **fields):
        """Send a control request, and return the response to it."""
        __tracebackhide__ = True
        key = str(uuid.uuid4())
        self._write({"type": "control_request", "request_id": key, "request": {"subtype": subtype, **fields}})
        return self.wait_for(key)["response"]

    def interrupt(self):
        """Press the host's Stop button."""
        return self.control("interrupt")

    def permission_request(self, timeout_s=DEADLINE_S):
        """Wait for an open dialog, about a tool or with a question, and return its row."""
        __tracebackhide__ = True

        def still_open():
            closed = self._answered | {row["request_id"] for row in self.rows(type="control_cancel_request")}
            asked = [
                r for r in self.rows(type="control_request") if r["request"]["subtype"] == "can_use_tool"
            ]
            return [row for row in asked if row["request_id"] not in closed]

        return wait_until(still_open, "a permission request", timeout_s)[0]

    def allow(self):
        """Allow the tool that the next dialog asks about."""
        row = self.permission_request()
        self._respond(row, {"behavior": "allow", "updatedInput": row["request"]["input"]})

    def deny(self, message="No."):
        self._respond(self.permission_request(), {"behavior": "deny", "message": message})

    def choose(self, label):
        """Answer the next question, from AskUserQuestion or a mod, with this option."""
        row = self.permission_request()
        asked = row["request"]["input"]
        answers = {each["question"]: label for each in asked["questions"]}
        self._respond(row, {"behavior": "allow", "updatedInput": asked | {"answers": answers}})

    def close(self, timeout_s=DEADLINE_S):
        """End the input, and return the exit code."""
        self.process.end_input()
        return self.process.wait(timeout_s)

    def _respond(self, row, answer):
        self._answered.add(row["request_id"])
        response = {"subtype": "success", "request_id": row["request_id"], "response": answer}
        self._write({"type": "control_response", "response": response})

    def _write(self, message):
        self.process.write(json.dumps(message) + "\n")
