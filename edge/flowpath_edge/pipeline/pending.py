"""The readings of all streams that wait for their step to close, in one set of arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.payloads import Message
from flowpath_edge.readings.recording import LARGEST_VALUE


class Table(NamedTuple):
    """A row for each reading: its stream's slot, its sensor, its stream time, and its values."""

    slot: NDArray[np.int32]
    sensor: NDArray[np.int32]
    time: NDArray[np.int64]
    values: NDArray[np.float32]

    def rows(self, index: NDArray[np.intp]) -> "Table":
        return Table._make(column.take(index, 0) for column in self)

    def where(self, mask: NDArray[np.bool_]) -> "Table":
        return self.rows(np.flatnonzero(mask))


class Pending:
    """Messages are only listed as they come. They become rows together, when rows are needed."""

    def __init__(self, channels: int) -> None:
        index = np.zeros(0, np.int32)
        self._table = Table(
            index, index, np.zeros(0, np.int64), np.zeros((0, channels), np.float32)
        )
        self._blocks: list[NDArray[np.float64]] = []
        self._notes: list[float] = []
        self.size = 0

    def add(self, slot: int, sensor: int, message: Message, offset: int) -> None:
        """Take a message whose times, plus `offset`, are stream time."""
        count = message.block.shape[1]
        self._blocks.append(message.block)
        self._notes += count, slot, sensor, message.unit, offset
        self.size += count

    @property
    def table(self) -> Table:
        if self._blocks:
            block = np.concatenate(self._blocks, 1)
            counts, *notes = np.array(self._notes, np.float64).reshape(-1, 5).T
            slot, sensor, unit, offset = np.repeat(notes, counts.astype(np.intp), 1)
            time = np.rint(block[0] * unit).astype(np.int64) + offset.astype(np.int64)
            block[1:][~(np.abs(block[1:]) <= LARGEST_VALUE)] = np.nan
            old, self._blocks, self._notes = self._table, [], []
            self._table = Table(
                np.concatenate([old.slot, slot.astype(np.int32)]),
                np.concatenate([old.sensor, sensor.astype(np.int32)]),
                np.concatenate([old.time, time]),
                np.concatenate([old.values, block[1:].T], dtype=np.float32),
            )
        return self._table

    @table.setter
    def table(self, table: Table) -> None:
        self._table, self.size = table, len(table.time)

    def take(self, limits: NDArray[np.int64]) -> Table:
        """Remove and return the readings before their slot's limit, each once, in a fixed order."""
        table = self.table
        due = table.time < limits.take(table.slot)
        self.table = table.where(~due)
        index = np.flatnonzero(due)
        order = np.lexsort((table.sensor[index], table.time[index], table.slot[index]))
        return _without_repeats(table.rows(index[order]))

    def earliest(self, slot: int, otherwise: int) -> int:
        table = self.table
        return int(table.time[table.slot == slot].min(initial=otherwise))

    def count(self, slot: int) -> int:
        return int(np.count_nonzero(self.table.slot == slot))

    def shift(self, slot: int, sensor: int, since: int, by: int) -> None:
        table = self.table
        table.time[(table.slot == slot) & (table.sensor == sensor) & (table.time >= since)] += by

    def remove(self, slot: int, sensor: int, first: int, last: int) -> int:
        """Remove a sensor's readings from `first` to `last`, and return how many there were."""
        table = self.table
        gone = (table.slot == slot) & (table.sensor == sensor)
        gone &= (table.time >= first) & (table.time <= last)
        self.table = table.where(~gone)
        return int(gone.sum())

    def clear(self, slots: list[int]) -> None:
        self.table = self.table.where(~np.isin(self.table.slot, slots))


def _without_repeats(table: Table) -> Table:
    """Order the readings that share a sensor and a time by their values, and keep each once."""
    tied = table.time[1:] == table.time[:-1]
    tied &= (table.sensor[1:] == table.sensor[:-1]) & (table.slot[1:] == table.slot[:-1])
    if not tied.any():
        return table
    follows = np.append(False, tied)
    rows = np.flatnonzero(follows | np.append(tied, False))
    group = np.cumsum(~follows[rows])
    values = np.nan_to_num(table.values[rows], nan=np.inf)
    order = np.lexsort((*values.T, group))
    table.values[rows] = table.values[rows[order]]
    values = values[order]
    repeated = np.zeros(len(table.time), bool)
    repeated[rows[1:]] = (group[1:] == group[:-1]) & (values[1:] == values[:-1]).all(1)
    return table.where(~repeated)
