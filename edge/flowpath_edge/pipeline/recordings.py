"""Recordings through the pipeline, as streams on which nothing comes late."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, zip_longest

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.layout import MOST_SENSORS
from flowpath_edge.pipeline.pipeline import Pipeline
from flowpath_edge.readings.payloads import Message
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.runtime.manifest import ANY_SENSOR, Manifest

# Long enough that the cost of a round vanishes, and short enough that labels flow.
PIECE = 50 * SECOND


def for_model(recording: Recording, manifest: Manifest, chosen: Collection[str] = ()) -> Recording:
    """Return the recording with the model's sensors and channels alone. It may have no sensor.

    A model that takes any sensor gets those `chosen` before, and then those that start first, up
    to the limit.
    """
    sensors = {}
    for sensor in manifest.sensors:
        usable = {
            name: readings
            for name, readings in recording.sensors.items()
            if len(readings) and set(readings.channels) & set(sensor.channels)
        }
        if sensor.name == ANY_SENSOR:
            new = sorted((int(usable[n].time[0]), n) for n in usable.keys() - set(chosen))
            names = [*chosen, *(name for _, name in new)][:MOST_SENSORS]
            sensors = {n: usable[n].arranged(sensor.channels) for n in names if n in usable}
        elif sensor.name in usable:
            sensors[sensor.name] = usable[sensor.name].arranged(sensor.channels)
        elif "" in usable and len(manifest.sensors) == 1:
            sensors[sensor.name] = usable[""].arranged(sensor.channels)
    return replace(recording, sensors=sensors)


def misfit(recording: Recording, manifest: Manifest) -> FlowPathError:
    def columns(sensors: Mapping[str, tuple[str, ...]]) -> str:
        return "; ".join(f"{name or 'no sensor'}: {', '.join(x)}" for name, x in sensors.items())

    has = columns({name: readings.channels for name, readings in recording.sensors.items()})
    needs = columns({sensor.name: sensor.channels for sensor in manifest.sensors})
    return FlowPathError(
        f"{recording.name} has none of this model's channels. It has ({has}), and the model has "
        f"({needs}). Rename the columns to <sensor>.<channel>, or use a model trained on them."
    )


def pieces(recording: Recording, length: int) -> Iterator[dict[str, Readings]]:
    """Yield each sensor's readings in windows that start at whole multiples of `length`."""
    left = {name: readings for name, readings in recording.sensors.items() if len(readings)}
    while left:
        end = (min(int(readings.time[0]) for readings in left.values()) // length + 1) * length
        cuts = {name: int(readings.time.searchsorted(end)) for name, readings in left.items()}
        yield {name: left[name][:cut] for name, cut in cuts.items() if cut}
        left = {name: left[name][cut:] for name, cut in cuts.items() if cut < len(left[name])}


def _windows(parts: Iterable[Recording]) -> Iterator[list[dict[str, Readings]]]:
    """Yield the pieces of each window together, since a part may end anywhere in it."""
    every = (piece for part in parts for piece in pieces(part, PIECE))
    for _, window in groupby(every, lambda piece: next(iter(piece.values())).time[0] // PIECE):
        yield list(window)


def label_recordings(
    pipeline: Pipeline, streams: Mapping[str, Iterable[Recording]]
) -> Iterator[Label]:
    """Label streams side by side. Each is a recording's consecutive parts, from `for_model`."""
    for turn in zip_longest(*map(_windows, streams.values()), fillvalue=()):
        for stream, window in zip(streams, turn, strict=True):
            for sensor, readings in (one for piece in window for one in piece.items()):
                message = Message.of_readings(readings.arranged(pipeline.layout.names))
                pipeline.feed(stream, sensor, message, 0.0)
            if pipeline.pending.size > pipeline.most_pending // 4:
                yield from pipeline.flush()
        yield from pipeline.flush()
