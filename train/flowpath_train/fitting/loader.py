"""Each update's batch, drawn ahead in other processes. Which one draws it changes nothing."""

import multiprocessing
import os
import sys
from collections.abc import Generator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from flowpath_train.data.batches import Batches
from flowpath_train.fitting.team import Team

MOST_WORKERS = 16


class Draws(Dataset):
    def __init__(self, batches: Batches, seed: int) -> None:
        self.batches, self.seed = batches, seed

    def __getitem__(self, update: int) -> tuple[NDArray, ...]:
        return self.batches.draw(np.random.default_rng([self.seed, update]))


def worker_count(device: torch.device) -> int:
    """Return how many processes should draw: all spare cores for a GPU, and one for the CPU."""
    # A worker shares the recordings by forking, which is safe only on Linux.
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    if device.type == "cpu":
        return int(torch.get_num_threads() > 1)
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(cores - 1, 0), MOST_WORKERS)


def load(
    draws: Draws, updates: range, device: torch.device, team: Team
) -> Generator[tuple[Tensor, ...], None, None]:
    """Yield whole batches on the device. A team's processes take turns to draw for all."""
    workers, threads = worker_count(device), torch.get_num_threads()
    loader = DataLoader(
        draws,
        batch_size=None,
        sampler=[update + team.rank for update in updates[:: team.size]],
        num_workers=workers,
        # Arrays come through a pipe. Tensors need /dev/shm, of which a container has little.
        collate_fn=tuple,
        multiprocessing_context="fork" if workers else None,
        generator=torch.Generator(),
    )
    try:
        if workers and device.type == "cpu":
            torch.set_num_threads(threads - workers)
        for batch in loader:
            yield from zip(
                *(team.gather(torch.from_numpy(x).to(device)) for x in batch), strict=True
            )
    finally:
        torch.set_num_threads(threads)
