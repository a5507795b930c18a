"""The paper's pictures of one case: learned paths over time, phase plots and densities."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from scipy.stats import gaussian_kde

from flowpath_edge.errors import FlowPathError

MODEL_COLOURS = ("tab:blue", "tab:red", "tab:green", "tab:orange", "tab:purple")
GRID_POINTS = 60


class Curve(NamedTuple):
    """`time` is (points,) and `values` is (channels, points), with NaN for not observed."""

    time: NDArray[Any]
    values: NDArray[Any]


class _Layer(NamedTuple):
    name: str
    values: NDArray[Any]
    colour: str
    joined: bool = True


def draw(
    observed: Curve,
    paths: dict[str, Curve],
    folder: Path | str,
    *,
    complete: Curve | None = None,
    channels: Sequence[int] | None = None,
) -> list[Path]:
    """Write paths.png, phase.png and densities.png for one case, and return the files.

    `paths` has each model's Φ by name, and `complete` the case before values were removed. The
    last two pictures show `channels`: by default the first three that were observed.
    """
    seen = np.flatnonzero(np.isfinite(observed.values).sum(1) > 1).tolist()
    channels = list(channels or seen[:3])
    if not channels or not set(channels) <= set(seen):
        raise FlowPathError(
            f"The channels that this case has two or more values of are {seen}. Choose among "
            "those, or take another case."
        )
    layers = [_Layer("complete", complete.values[channels], "black")] if complete else []
    layers.append(_Layer("observed", observed.values[channels], "grey", joined=False))
    for at, (name, path) in enumerate(paths.items()):
        colour = MODEL_COLOURS[at % len(MODEL_COLOURS)]
        layers.append(_Layer(name, in_data_units(path, observed)[channels], colour))
    figures = {
        "paths": _over_time(observed, paths),
        "phase": _pairs(layers, channels, _histogram, _trajectory),
        "densities": _pairs(layers, channels, _density, _contours),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = [Path(folder) / f"{name}.png" for name in figures]
    for figure, file in zip(figures.values(), files, strict=True):
        figure.savefig(file, dpi=90)
    return files


def in_data_units(path: Curve, observed: Curve) -> NDArray[np.float64]:
    """Return the affine image of Φ that is nearest the observations, as (channels, points).

    A learned path has axes of its own. This shows what it keeps of the data, in a way that
    favours no kind of path.
    """
    basis = np.vstack([path.values, np.ones(len(path.time))]).astype(np.float64)
    sampled = np.array([np.interp(observed.time, path.time, row) for row in basis])
    weights = [
        np.linalg.lstsq(sampled[:, np.isfinite(row)].T, row[np.isfinite(row)], rcond=1e-4)[0]
        for row in observed.values
    ]
    return np.array(weights) @ basis


def _over_time(observed: Curve, paths: dict[str, Curve]) -> Figure:
    figure = Figure((3.8 * (1 + len(paths)), 2.9), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(paths), sharex=True, squeeze=False)[0]
    first.plot(observed.time, observed.values.T, ".-", markersize=4, linewidth=0.6)
    first.set(title="observations", xlabel="time")
    for axes, (name, path) in zip(others, paths.items(), strict=True):
        axes.plot(path.time, path.values.T, linewidth=1)
        axes.set(title=f"Φ, {name}", xlabel="time")
    return figure


def _pairs(
    layers: list[_Layer],
    channels: list[int],
    alone: Callable[[Axes, NDArray[Any], _Layer], None],
    together: Callable[[Axes, NDArray[Any], _Layer], None],
) -> Figure:
    """Return a grid with each channel `alone` on the diagonal, and pairs `together` off it."""
    count = len(channels)
    side = max(5.0, 2.4 * count)
    figure = Figure((side, side), layout="constrained")
    grid = figure.subplots(count, count, sharex="col", squeeze=False)
    for row, column, layer in product(range(count), range(count), layers):
        points = layer.values[[column] if row == column else [column, row]]
        points = points[:, np.isfinite(points).all(0)]
        (alone if row == column else together)(grid[row, column], points, layer)
    for at, channel in enumerate(channels):
        grid[-1, at].set_xlabel(f"channel {channel}")
        grid[at, 0].set_ylabel(f"channel {channel}" if at else "density")
    keys = [Line2D([], [], color=layer.colour, label=layer.name) for layer in layers]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    return figure


def _histogram(axes: Axes, points: NDArray[Any], layer: _Layer) -> None:
    axes.hist(points[0], 15, density=True, histtype="step", color=layer.colour)


def _trajectory(axes: Axes, points: NDArray[Any], layer: _Layer) -> None:
    axes.plot(*points, "-" if layer.joined else "o", color=layer.colour, lw=0.7, markersize=3)


def _density(axes: Axes, points: NDArray[Any], layer: _Layer) -> None:
    if estimate := _estimate(points):
        axes.plot(*estimate, color=layer.colour)


def _contours(axes: Axes, points: NDArray[Any], layer: _Layer) -> None:
    if estimate := _estimate(points):
        levels = estimate[-1].max() * np.array([0.2, 0.6])
        axes.contour(*estimate, levels=levels, colors=layer.colour, linewidths=0.9)


def _estimate(points: NDArray[Any]) -> list[NDArray[Any]] | None:
    """Return a grid and the kernel density on it, or None for points that have no spread."""
    if points.shape[1] <= len(points) or not np.ptp(points, axis=1).all():
        return None
    try:
        kernel = gaussian_kde(points)
    except np.linalg.LinAlgError:
        return None
    edges = [(row.min() - row.std(), row.max() + row.std()) for row in points]
    grid = np.meshgrid(*(np.linspace(*edge, GRID_POINTS) for edge in edges))
    return [*grid, kernel(np.reshape(grid, (len(points), -1))).reshape(grid[0].shape)]
