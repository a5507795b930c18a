"""Labels from cells. They are always text."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowpath_edge.errors import quoted
from flowpath_edge.readings.tables.column import Column, warn_once

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def tidy(text: str) -> str:
    """Return text without padding, and with accents stored in one way."""
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def read_labels(column: Column) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Return each row's index into the classes, or -1 if it is unlabelled, and the classes."""
    cells = column.cells
    if pa.types.is_floating(cells.type):
        cells = pa.array(cells.to_numpy(zero_copy_only=False), from_pandas=True)
    text = column.holding(cells).try_cast(pa.string())
    if text is None:
        column.refuse(0, "is not a label. Give each row one text or number.")
    coded = text.fill_null("").dictionary_encode()
    codes = coded.indices.to_numpy()
    spellings = [tidy(one) for one in coded.dictionary.to_pylist()]
    for code, spelling in enumerate(spellings):
        if CONTROL.search(spelling):
            problem = "holds a line break, a tab or another control character. Remove it."
            column.refuse(int(np.argmax(codes == code)), problem)
    classes = {name: at for at, name in enumerate(dict.fromkeys(filter(None, spellings)))}
    warn_of_twins(classes)
    return np.array([classes.get(one, -1) for one in spellings], np.int32)[codes], tuple(classes)


def warn_of_twins(classes: Iterable[str]) -> None:
    """Point out classes that look like one label typed in two ways."""
    seen: dict[str, str] = {}
    for name in sorted(classes):
        plain = re.sub(r"\.0?$|\b[\s_-]+\b|_", "", unicodedata.normalize("NFKC", name).casefold())
        if seen.setdefault(plain, name) != name:
            warn_once(
                f"The labels {quoted(seen[plain])} and {quoted(name)} count as two classes. "
                "If they are one, spell them alike."
            )
