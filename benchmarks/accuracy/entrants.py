"""Everything that the benchmark can run, in the order that it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import get_args

from benchmarks.accuracy import ours
from benchmarks.accuracy.cases import Case, Result
from benchmarks.accuracy.peers.contest import run_peer
from benchmarks.accuracy.peers.convolutional import CNN, DeepConvLSTM
from benchmarks.accuracy.peers.forest import Forest
from benchmarks.accuracy.peers.gru import GRU
from benchmarks.accuracy.peers.minirocket import Rocket
from benchmarks.accuracy.peers.window_flowpath import PaperFlowPath, SmallFlowPath
from flowpath_train.models.flows import FlowName


def result_of(case: Case) -> Result:
    return case.kept(case.file, partial(ENTRANTS[case.entrant], case))


WINDOWED = {
    "cnn": CNN,
    "forest": Forest,
    "deepconvlstm": DeepConvLSTM,
    "minirocket": Rocket,
    "window-flowpath": SmallFlowPath,
}
ABLATION = {f"flow-{flow}": partial(ours.run_ours, flow=flow) for flow in get_args(FlowName)}

ENTRANTS: dict[str, Callable[[Case], Result]] = {
    "ours": ours.run_ours,
    **{name: partial(run_peer, kind) for name, kind in (WINDOWED | {"gru": GRU}).items()},
    "paper-size": partial(run_peer, PaperFlowPath, faults=ours.RACE_FAULTS),
    **ABLATION,
    "unknown": ours.run_unknown,
    "sensors": ours.run_sensors,
    "adapt": ours.run_adapt,
    "race": lambda case: ours.run_race(case, result_of(replace(case, entrant="paper-size"))),
}
GROUPS = {"peers": [*WINDOWED, "gru"], "ablation": list(ABLATION), "all": list(ENTRANTS)}
# These are measured on one set alone.
ONLY_ON = {"adapt": "dsads", "paper-size": "hapt", "race": "hapt"}
