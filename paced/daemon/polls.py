"""The long-polls that are open. Each waits until its ticket, or the list of notices, changes."""

import select
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

MAX_LONG_POLLS = 10_000
MAX_POLLS_PER_CONNECTION = 256
SHORT_WAIT_S = 1.0  # past those limits; an error or an instant answer would make a waiter spin or give up


@dataclass(slots=True, eq=False)
class Poll:
    key: str
    descriptor: int  # its connection's
    deadline: float
    is_long: bool
    woken: anyio.Event = field(default_factory=anyio.Event)


class Polls:
    def __init__(self) -> None:
        self.count = 0
        self._by_key: defaultdict[str, set[Poll]] = defaultdict(set)
        self._by_connection: defaultdict[int, set[Poll]] = defaultdict(set)
        self._turn = anyio.Lock()

    def open(self, key: str, descriptor: int, wait_s: float) -> Poll:
        own = self._by_connection[descriptor]
        is_long = self.count < MAX_LONG_POLLS and len(own) < MAX_POLLS_PER_CONNECTION
        poll = Poll(
            key,
            descriptor,
            anyio.current_time() + (wait_s if is_long else min(wait_s, SHORT_WAIT_S)),
            is_long,
        )
        own.add(poll)
        self._by_key[key].add(poll)
        self.count += 1
        return poll

    async def wait(self, poll: Poll) -> None:
        with anyio.CancelScope(deadline=poll.deadline):
            await poll.woken.wait()
        await self.take_turn()

    async def take_turn(self) -> None:
        """Thousands can wake at once. They go on one at a time, so that other calls are answered between them."""
        async with self._turn:
            pass

    def close(self, poll: Poll) -> None:
        self.count -= 1
        self._by_connection[poll.descriptor].remove(poll)
        self._by_key[poll.key].remove(poll)
        if not self._by_key[poll.key]:
            del self._by_key[poll.key]

    def wake(self, key: str) -> None:
        for poll in self._by_key.get(key, ()):
            poll.woken.set()

    def wake_the_abandoned(self) -> None:
        """They would otherwise count against the limits until their time is up."""
        for descriptor in hung_up(each for each, own in self._by_connection.items() if own):
            for poll in self._by_connection[descriptor]:
                poll.woken.set()


def hung_up(descriptors: Iterable[int]) -> set[int]:
    """Those whose client has gone. One that has only stopped sending is still listening."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLOUT)
    return {descriptor for descriptor, events in poll.poll(0) if events & select.POLLHUP}
