"""The classic-hook command. It exits 0 whatever happens, and waits only for a hold."""

import _signal  # type: ignore[import-not-found]
import posix

from paced_client import api, codec, paths, stdio

POLL_S = 10.0
LEFT_TO_THE_MOD = ("PreToolUse", "UserPromptSubmit")


def run(arguments: list[str]) -> int:
    payload = stdio.read_object()[1]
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
    params = {"payload": codec.slim(payload, 1), "env": env}
    reply = api.call("hook", **params)
    claude = int(env["CLAUDE_PID"]) if env.get("CLAUDE_PID", "").isdigit() else None
    if reply["waiting"]:

        def withdraw(number: int, frame: object) -> None:
            try:
                api.call("hook", **params, withdraw=True)
            finally:
                posix._exit(0)

        _signal.signal(_signal.SIGTERM, withdraw)
    while True:
        if reply["notice"] and claude:
            from paced_client import terminal

            terminal.say(claude, reply["notice"])
        if not reply["waiting"]:
            break
        # A hook outlives a Claude Code that is killed outright.
        if posix.getppid() != parent or (claude and not _is_running(claude)):
            withdraw(0, None)
        known = {"known": reply["waiting"], "held_until_at": reply["until_at"]}
        reply = api.call("hook", **params, **known, wait_s=POLL_S)
    if reply["output"]:
        stdio.write(1, codec.dumps(reply["output"]))
    if reply["end_run"] and claude:
        from paced_client import terminal

        terminal.end_run(claude)
    return 0


def _is_running(pid: int) -> bool:
    try:
        posix.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
