"""Prometheus metrics. They are read from the daemon at each scrape, and cost nothing between."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from flowpath_edge.errors import FlowPathError

if TYPE_CHECKING:
    from flowpath_edge.daemon.service import Daemon


class Metrics(Collector):
    """No metric is by stream, so a sender cannot make their number grow."""

    def __init__(self, daemon: "Daemon") -> None:
        self.daemon = daemon

    def collect(self) -> Iterator[Metric]:
        daemon = self.daemon
        tally, connection, counts = daemon.tally, daemon.connection, daemon.counts
        dropped, pipelines = dict(tally.dropped), list(daemon.router.pipelines.values())
        streams = [stream for one in pipelines for stream in list(one.streams.values())]
        for name, meaning, value in (
            ("messages_received", "Messages read from the broker", counts.received),
            (
                "messages_used",
                "Messages taken into a stream",
                tally.received - sum(dropped.values()),
            ),
            ("labels", "Label messages handed over for sending", counts.labels),
            ("labels_refused", "Messages of ours that the broker refused", connection.refused),
            ("connections", "Connections made to the broker", connection.connections),
            ("queue_drops", "Times that the broker's queue was dropped", counts.queue_drops),
            ("reloads", "Reloads that succeeded", counts.reloads),
            ("reload_failures", "Reloads that failed", counts.reload_failures),
            ("save_failures", "Saves that failed", daemon.folder.failures if daemon.folder else 0),
        ):
            yield CounterMetricFamily(f"flowpath_{name}", meaning, value)
        for name, meaning, causes in (
            ("messages_dropped", "Messages dropped", dropped),
            ("readings_dropped", "Readings of used messages in no label", dict(tally.discarded)),
        ):
            family = CounterMetricFamily(f"flowpath_{name}", meaning, labels=["cause"])
            for cause, count in causes.items():
                family.add_metric([cause], count)
            yield family
        for name, meaning, level in (
            ("connected", "Whether it is connected and subscribed", connection.ready),
            ("streams", "Streams that are remembered", len(streams)),
            ("streams_live", "Streams that are heard", sum(not x.clock.offline for x in streams)),
            ("messages_waiting", "Messages read and not yet decoded", daemon.inbox.count),
            ("readings_waiting", "Readings in open steps", sum(x.pending.size for x in pipelines)),
            ("labels_waiting", "Messages of ours not yet delivered", connection.undelivered),
            ("behind_seconds", "How long messages have been waiting", daemon.behind_for),
        ):
            yield GaugeMetricFamily(f"flowpath_{name}", meaning, level)


def serve_metrics(daemon: "Daemon", address: str | int) -> None:
    """Serve on "port", which is on loopback, or on "host:port", from a thread of its own."""
    text = str(address)
    registry = CollectorRegistry()
    registry.register(Metrics(daemon))
    ProcessCollector(registry=registry)
    try:
        parts = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
        if not parts.port:
            raise ValueError("it names no port")
        start_http_server(parts.port, parts.hostname or "127.0.0.1", registry)
    except (ValueError, OSError) as error:
        raise FlowPathError(
            f"Metrics cannot be served on {text!r}: {error}. Give a free port, or host:port."
        ) from error
