"""The results of a protocol's fits, one file each, so that a stopped run goes on where it was."""

import hashlib
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.progress import progress_bar
from flowpath_train.paper.classifier import FlowPathClassifier

Scores = dict[str, Any]
Stored = TypeVar("Stored")


class Fit(NamedTuple):
    """One classifier to train and score. `case` says on what, such as its data set and seed.

    `run` takes the classifier, and a function to tell the share that is done.
    """

    case: dict[str, Any]
    classifier: FlowPathClassifier
    data: str
    run: Callable[[FlowPathClassifier, Callable[[float], None]], Scores]


class Result(msgspec.Struct):
    case: dict[str, Any]
    settings: dict[str, Any]
    scores: Scores
    cpu_seconds: float


def fingerprint(*arrays: NDArray[Any]) -> str:
    """Return a name for the contents of arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


def complete(fits: list[Fit], folder: Path) -> list[Result]:
    """Return each fit's result, running in order those that the folder lacks.

    A result counts only for the settings and data that gave it, so a changed recipe runs afresh.
    """
    folder.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    with progress_bar() as bar:
        task = bar.add_task("", total=len(fits))

        def show(earlier: int, done: float) -> None:
            bar.update(task, completed=earlier + done)

        for fit in fits:
            name = "-".join(map(str, fit.case.values()))
            bar.update(task, description=name)
            settings = fit.classifier.get_params() | {"model": type(fit.classifier).__name__}
            del settings["device"]
            key = hashlib.sha256(msgspec.json.encode([settings, fit.data], order="sorted"))
            file = folder / f"{name.replace(os.sep, '_')}-{key.hexdigest()[:10]}.json"
            result = read_json(file, Result)
            if result is None:
                start = time.process_time()
                scores = fit.run(fit.classifier, partial(show, len(results)))
                result = Result(fit.case, settings, scores, time.process_time() - start)
                file.write_bytes(msgspec.json.encode(result))
            results.append(result)
            show(len(results), 0)
    return results


def read_json(file: Path, kind: type[Stored]) -> Stored | None:
    """Return None for a file that is absent, or was cut short."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
