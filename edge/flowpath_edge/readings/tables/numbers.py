"""Numbers from cells, with a decimal point or a decimal comma."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowpath_edge.readings.tables.column import Column

# Digits in any grouping, perhaps with a unit: meant as a number, whether or not we can read it.
NUMBER_LIKE = r"^[-+−(]?[.,]?\d[\d.,'\pZ]*([eE][-+]?\d+)?\D*\d?$"
GROUPED = re.compile(r"[-+−]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")


def shows_decimal_mark(column: Column, mark: str) -> bool:
    """Say whether some cell has this mark where it cannot be separating thousands."""
    decimals = rf"0?[{mark}]\d+|\d{{4,}}[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}|\d+[eE].+)"
    return column.filled.count(rf"^[-+−]?({decimals})$") > 0


def has_decimal_commas(column: Column) -> bool:
    return column.is_text and column.plain_numbers is None and shows_decimal_mark(column, ",")


def read_numbers(column: Column, decimal_commas: bool) -> NDArray[np.floating]:
    """Return a column's numbers, with NaN for an empty cell.

    `decimal_commas` says that some column of the file has them. Then 1,234 is a fraction, and
    1.234 is refused unless its own column shows that it has decimal points.
    """
    commas = decimal_commas and column.is_text
    commas = commas and (shows_decimal_mark(column, ",") or not shows_decimal_mark(column, "."))
    numbers = None if commas else column.plain_numbers
    if numbers is None:
        numbers = _read_text(column, commas)
    return numbers.to_numpy(zero_copy_only=False)


def _read_text(column: Column, commas: bool) -> pa.Array:
    text = pc.replace_substring(column.filled.cells, "\N{MINUS SIGN}", "-")
    if commas:
        text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
    plain = column.holding(text)
    numbers = plain.try_cast(pa.float64())
    if numbers is None:
        index = plain.first_failure(pa.float64())
        column.refuse(index, _problem(column.cells[index].as_py(), commas))
    return numbers


def _problem(cell: str, commas: bool) -> str:
    if re.search(r"\d([.,])\d{3}\1\d{3}", cell) and not {".", ","} <= set(cell):
        return (
            "has lost its decimal mark, as when a spreadsheet is set to another country's "
            "numbers. Use the file as it was before the spreadsheet saved it."
        )
    if GROUPED.fullmatch(cell.strip()):
        return (
            "may have a thousands separator. Write numbers with a decimal point and nothing "
            "between thousands, such as 1234.5."
        )
    if commas and re.search(r"\d\.\d", cell):
        return "has a decimal point among numbers with decimal commas. Use one of the two."
    return "is not a number. Correct it, empty the cell, or remove the line if it is not a reading."
