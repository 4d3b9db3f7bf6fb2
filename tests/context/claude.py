"""A quick stand-in for a headless Claude Code, for the faults that the real one cannot be made to show.

FAULT holds JSON: `tool` (only runs that deny it) or `from_run`, and `kind`. Runs are logged to RUNS.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

LOADED = {"Bash": 900, "Read": 400, "Workflow": 1500, "ScheduleWakeup": 1100, "Stubborn": 300}
DEFERRED = {"Monitor": 2000}
SHARED_TOKENS = 200  # what Workflow and ScheduleWakeup each seem to save, but save only once


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


def say(**message):
    print(json.dumps(message), flush=True)


layers = [json.loads(option("--settings"))]
layers += [json.loads(path.read_text("utf-8-sig")) for path in Path(".claude").glob("settings*.json")]
denied = {name for layer in layers for name in layer.get("permissions", {}).get("deny", [])} - {"Stubborn"}
with open(os.environ["RUNS"], "a") as runs:
    print(json.dumps(sorted(denied)), file=runs)
run = len(Path(os.environ["RUNS"]).read_text().splitlines())
fault = json.loads(os.environ.get("FAULT", "{}"))
applies = fault.get("tool") in denied if "tool" in fault else run >= fault.get("from_run", 1)
kind = fault.get("kind") if applies else None

if kind == "crash":
    sys.exit("out of \x1b[31mcheese")
if kind == "hang":
    child = subprocess.Popen(["sleep", "60"])
    Path("child.pid").write_text(str(child.pid))
    time.sleep(60)
if kind == "uncounted":
    Path(option("--debug-file")).write_text("[ERROR] countTokens API call failed: 429 slow down\n")

loaded = sum(tokens for name, tokens in LOADED.items() if name not in denied)
loaded += SHARED_TOKENS * ({"Workflow", "ScheduleWakeup"} <= denied)
prompt = 2000 + 70 * (kind == "drift")
answer = {
    "model": "model-1",
    "totalTokens": "many" if kind == "shape" else prompt + loaded,
    "categories": [
        {"name": "System prompt", "tokens": prompt},
        {"name": "System tools", "tokens": loaded},
        {
            "name": "System tools (deferred)",
            "tokens": sum(DEFERRED[name] for name in DEFERRED.keys() - denied),
        },
        {"name": "Free space", "tokens": 100_000},
    ],
    "mcpTools": [],
    "memoryFiles": [{"path": "/p/[red]\x1b]0;title\x07CLAUDE.md", "type": "Project", "tokens": 20}],
    "agents": [],
    "skills": {"skillFrontmatter": [{"name": "demo", "source": "built-in", "tokens": 30}]},
}
print("a wrapper's greeting")
for line in sys.stdin:
    if request := json.loads(line).get("request"):
        response = {"get_context_usage": answer, "mcp_status": {"mcpServers": []}}.get(request["subtype"], {})
        say(type="control_response", response={"subtype": "success", "response": response})
    else:
        tools = sorted((LOADED | DEFERRED).keys() - denied)
        say(type="system", subtype="init", tools=tools, claude_code_version="2" if kind == "update" else "1")
