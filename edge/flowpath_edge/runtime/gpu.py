"""The little that we need of CUDA: which GPU there is, its memory, and a stream."""

import weakref
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError


@cache
def _cuda() -> Any:
    """Return the CUDA runtime, once it has found a GPU."""
    try:
        from cuda.bindings import runtime
    except ImportError as error:
        raise FlowPathError(
            "The TensorRT back end needs cuda-bindings. Install the release for your CUDA: "
            'pip install "cuda-bindings==13.*", or "cuda-bindings==12.*" on JetPack 6.'
        ) from error
    try:
        status, count = runtime.cudaGetDeviceCount()
        cause = status.name
    except RuntimeError as error:
        count, cause = 0, str(error)
    if not count:
        raise FlowPathError(
            f"TensorRT needs an NVIDIA GPU, and CUDA found none ({cause}). Check that the driver "
            "is installed and no older than cuda-bindings, or use the CPU, which needs no export."
        )
    return runtime


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(_cuda(), function)(*arguments)
    if status != _cuda().cudaError_t.cudaSuccess:
        raise FlowPathError(
            f"The GPU failed in {function} ({status.name}). See what nvidia-smi says about it and "
            "its memory, or use the CPU."
        )
    return results[0] if results else None


def gpu_name() -> str:
    """Return the name and compute capability of the first visible GPU, which is the one we use."""
    gpu = _call("cudaGetDeviceProperties", 0)
    return f"{gpu.name.decode()} sm{gpu.major}{gpu.minor}"


class Stream:
    """Copies and kernels in order. The stream and its memory are freed with this object."""

    def __init__(self) -> None:
        stream = _call("cudaStreamCreate")
        weakref.finalize(self, _cuda().cudaStreamDestroy, stream)
        self.handle = int(stream)

    def allocate(self, size: int) -> int:
        """Return the address of `size` bytes on the GPU."""
        address = _call("cudaMalloc", size)
        weakref.finalize(self, _cuda().cudaFree, address)
        return int(address)

    def upload(self, array: NDArray[np.float32], address: int) -> None:
        """Queue a copy of a contiguous array, which must live until `wait` returns."""
        kind = _cuda().cudaMemcpyKind.cudaMemcpyHostToDevice
        _call("cudaMemcpyAsync", address, array.ctypes.data, array.nbytes, kind, self.handle)

    def download(self, address: int, array: NDArray[np.float32]) -> None:
        """Queue a copy into a contiguous array, which is filled when `wait` returns."""
        kind = _cuda().cudaMemcpyKind.cudaMemcpyDeviceToHost
        _call("cudaMemcpyAsync", array.ctypes.data, address, array.nbytes, kind, self.handle)

    def wait(self) -> None:
        _call("cudaStreamSynchronize", self.handle)
