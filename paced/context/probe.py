"""Starts a headless Claude Code, asks what its context holds, and lets it send no model request."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import msgspec
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from paced.context import ContextError, snapshot
from paced.context.snapshot import Figures, Precision, Snapshot
from paced.install.settings import Data

RUN_TIMEOUT_S = 90
SERVERS_TIMEOUT_S = 35  # Claude Code gives an MCP server 30 s to connect
EXIT_TIMEOUT_S = 10
MAX_LINE_BYTES = 16 * 2**20

# A user's own skill can take over any slash command, which then is a prompt. This hook stops prompts.
_NO_PROMPTS = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}
# When the token counter fails, Claude Code answers with guesses, and says so only in its debug log.
_COUNT_FAILED = re.compile(r"countTokens API call failed: (.*)|count unavailable, estimating locally")
# The tool list has this tool's former name.
_RENAMED = {"Task": "Agent"}


@dataclass(frozen=True)
class Claude:
    """A Claude Code executable, and the project to start it in."""

    command: str
    project: Path

    @classmethod
    def find(cls, binary: str | None, project: Path) -> "Claude":
        if command := shutil.which(os.path.expanduser(binary or "claude")):
            return cls(os.path.abspath(command), project)
        problem = f"{binary} is not an executable file" if binary else "There is no `claude` on PATH"
        raise ContextError(f"{problem}. Install Claude Code, or give its path with --binary.")


async def measure(claude: Claude, settings: Data | None = None, like: Snapshot | None = None) -> Snapshot:
    """Measure a new session, with `settings` laid over the user's own.

    With `like`, go the way that snapshot went, so that the two can be compared.
    """
    routes: list[Precision] = [like.precision] if like else ["exact", "rounded"]
    failures = []
    for route in routes:
        try:
            return await _run(claude, route, settings or {}, like)
        except (OSError, ValueError, msgspec.ValidationError) as error:
            failures.append(f"The {route} route failed: {str(error) or f'no answer in {RUN_TIMEOUT_S} s'}.")
    raise ContextError(
        f"{claude.command} gave no figures. {' '.join(failures)} Check that `claude -p /context` works in"
        " this folder, then update Claude Code or choose another with --binary."
    )


async def _run(claude: Claude, route: Precision, settings: Data, like: Snapshot | None) -> Snapshot:
    # In the settings too, because their `env` overrides the process's own.
    settings = settings | {"hooks": _NO_PROMPTS, "env": settings.get("env", {}) | {"PACED_OFF": "1"}}
    with tempfile.TemporaryDirectory(prefix="paced-context-") as folder:
        log = Path(folder, "debug.log")
        argv = [
            claude.command,
            "-p",
            *(["--input-format", "stream-json"] if route == "exact" else ["/context"]),
        ]
        argv += ["--output-format", "stream-json", "--verbose", "--no-session-persistence"]
        argv += ["--debug-file", str(log), "--settings", json.dumps(settings)]
        async with _start(argv, claude.project, Path(folder, "stderr")) as session:
            with anyio.fail_after(RUN_TIMEOUT_S):
                figures, init = await (_exact(session, like) if route == "exact" else _rounded(session))
        if log.exists() and (failed := _COUNT_FAILED.search(log.read_text(errors="replace"))):
            raise ContextError(
                f"Claude Code could not count tokens ({failed[1] or 'no reason given':.160}), so its figures"
                " would be guesses. Check that it is signed in and can reach the API. A session may keep"
                " both from its commands, so run this in a terminal of your own."
            )
    return _stamp(figures, init, claude)


class _Server(msgspec.Struct):
    name: str
    status: str


class _Init(msgspec.Struct):
    tools: list[str]
    claude_code_version: str
    mcp_servers: list[_Server] = []


class _Session:
    """Both ends of a headless session's stream of JSON lines."""

    def __init__(self, process: Process, stderr: Path) -> None:
        assert process.stdin and process.stdout
        self._process, self._stderr = process, stderr
        self.input, self._output = process.stdin, BufferedByteReceiveStream(process.stdout)

    async def send(self, **message: Any) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, ConnectionError):  # `receive` will say why
            await self.input.send(json.dumps(message).encode() + b"\n")

    async def receive(self, **wanted: str) -> Data:
        while True:
            try:
                line = await self._output.receive_until(b"\n", MAX_LINE_BYTES)
            except (anyio.IncompleteRead, anyio.DelimiterNotFound):
                code = await self._process.wait()
                said = self._stderr.read_text(errors="replace").strip()[-300:]
                raise ValueError(f"it ended with code {code}" + (f" ({said})" if said else "")) from None
            with contextlib.suppress(msgspec.DecodeError):  # a wrapper script may print lines of its own
                message = msgspec.json.decode(line, type=dict[str, Any])
                if wanted.items() <= message.items():
                    return message

    async def ask(self, subtype: str) -> Data:
        await self.send(type="control_request", request_id=subtype, request={"subtype": subtype})
        reply = (await self.receive(type="control_response")).get("response", {})
        if reply.get("subtype") != "success":
            raise ValueError(f"it refused {subtype} ({reply.get('error')})")
        return dict(reply.get("response", {}))

    async def init(self) -> _Init:
        return msgspec.convert(await self.receive(type="system", subtype="init"), _Init)


@contextlib.asynccontextmanager
async def _start(argv: list[str], project: Path, stderr: Path) -> AsyncIterator[_Session]:
    # Without CLAUDECODE, a probe started from inside a session is not taken for a part of it.
    env = {name: value for name, value in os.environ.items() if name != "CLAUDECODE"} | {"PACED_OFF": "1"}
    with stderr.open("wb") as errors:
        process = await anyio.open_process(
            argv, stdin=subprocess.PIPE, stderr=errors, cwd=project, env=env, start_new_session=True
        )
    session = _Session(process, stderr)
    try:
        yield session
        with anyio.move_on_after(EXIT_TIMEOUT_S):  # it writes out its debug log as it ends
            await session.input.aclose()
            await process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # with any MCP server that it left running
        with anyio.CancelScope(shield=True):
            await process.aclose()


async def _exact(session: _Session, like: Snapshot | None) -> tuple[Figures, _Init]:
    await session.ask("initialize")  # answered once the SessionStart hooks have added their text
    await _wait_for_servers(session, like.missing_servers if like else ())
    figures = snapshot.from_answer(await session.ask("get_context_usage"))
    # Only a message brings the tool list. This one asks for no reply, and is a local command besides.
    await session.send(type="user", shouldQuery=False, message={"role": "user", "content": "/cost"})
    return figures, await session.init()


async def _wait_for_servers(session: _Session, hopeless: Collection[str]) -> None:
    """Claude Code would answer at once, leaving out every MCP server that is still connecting."""
    deadline = anyio.current_time() + SERVERS_TIMEOUT_S
    while anyio.current_time() < deadline:
        servers = msgspec.convert((await session.ask("mcp_status")).get("mcpServers"), list[_Server])
        if all(server.status != "pending" or server.name in hopeless for server in servers):
            return
        await anyio.sleep(0.1)


async def _rounded(session: _Session) -> tuple[Figures, _Init]:
    await session.input.aclose()
    init = await session.init()
    return snapshot.from_markdown(str((await session.receive(type="result")).get("result"))), init


def _stamp(figures: Figures, init: _Init, claude: Claude) -> Snapshot:
    servers = [server for server in init.mcp_servers if server.status != "disabled"]
    counted = {tool.name for tool in figures.mcp_tools}

    def is_counted(server: _Server) -> bool:
        # The tool list is made after the count, so it may show a server that the count missed.
        prefix = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server.name)}__"
        listed = {name for name in init.tools if name.startswith(prefix)}
        return server.status == "connected" and (not listed or bool(listed & counted))

    return Snapshot(
        **msgspec.structs.asdict(figures),
        taken_at=round(time.time()),
        version=init.claude_code_version,
        binary=os.path.realpath(claude.command),
        builtin_tools=sorted({tool_name(name) for name in init.tools if not name.startswith("mcp__")}),
        mcp_servers=sorted(server.name for server in servers if is_counted(server)),
        missing_servers=sorted(server.name for server in servers if not is_counted(server)),
    )


def tool_name(name: str) -> str:
    return _RENAMED.get(name, name)
