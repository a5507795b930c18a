"""What every public data set provides, and the reading of its tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.rows import Columns
from flowpath_edge.runtime.manifest import AXES

UCI = "https://archive.ics.uci.edu/static/public"


@dataclass(frozen=True)
class DataSet:
    """A data set, and how its files become recordings.

    `pattern` matches the end of each file's path. Files that agree in its groups `person` and
    `run` make one recording: `convert` gets its name, those files in order, and the options that
    are switched on, by name.
    """

    name: str
    credit: str
    url: str
    sha256: str | None
    pattern: str
    example: str
    convert: Callable[..., Recording]
    options: tuple[str, ...] = ()


def vector_channels(*kinds: str) -> list[str]:
    return [f"{kind}_{axis}" for kind in kinds for axis in AXES]


def damaged(path: Path, cause: object) -> FlowPathError:
    return FlowPathError(
        f"{path.name} is not as it was published: {cause}. Download the data set again."
    )


def read_columns(
    path: Path, types: dict[str, pa.DataType], separator: str = ",", header: bool = False
) -> pa.Table:
    """Return a table that has exactly these columns. A header is passed over."""
    if not path.is_file():
        raise damaged(path, "it is missing")
    try:
        return csv.read_csv(
            path,
            csv.ReadOptions(column_names=list(types), skip_rows=int(header)),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=types),
        )
    except pa.ArrowInvalid as error:
        raise damaged(path, str(error)[:120]) from error


def read_numbers(
    path: Path, width: int, separator: str, header: bool = False
) -> NDArray[np.float64]:
    """Return a table of numbers as (rows, width), with NaN where one is missing."""
    types = {str(column): pa.float64() for column in range(width)}
    return np.column_stack(read_columns(path, types, separator, header).columns)


def sensor_columns(sensor: str, channels: Sequence[str], values: NDArray[np.float64]) -> Columns:
    """Return (rows, channels) as the columns of `Rows`."""
    return {(sensor, name): values[:, at].astype(np.float32) for at, name in enumerate(channels)}
