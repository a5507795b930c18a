"""A pipeline's streams, lifted out to be saved or to go on in another pipeline."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.daemon.router import Router, go_cold
from flowpath_edge.pipeline.pending import Table
from flowpath_edge.pipeline.pipeline import Pipeline, Stream


class Snapshot(msgspec.Struct):
    """`states` has a row for each of `streams`. Without it, they go on from a cold model.

    `inputs` is equal for models that can take over each other's clocks and waiting readings.
    """

    digest: str
    inputs: str
    streams: list[Stream]
    pending: list[np.ndarray] = []
    states: NDArray[np.float32] | None = None


def inputs(pipeline: Pipeline) -> str:
    manifest = pipeline.manifest
    return repr(([(one.name, one.channels) for one in manifest.sensors], manifest.step_us))


def snapshots(router: Router, *, whole: bool) -> list[Snapshot]:
    """Return each pipeline's streams, which are shared and not copied.

    Unless `whole`, only their clocks are taken. That is all that is still true a moment later.
    """
    taken = []
    for digest, pipeline in router.pipelines.items():
        snapshot = Snapshot(digest, inputs(pipeline), list(pipeline.streams.values()))
        if whole:
            snapshot.pending = list(pipeline.pending.table)
            snapshot.states = pipeline.stepper.read([x.clock.slot for x in snapshot.streams])
        taken.append(snapshot)
    return taken


def home(router: Router, snapshot: Snapshot, stream: str) -> Pipeline | None:
    """Return the pipeline in which a stream of this snapshot can go on, if there is one."""
    pipeline = router.pipeline(stream)
    return (
        pipeline if router.settings.serves(stream) and inputs(pipeline) == snapshot.inputs else None
    )


def restore(router: Router, snapshot: Snapshot) -> int:
    """Move the streams into a router that has had no message, and return how many found a home."""
    moves: dict[Pipeline, dict[int, int]] = {}
    for row, stream in enumerate(snapshot.streams):
        clock, track = stream.clock, stream.track
        pipeline = home(router, snapshot, clock.stream)
        if pipeline is None:
            continue
        slot = moves.setdefault(pipeline, {})[clock.slot] = len(pipeline.streams)
        clock.slot = track.slot = slot
        pipeline.adopt(stream)
        if snapshot.states is not None and pipeline is router.pipelines.get(snapshot.digest):
            pipeline.stepper.write([slot], snapshot.states[row : row + 1])
        else:
            go_cold(pipeline, stream)
    for pipeline, slots in moves.items() if snapshot.pending else ():
        table = Table(*snapshot.pending)
        table = table.where(np.isin(table.slot, list(slots)))
        table.slot[:] = [slots[slot] for slot in table.slot.tolist()]
        columns: Iterable[Any] = zip(pipeline.pending.table, table, strict=True)
        pipeline.pending.table = Table(*(np.append(old, new, 0) for old, new in columns))
    return sum(map(len, moves.values()))
