"""A round's steps through the back end: streams side by side, or one stream's many at once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from flowpath_edge.runtime.backend import Backend, Flags, Floats, Graph, Slots
from flowpath_edge.runtime.manifest import Manifest

# A daemon whose streams never have this many steps due never loads the unroll.
LONG_RUN = 16
# What the unroll costs for a call, and more than a batch for each step, in calls of the step.
UNROLL_CALL, UNROLL_STEP = 3.0, 0.02
# Its memory grows with the steps of a call, and beyond this its speed does not.
LONGEST_CALL = 512


class Runner:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.backend, self._width = backend, manifest.state_size
        self._states = backend.states()
        self._states.grow(1)

    @property
    def capacity(self) -> int:
        """Every slot below this has a state."""
        return self._states.capacity

    def make_room(self, slot: int) -> None:
        if slot >= self.capacity:
            self._states.grow(slot + 1 + slot // 2)

    def read(self, slots: Sequence[int]) -> Floats:
        return self._states.read(np.array(slots, np.intp))

    def write(self, slots: Sequence[int], states: Floats) -> None:
        self._states.write(np.array(slots, np.intp), states)

    def run(self, slots: Slots, fresh: Flags, values: Floats, observed: Floats) -> Floats:
        """Return the logits of each row, which is one step. A `fresh` one starts from zero.

        Rows are sorted by slot, then time. `values` and `observed` are (rows, ticks, channels).
        """
        if len(slots) == 1 or not (repeats := slots[1:] == slots[:-1]).any():
            return self._states.step(slots, fresh, values, observed)
        edges = np.flatnonzero(np.concatenate([[True], ~repeats, [True]]))
        lengths = np.diff(edges)
        turns = np.arange(len(slots)) - edges[:-1].repeat(lengths)
        parts: list[tuple[Slots, Floats]] = []
        long = _longest(lengths) if lengths.max() >= LONG_RUN else []
        if long and (unroll := self.backend.unroll):
            for stream in long:
                run = slice(edges[stream], edges[stream + 1])
                inputs = slots[run][:1], fresh[run], values[run], observed[run]
                parts.append((np.arange(run.start, run.stop), self._unrolled(unroll, *inputs)))
                turns[run] = -1
        order = turns.argsort(kind="stable")
        for start, end in pairwise(np.bincount(turns + 1).cumsum().tolist()):
            rows = order[start:end]
            inputs = slots[rows], fresh[rows], values[rows], observed[rows]
            parts.append((rows, self._states.step(*inputs)))
        rows, logits = map(np.concatenate, zip(*parts, strict=True))
        return logits[rows.argsort()]

    def _unrolled(
        self, unroll: Graph, slot: Slots, fresh: Flags, values: Floats, observed: Floats
    ) -> Floats:
        starts = {*range(0, len(fresh), LONGEST_CALL), *np.flatnonzero(fresh).tolist()}
        state, logits = self._states.read(slot), []
        for start, end in pairwise([*sorted(starts), len(fresh)]):
            if fresh[start]:
                state = np.zeros((1, self._width), np.float32)
            state, some = unroll(state, values[start:end, None], observed[start:end, None])
            logits.append(some[:, 0])
        self._states.write(slot, state)
        return np.concatenate(logits)


def _longest(lengths: Slots) -> list[int]:
    """Return the streams that are cheaper to unroll: the rest take a call a step between them."""
    order = (-lengths).argsort(kind="stable")
    unrolling = np.append(0, (UNROLL_CALL + UNROLL_STEP * lengths[order]).cumsum())
    return order[: (unrolling + np.append(lengths[order], 0)).argmin()].tolist()
