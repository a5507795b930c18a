"""What runs a model's step. No back end serves before it has reproduced the model's check."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.folder import Model

Floats = NDArray[np.float32]
BackendName = Literal["cpu", "tensorrt"]

INPUTS = ("state", "values", "observed")
OUTPUTS = ("next_state", "logits")

# Far above the rounding of float32 on any device, and far below what another model gives.
TOLERANCE = 1e-3


class Backend(Protocol):
    def step(self, state: Floats, values: Floats, observed: Floats) -> tuple[Floats, Floats]:
        """Return the next state and the logits, for a batch of any size.

        `state` is (batch, state size). `values` and `observed` are (batch, ticks, channels).
        """
        ...


def open_backend(model: Model, name: BackendName = "cpu") -> Backend:
    backend: Backend
    if name == "tensorrt":
        from flowpath_edge.runtime.tensorrt import TensorRTBackend

        backend = TensorRTBackend(model)
    else:
        from flowpath_edge.runtime.cpu import CPUBackend

        backend = CPUBackend(model)
    verify(backend, model)
    return backend


def verify(backend: Backend, model: Model) -> float:
    """Return the largest difference from torch on the model's check, or raise if it is large."""
    state = np.zeros_like(model.check.state)
    errors = []
    for values, observed, expected in zip(*model.check[:3], strict=True):
        state, logits = backend.step(state, values, observed)
        errors.append(np.abs(logits - expected).max())
    error = float(np.max([*errors, np.abs(state - model.check.state).max()]))
    if not error <= TOLERANCE:
        raise FlowPathError(
            f"The model {model.path} fails its check: its step is off by {error:.2g} from what "
            "training gave. Copy the whole folder again, or try another back end."
        )
    return error
