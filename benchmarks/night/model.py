"""The scripted model. It goes by its conversation and its folder alone, so it is the same under every tool.

It reads for a while, edits the module, and writes a test. It mends a slip only once it has been shown that the tests
failed or ran out of time. It has no shell, so it never runs them itself.
"""

import json
import re
from pathlib import Path

from tests.harness import Step

READS, READ_LINES = 6, 40
THINK_S = 0.1
_CONFLICT = re.compile(r"^<{7} .*?^={7}\n(.*?)^>{7} [^\n]*\n", re.DOTALL | re.MULTILINE)
_BAD_NEWS = re.compile(r"\d+ failed|tests fail|does not pass")


def play(task, request):
    folder = Path(re.findall(r"working directory: ([^\\\s]+)", request.text)[-1])
    module, test = folder / task.project.module, folder / task.test_file
    told, source = _said(request, "user"), module.read_text()
    reads = sum(block.get("name") == "Read" for block in _blocks(request, "assistant"))
    if reads < READS:
        return _use(
            ("Read", {"file_path": str(module), "offset": 1 + reads * READ_LINES, "limit": READ_LINES})
        )
    if task.question and task.answer not in told:
        return _end(request, task.question, "QUESTION")
    if conflict := _CONFLICT.search(source):  # it keeps the other side, and then adds its own code again
        return _edit(module, conflict[0], conflict[1])
    slipped = task.code.replace(*task.slip) if task.slip else task.code
    wanted = task.code if _BAD_NEWS.search(told) else slipped
    if task.code not in source and wanted not in source:
        if slipped in source:
            return _edit(module, slipped, wanted)
        return _edit(module, f"\n{task.before}", f"\n{wanted}\n\n{task.before}")
    if not test.exists():
        return _use(("Write", {"file_path": str(test), "content": task.test}))
    return _end(request, f"I added `{task.name}` to {task.project.module}, with a test.", "COMPLETE")


def _blocks(request, role):
    contents = (each["content"] for each in request.body["messages"] if each["role"] == role)
    return [block for each in contents for block in ([{"text": each}] if isinstance(each, str) else each)]


def _said(request, role):
    return "\n".join(block.get("text", "") for block in _blocks(request, role))


def _use(*tools):
    return Step(tools=tools, delay_s=THINK_S)


def _edit(path, old, new):
    """Claude Code refuses to edit a file that has changed since it was read."""
    edit = {"file_path": str(path), "old_string": old, "new_string": new}
    return _use(("Read", {"file_path": str(path)}), ("Edit", edit))


def _end(request, text, status):
    is_asked_for = "STATUS: COMPLETE" in json.dumps(request.body["system"])
    return Step(text=text + f"\n\nSTATUS: {status}" * is_asked_for, delay_s=THINK_S)
