"""The step on ONNX Runtime, held to one thread."""

import os

from flowpath_edge.runtime.backend import INPUTS, OUTPUTS, Floats
from flowpath_edge.runtime.folder import STEP, Model, damaged


class CPUBackend:
    def __init__(self, model: Model) -> None:
        # Its builds report usage to their maker, unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # A plan of memory is kept for each batch size, and ours differ from call to call.
        options.enable_mem_pattern = False
        try:
            self.session = onnxruntime.InferenceSession(
                model.onnx, options, providers=["CPUExecutionProvider"]
            )
            self.step(model.check.state, model.check.values[0], model.check.observed[0])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise damaged(model.path, f"ONNX Runtime cannot run {STEP} ({error})") from error

    def step(self, state: Floats, values: Floats, observed: Floats) -> tuple[Floats, Floats]:
        feed = dict(zip(INPUTS, (state, values, observed), strict=True))
        state, logits = self.session.run(OUTPUTS, feed)
        return state, logits
