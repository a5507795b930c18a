"""Each stream's model state, and a round's steps through the back end in batches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.runtime.backend import Backend, Floats
from flowpath_edge.runtime.manifest import Manifest

# A larger batch no longer fits a CPU's cache.
LARGEST_BATCH = 256


class Runner:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.backend = backend
        self._states = np.zeros((1, manifest.state_size), np.float32)

    @property
    def capacity(self) -> int:
        """Every slot below this has a state."""
        return len(self._states)

    def make_room(self, slot: int) -> None:
        if slot >= self.capacity:
            self._states = np.pad(self._states, ((0, slot + 1 - self.capacity + slot // 2), (0, 0)))

    def read(self, slots: Sequence[int]) -> Floats:
        return self._states[list(slots)]

    def write(self, slots: Sequence[int], states: Floats) -> None:
        self._states[list(slots)] = states

    def run(
        self, slots: NDArray[np.intp], fresh: NDArray[np.bool_], values: Floats, observed: Floats
    ) -> Floats:
        """Return the logits of each row, which is one step. A `fresh` one starts from zero.

        Rows are sorted by slot, then time. `values` and `observed` are (rows, ticks, channels).
        """
        turns = np.arange(len(slots)) - slots.searchsorted(slots)
        order = turns.argsort(kind="stable")
        logits, start = [], 0
        for turn_end in np.bincount(turns).cumsum().tolist():
            while start < turn_end:
                rows = order[start : min(turn_end, start + LARGEST_BATCH)]
                state = self._states.take(slots[rows], 0)
                state[fresh[rows]] = 0
                state, some = self.backend.step(state, values[rows], observed[rows])
                self._states[slots[rows]] = state
                logits.append(some)
                start += len(rows)
        return np.concatenate(logits)[order.argsort()]
