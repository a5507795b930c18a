"""Messages that are read and not yet decoded, in a queue for each stream.

Reading a message costs less than labelling it. So a burst waits here and not in the broker, which
would drop it unseen, and streams take turns, so that a loud one delays and loses only its own.
Streams that are not yet known join a few at a time, or a flood of names would take all the turns.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator

# Bytes that a waiting message, and a stream's queue, cost beside the payloads.
MESSAGE_COST, QUEUE_COST = 120, 1000
# Bytes that a stream may hand over in its turn, and all streams in one turn each. The second is
# little enough that no stream seems silent between its turns.
TURN, ALL_TURNS = 16_384, 2_000_000
# Newcomers that join the turns in one round.
JOINING = 100

Waiting = tuple[str, bytes]


class Inbox:
    """`shed` is told the stream of each message that is dropped to stay under `limit` bytes."""

    def __init__(
        self, limit: int, shed: Callable[[str], None], knows: Callable[[str], bool]
    ) -> None:
        self.limit, self._shed, self._knows = limit, shed, knows
        self.size = self.count = 0
        self._queues: OrderedDict[str, deque[Waiting]] = OrderedDict()
        self._newcomers: OrderedDict[str, deque[Waiting]] = OrderedDict()
        self._sizes: dict[str, int] = {}

    def add(self, stream: str, sensor: str, payload: bytes) -> None:
        size = len(payload) + MESSAGE_COST
        queue = self._queues.get(stream) or self._newcomers.get(stream)
        if queue is None:
            line = self._queues if self._knows(stream) else self._newcomers
            queue = line[stream] = deque()
            self._sizes[stream] = size
            self.size += QUEUE_COST
        else:
            self._sizes[stream] += size
        queue.append((sensor, payload))
        self.size += size
        self.count += 1
        if self.size > self.limit:
            self.shrink(self.limit * 3 // 4)

    def turns(self) -> Iterator[tuple[str, deque[Waiting]]]:
        """Yield each stream's oldest messages, once. The next call goes on where this stopped."""
        for _ in range(min(JOINING, len(self._newcomers))):
            self._queues.setdefault(*self._newcomers.popitem(last=False))
        size = min(TURN, ALL_TURNS // (len(self._queues) + 1) + 1)
        for _ in range(len(self._queues)):
            stream = next(iter(self._queues))
            yield stream, self._take(stream, size)

    def shrink(self, size: int) -> None:
        """Drop the oldest messages of the streams that hold most, until `size` bytes are left.

        A crowd of newcomers goes first.
        """
        crowd = list(self._newcomers)[: JOINING - 1 : -1]
        for stream in crowd + sorted(self._sizes, key=self._sizes.__getitem__, reverse=True):
            if self.size <= size:
                break
            self.shed(stream, self.size - size)

    def shed(self, stream: str, size: int | None = None) -> bool:
        """Drop so many bytes of a stream's oldest messages, or all. Return whether it had any."""
        if stream not in self._sizes:
            return False
        if queue := self._newcomers.pop(stream, None):
            self._queues[stream] = queue
        for _ in self._take(stream, size or self._sizes[stream]):
            self._shed(stream)
        return True

    def _take(self, stream: str, most: int) -> deque[Waiting]:
        if self._sizes[stream] > most:
            queue, taken, size = self._queues[stream], deque[Waiting](), 0
            while size < most and len(queue) > 1:
                taken.append(queue.popleft())
                size += len(taken[-1][1]) + MESSAGE_COST
            if taken:
                self._queues.move_to_end(stream)
                self._sizes[stream] -= size
                self.size -= size
                self.count -= len(taken)
                return taken
        self.size -= self._sizes.pop(stream) + QUEUE_COST
        self.count -= len(self._queues[stream])
        return self._queues.pop(stream)
