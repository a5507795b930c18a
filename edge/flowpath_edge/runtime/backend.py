"""What runs a model's step. No back end serves before it has reproduced the model's check."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.folder import Model

Floats = NDArray[np.float32]
Slots = NDArray[np.intp]
Flags = NDArray[np.bool_]
BackendName = Literal["auto", "cpu", "tensorrt"]
# From the state, `values` and `observed`, to the next state and the logits.
Graph = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]

INPUTS = ("state", "values", "observed")
OUTPUTS = ("next_state", "logits")

# Far above the rounding of float32 on any device, and far below what another model gives.
# For a value above 1, it is a share of that value.
TOLERANCE = 1e-3


class States(Protocol):
    """A row of model state for each slot below `capacity`, kept where the back end computes."""

    @property
    def capacity(self) -> int: ...

    def grow(self, capacity: int) -> None:
        """Add slots, whose states are zero."""

    def read(self, slots: Slots) -> Floats: ...

    def write(self, slots: Slots, states: Floats) -> None: ...

    def step(self, slots: Slots, fresh: Flags, values: Floats, observed: Floats) -> Floats:
        """Take one step in each slot, and return the logits. A `fresh` one starts from zero.

        No slot comes twice. `values` and `observed` are (slots, ticks, channels).
        """


class Backend(Protocol):
    def states(self) -> States:
        """Return a new table of states, with no slots yet."""

    @property
    def unroll(self) -> Graph | None:
        """What takes many steps in one call, as (steps, batch, ticks, channels), if anything."""


def open_backend(model: Model, name: BackendName = "cpu") -> Backend:
    if name == "tensorrt":
        from flowpath_edge.runtime.engines import open_tensorrt

        return open_tensorrt(model)
    from flowpath_edge.runtime.auto import AutoBackend, gpu_in_reach
    from flowpath_edge.runtime.cpu import CPUBackend

    cpu = CPUBackend(model)
    return AutoBackend(model, cpu) if name == "auto" and gpu_in_reach() else cpu


def verify(backend: Backend, model: Model, batch: int = 3) -> float:
    """Return the largest difference from torch on the model's check, or raise if it is large."""
    check, slots, states = model.check, np.arange(batch), backend.states()
    rows = slots % len(check.state)
    states.grow(batch)
    logits = [
        states.step(slots, np.zeros(batch, bool), values[rows], observed[rows])
        for values, observed in zip(check.values, check.observed, strict=True)
    ]
    return difference(model, states.read(slots), np.array(logits))


def difference(model: Model, state: Floats, logits: Floats) -> float:
    """Judge the results of the check, whose rows may repeat in turn, as `verify` does."""
    check = model.check
    rows = np.arange(len(state)) % len(check.state)
    pairs = (state, check.state[rows]), (logits, check.logits[:, rows])
    errors = [
        np.max(abs(ours - theirs) / np.maximum(abs(theirs), 1))
        if ours.shape == theirs.shape
        else np.inf
        for ours, theirs in pairs
    ]
    error = float(np.max(errors))
    if not error <= TOLERANCE:
        raise FlowPathError(
            f"The model {model.path} fails its check: its step is off by {error:.2g} from what "
            "training gave. Copy the whole folder again, or try another back end."
        )
    return error
