"""The two ONNX graphs of a model, both cut from one trace of any number of steps.

The trace reads `values` and `observed` as (steps, batch, ticks, channels), and holds each
recurrence as one node. Weights stay under their names in torch, so other weights can be put in
with no new trace.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

from flowpath_edge.runtime.backend import INPUTS, OUTPUTS
from flowpath_edge.runtime.cpu import open_session
from flowpath_train.export.operators import FEEDBACK, OPSET, RECURRENCE, one_update, unrolled
from flowpath_train.models import feedback, scan

# Operators that only give their input another shape, if the output is as large as the input.
VIEWS = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Gather", "Slice", "Expand", "Identity"}

# Each value's shape in one step, with -1 for the axis that grows with the batch.
Shapes = dict[str, tuple[int, ...]]


def unroll_graph(trace: ModelProto) -> ModelProto:
    """Return the graph for any number of steps."""
    model = onnx.load_from_string(trace.SerializeToString())
    model.functions.extend(map(onnx.parser.parse_function, (RECURRENCE, FEEDBACK)))
    del model.graph.value_info[:]
    return model


def step_graph(unroll: ModelProto) -> ModelProto:
    """Return the graph for one step, which has no loop and does no arithmetic on shapes."""
    shapes, graph = _shapes_in_one_step(unroll), unroll.graph
    nodes: list[NodeProto] = []
    constants = list(graph.initializer)
    # The value that each view shows. The step's own inputs lack the axis of steps.
    shown = {f"{name}.steps": name for name in INPUTS[1:]}
    shapes |= {view: shapes[name] for view, name in shown.items()}
    shapes |= {name: shapes[name][1:] for name in INPUTS[1:]}
    renamed = {name: view for view, name in shown.items()} | {x: f"{x}.steps" for x in OUTPUTS}
    shapes |= {renamed[name]: shapes[name] for name in OUTPUTS}
    shapes[OUTPUTS[1]] = shapes[OUTPUTS[1]][1:]

    def view(source: str, name: str) -> None:
        shown[name] = source = shown.get(source, source)
        constants.append(numpy_helper.from_array(np.array(shapes[name], np.int64), f"{name}.shape"))
        nodes.append(helper.make_node("Reshape", [source, f"{name}.shape"], [name]))

    def plain(name: str) -> str:
        return shown[name] if name in shown and shapes[name] == shapes[shown[name]] else name

    for name, source in list(shown.items()):
        view(source, name)
    for old in graph.node:
        inputs = [plain(renamed.get(name, name)) for name in old.input]
        outputs = [renamed.get(name, name) for name in old.output]
        if old.op_type == scan.OPERATOR:
            nodes += unrolled(inputs, outputs[0], shapes[outputs[0]][0], not shapes.get(inputs[0]))
        elif old.op_type == feedback.OPERATOR:
            nodes += one_update(inputs, outputs[0])
        elif inputs and _is_view(old, shapes.get(inputs[0], ()), shapes[outputs[0]]):
            view(inputs[0], outputs[0])
        else:
            nodes.append(helper.make_node(old.op_type, inputs, outputs))
            nodes[-1].attribute.extend(old.attribute)
    for name in OUTPUTS:
        view(renamed[name], name)

    needed, kept = set(OUTPUTS), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    sizes = {x: ["batch" if size < 0 else size for size in shapes[x]] for x in INPUTS + OUTPUTS}
    ends = [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, sizes[x]) for x in sizes]
    used = [constant for constant in constants if constant.name in needed]
    step = helper.make_graph(kept[::-1], "step", ends[: len(INPUTS)], ends[len(INPUTS) :], used)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(step, opset_imports=opsets, ir_version=unroll.ir_version)


def with_weights(graph: bytes, weights: Mapping[str, NDArray]) -> bytes:
    model = onnx.load_from_string(graph)
    for constant in model.graph.initializer:
        if constant.name in weights:
            constant.CopyFrom(numpy_helper.from_array(weights[constant.name], constant.name))
    return model.SerializeToString()


def _shapes_in_one_step(unroll: ModelProto) -> Shapes:
    """Run one step at two batch sizes, and watch every value."""
    watched = onnx.load_from_string(unroll.SerializeToString())
    names = [name for node in watched.graph.node for name in node.output]
    watched.graph.output.extend(onnx.ValueInfoProto(name=x) for x in names if x not in OUTPUTS)
    session = open_session(watched.SerializeToString())
    width, ticks = session.get_inputs()[0].shape[1], session.get_inputs()[1].shape[2:]
    runs = []
    for batch in 2, 3:
        inputs = [np.zeros(x, np.float32) for x in [(batch, width), *[(1, batch, *ticks)] * 2]]
        runs.append(inputs + session.run(names, dict(zip(INPUTS, inputs, strict=True))))
    return {
        name: tuple(a if a == b else -1 for a, b in zip(two.shape, three.shape, strict=True))
        for name, two, three in zip([*INPUTS, *names], *runs, strict=True)
    }


def _is_view(node: NodeProto, before: tuple[int, ...], after: tuple[int, ...]) -> bool:
    if before.count(-1) != 1 or after.count(-1) != 1:
        return False
    if node.op_type == "Transpose":
        moved = [axis for axis in node.attribute[0].ints if before[axis] != 1]
        return moved == sorted(moved)
    if node.op_type == "Gather":
        return len(after) < len(before) and np.prod(before) == np.prod(after)
    return node.op_type == "Reshape" or (
        node.op_type in VIEWS and np.prod(before) == np.prod(after)
    )
