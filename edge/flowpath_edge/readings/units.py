"""Units as people write them, and the units that a sensor's readings show."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import SECOND, Readings
from flowpath_edge.runtime.manifest import vector_columns

GRAVITY = 9.80665
DEGREE = math.pi / 180
# In rad/s, this is past the widest range of a gyroscope, 2000 °/s.
FASTEST_TURN = 36.0

_SECONDS = "(s|secs?|seconds?)"
# What turns each spelling into m/s², rad/s or µs. Spellings have no spaces, slashes or carets.
SCALES = {
    "acc": {f"m(p|per)?{_SECONDS}-?2|mss": 1.0, "g|gs|gforce": GRAVITY, "mg": GRAVITY / 1000},
    "gyro": {
        f"rad(ians?)?(per)?{_SECONDS}(-1)?": 1.0,
        f"(°|o|deg(rees?)?)(per)?{_SECONDS}(-1)?|dps": DEGREE,
        "mdps": DEGREE / 1000,
    },
    "time": {
        _SECONDS: 1e6,
        f"(m|milli){_SECONDS}": 1e3,
        f"(u|μ|micro){_SECONDS}": 1.0,
        f"(n|nano){_SECONDS}": 1e-3,
        "min(ute)?s?": 6e7,
        "h|hours?": 3.6e9,
    },
}

# Long enough for a stride, over which a body's own acceleration cancels.
WINDOW = 2 * SECOND
# So many, spread over the recording, tell as much as all of them.
MOST_WINDOWS = 400
WITHOUT_GRAVITY = "without gravity"


def scale(kind: str, unit: str) -> float | None:
    """Return what turns a unit of "acc", "gyro" or "time" into m/s², rad/s or µs, if we know it."""
    plain = re.sub(r"[\s/^*·._]", "", unicodedata.normalize("NFKC", unit).lower().replace("−", "-"))
    return next((by for form, by in SCALES[kind].items() if re.fullmatch(form, plain)), None)


class Shown(NamedTuple):
    """A unit that `scale` knows, or None where there is doubt. `acc` may be WITHOUT_GRAVITY."""

    acc: str | None = None
    gyro: str | None = None


def shown_units(readings: Readings) -> Shown:
    """Judge a whole recording's acceleration by gravity, and its gyro by how gravity swings."""
    starts = readings.time[:: max(len(readings) // MOST_WINDOWS, 1)]
    starts = np.unique((starts - readings.time[0]) // WINDOW) * WINDOW + readings.time[0]
    windows = [readings.between(start, start + WINDOW) for start in starts]
    acc, gyro = (_measured(windows, kind) for kind in ("acc", "gyro"))
    unit = _acc_unit(acc[:, acc[0] > 0])
    if not (gyro[0] > 0).any():
        return Shown(unit)
    turning, swing = gyro[0], acc[2]
    if np.nanquantile(turning, 0.98) > FASTEST_TURN / 2:
        return Shown(unit, "°/s")
    moving = (turning > 0.3) & (swing > 0)
    if unit in (None, WITHOUT_GRAVITY) or not moving.any():
        return Shown(unit)
    # Radians of swing for each unit of turning: about 0.3 in rad/s, and so 0.005 in °/s.
    ratio = np.median(swing[moving] / turning[moving])
    if ratio < 0.02 and moving.sum() * 2 > (turning > 0).sum():
        return Shown(unit, "°/s")
    return Shown(unit, "rad/s" if ratio > 0.06 else None)


def _measured(windows: list[Readings], kind: str) -> NDArray[np.float64]:
    """Return (3, windows): the mean length, the length of the mean, and the swing in radians."""
    figures = np.full((3, len(windows)), np.nan)
    columns = vector_columns(windows[0].channels, kind)
    for at, window in enumerate(windows if columns else ()):
        vectors = window.values[:, columns].astype(np.float64)
        sizes = np.linalg.norm(vectors, axis=1)
        vectors, sizes = vectors[sizes > 0], sizes[sizes > 0]
        if len(sizes) >= 4:
            swing = math.sqrt((vectors / sizes[:, None]).var(0).sum())
            figures[:, at] = sizes.mean(), math.hypot(*vectors.mean(0)), swing
    return figures


def _acc_unit(figures: NDArray[np.float64]) -> str | None:
    if not figures.size:
        return None
    size, pull, _ = figures
    steady = np.median(pull / size)
    low, middle = np.quantile(pull, (0.1, 0.5))
    for unit, gravity in (("m/s²", GRAVITY), ("g", 1.0), ("mg", 1000.0)):
        # A swinging limb adds a pull of its own, and takes none away.
        if low > 0.6 * gravity and 0.8 < middle / gravity < 2.5 and steady > 0.5:
            return unit
    return WITHOUT_GRAVITY if steady < 0.4 or middle < 0.4 else None
