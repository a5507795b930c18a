"""A simulated wearer, for the demo and for tests. Nothing here is recorded data.

Each sensor rides on a limb that swings about one axis while the body bounces.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span

CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
GRAVITY = 9.81
# Metres from the joint to the sensor.
LIMB = 0.3


class Gait(NamedTuple):
    """`cadence` is swings a second, and `lean` and `swing` are in radians.

    The body lands `landings` times in a swing, and its weight varies by `bounce` of itself.
    Above 1, it leaves the ground.
    """

    cadence: float
    lean: float
    swing: float
    landings: int
    bounce: float
    tremor: float


GAITS = {
    "still": Gait(0.2, 0.1, 0.002, 1, 0.0, 0.02),
    "walking": Gait(0.92, 0.1, 0.33, 2, 0.27, 0.7),
    "running": Gait(1.4, 0.2, 0.5, 2, 1.5, 2.5),
    "cycling": Gait(1.0, 1.0, 0.38, 2, 0.0, 0.15),
    "jumping": Gait(2.0, 0.1, 0.08, 1, 2.2, 0.8),
}


def simulate(
    plan: Sequence[tuple[str, float]],
    *,
    sensors: Sequence[str] = ("leg",),
    rate: float = 50.0,
    start: float = 0.0,
    seed: int = 0,
) -> Recording:
    """Return a recording of activities from `GAITS`, each for so many seconds, at uneven times."""
    rng = np.random.default_rng(seed)
    edges = np.cumsum([0, *(seconds for _, seconds in plan)])
    gaits = np.array([GAITS[name] for name, _ in plan]) * rng.normal(1, 0.03, (len(plan), 1))
    origin, readings = round(start * SECOND), {}
    for index, sensor in enumerate(sensors):
        time = np.arange(int(edges[-1] * rate)) / rate
        time += rng.uniform(0, 0.8 / rate, len(time))
        cadence, lean, swing, landings, bounce, tremor = gaits[
            edges.searchsorted(time, "right") - 1
        ].T
        speed = 2 * np.pi * cadence
        phase = speed * time + index * np.pi
        angle = lean + swing * (np.sin(phase) + 0.15 * np.sin(2 * phase))
        turning = swing * speed * (np.cos(phase) + 0.3 * np.cos(2 * phase))
        quickening = -swing * speed**2 * (np.sin(phase) + 0.6 * np.sin(2 * phase))
        weight = np.maximum(1 + bounce * np.cos(landings.round() * phase), 0)
        weight *= GRAVITY / (1 + 0.2 * np.maximum(bounce - 1, 0))
        motion = (
            weight * np.cos(angle) + LIMB * turning**2,
            weight * np.sin(angle) + LIMB * quickening,
            0.2 * bounce * GRAVITY * np.sin(phase + 1),
            0.35 * swing * speed * np.sin(phase + 0.5) * (bounce > 0),
            0.15 * swing * speed * np.sin(2 * phase),
            turning,
        )
        noise = rng.normal(size=(len(time), 6)) * tremor[:, None] * (1, 1, 1, 0.2, 0.2, 0.2)
        values = (np.stack(motion, 1) + noise).astype(np.float32)
        readings[sensor] = Readings(CHANNELS, origin + (time * SECOND).astype(np.int64), values)
    bounds = (origin + edges * SECOND).astype(np.int64).tolist()
    spans = tuple(Span(bounds[at], bounds[at + 1], name) for at, (name, _) in enumerate(plan))
    return Recording("simulated", readings, spans)
