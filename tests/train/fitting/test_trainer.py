"""Workers, CUDA graphs and teams change how fast a model trains, and not what it learns."""

import multiprocessing
import subprocess
import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from flowpath_edge import FlowPathError
from flowpath_train.fitting import captured, loader
from flowpath_train.fitting.team import Team
from tests.train.fitting.rig import UPDATES, assert_close, outcome, rig, trained

aten = torch.ops.aten
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(1)


class SimulatedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats operators on the tensors, and with the numbers, that it saw."""

    def __init__(self, work):
        super().__init__()
        self.calls = []
        with self:
            work()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        waits = tags & set(operator.tags)
        if operator is aten.index.Tensor:
            waits = any(x is not None and x.dtype == torch.bool for x in arguments[1])
        if waits or operator is aten.lift_fresh.default:
            raise RuntimeError(f"{operator} passes data between the host and the GPU")
        result = operator(*arguments, **(options or {}))
        if operator.namespace == "aten" and torch.Tag.inplace_view not in operator.tags:
            # Aliases keep the shapes that the tensors have now.
            self.calls.append(
                (
                    operator,
                    *tree_map_only(
                        torch.Tensor, torch.Tensor.detach, (arguments, options or {}, result)
                    ),
                )
            )
        return result

    @torch.no_grad()
    def __call__(self):
        for operator, arguments, options, result in self.calls:
            again = operator(*arguments, **options)
            for place, value in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(place, torch.Tensor) and place.data_ptr() != value.data_ptr():
                    place.copy_(value)


@pytest.fixture
def graphs(monkeypatch):
    def capture_with(capture):
        monkeypatch.setattr(captured, "GRAPH_DEVICES", ["cpu"])
        monkeypatch.setattr(captured, "_capture", capture)

    return capture_with


@pytest.mark.parametrize("competing", [(), (0, 1, 2)])
def test_an_update_that_is_recorded_once_and_repeated_trains_the_same_model(graphs, competing):
    expected = outcome(trained(competing=competing))
    graphs(SimulatedGraph)
    trainer = trained(competing=competing)
    assert trainer.learn.graph and trainer.descend.graph
    assert torch.equal(outcome(trainer), expected)


def fails_half_way(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [fails_half_way, lambda work: lambda: None])
def test_a_graph_that_fails_or_is_wrong_is_dropped_and_leaves_no_mark(graphs, caplog, capture):
    expected = outcome(trained())
    graphs(capture)
    assert torch.equal(outcome(trained()), expected)
    assert caplog.text.count("without a CUDA graph") == 2


@needs_gpu
def test_on_a_gpu_graphs_train_as_single_kernels_do_and_resume(monkeypatch, tmp_path):
    first, batches = rig("cuda")
    first.train(batches, 4)
    first.save(tmp_path / "checkpoint")
    resumed, _ = rig("cuda")
    resumed.resume(tmp_path / "checkpoint")
    resumed.train(batches, UPDATES)
    assert resumed.learn.graph and resumed.descend.graph
    monkeypatch.setattr(captured, "GRAPH_DEVICES", [])
    assert_close(outcome(resumed), trained(device="cuda"))


@needs_gpu
def test_on_a_gpu_work_that_cannot_be_captured_still_runs_and_draws_random_numbers():
    total = torch.zeros((), device="cuda")
    work = captured.Captured(lambda: total.add_(1 + torch.rand((), device="cuda").item()), [total])
    work()
    work()
    assert work.graph is None and 2 <= total < 4


@pytest.mark.skipif(sys.platform != "linux", reason="workers are used only on Linux")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_batches_from_workers_train_the_same_model_and_no_worker_is_left(monkeypatch):
    expected, others = outcome(trained()), set(multiprocessing.active_children())
    monkeypatch.setattr(loader, "worker_count", lambda device: 1)
    torch.set_num_threads(2)
    trainer, batches = rig()
    seen = []
    trainer.train(batches, 4, report=lambda _: seen.append(len(multiprocessing.active_children())))
    assert seen == [len(others) + 1] * 4
    assert set(multiprocessing.active_children()) == others
    trainer.train(batches, UPDATES)
    assert torch.equal(outcome(trainer), expected)
    assert torch.get_num_threads() == 2


two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=two_gpus)])
def test_two_processes_under_torchrun_agree_with_one(tmp_path, pytestconfig, device):
    alone, batches = rig(device, dropout=0)
    alone.train(batches, 2)
    alone.save(tmp_path / "checkpoint")
    alone.train(batches, UPDATES)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    place = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *place, "-m", "tests.train.fitting.teammate", device, tmp_path]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath, timeout=300)
    leader, other = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert torch.equal(leader, other)
    assert_close(leader, alone)


def test_more_processes_than_rows_get_one_message():
    with pytest.raises(FlowPathError, match="raise `rows`"):
        rig(team=Team(0, 6))
