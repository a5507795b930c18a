"""Stand-ins for the calls that we make of CUDA and TensorRT, on the host's memory."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np

from flowpath_edge.runtime.backend import INPUTS
from flowpath_edge.runtime.cpu import CPUBackend

FAILURE = SimpleNamespace(name="cudaErrorLaunchFailure")


class Cuda:
    """Work is queued until the stream is waited for, and must stay within allocated memory."""

    cudaError_t = SimpleNamespace(cudaSuccess=0)
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice="up", cudaMemcpyDeviceToHost="down", cudaMemcpyDeviceToDevice="on"
    )

    def __init__(self):
        self.memory, self.name, self.queue = {}, b"NVIDIA Orin", []
        self.moved, self.launches = {"up": 0, "down": 0, "on": 0}, 0
        self.broken, self.can_capture = False, True
        self.cudaStreamCreate = lambda: (0, 1)
        self.cudaGraphInstantiate = lambda graph, flags: (0, graph)
        self.cudaStreamDestroy = self.cudaGraphDestroy = self.cudaGraphExecDestroy = id
        self.cudaGetLastError = tuple

    def cudaGetDeviceProperties(self, device):
        return 0, SimpleNamespace(name=self.name, major=8, minor=7)

    def cudaMalloc(self, size):
        block = np.full(size + 256, 255, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        self.memory[block.ctypes.data] = block
        return 0, block.ctypes.data

    def cudaFree(self, address):
        del self.memory[address]

    def at(self, address, size):
        start = max(start for start in self.memory if start <= address)
        assert address - start + size <= len(self.memory[start])
        return self.memory[start][address - start :][:size]

    def cudaMemsetAsync(self, address, value, size, stream):
        self.queue.append(partial(self.at(address, size).fill, value))
        return (0,)

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        def copy():
            for address in {"up": [target], "down": [source], "on": [target, source]}[kind]:
                self.at(address, size)
            ctypes.memmove(target, source, size)

        self.moved[kind] += size
        self.queue.append(copy)
        return (0,)

    def cudaStreamBeginCapture(self, stream, mode):
        self.before, self.queue = self.queue, []
        return (0,)

    def cudaStreamEndCapture(self, stream):
        graph, self.queue = self.queue, self.before
        return (0, graph) if self.can_capture else (FAILURE, None)

    def cudaGraphLaunch(self, graph, stream):
        self.queue += graph
        self.launches += 1
        return (0,)

    def cudaStreamSynchronize(self, stream):
        queue, self.queue = self.queue, []
        if self.broken:
            return (FAILURE,)
        for work in queue:
            work()
        return (0,)


class Context:
    def __init__(self, engine, cuda):
        self.engine, self.cuda, self.addresses, self.shapes = engine, cuda, {}, {}

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return address % 256 == 0 and name in self.engine.names

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        return name in self.engine.names and 1 <= shape[0] <= (2**18 if name == "table" else 512)

    def get_tensor_shape(self, name):
        return (self.shapes | self.engine.output_shapes(self.shapes))[name]

    def execute_async_v3(self, stream):
        places = [
            (name, self.addresses[name], self.get_tensor_shape(name)) for name in self.engine.names
        ]
        self.cuda.queue.append(lambda: self.engine.run(*(self.tensor(*one) for one in places)))
        return True

    def tensor(self, name, address, shape):
        kind = np.int32 if name == "rows" else np.float32
        return self.cuda.at(address, 4 * np.prod(shape)).view(kind).reshape(shape)


class Engine:
    def __init__(self, cuda, names):
        self.cuda, self.names = cuda, names
        self.num_io_tensors, self.get_tensor_name = len(names), names.__getitem__

    def create_execution_context(self):
        return Context(self, self.cuda)


class Picker(Engine):
    def __init__(self, cuda):
        super().__init__(cuda, ("table", "rows", "picked"))

    def output_shapes(self, shapes):
        return {"picked": (*shapes["rows"], shapes["table"][1])}

    def run(self, table, rows, picked):
        picked[:] = table[rows]


class Step(Engine):
    """ONNX Runtime does the arithmetic. `batches` are the sizes that it has run."""

    def __init__(self, cuda, model, outputs, error, batches):
        super().__init__(cuda, INPUTS + outputs)
        self.cpu, self.error, self.batches = CPUBackend(model), error, batches
        self.width = model.check.logits.shape[-1]

    def output_shapes(self, shapes):
        state = shapes["state"]
        return dict(zip(self.names[3:], [state, (state[0], self.width)], strict=True))

    def run(self, state, values, observed, next_state, logits):
        self.batches.add(len(state))
        next_state[:], logits[:] = self.cpu.step(state, values, observed)
        logits += self.error
