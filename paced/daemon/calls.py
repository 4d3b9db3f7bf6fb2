"""Answers one connection's messages: what it can at once, and the long-polls later."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from paced.api import jsonrpc
from paced.api.jsonrpc import Message, Request, Response
from paced.daemon.engine import Engine
from paced_client import wire

MAX_POLLS_PER_CONNECTION = 256
TOO_MANY = f"{MAX_POLLS_PER_CONNECTION} long-polls are open on this connection, which is the limit"


@dataclass(slots=True)
class Reply:
    message: Message
    responses: list[Response] = field(default_factory=list)
    later: list[Request] = field(default_factory=list)  # its long-polls

    def encode(self) -> bytes | None:
        return self.message.reply(self.responses)


class Calls:
    def __init__(self, engine: Engine, has_hung_up: Callable[[], bool]) -> None:
        self.polls = 0
        self._engine = engine
        self._has_hung_up = has_hung_up
        self._waits: set[anyio.CancelScope] = set()  # one for each message with long-polls

    def answer(self, item: Request | Response, reply: Reply) -> None:
        if not isinstance(item, Request):
            reply.responses.append(item)
        elif item.id == wire.REQUEST_ID and self._has_hung_up():  # it has answered itself from the files
            return
        elif (response := self._engine.answer(item)) is None and self.polls < MAX_POLLS_PER_CONNECTION:
            self.polls += 1
            reply.later.append(item)
        elif not item.is_notification:
            reply.responses.append(response or jsonrpc.failure(item.id, jsonrpc.REFUSED, TOO_MANY))

    async def answer_batch(self, reply: Reply) -> None:
        for item in reply.message.items:
            await anyio.lowlevel.checkpoint()  # a long batch must not keep the others out
            self.answer(item, reply)

    async def answer_later(self, reply: Reply) -> None:
        async def answer(request: Request) -> None:
            response = await self._engine.answer_later(request, self._has_hung_up)
            if not request.is_notification:
                reply.responses.append(response)

        async with anyio.create_task_group() as group:
            for request in reply.later:
                group.start_soon(answer, request)
            self._waits.add(group.cancel_scope)
            self.end_polls_if_gone()
        self._waits.remove(group.cancel_scope)
        self.polls -= len(reply.later)

    def end_polls_if_gone(self) -> None:
        """They would otherwise count against the limits until their time is up."""
        if self._waits and self._has_hung_up():
            for wait in self._waits:
                wait.cancel()
