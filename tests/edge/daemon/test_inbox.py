import random
from collections import Counter

import pytest

from flowpath_edge.daemon.inbox import JOINING, Inbox


def test_a_known_stream_keeps_its_turn_and_its_messages_in_a_flood_of_names():
    shed = Counter()
    inbox = Inbox(2_000_000, lambda stream: shed.update([stream]), "ana".__eq__)
    for number in range(5000):
        inbox.add(str(number), "wrist", b"{}")
        if number % 500 == 499:
            inbox.add("ana", "wrist", bytes(1000))
    turns = dict(inbox.turns())
    assert (len(turns), len(turns["ana"])) == (JOINING + 1, 10)
    assert shed.total() > 3000
    assert "ana" not in shed


@pytest.mark.parametrize("seed", range(5))
def test_every_message_is_handed_over_in_order_or_is_shed(seed):
    rng, shed, taken = random.Random(seed), [], {}
    inbox = Inbox(300_000, shed.append, lambda _: rng.random() < 0.2)

    def take():
        for stream, messages in inbox.turns():
            taken.setdefault(stream, []).extend(int(payload) for _, payload in messages)

    for number in range(5000):
        inbox.add(str(rng.randrange(rng.choice([3, 600]))), "wrist", b"%500d" % number)
        assert inbox.size <= inbox.limit
        if rng.random() < 0.003:
            take()
    while inbox.count:
        take()
    assert shed
    assert (inbox.size, len(shed) + sum(map(len, taken.values()))) == (0, 5000)
    assert all(numbers == sorted(numbers) for numbers in taken.values())
