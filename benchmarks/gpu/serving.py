"""The starter model's step on TensorRT and on one core of the CPU. It needs no torch."""

import sys
import time

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.engines import open_tensorrt
from flowpath_edge.runtime.folder import load_model
from flowpath_edge.runtime.trial import BATCHES, batch_seconds


def main() -> None:
    model = load_model()
    print(f"GPU | {gpu.gpu_name()}")
    for start in "first start, with the build", "start from the cache":
        began = time.monotonic()
        backend = open_tensorrt(model)
        print(f"{start} | {time.monotonic() - began:.1f} s")
    print(f"difference from torch | {backend.error:.1e}")
    times = batch_seconds(backend, model), batch_seconds(open_backend(model, "cpu"), model)
    for batch, ours, cpu in zip(BATCHES, *times, strict=True):
        print(f"a batch of {batch} | TensorRT {ours * 1e6:,.0f} µs, CPU {cpu * 1e6:,.0f} µs")


if __name__ == "__main__":
    try:
        main()
    except FlowPathError as error:
        sys.exit(str(error))
