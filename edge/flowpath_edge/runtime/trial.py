"""Times TensorRT and the CPU on one model. The "auto" back end runs this as a process."""

import statistics
import sys
import timeit
from functools import partial

import msgspec
import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime.auto import Timings
from flowpath_edge.runtime.backend import Backend, open_backend
from flowpath_edge.runtime.folder import Model, load_model

BATCHES = [1, 4, 16, 64, 256, 1024]
REPEATS = 40


def batch_seconds(backend: Backend, model: Model) -> list[float]:
    """Return the median time of each of `BATCHES`, from readings to logits on the host."""
    states, seconds = backend.states(), []
    states.grow(2 * max(BATCHES))
    for batch in BATCHES:
        slots = np.arange(batch) * 2
        inputs = (x[0, slots % len(model.check.state)] for x in model.check[:2])
        step = partial(states.step, slots, np.zeros(batch, bool), *inputs)
        seconds.append(statistics.median(timeit.repeat(step, number=1, repeat=REPEATS)))
    return seconds


def main(path: str, digest: str) -> None:
    try:
        model = load_model(path)
        if model.digest != digest:
            raise FlowPathError(f"{path} is no longer the model that is being served.")
        gpu, cpu = open_backend(model, "tensorrt"), open_backend(model, "cpu")
        timings = Timings(BATCHES, batch_seconds(cpu, model), batch_seconds(gpu, model))
    except FlowPathError as error:
        sys.exit(str(error))
    print(msgspec.json.encode(timings).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
