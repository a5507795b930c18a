"""The network as torch.export programs: any number of steps for ONNX, one for Torch-TensorRT."""

import copy
import gc
import logging
import warnings

import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from flowpath_edge.runtime.backend import INPUTS, OUTPUTS
from flowpath_train.export.graphs import step_graph, unroll_graph, with_weights
from flowpath_train.export.operators import OPSET
from flowpath_train.models.streaming import StreamingFlowPath

# The step and the unroll, as ONNX.
Graphs = tuple[bytes, bytes]

# Tracing takes seconds, and `fit` exports twice.
_traced: dict[str, Graphs] = {}


class Unroll(nn.Module):
    def __init__(self, network: StreamingFlowPath) -> None:
        super().__init__()
        self.network = network

    def forward(self, state: Tensor, values: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """`values` and `observed` are (steps, batch, ticks, channels)."""
        ticks = (x.transpose(1, 2).flatten(0, 1) for x in (values, observed))
        return self.network.unroll(state, *ticks)


def onnx_graphs(network: StreamingFlowPath, like: Graphs | None = None) -> Graphs:
    """Return the step and the unroll. `like` is those of the same network with other weights."""
    module = Unroll(_frozen(network))
    if like is None:
        build = _build(module)
        like = _traced[build] = _traced.get(build) or _trace(module)
    step, unroll = (with_weights(graph, _weights(module)) for graph in like)
    return step, unroll


def step_program(network: StreamingFlowPath) -> torch.export.ExportedProgram:
    """Return the step on the CPU, for a batch of any size."""
    ticks = 2, network.ticks_per_step, len(network.channels)
    example = torch.zeros(2, network.state_size), torch.zeros(ticks), torch.ones(ticks)
    batch = {0: torch.export.Dim("batch")}
    with torch.no_grad():
        return torch.export.export(_frozen(network), example, dynamic_shapes=(batch, batch, batch))


def _frozen(network: StreamingFlowPath) -> StreamingFlowPath:
    """Return a copy on the CPU, with the flow's capped weights fixed."""
    frozen = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    for name, layer in list(frozen.named_modules()):
        if parametrize.is_parametrized(layer):
            plain = nn.Linear(layer.in_features, layer.out_features, device="meta")
            plain.load_state_dict({"weight": layer.weight, "bias": layer.bias}, assign=True)
            frozen.set_submodule(name, plain.requires_grad_(False))
    return frozen


def _weights(module: nn.Module) -> dict:
    return {name: x.numpy() for name, x in (*module.named_parameters(), *module.named_buffers())}


def _build(module: nn.Module) -> str:
    """Return all that a trace depends on: the layers, their settings, and their weights' shapes."""
    layers = [
        (type(layer), {name: x for name, x in vars(layer).items() if not name.startswith("_")})
        for layer in module.modules()
    ]
    return repr([layers, {name: x.shape for name, x in _weights(module).items()}])


def _trace(module: Unroll) -> Graphs:
    network, any_size = module.network, torch.export.Dim.DYNAMIC
    ticks = 3, 2, network.ticks_per_step, len(network.channels)
    example = torch.zeros(2, network.state_size), torch.zeros(ticks), torch.ones(ticks)
    sizes = {0: any_size}, *[{0: any_size, 1: any_size}] * 2
    for chatty in "torch.onnx", "onnx_ir":
        logging.getLogger(chatty).setLevel(logging.ERROR)
    # Tracing makes millions of objects, and looking through them takes a fifth of its time.
    gc.disable()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                torch.export.export(module, example, dynamic_shapes=sizes),
                input_names=INPUTS,
                output_names=OUTPUTS,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            assert program is not None
            unroll = unroll_graph(_tidied(program))
    finally:
        gc.enable()
    return step_graph(unroll).SerializeToString(), unroll.SerializeToString()


def _tidied(program: torch.onnx.ONNXProgram) -> onnx.ModelProto:
    """Return the optimised graph, without the stack traces that would name the trainer's files."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    graph = program.model.graph
    # The optimiser neither folds nor merges weights that are also inputs.
    graph.inputs.extend(graph.initializers.values())
    program.optimize()
    while len(graph.inputs) > len(INPUTS):
        graph.inputs.pop()
    ClearMetadataAndDocStringPass()(program.model)
    for value in (*graph.inputs, *graph.outputs, *graph.initializers.values()):
        value.metadata_props.clear()
    return program.model_proto
