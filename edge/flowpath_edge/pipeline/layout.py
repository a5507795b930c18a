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
        self.vectors = np.array([x for x in (self.acc, self.gyro) if x], np.intp).reshape(-1, 3)
        kinds = [name.rpartition("_")[0] for name in self.names]
        self.motion = np.flatnonzero([kind in VECTOR_UNITS for kind in kinds])
        places = [
            (self.names.index(name), index)
            for index, sensor in enumerate(self.sensors)
            for name in sensor.channels
        ]
        # For each of the model's channels, its place among the names, and its sensor.
        self.model_names, self.model_sensors = np.array(places).T
