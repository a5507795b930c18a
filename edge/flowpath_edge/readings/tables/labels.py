"""Labels from cells. They are always text."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowpath_edge.errors import quoted
from flowpath_edge.readings.recording import Recording, Span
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
    return np.array([classes.get(one, -1) for one in spellings], np.int32)[codes], tuple(classes)


def in_one_spelling(recordings: list[Recording]) -> list[Recording]:
    """Give a label that was typed in several ways the spelling that it has for the longest."""
    time = Counter[str]()
    for span in (span for recording in recordings for span in recording.spans):
        time[span.label] += span.end - span.start
    usual: dict[str, str] = {}
    spelling = {name: usual.setdefault(_bare(name), name) for name, _ in time.most_common()}
    if len(usual) == len(spelling):
        return recordings
    for name in (name for name in spelling if spelling[name] != name):
        warn_once(f"The label {quoted(name)} is taken to mean {quoted(spelling[name])}.")
    return [replace(one, spans=_respelled(one.spans, spelling)) for one in recordings]


def _bare(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label)
    # Single letters may be gestures, where a is not A.
    plain = plain.casefold() if len(plain) > 2 else plain
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", "_", re.sub(r"(?<=\w)\.0?$", "", plain))


def _respelled(spans: tuple[Span, ...], spelling: dict[str, str]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end, label in spans:
        if joined and joined[-1][1:] == (start, spelling[label]):
            start = joined.pop().start
        joined.append(Span(start, end, spelling[label]))
    return tuple(joined)
