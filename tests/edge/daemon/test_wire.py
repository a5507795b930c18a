"""The short cuts under paho give what paho alone gives."""

import random

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection, Outgoing
from tests.broker import Mosquitto, wait_for


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_every_kind_of_message_arrives_whole_and_is_acknowledged(protocol):
    rng, heard = random.Random(0), []
    tagged = Properties(PacketTypes.PUBLISH)
    tagged.ContentType, tagged.UserProperty = "application/json", ("note", "x" * 200)
    sent = [
        (f"t/{rng.choice(['a', 'ü 歩', 'x' * 300])}", rng.randbytes(size), qos, properties)
        for size in (0, 1, 127, 128, 70_000) * 3
        for qos in (0, 1, 2)
        for properties in (None, tagged)
    ]
    with Mosquitto() as broker:
        sender = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        sender.connect("127.0.0.1", broker.port)
        sender.loop_start()
        sender.publish("t/kept", b"old", 1, retain=True).wait_for_publish(10)
        connection = Connection(
            Broker(broker.url, protocol=protocol),
            ["t/#"],
            lambda _, __, one: heard.append((one.topic, bytes(one.payload), bool(one.retain))),
        )
        wait_for(lambda: connection.turn(0.01) or heard)
        for topic, payload, qos, properties in sent:
            sender.publish(topic, payload, qos, properties=properties)
        connection.outbox.extend([Outgoing("t/ours", b"1"), Outgoing("unheard", b"2")])
        wait_for(lambda: connection.turn(0.01) or len(heard) == len(sent) + 2)
        wait_for(lambda: connection.turn(0.01) or not connection.undelivered)
        sender.loop_stop()
        connection.close()
    others = [("t/kept", b"old", True), ("t/ours", b"1", False)]
    assert sorted(heard) == sorted([(*one[:2], False) for one in sent] + others)
    assert connection.refused == 0
