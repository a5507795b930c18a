"""Readings onto the grid of ticks, for the pipeline and for training."""

import numpy as np
from numpy.typing import NDArray


def tick_means(
    cell: NDArray[np.int64], values: NDArray[np.float32], cells: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the mean of each cell's readings, and whether it was observed.

    `cell` is (readings,), `values` is (readings, channels) with NaN for not observed, and the
    results are (cells, channels), in Fortran order. An empty cell has a mean of 0. Sums run in
    float64, in the order given, so the mean of equal values is that value exactly.
    """
    columns = np.array(values.T, np.float64, order="C")
    absent = np.isnan(columns)
    counts = np.bincount(cell, minlength=cells)[None].repeat(len(columns), 0)
    if np.count_nonzero(absent):
        columns[absent] = 0
        for channel in np.flatnonzero(absent.any(1)):
            counts[channel] -= np.bincount(cell[absent[channel]], minlength=cells)
    sums = np.array([np.bincount(cell, column, cells) for column in columns])
    return (sums / np.maximum(counts, 1)).astype(np.float32).T, (counts > 0).T
