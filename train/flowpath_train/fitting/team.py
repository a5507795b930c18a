"""The processes that train one model together, under torchrun. Alone, a team is one process."""

import atexit
import logging
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import Tensor, distributed

# The others wait while the leader scores the validation people.
PATIENCE = timedelta(hours=2)


class Team(NamedTuple):
    """Rank 0 leads: it alone saves, validates and writes the model."""

    rank: int = 0
    size: int = 1

    def share(self, rows: int) -> slice:
        """Return the rows of a batch that this process computes."""
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def add_up(self, tensor: Tensor) -> None:
        if self.size > 1:
            distributed.all_reduce(tensor)

    def copy_leader(self, tensor: Tensor) -> None:
        if self.size > 1:
            distributed.broadcast(tensor, 0)

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Return each process's tensor, by rank."""
        if self.size == 1:
            return [tensor]
        tensor = tensor.contiguous()
        tensors = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(tensors, tensor)
        return tensors


ALONE = Team()


def join_team(device: torch.device) -> Team:
    """Wait for the other processes, if torchrun started this one."""
    if not (distributed.is_available() and distributed.is_torchelastic_launched()):
        return ALONE
    if not distributed.is_initialized():
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE
        )
        atexit.register(distributed.destroy_process_group)
    if distributed.get_rank():
        logging.getLogger("flowpath_train").setLevel(logging.ERROR)
    return Team(distributed.get_rank(), distributed.get_world_size())
