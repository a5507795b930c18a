"""What a model folder says about itself."""

from typing import Annotated, Any

import msgspec

FORMAT_VERSION = 1

# The name of a model's only sensor, where it takes a sensor of any name.
ANY_SENSOR = "*"

AXES = ("x", "y", "z")
VECTOR_UNITS = {"acc": "m/s²", "gyro": "rad/s", "mag": "as in training"}

Count = Annotated[int, msgspec.Meta(gt=0)]


def vector_columns(channels: tuple[str, ...], kind: str) -> list[int]:
    """Return where x, y and z of a kind such as "acc" stand, or nothing if one is absent."""
    names = [f"{kind}_{axis}" for axis in AXES]
    return [channels.index(name) for name in names] if set(names) <= set(channels) else []


class Sensor(msgspec.Struct, frozen=True):
    """One device. `rate` is its readings a second in training.

    `gravity` says that it was trained in SI units with gravity, so that its units can be checked.
    """

    name: str
    channels: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    units: tuple[str, ...]
    rate: Annotated[float, msgspec.Meta(gt=0)]
    gravity: bool


class Doubt(msgspec.Struct, frozen=True):
    """What validation showed of a model's outputs.

    Confidence, in log odds, is `slope` times the label's plus `shift`. A label is unsure while the
    running mean of the step's novelty is above `novelty_limit`.
    """

    slope: Annotated[float, msgspec.Meta(gt=0, le=10)] = 1.0
    shift: Annotated[float, msgspec.Meta(ge=-10, le=10)] = 0.0
    novelty_limit: float = 1.0


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The step's inputs are the sensors' channels, side by side in this order."""

    format_version: int = FORMAT_VERSION
    sensors: Annotated[tuple[Sensor, ...], msgspec.Meta(min_length=1)]
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    tick_us: Count
    ticks_per_step: Count
    state_size: Count
    doubt: Doubt = Doubt()
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}

    @property
    def step_us(self) -> int:
        return self.tick_us * self.ticks_per_step

    @property
    def channel_count(self) -> int:
        return sum(len(sensor.channels) for sensor in self.sensors)
