"""Work that a GPU repeats as one CUDA graph, where launching its kernels would take the time."""

import gc
import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Work = Callable[[], None]

GRAPH_DEVICES = ("cuda",)


class Captured:
    """`work` must do the same to the same tensors at each call, and write only to `changed`.

    The first call captures it, and keeps the graph only if that does what `work` does.
    """

    def __init__(self, work: Work, changed: Sequence[Tensor]) -> None:
        self.work, self.changed, self.device = work, changed, changed[0].device
        self.graph: Work | None = None
        self._untried = self.device.type in GRAPH_DEVICES

    def __call__(self) -> None:
        if self._untried:
            self._untried = False
            try:
                self.graph = self._checked_graph()
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                log.warning("Training goes on more slowly, without a CUDA graph: %s", cause)
        (self.graph or self.work)()

    def _checked_graph(self) -> Work:
        graphs: list[Work] = []
        expected = self._effect(self.work)
        self._effect(lambda: graphs.append(_capture(self.work)))
        for ours, theirs in zip(self._effect(graphs[0]), expected, strict=True):
            if not (ours - theirs).norm() <= 0.01 * theirs.norm() + 1e-7:
                raise RuntimeError("the graph gave other results")
        return graphs[0]

    def _effect(self, work: Work) -> list[Tensor]:
        """Return by how much `work` changes each tensor, and undo that and its random draws."""
        before = [tensor.clone() for tensor in self.changed]
        try:
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                work()
            return [now - then for now, then in zip(self.changed, before, strict=True)]
        finally:
            for tensor, then in zip(self.changed, before, strict=True):
                tensor.copy_(then)


def _capture(work: Work) -> Work:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    # An earlier graph must not be freed in the middle of this capture.
    gc.collect()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(side):
            # Libraries set themselves up in their first calls on a stream.
            for _ in range(3):
                work()
            # By default, a call to CUDA from NCCL's own thread would spoil the capture.
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                work()
    except RuntimeError:
        # A capture that fails may leave the generator marked as in use, and its copy is not.
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        generator.graphsafe_set_state(generator.clone_state())
        raise
    finally:
        torch.cuda.synchronize()
    return graph.replay
