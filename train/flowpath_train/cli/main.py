"""The entry point of flowpath-train."""

import sys
from importlib.util import find_spec

from flowpath_edge.cli.group import Commands

commands = Commands(
    {
        "import": "flowpath_train.cli.import_data",
        "fit": "flowpath_train.cli.fit",
        "evaluate": "flowpath_train.cli.evaluate",
        "adapt": "flowpath_train.cli.adapt",
        "starter": "flowpath_train.cli.starter",
        "export": "flowpath_train.cli.export",
        "tune": "flowpath_train.cli.tune",
        "paper": "flowpath_train.cli.paper",
    },
    help="Train, score and export FlowPath models.",
)


def main() -> None:
    if find_spec("torch") is None or find_spec("torchcde") is None:
        sys.exit('Error: training is not installed. In the checkout, run: pip install ".[train]"')
    commands(prog_name="flowpath-train")
