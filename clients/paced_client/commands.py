"""The `paced-client` commands that people and scripts type, and those that the mod runs."""

import argparse
import json
import os
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any

from paced_client import api, launch, paths, plan, stdio, terminal, wire
from paced_client.stdio import EXIT_CRASH, EXIT_USAGE
from paced_client.usage import Number, Parser

PLANS = ("pro", "max-5x", "max-20x")
TASK_SIZES = ("small", "medium", "large", "open-ended")
WAIT_FRESH_S = 15.0
POLL_S = 0.5
OFF = "PACED_OFF is set"
EXIT_CODES = {wire.INTERNAL_ERROR: EXIT_CRASH, wire.REFUSED: 1}


def run(arguments: list[str]) -> int:
    try:
        parser = _parser()
        options = parser.parse_args(arguments)
        _fill_from_environment(parser, options)
        code: int = options.action(options)
    except SystemExit as done:
        return EXIT_USAGE if done.code else 0
    except api.PacedError as error:
        print(f"paced-client: {error}", file=sys.stderr)
        return EXIT_CODES.get(error.code, EXIT_USAGE)
    return code


def _parser() -> Parser:
    parser = Parser(prog="paced-client", description="Ask paced: its daemon, or else its state file.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("bridge", help="Claude Code's status-line command")
    commands.add_parser("hook", help="Claude Code's hook command")

    def command(action: Any, *, reads_usage: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(action.__name__[3:], help=action.__doc__, description=action.__doc__)
        added.set_defaults(action=action)
        added.add_argument("--json", action="store_true", help="print one JSON object")
        if reads_usage:
            added.add_argument("--state-file", metavar="FILE", help="answer from this file alone")
            added.add_argument("--max-age", type=Number(0), metavar="S",
                               help="seconds after which a reading is stale (for policy, 1800)")  # fmt: skip
        return added

    add = command(do_policy, reads_usage=True).add_argument
    add("--task-size", type=_task_size, metavar="{" + ",".join(TASK_SIZES) + "}", help="(medium)")
    add("--context-remaining", type=Number(0, 100), metavar="PCT")
    add("--wait-fresh", type=Number(0), metavar="S", nargs="?", const=WAIT_FRESH_S,
        help="wait this long for a fresh reading (15)")  # fmt: skip
    add("--plan", type=_spelling, choices=PLANS, help="for the report only")
    add("--detect-plan", action=argparse.BooleanOptionalAction,
        default=_spelling(_setting("DETECT_PLAN") or "1") not in ("0", "false", "no", "off"))  # fmt: skip
    command(do_verdict, reads_usage=True)
    command(do_wait, reads_usage=True).add_argument("--timeout", type=Number(0), metavar="S")
    add = command(do_acquire).add_argument
    add("--agents", type=_count, required=True, metavar="N")
    add("--ttl", type=Number(0), metavar="S", help="seconds until the lease expires (1800)")
    add("--key", help="calls with the same key share one lease, which makes a retry harmless")
    add = command(do_release).add_mutually_exclusive_group(required=True).add_argument
    add("lease", nargs="?")
    add("--lease", dest="named", metavar="LEASE")
    for action in (do_hello, do_call, do_say, do_end, do_queue):  # the mod's, and so not listed
        commands.add_parser(action.__name__[3:]).set_defaults(action=action)
    return parser


def _setting(name: str) -> str | None:
    return paths.getenv(f"CLAUDE_PACE_{name}").strip() or None


def _fill_from_environment(parser: Parser, options: argparse.Namespace) -> None:
    """An option that was left out takes its CLAUDE_PACE_* variable."""
    readers: dict[str, Callable[[str], object]] = {
        "max_age": Number(0), "task_size": _task_size, "context_remaining": Number(0, 100), "wait_fresh": Number(0),
    }  # fmt: skip
    for name, read in readers.items():
        if getattr(options, name, "") is None and (text := _setting(name.upper())):
            try:
                setattr(options, name, read(text))
            except argparse.ArgumentTypeError as error:
                parser.exit(EXIT_USAGE, f"paced-client: CLAUDE_PACE_{name.upper()}: {error}\n")


def _spelling(text: str) -> str:
    return text.strip().lower().replace("_", "-").replace(" ", "-")


def _task_size(text: str) -> str:
    if _spelling(text) not in TASK_SIZES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(TASK_SIZES)}")
    return _spelling(text)


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number that is 1 or more")
    return int(text)


def _show(options: argparse.Namespace, answer: dict[str, Any]) -> None:
    text = answer.pop("text")
    if getattr(options, "state_file", None) is not None and answer["source"] == "none":
        print(f"paced-client: {answer['source_note']}", file=sys.stderr)
    stdio.write(1, f"{json.dumps(answer) if options.json else text}\n".encode())


def _ask(method: str, options: argparse.Namespace, **params: object) -> dict[str, Any]:
    params["max_age_s"] = options.max_age
    if options.state_file is not None:
        api.load_site()
        from paced.fallback import calls as offline

        return offline.call_on_file(method, {"env": api.environment(), **params}, options.state_file)
    if _setting("STATE") and not paths.is_forwarded():  # the daemon may be watching another file, or none
        params["monitor_file"] = paths.monitor_file()
    return api.call(method, **params)


def do_policy(options: argparse.Namespace) -> int:
    """How to work, given what is left."""
    from_environment = _spelling(_setting("PLAN") or "")
    plans = {
        "cli": options.plan,
        "environment": from_environment if from_environment in PLANS else None,
        "auto-detected": plan.detect() if options.detect_plan else None,
    }
    give_up_at = time.time() + (options.wait_fresh or 0)
    while True:
        answer = _ask(
            "policy", options, task_size=options.task_size or "medium", context_left_pct=options.context_remaining,
            plans={source: name for source, name in plans.items() if name},
        )  # fmt: skip
        if answer["usage_available"] or time.time() >= give_up_at:
            _show(options, answer)
            return 0
        time.sleep(POLL_S)


def do_verdict(options: argparse.Namespace) -> int:
    """GO, PACE, STOP or NO-DATA, with exit code 0, 1, 2 or 3."""
    answer = _ask("verdict", options)
    _show(options, answer)
    return int(answer["exit_code"])


def do_wait(options: argparse.Namespace) -> int:
    """Block until the verdict is GO. On a timeout, exit with the verdict's code."""
    if api.is_off():
        _show(
            options,
            {"verdict": "GO", "exit_code": 0, "source": "none", "source_note": OFF, "text": f"GO — {OFF}."},
        )
        return 0
    began_at, said = time.time(), None
    while True:
        answer = _ask("verdict", options)
        left_s = POLL_S if options.timeout is None else began_at + options.timeout - time.time()
        if answer["verdict"] == "GO" or left_s <= 0:
            _show(options, answer)
            return int(answer["exit_code"])
        if answer["verdict"] != said:
            said = answer["verdict"]
            print(f"paced-client: waiting for GO. The verdict is {said}.", file=sys.stderr)
        time.sleep(min(POLL_S, left_s))


def do_acquire(options: argparse.Namespace) -> int:
    """Lease room for up to N agents. Exits 1 if none is granted."""
    if api.is_off():
        nothing = dict.fromkeys(("lease", "expires_at", "retry_at", "agent_pct"))
        text = f"granted {options.agents} of {options.agents}; {OFF}"
        _show(options, {"granted": options.agents, **nothing, "source": "none", "text": text})
        return 0
    ttl = {} if options.ttl is None else {"ttl_s": options.ttl}
    answer = api.call("acquire", agents=options.agents, key=options.key or uuid.uuid4().hex[:16], **ttl)
    _show(options, answer)
    return 0 if answer["granted"] else 1


def do_release(options: argparse.Namespace) -> int:
    """End a lease."""
    _show(options, api.call("end_lease", lease=options.lease or options.named or ""))
    return 0


def do_hello(options: argparse.Namespace) -> int:
    """Tell the mod where the socket is and what to send with each call, so that it reads no variable itself."""
    if not api.is_off():
        launch.ensure_daemon()
    env = {"CLAUDE_PID": str(os.getppid())} | api.environment()
    print(json.dumps({"off": api.is_off(), "socket": paths.socket_file(), "env": env}))
    return 0


def do_call(options: argparse.Namespace) -> int:
    """Make the call on stdin for a mod that cannot reach the socket."""
    request = stdio.read_object()[1] or {}
    try:
        print(json.dumps({"result": api.call(request["method"], **request["params"])}))
    except api.PacedError as error:
        print(json.dumps({"error": {"code": error.code, "message": str(error)}}))
    return 0


def do_queue(options: argparse.Namespace) -> int:
    """Carry out the `/paced queue` or `/paced report` on stdin."""
    os.execv(sys.executable, [sys.executable, "-I", "-m", "paced.cli.from_session"])


def do_end(options: argparse.Namespace) -> int:
    terminal.end_run(int(paths.getenv("CLAUDE_PID") or os.getppid()))
    return 0


def do_say(options: argparse.Namespace) -> int:
    terminal.say(int(paths.getenv("CLAUDE_PID") or os.getppid()), sys.stdin.read())
    return 0
