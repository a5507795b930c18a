"""Compile the step with Torch-TensorRT, into the cache that the daemon reads."""

from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass

from flowpath_edge.errors import FlowPathError
from flowpath_edge.runtime import gpu
from flowpath_edge.runtime.engine_builder import build_picker, input_ranges
from flowpath_edge.runtime.engines import engine_paths, save_engines
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.tensorrt import TensorRTBackend
from flowpath_train.export.folder import load_network
from flowpath_train.export.program import step_program


def export_engine(model: Model) -> tuple[Path, float]:
    """Cache an engine that passes the model's check. Return it and its difference from torch."""
    gpu.gpu_name()
    engines = compile_step(model), build_picker(model)
    error = TensorRTBackend(model, *engines).error
    save_engines(model, *engines)
    return engine_paths(model)[0], error


def compile_step(model: Model) -> bytes:
    """Return the whole step as one plain engine, which needs no torch to run."""
    compiler = _torch_tensorrt()
    program = move_to_device_pass(step_program(load_network(model)), "cuda:0")
    inputs = [
        compiler.Input(min_shape=low, opt_shape=usual, max_shape=high, dtype=torch.float32)
        for low, usual, high in input_ranges(model.manifest).values()
    ]
    try:
        return compiler.dynamo.convert_exported_program_to_serialized_trt_engine(
            program, arg_inputs=inputs, require_full_compilation=True, disable_tf32=True
        )
    # Its failures have no common type: 2.11 reports any as an UnboundLocalError.
    except Exception as error:
        raise FlowPathError(
            f"Torch-TensorRT could not compile {model.path}: {str(error)[:200]}. Skip this export: "
            "the TensorRT back end builds its own engine from the model's ONNX step."
        ) from error


def _torch_tensorrt() -> Any:
    release = ".".join(torch.__version__.split(".")[:2])
    cure = f'pip install "torch-tensorrt=={release}.*"'
    if not torch.cuda.is_available():
        raise FlowPathError(
            f"This torch ({torch.__version__}) cannot use a GPU. Install its CUDA build, as "
            f"pytorch.org describes, and then run: {cure}"
        )
    try:
        import torch_tensorrt
    # It raises a bare Exception when TensorRT's libraries are missing.
    except Exception as error:
        raise FlowPathError(f"Torch-TensorRT does not load ({error}). Run: {cure}") from error
    return torch_tensorrt
