"""Answers one message: it carries out every request at once, and then waits for long-polls and the disk."""

import time
from dataclasses import dataclass

import anyio

from paced.api import methods
from paced.api.call import Params
from paced.api.jsonrpc import INTERNAL_ERROR, REFUSED, Message, Request, RpcError, failure, success
from paced.daemon.engine import Answer, Engine
from paced.daemon.polls import Poll, hung_up
from paced_client import wire

MAX_BATCH_REPLY_BYTES = 2 << 20
MAX_BATCH_CPU_S = 1.0
TOO_MUCH = f"not carried out: its batch passed the limit of {MAX_BATCH_REPLY_BYTES} bytes or {MAX_BATCH_CPU_S:g} s of work"


@dataclass(slots=True)
class _Item:
    request: Request
    response: bytes = b""
    params: Params | None = None
    answer: Answer | None = None
    poll: Poll | None = None


class Reply:
    def __init__(self, engine: Engine, message: Message, descriptor: int) -> None:
        self.has_long_poll = False
        self._engine, self._message, self._descriptor = engine, message, descriptor
        self._items = [_Item(each) for each in message.items if isinstance(each, Request)]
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
        return self._message.reply(item.response for item in self._items)

    async def _await_disk(self, item: _Item) -> None:
        if item.answer and item.answer.saved:
            await item.answer.saved.wait()
            await self._engine.polls.take_turn()
            if problem := self._engine.saver.problem:
                warning = f"this is in force, but a restart would lose it: {problem}"
                item.response = success(item.request.id, methods.with_warning(item.answer.result, warning))

    async def _ask(self, item: _Item) -> None:
        if is_batch := self._message.is_batch:
            await anyio.lowlevel.checkpoint()  # a long batch must not keep the others out
        if self._engine.stopping.is_set():
            await anyio.sleep_forever()  # it would not be saved; the client turns to the files
        request, item.answer, began_s = item.request, None, is_batch and time.thread_time()
        # A waiter that has gone must not collect a grant, and paced-client has answered itself from the files.
        if (item.poll or request.id == wire.REQUEST_ID) and hung_up([self._descriptor]):
            return
        if self._bytes > MAX_BATCH_REPLY_BYTES or self._cpu_s > MAX_BATCH_CPU_S:
            item.response = item.response or failure(request.id, REFUSED, TOO_MUCH)
            return
        try:
            method = methods.find(request.method)
            item.params = item.params or method.parse(request.params)
            item.answer = self._engine.call(method, item.params)
            item.response = success(request.id, item.answer.result)
        except RpcError as error:
            item.response = failure(request.id, error.code, str(error))
        except Exception as error:
            self._engine.faults.note_bug(request.method, error)
            item.response = failure(request.id, INTERNAL_ERROR, "internal error; run `paced doctor`")
        if is_batch:
            self._bytes += len(item.response)
            self._cpu_s += time.thread_time() - began_s
