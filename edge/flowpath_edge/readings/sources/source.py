"""One `[[sources]]` table of the config."""

import math
import re
from typing import Annotated, Literal

import msgspec

from flowpath_edge.errors import quoted
from flowpath_edge.readings.sources.pattern import Pattern
from flowpath_edge.readings.units import SCALES, scale

VECTORS = "acc", "gyro", "mag"
MOTION = tuple(f"{kind}_{axis}" for kind in VECTORS for axis in "xyz")
# Fields that hold no channel.
TIMES = "time", *(f"{kind}_time" for kind in VECTORS)
NAMES = "stream", "sensor"
UNITS = {"acc": "m/s2, g, mg or ", "gyro": "rad/s, deg/s or ", "time": "s, ms, us, ns or "}

_NEARLY_KNOWN = re.compile(r"(acc|gyr|mag).*[xyz]|[agm]_?[xyz]|[xyz]|t|ts|.*time(stamp|_.s)?")


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`fields` says where each channel is: a path, a CSV column, or the topic's `{field}`.

    `units` is keyed by "time", a vector or a channel. A number is a factor to the standard unit.
    """

    topic: str
    format: Literal["json", "csv", "sensor-logger"] = "json"
    stream: str | None = None
    sensor: str = ""
    watch: str | None = None
    rate: Annotated[float, msgspec.Meta(gt=0, le=1e6)] | None = None
    fields: dict[str, str | int] = {}
    units: dict[str, str | float] = {}

    def __post_init__(self) -> None:
        self.pattern()
        for kind in NAMES:
            places = f"{{{kind}}}" in self.topic, kind in self.fields, bool(getattr(self, kind))
            if sum(places) > 1:
                raise ValueError(f"The {kind} is named twice: keep one of topic, fields and {kind}")
        if self.format == "sensor-logger":
            if self.fields or self.units or self.rate or self.is_bare:
                raise ValueError("Sensor Logger's fields, units and rate are known: leave them out")
            return
        if self.watch is not None:
            raise ValueError('watch is only for format = "sensor-logger"')
        if not (self.stream or "{stream}" in self.topic or "stream" in self.fields):
            raise ValueError('Nothing names the wearer: put {stream} in topic, or stream = "ana"')
        if self.format == "csv" and not self.fields:
            raise ValueError("CSV needs fields with the columns' numbers, such as acc_x = 1")
        if self.is_bare and (
            self.format == "csv" or self.rate or self.fields.keys() & {*TIMES, *NAMES}
        ):
            raise ValueError("With {field}, a message is one number: fields can only be channels")
        self._check_fields()
        self._check_units()

    @property
    def is_bare(self) -> bool:
        """Whether each channel has a topic of its own, with one number in a message."""
        return "{field}" in self.topic

    @property
    def paths(self) -> dict[str, str]:
        """With no `fields`, the standard names stand for themselves."""
        fields = self.fields or {name: name for name in ("time",)[self.is_bare :] + MOTION}
        return {name: str(path) for name, path in fields.items()}

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(name for name in self.paths if name not in TIMES + NAMES)

    def pattern(self) -> Pattern:
        return Pattern(self.topic, [self.paths[name] for name in self.channels])

    def time_of(self, channel: str) -> str | None:
        """Return the field that holds a channel's times."""
        own = f"{channel[:-2]}_time" if channel in MOTION else None
        return next((name for name in (own, "time") if name in self.paths), None)

    def factor(self, name: str) -> float | None:
        """Return what turns a channel into its standard unit, or "time" into microseconds."""
        kind = name.rpartition("_")[0] if name in MOTION else name
        unit = self.units.get(name, self.units.get(kind))
        if unit is None:
            return None
        if not isinstance(unit, str):
            return unit * 1e6 if name == "time" else unit
        if kind not in SCALES or (factor := scale(kind, unit)) is None:
            raise ValueError(
                f"{quoted(unit)} is no unit of {kind}: give {UNITS.get(kind, '')}a number"
            )
        return factor

    def _check_fields(self) -> None:
        for name, path in self.paths.items():
            is_odd = _NEARLY_KNOWN.fullmatch(name) or not re.fullmatch(r"[^\W\d]\w*", name)
            if name not in MOTION + TIMES + NAMES and (
                is_odd or name != name.lower() or path in MOTION
            ):
                raise ValueError(
                    f"The field {quoted(name)} is not ours. Our name goes on the left, in lower "
                    'case: time, acc_x, gyro_x, mag_x or a channel, as in acc_x = "accel.x"'
                )
            if not path or path != path.strip():
                raise ValueError(
                    f"The field {name} is {quoted(path)}: empty, or padded with spaces"
                )
            if self.format == "csv" and not path.isdecimal():
                raise ValueError(f"The field {name} must be a CSV column's number, from 0")
        if not self.channels:
            raise ValueError('The fields have no channel, such as acc_x = "accel.x"')
        if len({self.time_of(name) is None for name in self.channels}) > 1:
            raise ValueError("Only some channels have times: add the field time for the others")
        paths = [self.paths[name] for name in self.channels]
        if twice := [path for path in paths if paths.count(path) > 1]:
            raise ValueError(f"Two channels are both read from {quoted(twice[0])}")

    def _check_units(self) -> None:
        known = {*self.channels, *(name[:-2] for name in self.channels if name in MOTION)}
        known |= {"time"} if self.paths.keys() & TIMES else set()
        for name in self.units:
            if name not in known:
                raise ValueError(f"There is a unit for {quoted(name)}, which is not in the fields")
            factor = self.factor(name)
            if not factor or not math.isfinite(factor) or (name == "time" and factor < 0):
                raise ValueError(f"The unit of {name} is {self.units[name]}, which is no factor")
