"""The `paced-client` commands that people and scripts type, and those that the mod runs."""

import posix
import sys
import time

from paced_client import api, codec, options, paths, plan, stdio, wire
from paced_client.stdio import EXIT_CRASH, EXIT_USAGE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Options = dict[str, Any]

POLL_S = 0.5
OFF = "PACED_OFF is set"
EXIT_CODES = {wire.INTERNAL_ERROR: EXIT_CRASH, wire.REFUSED: 1}
HAVE_VARIABLES = ("--max-age", "--task-size", "--context-remaining", "--wait-fresh")


class _Mistake(Exception):
    """The command was used wrongly, in a way that its options' table does not show."""


def run(arguments: list[str]) -> int:
    """The command named NAME in `options.COMMANDS` is the function `do_NAME`."""
    try:
        if (given := options.read(arguments)) is None:
            from paced_client import usage

            given = usage.parse(arguments)
        _fill_from_environment(given)
        code: int = globals()[f"do_{given['command']}"](given)
    except SystemExit as done:
        return EXIT_USAGE if done.code else 0
    except (api.PacedError, _Mistake) as error:
        print(f"paced-client: {error}", file=sys.stderr)
        return EXIT_CODES.get(error.code, EXIT_USAGE) if isinstance(error, api.PacedError) else EXIT_USAGE
    return code


def _setting(name: str) -> str | None:
    return paths.getenv(f"CLAUDE_PACE_{name}").strip() or None


def _fill_from_environment(given: "Options") -> None:
    """An option that was left out takes its CLAUDE_PACE_* variable."""
    for flag, option in options.COMMANDS[given["command"]][1].items():
        name = options.name_of(flag, option)
        if flag in HAVE_VARIABLES and given[name] is None and (text := _setting(name.upper())):
            try:
                given[name] = option["type"](text)
            except ValueError as error:
                raise _Mistake(f"CLAUDE_PACE_{name.upper()}: {error}") from None


def _print_json(value: object) -> None:
    stdio.write(1, codec.for_a_terminal(value) + b"\n")


def _show(given: "Options", answer: "dict[str, Any]") -> None:
    text = answer.pop("text")
    if given.get("state_file") is not None and answer["source"] == "none":
        print(f"paced-client: {answer['source_note']}", file=sys.stderr)
    if given["json"]:
        _print_json(answer)
    else:
        stdio.write(1, f"{text}\n".encode())


def _ask(method: str, given: "Options", **params: object) -> "dict[str, Any]":
    params["max_age_s"] = given["max_age"]
    if given["state_file"] is not None:
        api.load_site()
        from paced.fallback import calls as offline

        return offline.call_on_file(method, {"env": api.environment(), **params}, given["state_file"])
    if _setting("STATE") and not paths.is_forwarded():  # the daemon may be watching another file, or none
        params["monitor_file"] = paths.monitor_file()
    return api.call(method, **params)


def do_policy(given: "Options") -> int:
    from_environment = options.spelling(_setting("PLAN") or "")
    detects = given["detect_plan"]
    if detects is None:
        detects = options.spelling(_setting("DETECT_PLAN") or "1") not in ("0", "false", "no", "off")
    plans = {
        "cli": given["plan"],
        "environment": from_environment if from_environment in options.PLANS else None,
        "auto-detected": plan.detect() if detects else None,
    }
    give_up_at = time.time() + (given["wait_fresh"] or 0)
    while True:
        answer = _ask(
            "policy", given, task_size=given["task_size"] or "medium", context_left_pct=given["context_remaining"],
            plans={source: name for source, name in plans.items() if name},
        )  # fmt: skip
        if answer["usage_available"] or time.time() >= give_up_at:
            _show(given, answer)
            return 0
        time.sleep(POLL_S)


def do_verdict(given: "Options") -> int:
    answer = _ask("verdict", given)
    _show(given, answer)
    return int(answer["exit_code"])


def do_wait(given: "Options") -> int:
    if api.is_off():
        _show(
            given,
            {"verdict": "GO", "exit_code": 0, "source": "none", "source_note": OFF, "text": f"GO — {OFF}."},
        )
        return 0
    began_at, said = time.time(), None
    while True:
        answer = _ask("verdict", given)
        left_s = POLL_S if given["timeout"] is None else began_at + given["timeout"] - time.time()
        if answer["verdict"] == "GO" or left_s <= 0:
            _show(given, answer)
            return int(answer["exit_code"])
        if answer["verdict"] != said:
            said = answer["verdict"]
            print(f"paced-client: waiting for GO. The verdict is {said}.", file=sys.stderr)
        time.sleep(min(POLL_S, left_s))


def do_acquire(given: "Options") -> int:
    if api.is_off():
        nothing = dict.fromkeys(("lease", "expires_at", "retry_at", "agent_pct"))
        text = f"granted {given['agents']} of {given['agents']}; {OFF}"
        _show(given, {"granted": given["agents"], **nothing, "source": "none", "text": text})
        return 0
    ttl = {} if given["ttl"] is None else {"ttl_s": given["ttl"]}
    answer = api.call("acquire", agents=given["agents"], key=given["key"] or posix.urandom(8).hex(), **ttl)
    _show(given, answer)
    return 0 if answer["granted"] else 1


def do_release(given: "Options") -> int:
    if (given["lease"] is None) == (given["named"] is None):
        raise _Mistake("one lease is required, as in: paced-client release LEASE")
    _show(given, api.call("end_lease", lease=given["lease"] or given["named"] or ""))
    return 0


def _session_environment() -> dict[str, str]:
    from paced_client import origin

    env = {"CLAUDE_PID": str(posix.getppid())} | api.environment()
    is_unknown = "PACED_TYPED_AT" not in env and env.get("CLAUDE_CODE_SESSION_ATTENDED") != "1"
    if is_unknown and (typed_at := origin.typed_at(int(env["CLAUDE_PID"]))):
        env["PACED_TYPED_AT"] = str(int(typed_at))
    return env


def do_typed(given: "Options") -> int:
    """Tell the mod when a person last typed in its session's terminal."""
    stdio.write(1, _session_environment().get("PACED_TYPED_AT", "").encode())
    return 0


def do_hello(given: "Options") -> int:
    """Tell the mod where the socket is and what to send with each call, so that it reads no variable itself."""
    from paced_client import launch, origin

    env = _session_environment()
    found = {"has_strays": origin.has_strays(int(env["CLAUDE_PID"]))}
    if found["has_strays"] or not api.is_off():  # PACED_OFF may be another session's
        launch.ensure_daemon()
    _print_json({"off": api.is_off(), "socket": paths.socket_file(), "env": env, **found})
    return 0


def do_call(given: "Options") -> int:
    """Make the call on stdin for a mod that cannot reach the socket, or whose call the daemon cannot read."""
    request = stdio.read_object()[1] or {}
    reply = _reply_to(request)
    if request["method"] == "start" and reply.get("error", {}).get("code") == wire.INVALID_PARAMS:
        from paced_client import launch

        launch.replace_older_daemon()
        reply = _reply_to(request)
    _print_json(reply)
    return 0


def _reply_to(request: "Options") -> "dict[str, Any]":
    try:
        return {"result": api.call(request["method"], **request["params"])}
    except api.PacedError as error:
        return {"error": {"code": error.code, "message": str(error)}}


def do_queue(given: "Options") -> int:
    """Carry out the `/paced queue` or `/paced report` on stdin."""
    posix.execv(sys.executable, [sys.executable, "-I", "-m", "paced.cli.from_session"])


def do_end(given: "Options") -> int:
    from paced_client import terminal

    terminal.end_run(int(paths.getenv("CLAUDE_PID") or posix.getppid()))
    return 0


def do_say(given: "Options") -> int:
    from paced_client import terminal

    terminal.say(int(paths.getenv("CLAUDE_PID") or posix.getppid()), sys.stdin.read())
    return 0
