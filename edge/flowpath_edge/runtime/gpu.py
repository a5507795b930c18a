"""The little that we need of CUDA: which GPU there is, its memory, and a stream."""

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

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
        # Left unread, the error would be blamed on the next kernel.
        _cuda().cudaGetLastError()
        raise FlowPathError(
            f"The GPU failed in {function} ({status.name}). See what nvidia-smi says about it and "
            "its memory, or use the CPU."
        )
    return results[0] if results else None


def gpu_name() -> str:
    """Return the name and compute capability of the first visible GPU, which is the one we use."""
    gpu = _call("cudaGetDeviceProperties", 0)
    return f"{gpu.name.decode()} sm{gpu.major}{gpu.minor}"


class Memory:
    """Bytes on the GPU, which are freed with this object."""

    def __init__(self, size: int) -> None:
        self.address, self.size = int(_call("cudaMalloc", size)), size
        weakref.finalize(self, _cuda().cudaFree, self.address)


class Stream:
    """Copies and kernels in order. The stream and its graphs are freed with this object."""

    def __init__(self) -> None:
        stream = _call("cudaStreamCreate")
        weakref.finalize(self, _cuda().cudaStreamDestroy, stream)
        self.handle = int(stream)
        self._in_flight: list[NDArray] = []

    def zeros(self, size: int) -> Memory:
        memory = Memory(size)
        _call("cudaMemsetAsync", memory.address, 0, size, self.handle)
        return memory

    def upload(self, array: NDArray, address: int) -> None:
        """Queue a copy of a contiguous array, which must not change until `wait` returns."""
        self._in_flight.append(array)
        self.copy(array.ctypes.data, address, array.nbytes, "HostToDevice")

    def download(self, address: int, array: NDArray) -> None:
        """Queue a copy into a contiguous array, which is filled when `wait` returns."""
        self._in_flight.append(array)
        self.copy(address, array.ctypes.data, array.nbytes, "DeviceToHost")

    def copy(self, source: int, target: int, size: int, way: str = "DeviceToDevice") -> None:
        kind = getattr(_cuda().cudaMemcpyKind, f"cudaMemcpy{way}")
        _call("cudaMemcpyAsync", target, source, size, kind, self.handle)

    def captured(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Return a function that queues all that `enqueue` does, as one CUDA graph."""
        mode = _cuda().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _call("cudaStreamBeginCapture", self.handle, mode)
        try:
            enqueue()
        finally:
            graph = _call("cudaStreamEndCapture", self.handle)
            weakref.finalize(self, _cuda().cudaGraphDestroy, graph)
        ready = _call("cudaGraphInstantiate", graph, 0)
        weakref.finalize(self, _cuda().cudaGraphExecDestroy, ready)
        return lambda: _call("cudaGraphLaunch", ready, self.handle)

    def wait(self) -> None:
        _call("cudaStreamSynchronize", self.handle)
        self._in_flight.clear()
