"""Where a model's channels stand in the pipeline's arrays, which are alike for all its sensors."""

import numpy as np

from flowpath_edge.runtime.manifest import ANY_SENSOR, VECTOR_UNITS, Manifest, vector_columns

# Sensors of one stream that a model of any sensor combines.
MOST_SENSORS = 6


class Layout:
    """Every sensor gets a column for each of `names`, whether it has that channel or not."""

    def __init__(self, manifest: Manifest) -> None:
        self.sensors = manifest.sensors
        self.tick_us, self.ticks = manifest.tick_us, manifest.ticks_per_step
        self.step_us = manifest.step_us
        self.any_name = self.sensors[0].name == ANY_SENSOR
        self.names = tuple(sorted({name for sensor in self.sensors for name in sensor.channels}))
        self.acc = vector_columns(self.names, "acc")
        self.gyro = vector_columns(self.names, "gyro")
        kinds = [name.rpartition("_")[0] for name in self.names]
        self.motion = [column for column, kind in enumerate(kinds) if kind in VECTOR_UNITS]
        self.model_columns = np.array(
            [
                index * len(self.names) + self.names.index(name)
                for index, sensor in enumerate(self.sensors)
                for name in sensor.channels
            ]
        )
