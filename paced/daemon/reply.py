"""Answers one message: it carries out every request at once, and then waits for long-polls and the disk."""

import time
from dataclasses import dataclass

import anyio

from paced.api import jsonrpc, methods
from paced.api.call import Params
from paced.api.jsonrpc import Message, Request, RpcError
from paced.daemon.engine import Answer, Engine
from paced.daemon.polls import Poll, hung_up
from paced_client import wire

MAX_BATCH_REPLY_BYTES = 2 << 20
MAX_BATCH_CPU_S = 1.0
TOO_MUCH = (
    f"not carried out: its batch has passed the limit of {MAX_BATCH_REPLY_BYTES} bytes of answers or "
    f"{MAX_BATCH_CPU_S:g} s of work. Send it again by itself"
)


@dataclass(slots=True)
class _Item:
    request: Request | None  # None if the response already says why it is not one
    response: bytes = b""
    params: Params | None = None
    answer: Answer | None = None
    poll: Poll | None = None


class Reply:
    def __init__(self, engine: Engine, message: Message, descriptor: int) -> None:
        self.has_long_poll = False
        self._engine, self._message, self._descriptor = engine, message, descriptor
        self._items = [
            _Item(each) if isinstance(each, Request) else _Item(None, each) for each in message.items
        ]
        self._bytes, self._cpu_s = 0, 0.0

    async def begin(self) -> None:
        for item in self._items:
            await self._ask(item)
            if item.answer and item.answer.wait_for:
                item.poll = self._engine.open_poll(item.answer.wait_for, self._descriptor, item.answer.wait_s)
                self.has_long_poll |= item.poll.is_long

    async def finish(self) -> bytes:
        try:
            for item in self._items:
                await self._await_disk(item)
                if item.poll:
                    await self._engine.polls.wait(item.poll)
                    await self._ask(item)
                    await self._await_disk(item)
        finally:
            for poll in (item.poll for item in self._items if item.poll):
                self._engine.polls.close(poll)
        wanted = (item for item in self._items if not (item.request and item.request.is_notification))
        return self._message.reply([item.response for item in wanted if item.response])

    async def _await_disk(self, item: _Item) -> None:
        if item.request and item.answer and item.answer.saved:
            await item.answer.saved.wait()
            if problem := self._engine.saver.problem:
                warning = f"this is in force, but a restart would lose it: {problem}"
                item.response = jsonrpc.success(
                    item.request.id, methods.with_warning(item.answer.result, warning)
                )

    async def _ask(self, item: _Item) -> None:
        if self._message.is_batch:
            await anyio.lowlevel.checkpoint()  # a long batch must not keep the others out
        if self._engine.stopping.is_set():
            await anyio.sleep_forever()  # it would not be saved; the client turns to the files
        if (request := item.request) is None:
            return
        # A waiter that has gone must not collect a grant, and paced-client has answered itself from the files.
        if (item.poll or request.id == wire.REQUEST_ID) and hung_up([self._descriptor]):
            return
        began_s, item.answer = time.thread_time(), None
        try:
            if self._bytes > MAX_BATCH_REPLY_BYTES or self._cpu_s > MAX_BATCH_CPU_S:
                raise RpcError(jsonrpc.REFUSED, TOO_MUCH)
            method = methods.find(request.method)
            item.params = item.params or method.parse(request.params)
            answer = self._engine.call(method, item.params)
            item.response, item.answer = jsonrpc.success(request.id, answer.result), answer
        except RpcError as error:
            item.response = jsonrpc.failure(request.id, error.code, str(error))
        except Exception as error:
            self._engine.faults.note_bug(request.method, error)
            item.response = jsonrpc.failure(
                request.id, jsonrpc.INTERNAL_ERROR, "internal error; run `paced doctor`"
            )
        if self._message.is_batch:
            self._bytes += len(item.response)
            self._cpu_s += time.thread_time() - began_s
