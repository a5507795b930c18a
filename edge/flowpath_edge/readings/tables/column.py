"""One column of a file, which can say where a bad cell is."""

import logging
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from flowpath_edge.errors import FlowPathError, quoted

log = logging.getLogger(__name__)

# A file or a folder, on disk or in a zip.
File = Path | zipfile.Path

# How R, pandas and spreadsheets write that nothing is there. "none" and "null" can name a class.
NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan")
NO_NUMBER = (*NO_LABEL, "none", "null", "nil", "-nan", "\\n", "?", "-", "--", "–", "—")


@cache
def warn_once(message: str) -> None:
    """Log a warning that would otherwise come for every file of a folder."""
    log.warning(message)


@dataclass(frozen=True)
class Column:
    """A column's cells. `place` turns a cell's index into words such as "line 12"."""

    path: File
    name: str
    cells: pa.Array
    place: Callable[[int], str]
    unit: str = ""

    @property
    def is_text(self) -> bool:
        return self.cells.type == pa.string()

    @cached_property
    def plain_numbers(self) -> pa.Array | None:
        """The cells as floats, if every one is a number as a program writes it."""
        return self.cells if self.cells.type == pa.float32() else self.try_cast(pa.float64())

    @cached_property
    def filled(self) -> "Column":
        """This text without padding, and with null for each way to say that there is no number."""
        text = pc.utf8_trim(self.cells, ' \t"\N{NO-BREAK SPACE}')
        absent = pc.is_in(pc.utf8_lower(text), pa.array(NO_NUMBER))
        return self.holding(pc.if_else(absent, None, text))

    def holding(self, cells: pa.Array) -> "Column":
        return replace(self, cells=cells)

    def filled_count(self) -> int:
        return len(self.cells) - self.filled.cells.null_count

    def count(self, pattern: str) -> int:
        """Return how many cells match a regular expression."""
        return pc.match_substring_regex(self.cells, pattern).true_count

    def try_cast(self, kind: pa.DataType) -> pa.Array | None:
        try:
            # A cast goes on to the end after it has failed, at a high cost for each bad cell.
            self.cells[:100].cast(kind, safe=False)
            return self.cells.cast(kind, safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    def first_failure(self, kind: pa.DataType) -> int:
        """Return the first cell that cannot be cast, given that there is one."""
        low, high = 0, len(self.cells)
        while high - low > 1:
            middle = (low + high) // 2
            if self.holding(self.cells[low:middle]).try_cast(kind) is None:
                high = middle
            else:
                low = middle
        return low

    def refuse(self, index: int, problem: str) -> NoReturn:
        cell = self.cells[index].as_py()
        raise FlowPathError(
            f"{self.path}, {self.place(index)}, column {quoted(self.name)}: "
            f"{'the cell' if cell is None else quoted(cell)} {problem}"
        )
