"""The UEA/UCR data sets, prepared and split as the paper does it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from flowpath_edge.errors import FlowPathError

LAYOUT = (
    "Unpack data sets from timeseriesclassification.com as DATA/<name>/<name>_TRAIN.ts and "
    "<name>_TEST.ts (or .tsv)."
)
TEST_SHARE = 0.15


class Examples(NamedTuple):
    """`X` is (cases, channels, time), with NaN for missing, and `y` is (cases,)."""

    X: NDArray[np.float32]
    y: NDArray[Any]

    def take(self, cases: NDArray[Any]) -> "Examples":
        return Examples(self.X[cases], self.y[cases])

    def among(self, labels: NDArray[Any]) -> "Examples":
        """Return the cases whose class is one of `labels`."""
        return self.take(np.isin(self.y, labels))


def _train_files(folder: Path) -> list[Path]:
    """Return .tsv files and then .ts files, which are the ones to use where a set has both."""
    patterns = "*_TRAIN.tsv", "*/*_TRAIN.tsv", "*_TRAIN.ts", "*/*_TRAIN.ts"
    return [file for pattern in patterns for file in folder.glob(pattern)]


def holds_sets(folder: Path) -> bool:
    return bool(_train_files(folder))


def find_sets(folder: Path) -> dict[str, Path]:
    """Return each data set's training file. `folder` is one set's own, or holds several."""
    found = {file.stem.removesuffix("_TRAIN"): file for file in _train_files(folder)}
    if not found:
        raise FlowPathError(f"{folder} holds no UEA/UCR data set. {LAYOUT}")
    return dict(sorted(found.items()))


def read_only_set(folder: Path) -> Examples:
    """Read the data set whose own folder this is."""
    first, *others = find_sets(folder).values()
    if others:
        raise FlowPathError(f"{folder} holds several data sets. Give one, such as {first.parent}.")
    return read_set(first)


def read_set(train_file: Path) -> Examples:
    """Return the cases of both files, each stretched to the length of the longest."""
    try:
        from aeon.datasets import load_from_ts_file, load_from_tsv_file
    except ImportError as error:
        raise FlowPathError(
            'Reading UEA/UCR files needs aeon. In the checkout, run: pip install ".[train,paper]"'
        ) from error
    load = load_from_ts_file if train_file.suffix == ".ts" else load_from_tsv_file
    cases, labels = [], []
    for file in train_file, train_file.with_name(train_file.name.replace("_TRAIN.", "_TEST.")):
        try:
            X, y = load(str(file))
            cases += [np.asarray(case, np.float64) for case in X]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise FlowPathError(f"{file} cannot be read ({error}). {LAYOUT}") from error
        labels += list(y)
    return Examples(stretched(cases), np.array(labels))


def stretched(cases: list[NDArray[np.float64]]) -> NDArray[np.float32]:
    """Return (cases, channels, longest). NaN is padding if it comes only at the ends of cases."""
    lengths = [1 + int(np.isfinite(case).nonzero()[1].max(initial=0)) for case in cases]
    trimmed = [case[:, :length] for case, length in zip(cases, lengths, strict=True)]
    if not any(np.isnan(case).any() for case in trimmed):
        cases = trimmed
    grid = np.linspace(0, 1, max(case.shape[1] for case in cases))
    rows = [[np.interp(grid, np.linspace(0, 1, len(row)), row) for row in case] for case in cases]
    return np.array(rows, np.float32)


def with_values_removed(X: NDArray[np.float32], share: float, seed: int) -> NDArray[np.float32]:
    """Return X with that share of each channel of each case set to NaN, at random places."""
    length = X.shape[-1]
    gone = np.broadcast_to(np.arange(length) < round(share * length), X.shape)
    return np.where(np.random.default_rng(seed).permuted(gone, axis=-1), np.float32(np.nan), X)


def split(y: NDArray[Any], seed: int) -> list[NDArray[np.int64]]:
    """Return the training, validation and test cases: 70, 15 and 15% of each class."""
    try:
        rest, test = train_test_split(
            np.arange(len(y)), test_size=TEST_SHARE, stratify=y, random_state=seed
        )
        train, validation = train_test_split(
            rest, test_size=len(test), stratify=y[rest], random_state=seed
        )
    except ValueError as error:
        raise FlowPathError(
            f"{len(y)} cases of {len(set(y))} classes are too few to split 70/15/15 by class. "
            "Use a data set with at least seven cases of each class."
        ) from error
    return [train, validation, test]
