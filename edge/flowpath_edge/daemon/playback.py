"""A capture through the daemon's router, with its arrival times in place of a clock."""

from collections.abc import Iterable, Iterator

from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.topics import LABELS
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import SWEEP_EVERY
from flowpath_edge.readings.captures import Entry, Header

# Seconds of a silence in which the daemon's idle rounds are played. By then all are offline.
LONGEST_IDLE = 120.0


def label_capture(router: Router, header: Header, entries: Iterable[Entry]) -> Iterator[Label]:
    """Yield every step's label, and "offline" where a stream fell silent."""
    router.set_host(header.start)
    now = 0.0
    for entry in entries:
        if entry.arrival > now:
            yield from router.catch_up(now)
            idle = entry.arrival - entry.away - now
            for turn in range(1, 1 + int(min(idle, LONGEST_IDLE) / SWEEP_EVERY)):
                yield from router.catch_up(now + turn * SWEEP_EVERY)
            if idle > LONGEST_IDLE:
                yield from router.catch_up(now + idle)
            now = router.tally.now = entry.arrival
        if entry.away:
            router.resume(now, entry.away)
        if entry.topic is not None and not entry.topic.startswith(LABELS):
            for one in router.intake.take(entry.topic, entry.payload, entry.retained):
                router.pipeline(one.stream).receive(*one, now)
    yield from router.catch_up(now)
    yield from router.flush()
