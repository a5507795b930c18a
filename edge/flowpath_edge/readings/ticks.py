"""Readings onto the grid of ticks, for the pipeline and for training."""

import numpy as np
from numpy.typing import NDArray


def tick_means(
    cell: NDArray[np.int64], values: NDArray[np.float32], cells: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the mean of each cell's readings, and whether it was observed.

    `cell` is (readings,), `values` is (readings, channels) with NaN for not observed, and the
    results are (cells, channels). An empty cell has a mean of 0. Sums run in float64, in the
    order given, so the mean of equal values is that value exactly.
    """
    width = values.shape[1]
    index = (cell[:, None] * width + np.arange(width)).ravel()
    weights = values.ravel()
    absent = np.isnan(weights)
    if absent.any():
        index, weights = index[~absent], weights[~absent]
    counts = np.bincount(index, minlength=cells * width)
    means = np.bincount(index, weights, minlength=cells * width) / np.maximum(counts, 1)
    return means.astype(np.float32).reshape(cells, width), (counts > 0).reshape(cells, width)
