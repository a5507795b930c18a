"""The model's two recurrences in ONNX: as loops for the unroll, and written out for the step."""

import onnx
from onnx import NodeProto, helper

from flowpath_train.models import feedback
from flowpath_train.models.scan import DOMAIN, OPERATOR

# The oldest that torch writes, and within reach of the TensorRT 10.3 on a Jetson.
OPSET = 18

_LOOP = """Scan<num_scan_inputs = 2, body = one (h, k, a) => (next, out) {
    kept = Mul(h, k)  next = Add(kept, a)  out = Identity(next) }>"""

# A turn of ONNX Runtime's loop costs more than its arithmetic. So time is cut into chunks of 16
# that advance side by side: once from zero to find where each starts, and then from there.
RECURRENCE = f"""
<domain: "{DOMAIN}", opset_import: ["": {OPSET}]>
{OPERATOR} (keep, add, first) => (states) {{
    zero = Constant<value_ints = [0]>()
    one = Constant<value_ints = [1]>()
    any = Constant<value_ints = [-1]>()
    chunk = Constant<value_ints = [16]>()
    length = Shape<end = 1>(add)
    start = Flatten<axis = 0>(first)
    width = Shape<start = 1>(start)
    short = Neg(length)
    lacking = Mod(short, chunk)
    pads = Concat<axis = 0>(zero, lacking)
    chunks = Concat<axis = 0>(any, chunk, width)
    add_shape = Shape(add)
    each_keep = Expand(keep, add_shape)
    keep_padded = Pad(each_keep, pads, "", zero)
    add_padded = Pad(add, pads, "", zero)
    keep_chunks = Reshape(keep_padded, chunks)
    add_chunks = Reshape(add_padded, chunks)
    keeps = Transpose<perm = [1, 0, 2]>(keep_chunks)
    adds = Transpose<perm = [1, 0, 2]>(add_chunks)

    size = Shape<start = 1>(adds)
    zeros = ConstantOfShape(size)
    ones = Exp(zeros)
    whole_keep, whole_add = Scan<num_scan_inputs = 2, body = whole (p, h, k, a) => (q, next) {{
        q = Mul(p, k)  kept = Mul(h, k)  next = Add(kept, a) }}>(ones, zeros, keeps, adds)
    flat_start = Reshape(start, any)
    last, ends = {_LOOP}(flat_start, whole_keep, whole_add)
    earlier_ends = Slice(ends, zero, any, zero)
    starts = Concat<axis = 0>(start, earlier_ends)
    lasts, all = {_LOOP}(starts, keeps, adds)

    in_order = Transpose<perm = [1, 0, 2]>(all)
    padded_shape = Shape(add_padded)
    padded = Reshape(in_order, padded_shape)
    states = Slice(padded, zero, length, zero)
}}
"""

_UPDATE = """
    read = Mul(z, share)  echo = MatMul(read, weight)  both = Add(given, echo)
    raw_target, raw_keep = Split<axis = -1, num_outputs = 2>(both)
    target = Tanh(raw_target)  open = Sigmoid(raw_keep)  keep = Mul(open, most)
    away = Sub(z, target)  kept = Mul(keep, away)  next = Add(target, kept)
"""

FEEDBACK = f"""
<domain: "{DOMAIN}", opset_import: ["": {OPSET}]>
{feedback.OPERATOR} (givens, shares, mosts, weight, first) => (states) {{
    last, states = Scan<num_scan_inputs = 3, body = one (z, given, share, most) => (next, out) {{
        {_UPDATE}  out = Identity(next) }}>(first, givens, shares, mosts)
}}
"""


def one_update(inputs: list[str], output: str) -> list[NodeProto]:
    """Return a single step of the feedback as plain arithmetic."""
    graph = onnx.parser.parse_graph(f"one (given, share, most, weight, z) => (next) {{{_UPDATE}}}")
    names = dict(zip((x.name for x in graph.input), inputs, strict=True)) | {"next": output}
    for node in graph.node:
        for ends in node.input, node.output:
            ends[:] = [names.get(name, f"{output}.{name}") for name in ends]
    return list(graph.node)


def unrolled(inputs: list[str], output: str, length: int, one_keep: bool) -> list[NodeProto]:
    """Return a scan of a known length as plain arithmetic."""
    keep, add, state = inputs
    nodes, keeps, adds, states = [], [keep], [add], [output]
    if length > 1:
        keeps, adds, states = ([f"{output}.{x}{at}" for at in range(length)] for x in "kah")
        keeps = [keep] * length if one_keep else keeps
        for whole, parts in [(add, adds)] if one_keep else [(keep, keeps), (add, adds)]:
            nodes.append(helper.make_node("Split", [whole], parts, axis=0, num_outputs=length))
    for factor, one_add, after in zip(keeps, adds, states, strict=True):
        nodes.append(helper.make_node("Mul", [factor, state], [f"{after}.kept"]))
        nodes.append(helper.make_node("Add", [f"{after}.kept", one_add], [after]))
        state = after
    if length > 1:
        nodes.append(helper.make_node("Concat", states, [output], axis=0))
    return nodes
