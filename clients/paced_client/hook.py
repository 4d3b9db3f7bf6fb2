"""The classic-hook command. It exits 0 whatever happens, and waits only for a hold."""

import posix
import time

from paced_client import api, codec, paths, stdio, wire

LEFT_TO_THE_MOD = ("PreToolUse", "UserPromptSubmit")


def run(arguments: list[str]) -> int:
    began_at, payload = time.time(), stdio.read_object()[1]
    if api.is_off() or payload is None:
        return 0
    event, parent = payload.get("hook_event_name"), posix.getppid()
    env = api.environment()
    # Compared with the pid, because a `claude` started from this session's Bash inherits the variable.
    if event in LEFT_TO_THE_MOD and paths.getenv("PACED_MOD") == env.get("CLAUDE_PID"):
        return 0
    if event == "SessionStart":
        from paced_client import launch

        launch.ensure_daemon()
    if event in ("SessionStart", "SessionEnd") and posix.access(paths.notices_dir(), posix.F_OK):
        from paced_client import shared_log

        shared_log.tend(env.get("CLAUDE_PID", ""), payload)
    params = {"payload": codec.slim(payload, 1), "env": env}
    tasks = []
    if event == "Stop" and paths.getenv("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS") != "0":
        running = payload.get("background_tasks") or []
        tasks = [str(task.get("id")) for task in running if task.get("type") in ("subagent", "workflow")]
        params["has_subagents"] = bool(tasks)
    try:
        reply = api.call("hook", **params)
    except api.PacedError as error:
        if error.code != wire.REFUSED:
            raise
        stdio.write(2, f"paced: {error}\n".encode())  # a limit, which is no bug and stops no work
        return 0
    pid = env.get("CLAUDE_PID", "")
    claude = int(pid) if pid.isascii() and pid.isdigit() and len(pid) < 10 else 0
    if reply["waiting"]:
        from paced_client import holding, inbound

        messages = (
            inbound.Messages(payload.get("transcript_path") or "", began_at) if event == "Stop" else None
        )
        if messages and not messages.is_logged():
            params["unwatched"] = tasks
        last = holding.wait(params, reply, parent, claude, messages)
        if last is None:
            return 0
        reply = last
    if claude and (reply["notice"] or reply["end_run"]):
        from paced_client import terminal

        if reply["notice"]:
            terminal.say(claude, reply["notice"])
        if reply["end_run"]:
            terminal.end_run(claude)
    if reply["output"]:
        stdio.write(1, codec.dumps(reply["output"]))
    return 0
