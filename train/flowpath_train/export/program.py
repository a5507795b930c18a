"""The one torch.export program of the step, which feeds both ONNX and Torch-TensorRT."""

import copy
import logging
import warnings

import onnx_ir.passes.common
import torch
from torch.nn.utils import parametrize

from flowpath_edge.runtime.backend import INPUTS, OUTPUTS
from flowpath_train.models.streaming import StreamingFlowPath

# The oldest that torch writes, and within reach of the TensorRT 10.3 on a Jetson.
OPSET = 18


def step_program(network: StreamingFlowPath) -> torch.export.ExportedProgram:
    """Return the step on the CPU, for a batch of any size, with the flow's capped weights fixed."""
    frozen = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    for name, layer in list(frozen.named_modules()):
        if parametrize.is_parametrized(layer):
            plain = torch.nn.Linear(layer.in_features, layer.out_features)
            plain.load_state_dict({"weight": layer.weight, "bias": layer.bias})
            frozen.set_submodule(name, plain.requires_grad_(False))
    ticks = 2, network.ticks_per_step, len(network.channels)
    example = torch.zeros(2, network.state_size), torch.zeros(ticks), torch.ones(ticks)
    batch = {0: torch.export.Dim("batch")}
    with torch.no_grad():
        return torch.export.export(frozen, example, dynamic_shapes=(batch, batch, batch))


def step_onnx(network: StreamingFlowPath) -> bytes:
    """Return the step as ONNX, without the stack traces that would name the trainer's files."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            step_program(network),
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()
