"""The two ONNX graphs, and putting other weights into them."""

import numpy as np
import onnx
import pytest
import torch

from flowpath_edge.runtime.cpu import CPUBackend
from flowpath_edge.runtime.folder import load_model
from flowpath_train.export import program
from flowpath_train.export.folder import export_model, load_network


@pytest.mark.parametrize(("steps", "batch"), [(1, 1), (15, 2), (16, 1), (17, 3), (600, 1)])
def test_the_unroll_matches_torch_at_any_length(model_path, steps, batch):
    model = load_model(model_path)
    inputs = [np.resize(x, (steps, batch, *x.shape[2:])) for x in model.check[:2]]
    inputs.insert(0, model.check.state[:batch])
    with torch.no_grad():
        expected = program.Unroll(load_network(model))(*map(torch.from_numpy, inputs))
    for ours, theirs in zip(CPUBackend(model).unroll(*inputs), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_step_has_no_loop_and_no_arithmetic_on_shapes(model_path):
    nodes = onnx.load_from_string(load_model(model_path).onnx).graph.node
    assert not {node.op_type for node in nodes} & {"Scan", "Loop", "Shape"}
    assert {node.domain for node in nodes} == {""}


def test_a_long_silence_leaves_no_denormal_number_in_the_exported_state(model_path):
    model = load_model(model_path)
    step, state, nothing = CPUBackend(model).step, model.check.state, 0 * model.check.values[0]
    for _ in range(2000):
        state, _ = step(state, nothing, nothing)
    assert np.abs(state[state != 0]).min() > 1e-30


def test_every_weight_can_be_replaced_without_tracing_again(model_path, monkeypatch):
    model = load_model(model_path)
    network = load_network(model)
    torch.manual_seed(0)
    for weight in network.state_dict().values():
        if weight.is_floating_point():
            weight.mul_(1 + 0.2 * torch.rand_like(weight))
    monkeypatch.delattr(program, "_trace")
    changed = export_model(network, model.manifest, model_path, like=model)
    assert CPUBackend(changed).unroll
    assert np.abs(changed.check.logits - model.check.logits).max() > 0.01


def test_a_trace_is_reused_for_other_weights_and_never_for_other_settings(model_path, monkeypatch):
    model, traces = load_model(model_path), []
    network = load_network(model)
    monkeypatch.setattr(program, "_traced", {})
    monkeypatch.setattr(program, "_trace", lambda _: traces.append(1) or (model.onnx, model.unroll))
    program.onnx_graphs(network)
    next(network.parameters()).data += 1
    program.onnx_graphs(network)
    assert len(traces) == 1
    network.ticks_per_step += 1
    program.onnx_graphs(network)
    assert len(traces) == 2


def test_the_program_for_torch_tensorrt_is_plain_torch_and_passes_the_check(model_path):
    model = load_model(model_path)
    step = program.step_program(load_network(model))
    assert not [node for node in step.graph.nodes if "onnx" in str(node.target)]
    inputs = np.zeros_like(model.check.state), model.check.values[0], model.check.observed[0]
    _, logits = step.module()(*map(torch.from_numpy, inputs))
    np.testing.assert_allclose(logits, model.check.logits[0], atol=1e-4)
