"""The readings of all streams that wait for their step to close, in one set of arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.payloads import Message
from flowpath_edge.readings.recording import LARGEST_VALUE

# The time of a row that has been taken.
GONE = np.iinfo(np.int64).max
# Rows that may be free or gone, beside as many as are in use.
SLACK = 512


class Table(NamedTuple):
    """A row for each reading: its stream's slot, its sensor, its stream time, and its values."""

    slot: NDArray[np.int64]
    sensor: NDArray[np.int16]
    time: NDArray[np.int64]
    values: NDArray[np.float32]

    def rows(self, index: NDArray[np.intp]) -> "Table":
        slot, sensor, time, values = self
        return Table(slot.take(index), sensor.take(index), time.take(index), values.take(index, 0))

    def where(self, mask: NDArray[np.bool_]) -> "Table":
        return self.rows(np.flatnonzero(mask))


class Pending:
    """Messages are only listed as they come. They become rows together, when rows are needed.

    Rows are appended, and those that are taken are only marked, so a round copies none that stay.
    """

    def __init__(self, channels: int) -> None:
        index = np.zeros(0, np.int64)
        self._blocks: list[NDArray[np.float64]] = []
        self._notes: list[int] = []
        self._units: list[float] = []
        self.table = Table(index, index.astype(np.int16), index, np.zeros((0, channels), "f4"))

    def add(self, slot: int, sensor: int, message: Message, offset: int) -> None:
        """Take a message whose times, plus `offset`, are stream time."""
        count = message.block.shape[1]
        self._blocks.append(message.block)
        self._notes += count, slot, sensor, offset
        self._units.append(message.unit)
        self.size += count

    @property
    def table(self) -> Table:
        self._append()
        if self._used > self.size:
            self._compact(0)
        return Table._make(column[: self._used] for column in self._rows)

    @table.setter
    def table(self, table: Table) -> None:
        self._rows, self._used, self.size = table, len(table.time), len(table.time)

    def take(self, limits: NDArray[np.int64]) -> Table:
        """Remove and return the readings before their slot's limit, each once.

        They are sorted by slot, sensor, time and values.
        """
        self._append()
        rows, used = self._rows, self._used
        index = (rows.time[:used] < limits.take(rows.slot[:used])).nonzero()[0]
        link = rows.slot.take(index) << 16 | rows.sensor.take(index)
        order = link.argsort(kind="stable")
        taken, link = rows.rows(index.take(order)), link.take(order)
        rows.time[index] = GONE
        self.size -= len(index)
        if used > 2 * self.size + SLACK:
            self._compact(0)
        if np.count_nonzero((taken.time[1:] <= taken.time[:-1]) & (link[1:] == link[:-1])):
            return _without_repeats(taken.rows(np.lexsort((taken.time, link))))
        return taken

    def _append(self) -> None:
        if not self._blocks:
            return
        block = np.concatenate(self._blocks, 1)
        if self._used + block.shape[1] > len(self._rows.time):
            self._compact(block.shape[1])
        notes = np.array(self._notes).reshape(-1, 4).T
        new, rows = slice(self._used, self._used + block.shape[1]), self._rows
        rows.slot[new], rows.sensor[new], offset = notes[1:].repeat(notes[0], 1)
        time = np.rint(block[0] * np.array(self._units).repeat(notes[0]))
        rows.time[new] = time.astype(np.int64) + offset
        values = block[1:]
        if not np.abs(values).max() <= LARGEST_VALUE:
            values[~(np.abs(values) <= LARGEST_VALUE)] = np.nan
        rows.values[new] = values.T
        self._used, self._blocks, self._notes, self._units = new.stop, [], [], []

    def _compact(self, coming: int) -> None:
        """Move the rows that are not gone into arrays with room for these to come, and more."""
        kept = (self._rows.time[: self._used] != GONE).nonzero()[0]
        room, old = 2 * (len(kept) + coming) + 2 * SLACK, self._rows
        self._rows, self._used = Table._make(_with_room(x, kept, room) for x in old), len(kept)

    def earliest(self, slot: int, otherwise: int) -> int:
        table = self.table
        return int(table.time[table.slot == slot].min(initial=otherwise))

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


def _with_room(column: NDArray, rows: NDArray[np.intp], room: int) -> NDArray:
    larger = np.empty((room, *column.shape[1:]), column.dtype)
    # In its default mode, `take` would go through a buffer.
    column.take(rows, 0, larger[: len(rows)], "clip")
    return larger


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
