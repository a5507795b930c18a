"""The daemon's loop, on one thread. A round reads the socket, decodes, labels and publishes.

Arrival time is the monotonic clock, shifted so that it goes on from the last run's.
"""

import gc
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import msgspec

from flowpath_edge.daemon.changes import Changes
from flowpath_edge.daemon.connection import Connection, Outgoing, new_client_id
from flowpath_edge.daemon.home_assistant import HomeAssistant
from flowpath_edge.daemon.inbox import Inbox
from flowpath_edge.daemon.overload import MOST_LOST, Overload
from flowpath_edge.daemon.report import Reporter, Troubles
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.signals import Signals
from flowpath_edge.daemon.snapshot import home, restore, snapshots
from flowpath_edge.daemon.state import Saved, StateFolder
from flowpath_edge.daemon.systemd import Supervisor
from flowpath_edge.daemon.topics import ACTIVITY, EPISODES, REPORT, STATUS, WATCH
from flowpath_edge.daemon.wire import Incoming
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.episodes import Episode, Episodes
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import SWEEP_EVERY
from flowpath_edge.pipeline.tally import PERIOD

log = logging.getLogger(__name__)

# Above so many messages a second, rounds are up to so many seconds apart, to share their fixed
# cost. A label waits for its round and then through it, so long rounds follow each other sooner.
BUSY_RATE, BUSY_ROUND = 500, 0.028
# Seconds of a round for reading, and for decoding. Reading may also take twice as long as the rest
# of the last round: what the broker drops is neither counted nor shared out fairly.
READ_FOR, DECODE_FOR = 0.03, 0.015
# Labelling pauses while so many labels wait to be sent. The second holds while the broker's
# acknowledgements are stuck behind unread messages.
WAITING_LABELS, MOST_WAITING_LABELS = 2000, 100_000
# Seconds without a round, after which streams are not to blame for their silence.
DEAF_AFTER = 1.0
SAVE_EVERY, HINT_AFTER, STOP_WITHIN = 60.0, 10.0, 10.0
# Seconds for which the broker is asked to queue readings, with a state folder and without.
KEEP_LONG, KEEP_BRIEFLY = 24 * 3600, 60

# Settings that only a restart can change.
FIXED = ("broker", "name", "state_dir", "metrics")
# What is kept for the next run, if it could not be delivered.
KEPT = ACTIVITY, EPISODES


class Counts(msgspec.Struct):
    received: int = 0
    labels: int = 0
    queue_drops: int = 0
    reloads: int = 0
    reload_failures: int = 0


class Daemon:
    """Make it and run it on the main thread. `read_settings` is called again at each SIGHUP."""

    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self._signals, self._supervisor = Signals(reloads=True), Supervisor()
        self._read_settings = read_settings
        self.settings = self._first_settings = settings = read_settings()
        self.tally, self.counts = Troubles(), Counts()
        self.router = Router(settings, self.tally)
        self.inbox = Inbox(
            settings.limits.inbox_megabytes << 20, self._shed, lambda name: self.router.knows(name)
        )
        self.folder = StateFolder(settings.state_dir) if settings.state_dir else None
        client_id = self.folder.client_id if self.folder else None
        self.name = settings.name or client_id or new_client_id()
        self._home = HomeAssistant(STATUS + self.name)
        self.connection = Connection(
            settings.broker,
            self._topics(),
            self._take,
            client_id=client_id,
            keep=KEEP_LONG if self.folder else KEEP_BRIEFLY,
            will=self._status(b"offline"),
            patient=True,
            on_ready=self._greet,
        )
        self._changes, self._reporter = Changes(settings.heartbeat), Reporter(self.tally)
        self._overload = Overload()
        self._episodes = Episodes(lambda name: self.router.frame(name), settings.shortest_episode)
        self._latest: dict[str, Label] = {}
        self._encode = msgspec.json.Encoder().encode
        self._shift = 0.0
        self._listened = self._now()
        if self.folder:
            self._load(self.folder)
        # When the last round began, when all was last read, and when all was last decoded too.
        self._began = self._all_read = self._all_done = self._now()
        self._woke = self._began
        self._dropped = self._complained = -math.inf
        self._rate, self._rated = 0.0, 0
        self._save_at, self._saved_count = 0.0, -1
        self._hint_at: float | None = None
        self._was_ready = False

    @property
    def behind_for(self) -> float:
        """Seconds since a round last left no message waiting."""
        return self._began - self._all_done

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        if self.settings.metrics is not None:
            from flowpath_edge.daemon.metrics import serve_metrics

            serve_metrics(self, self.settings.metrics)
        self._supervisor.tell(f"READY=1\nSTATUS=Connecting to {self.connection.address}")
        gc.freeze()  # A full collection would walk every module's objects, and hold labels up.
        while not self._signals.stop:
            if self._signals.take_reload():
                self._reload()
            self._round()
        self._stop()

    def _now(self) -> float:
        return time.monotonic() + self._shift

    def _topics(self) -> set[str]:
        return {*self.settings.topics(), WATCH, *self._home.topics(self.settings)}

    def _round(self) -> None:
        connection = self.connection
        is_read = self._gather()
        now = self.tally.now = self._now()
        self._watch_rate(now)
        is_blocked = len(connection.outbox) >= (WAITING_LABELS if is_read else MOST_WAITING_LABELS)
        if not is_blocked:
            if connection.ready:
                self._listen(now)
            self._decode(now, DECODE_FOR)
            self._publish(self.router.advance(now if connection.ready else None))
        if not (is_blocked and connection.ready):
            self._supervisor.feed_watchdog(now)
        if report := self._reporter.answer(self.router, self._latest, now, self.behind_for):
            connection.outbox.appendleft(Outgoing(REPORT + self.name, self._encode(report), 0))
        if self.settings.home_assistant and connection.ready:
            connection.outbox.extendleft(self._home.news(self.router, self._latest, now))
        connection.write()
        self._keep_current(now, is_read)
        self._keep_house(now)

    def _gather(self) -> bool:
        """Wait for messages, read them into the inbox, and return whether none is left unread."""
        connection, wake = self.connection, self._signals.descriptor
        start, due = self._now(), 0.0
        if not (self.inbox.count or self.router.busy):
            connection.wait(SWEEP_EVERY, wake)
            if self._rate > BUSY_RATE:
                due = self._woke + BUSY_ROUND - 2 * (start - self._woke)
        elif len(connection.outbox) >= WAITING_LABELS:
            connection.wait(SWEEP_EVERY, wake)
        while (left := due - self._now()) > 0:
            if connection.can_nap:
                time.sleep(left)
            else:
                connection.turn(left)
        self._woke = self._now()
        is_read = connection.read(min(max(READ_FOR, 2 * (start - self._began)), DEAF_AFTER / 2))
        while is_read and connection.ready and connection.outbox and self._now() < start + READ_FOR:
            connection.wait(READ_FOR)
            is_read = connection.read(READ_FOR)
        return is_read

    def _watch_rate(self, now: float) -> None:
        """Keep the messages a second, over about the last second."""
        self._rate = (
            self._rate * max(1 - (now - self._began), 0) + self.counts.received - self._rated
        )
        self._began, self._rated = now, self.counts.received

    def _take(self, client: Any, _: Any, message: Incoming) -> None:
        topic, payload = message.topic, bytes(message.payload)
        intake = self.router.intake
        if (route := intake.routes.get(topic)) and not message.retain:
            self.counts.received += 1
            self.inbox.add(*route, payload)
        elif topic == WATCH:
            self._reporter.ask(payload)
        elif topic in self._home.topics(self.settings):
            self._home.hear(payload)
        else:
            before = self.tally.received
            found = intake.take(topic, payload, message.retain)
            self.counts.received += len(found) + self.tally.received - before
            for one in found:
                self.inbox.add(*one)

    def _listen(self, now: float) -> None:
        if now - self._listened > DEAF_AFTER:
            self.router.resume(now, now - self._listened)
            self._overload.forget()
        self._listened = now

    def _decode(self, now: float, seconds: float) -> None:
        router, watched, end = self.router, self._reporter.watched, time.monotonic() + seconds
        router.set_host(time.time() - self._now())
        for stream, messages in () if router.is_full else self.inbox.turns():
            receive = router.pipeline(stream).receive
            for sensor, payload in messages:
                try:
                    receive(stream, sensor, payload, now)
                except Exception as error:  # A fault that one stream meets must not stop the rest.
                    self.tally.drop(stream, "internal_error", f"please report this: {error!r}")
                if stream in watched:
                    self._reporter.measure(router, stream, sensor, payload)
            if time.monotonic() > end:
                break

    def _publish(self, labels: list[Label]) -> None:
        outbox, qos = self.connection.outbox, self.settings.label_qos
        self._latest.update((label.stream, label) for label in labels)
        for label in labels if self.settings.emit == "steps" else self._changes.among(labels):
            outbox.append(Outgoing(ACTIVITY + label.stream, self._encode(label), qos))
            self.counts.labels += 1
        self._publish_episodes(self._episodes.follow(labels))

    def _publish_episodes(self, episodes: list[Episode]) -> None:
        self.connection.outbox.extend(
            Outgoing(EPISODES + one.stream, self._encode(one)) for one in episodes
        )

    def _end_lost_episodes(self) -> None:
        """Finish the episodes of streams that did not come along at a start or a reload."""
        lost = [name for name in self._episodes.open if not self.router.knows(name)]
        self._publish_episodes(self._episodes.finish(lost))

    def _keep_current(self, now: float, is_read: bool) -> None:
        """Drop what waits for streams that keep losing time, here or in the broker."""
        if is_read:
            self._all_read = now
        if is_read and not self.inbox.count:
            self._all_done = now
            self._overload.caught_up(now)
            return
        losers = self._overload.losers((stream.clock for stream in self.router.streams()), now)
        unread_for = now - self._all_read
        # Under a heavy load, streams are reached too seldom to prove it again in time.
        goes_on = unread_for > MOST_LOST and now - self._dropped < 2 * MOST_LOST
        if goes_on or (losers and unread_for > MOST_LOST / 2):
            self.router.skip_gaps([stream.clock.stream for stream in self.router.streams()])
            self.counts.queue_drops += 1
            if now - self._complained > PERIOD:
                self._complained = now
                log.warning(
                    "Readings come faster than they can be read. To be current again, what waits "
                    "here and in the broker's queue is dropped. Share the streams among daemons."
                )
            self.inbox.shrink(0)
            self.connection.drop_queue()
            self._all_read = self._dropped = now
        elif losers:
            self.router.skip_gaps([stream for stream in losers if self.inbox.shed(stream)])

    def _shed(self, stream: str) -> None:
        self.router.intake.drop(stream, "shed", "messages come faster than they can be labelled")

    def _keep_house(self, now: float) -> None:
        connection, received = self.connection, self.counts.received
        if connection.ready != self._was_ready:
            self._was_ready = connection.ready
            doing = "Serving on" if connection.ready else "Connecting to"
            self._supervisor.tell(f"STATUS={doing} {connection.address}")
        if self._hint_at and now > self._hint_at and not received:
            self._hint_at = None
            log.warning(
                "No reading has come yet. Check that sensors publish on %s, and that the "
                "broker's access rules let this user read it.",
                " or ".join(self.settings.patterns()),
            )
        pipelines = self.router.pipelines.values()
        if len(self._latest) > 100 + 2 * sum(len(one.streams) for one in pipelines):
            for labels in self._latest, self._changes.passed:
                for name in [x for x in labels if not self.router.knows(x)]:
                    del labels[name]
        if connection.connections and now >= self._save_at and received != self._saved_count:
            self._save_at, self._saved_count = now + SAVE_EVERY, received
            self._save(whole=False)

    def _status(self, word: bytes) -> Outgoing:
        return Outgoing(STATUS + self.name, word, retain=True)

    def _greet(self) -> None:
        log.info("Serving on %s as %s.", self.connection.address, self.name)
        self.connection.outbox.appendleft(self._status(b"online"))
        self._changes.passed.clear()
        self._home.start_anew(self.connection.outbox)
        self._hint_at = self._now() + HINT_AFTER

    def _load(self, folder: StateFolder) -> None:
        saved = folder.load()
        if saved is None:
            return
        self._shift = saved.arrival + max(time.time() - saved.utc, 0) - time.monotonic()
        self._listened = min(saved.arrival, self._now() - DEAF_AFTER)
        self.connection.former_topics = set(saved.topics) - self.connection.topics
        self.connection.outbox.extend(saved.undelivered)
        fitting = [one for one in saved.snapshots if one.digest in self.router.pipelines]
        if len(fitting) < len(saved.snapshots):
            folder.set_aside("is from another model")
        if count := sum(restore(self.router, snapshot) for snapshot in fitting):
            log.info("Streams that go on from saved state: %d.", count)
        self._episodes.open = saved.episodes
        self._end_lost_episodes()

    def _save(self, *, whole: bool) -> bool:
        if self.folder is None:
            return False
        connection = self.connection
        labels = [one for one in connection.outbox if whole and one.topic.startswith(KEPT)]
        topics = sorted(connection.topics | connection.former_topics)
        taken = snapshots(self.router, whole=whole)
        episodes = self._episodes.open if whole else {}
        return self.folder.save(Saved(self._now(), time.time(), topics, taken, labels, episodes))

    def _reload(self) -> None:
        self._supervisor.tell("RELOADING=1")
        try:
            settings = self._read_settings()
            router = Router(settings, self.tally)
        except (FlowPathError, OSError) as error:
            self.counts.reload_failures += 1
            log.error("Not reloaded, so the old config and models keep serving. %s", error)
        else:
            self._switch(settings, router)
        self._supervisor.tell("READY=1")

    def _switch(self, settings: Settings, router: Router) -> None:
        self._publish(self.router.catch_up())
        for snapshot in snapshots(self.router, whole=False):
            names = [stream.clock.stream for stream in snapshot.streams]
            if leaving := [name for name in names if not home(router, snapshot, name)]:
                self._publish(self.router.pipelines[snapshot.digest].flush(*leaving))
        for snapshot in snapshots(self.router, whole=True):
            restore(router, snapshot)
        router.set_host(time.time() - self._now())
        self.settings, self.router = settings, router
        self.inbox.limit = settings.limits.inbox_megabytes << 20
        self._changes.heartbeat = settings.heartbeat
        self._episodes.shortest = settings.shortest_episode
        self._end_lost_episodes()
        self._home.start_anew(self.connection.outbox)
        self._overload.forget()
        self.connection.subscribe(self._topics())
        self.counts.reloads += 1
        log.info("Reloaded the config and the models.")
        first = self._first_settings
        if fixed := [name for name in FIXED if getattr(settings, name) != getattr(first, name)]:
            log.warning("These settings change only at a restart: %s.", ", ".join(fixed))

    def _stop(self) -> None:
        """Label all that was acknowledged, and leave the rest with the broker for the next run."""
        self._supervisor.tell("STOPPING=1")
        connection = self.connection
        connection.stop_taking()
        while self.inbox.count or self.router.busy:
            self._decode(self._now(), DECODE_FOR)
            self._publish(self.router.advance())
            self._supervisor.feed_watchdog(self._now())
        if not self.folder:
            self._publish(self.router.flush())
            self._publish_episodes(self._episodes.finish())
        connection.outbox.append(self._status(b"offline"))
        end = self._now() + STOP_WITHIN
        while connection.ready and connection.undelivered and self._now() < end:
            connection.turn(SWEEP_EVERY)
            self._supervisor.feed_watchdog(self._now())
        connection.close(forget=not self.folder)
        lost = sum(one.topic.startswith(KEPT) for one in connection.outbox)
        if not self._save(whole=True) and lost:
            log.warning("%d labels and episodes could not be delivered.", lost)
        causes = "".join(f", {count} {cause}" for cause, count in self.tally.dropped.items())
        log.info(
            "Stopped. Messages: %d received, %d used%s.",
            *(self.counts.received, self.tally.used, causes),
        )
