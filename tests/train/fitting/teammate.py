"""One process of a team, for torchrun. Only the leader sees the checkpoint."""

import sys
from pathlib import Path

import torch

from flowpath_train.fitting.optimiser import choose_device
from flowpath_train.fitting.team import join_team
from tests.train.fitting.rig import UPDATES, outcome, rig

device, folder = choose_device(sys.argv[1]), Path(sys.argv[2])
team = join_team(device)
trainer, batches = rig(device, dropout=0, team=team)
if team.rank == 0:
    trainer.resume(folder / "checkpoint")
trainer.train(batches, UPDATES // 2 + 1)
trainer.train(batches, UPDATES)
torch.save(outcome(trainer), folder / f"{team.rank}.pt")
