"""Finished episodes on their topic, and Home Assistant."""

import json
import time
from collections import deque
from itertools import pairwise

import jinja2
import pytest

from flowpath_edge.daemon.home_assistant import HomeAssistant
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.tally import Tally
from tests.broker import Client, Daemon, wait_for
from tests.support import EPOCH, messages, wearer


def episodes(client, stream, count):
    topic = f"flowpath/episodes/{stream}"
    wait_for(lambda: len(client.payloads(topic)) >= count, lambda: client.payloads(topic))
    return [json.loads(payload) for payload in client.payloads(topic)]


def test_an_episode_goes_on_across_a_restart_and_ends_when_its_stream_is_offline(
    broker, model_path, tmp_path
):
    sent = messages(wearer(30))
    with (
        Client(broker, "flowpath/episodes/#") as client,
        Daemon(broker, "--model", model_path, "--state-dir", tmp_path) as daemon,
    ):
        client.send("ana", sent[:150])
        daemon.counts("messages_used_total", 150)
        assert daemon.stop() == 0
        client.send("ana", sent[150:])
        daemon.start()
        found = episodes(client, "ana", 3)
    assert [one["label"] for one in found] == ["walking", "running", "still"]
    assert [one["end"] - EPOCH for one in found] == pytest.approx([10, 20, 29.8], abs=1)
    assert [one["start"] for one in found] == [EPOCH, found[0]["end"], found[1]["end"]]


def test_a_stop_with_no_state_folder_ends_the_episode_and_uptime_becomes_utc(broker, model_path):
    with (
        Client(broker, "flowpath/episodes/#") as client,
        Daemon(broker, "--model", model_path) as daemon,
    ):
        before = time.time()
        client.send("ana", messages(wearer(6, start=500)))
        daemon.counts("messages_used_total", 60)
        assert daemon.stop() == 0
        (found,) = episodes(client, "ana", 1)
    assert found["label"] == "walking" and before - 1 < found["end"] < time.time()
    assert found["end"] - found["start"] == pytest.approx(5.8, abs=0.01)


class Home:
    """A daemon's router and its Home Assistant side, on a clock of the test's."""

    def __init__(self, model):
        self.router = Router(Settings(model, home_assistant=True), Tally())
        self.home, self.latest, self.now, self.sent = HomeAssistant("status"), {}, EPOCH, []

    def play(self, arrivals):
        """Take messages, each after its arrival."""
        for at, one in arrivals:
            self.wait(at - self.now)
            self.router.pipeline("ana").receive("ana", one.sensor, one.payload, self.now)

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.latest |= {label.stream: label for label in self.router.catch_up(self.now)}
            news = self.home.news(self.router, self.latest, self.now)
            self.sent += [(self.now - EPOCH, one) for one in news]
            self.now = min(self.now + 0.1, end)

    def states(self):
        return [(at, json.loads(x.payload)["activity"]) for at, x in self.sent if not x.retain]


@pytest.mark.parametrize("start", [EPOCH, EPOCH - 3600, 12])
def test_home_assistant_gets_current_labels_once_a_second_and_never_a_backlog(model_path, start):
    """Running, from 10 s to 20 s, is held up, and comes with the rest at ten times its pace."""
    home, true = Home(model_path), [(x.at - start, x) for x in messages(wearer(45, start=start))]
    home.play((EPOCH + (max(at, 26 + at / 10) if at > 8 else at), one) for at, one in true)
    home.wait(20)
    states = home.states()
    assert all(later[0] - one[0] >= 1 for one, later in pairwise(states))
    shown = [(at, name) for at, name in states if name != "unsure"]
    changes = [shown[0], *(later for one, later in pairwise(shown) if later[1] != one[1])]
    assert [name for _, name in changes] == ["walking", None, "still", "walking", "running", None]
    assert [at for at, _ in changes] == pytest.approx([2, 11.5, 29, 31, 41, 48.5], abs=1.6)
    assert all(one.qos == 0 for _, one in home.sent if not one.retain)


def test_unsure_and_unworn_are_states_that_the_announcement_allows(model_path):
    home = Home(model_path)
    for label in (
        ("walking", 0.4, 0, "unsure", (), "no activity is likely enough"),
        (None, 0.0, 0, "offline", ("wrist",), "unworn: no movement of wrist for 45 minutes"),
        (None, 0.0, 0, "offline", ("wrist",), "no message is arriving"),
    ):
        home.latest = {"{{ Zoë }}": Label("{{ Zoë }}", home.now, *label)}
        home.wait(2)
    (_, announcement), *states = home.sent
    config = json.loads(announcement.payload)
    assert announcement.topic.isascii() and config["device"]["name"] == "{{ Zoë }}"
    activity, confidence, heard = config["components"].values()
    assert activity["options"] == ["running", "still", "walking", "unsure", "unworn"]
    shown = [
        [
            jinja2.Template(x["value_template"]).render(value_json=json.loads(one.payload))
            for x in (activity, confidence, heard, activity["availability"][1])
        ]
        for _, one in states
        if one.topic == config["state_topic"]
    ]
    assert shown == [
        ["unsure", "40", "online", "online"],
        ["unworn", "None", "online", "online"],
        ["None", "None", "offline", "offline"],
    ]
    home.home.start_anew(outbox := deque([states[0][1], announcement]))
    assert list(outbox) == [announcement]


def test_a_label_from_before_the_broker_was_lost_is_not_sent_after_it(model_path):
    home = Home(model_path)
    home.latest = {"ana": Label("ana", home.now, "walking", 0.9, 0, "ok", ())}
    home.wait(2)
    home.now += 10
    home.home.start_anew(deque())
    home.wait(2)
    assert [name for _, name in home.states()] == ["walking", None]


def test_a_wearer_is_announced_again_when_home_assistant_starts(broker, model_path):
    with (
        Client(broker, "homeassistant/device/#", "flowpath/current/#") as client,
        Daemon(broker, "--model", model_path, "--home-assistant", "--name", "hub") as daemon,
    ):
        client.send("old", messages(wearer(3)))
        client.send("ana", messages(wearer(3, start=int(time.time()) - 1)))
        wait_for(lambda: client.payloads("flowpath/current/"))
        client.publish("homeassistant/status", "online")
        wait_for(lambda: len(client.payloads("homeassistant/")) == 2)
        assert daemon.metrics()["messages_received_total"] == 60
    assert json.loads(client.payloads("flowpath/current/ana")[0])["activity"] == "walking"
    first, again = client.payloads("homeassistant/device/flowpath_ana_")
    availability = json.loads(first)["components"]["activity"]["availability"]
    assert first == again and availability[0] == {"topic": "flowpath/status/hub"}
