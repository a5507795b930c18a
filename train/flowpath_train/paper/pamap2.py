"""The paper's PAMAP2 protocol: scores on thinned windows, with channels dropped at test time."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import natural_order
from flowpath_train.data.folder import read_folder
from flowpath_train.data.public.importing import DATASETS, import_dataset
from flowpath_train.paper.classifier import FlowPathClassifier
from flowpath_train.paper.ledger import Fit, Scores, complete, fingerprint
from flowpath_train.paper.rows import Rows
from flowpath_train.paper.tables import markdown, mean_and_spread
from flowpath_train.paper.windows import RAINDROP_VALUES, Split, Windows, cut_windows, read_raindrop

DROPPED = (0, 10, 20, 30, 40, 50)
SPLITS = {"random": "Random split", "people": "Unseen people"}
PAMAP2_ACTIVITIES = 8
FOLDS = 4

log = logging.getLogger(__name__)


def load(source: Path | None, activities: int | None, folder: Path) -> Windows:
    """Return the windows of Raindrop's arrays, of a data folder, or of PAMAP2 as it is published.

    PAMAP2 is imported into `folder` once, after a download if `source` is None.
    """
    if source and (source / RAINDROP_VALUES).exists():
        return read_raindrop(source)
    if source is None or source.suffix == ".zip" or any(source.rglob("subject1*.dat")):
        name = fingerprint(np.array([str(source and source.resolve())]))[:10]
        imported = folder / f"recordings-{name}"
        if not imported.exists():
            import_dataset(DATASETS["pamap2"], source, imported)
        source, activities = imported, activities or PAMAP2_ACTIVITIES
    return cut_windows(read_folder(source), activities)


def random_split(windows: Windows, seed: int) -> Split:
    """Return the split that came with the data, or else 80, 10 and 10% of the windows."""
    if windows.splits:
        return windows.splits[seed % len(windows.splits)]
    order = np.random.default_rng(seed).permutation(len(windows.examples.y))
    tenth = max(1, round(len(order) / 10))
    return np.split(order, [-2 * tenth, -tenth])


def split_by_people(windows: Windows, seed: int) -> Split:
    """Test on a quarter of the people, counting back from the last with each seed.

    The person before them validates.
    """
    assert windows.people is not None
    people = natural_order(set(windows.people))
    folds = np.array_split(np.arange(len(people)), min(FOLDS, len(people)))
    fold = folds[-1 - seed % len(folds)]
    test = np.isin(windows.people, [people[at] for at in fold])
    validation = windows.people == people[fold[0] - 1]
    return [np.flatnonzero(cases) for cases in (~test & ~validation, validation, test)]


def with_channels_dropped(X: NDArray[np.float32], percent: int, seed: int) -> NDArray[np.float32]:
    """Return X with that share of each case's channels, to the nearest whole one, all NaN."""
    rank = np.random.default_rng(seed).random(X.shape[:2]).argsort(1)
    gone = rank < (percent * X.shape[1] + 50) // 100
    return np.where(gone[..., None], np.float32(np.nan), X)


def _score(
    windows: Windows,
    kind: str,
    classifier: FlowPathClassifier,
    on_progress: Callable[[float], None],
) -> Scores:
    seed = classifier.random_state
    split = (random_split if kind == "random" else split_by_people)(windows, seed)
    train, validation, test = map(windows.examples.take, split)
    validation = validation.among(train.y)
    watched = validation if classifier.patience and len(validation.y) else None
    classifier.fit(*train, validation=watched, on_progress=on_progress)
    scores = {}
    for percent in DROPPED:
        guess = classifier.predict(with_channels_dropped(test.X, percent, seed))
        *macro, _ = precision_recall_fscore_support(
            test.y, guess, labels=np.unique(test.y), average="macro", zero_division=0
        )
        figures = accuracy_score(test.y, guess), *macro
        for name, figure in zip(("accuracy", "precision", "recall", "f1"), figures, strict=True):
            scores[f"{name}_{percent}"] = 100 * float(figure)
    return scores


def run(
    windows: Windows,
    recipe: Rows,
    rows: Sequence[str],
    splits: Sequence[str],
    seeds: int,
    device: str,
    folder: Path,
) -> str:
    """Fit what the folder lacks, seed by seed, and return a table for each kind of split."""
    if "people" in splits and (windows.people is None or len(set(windows.people)) < 3):
        reason = "Scoring on unseen people needs recordings of three people or more"
        if "random" not in splits:
            raise FlowPathError(f"{reason}. Use --split random.")
        log.warning("%s, so only the random split is scored.", reason)
        splits = ["random"]
    cases, channels, samples = windows.examples.X.shape
    log.info("%d windows of %d samples by %d channels.", cases, samples, channels)
    people = [] if windows.people is None else [windows.people]
    mark = fingerprint(*windows.examples, *people, *(np.concatenate(s) for s in windows.splits))
    fits = [
        Fit(
            {"seed": seed, "split": kind, "row": row},
            recipe.classifier(row, random_state=seed, device=device, sensors=windows.sensors),
            mark,
            partial(_score, windows, kind),
        )
        for seed, kind, row in product(range(seeds), splits, rows)
    ]
    names = ["accuracy_0", *(f"f1_{percent}" for percent in DROPPED)]
    scores = np.array([[one.scores[name] for name in names] for one in complete(fits, folder)])
    scores = scores.reshape(seeds, len(splits), len(rows), -1)
    header = ["row", "accuracy", "F1", *(f"{percent}% dropped" for percent in DROPPED[1:]), "kept"]
    parts = []
    for at, kind in enumerate(splits):
        lines = []
        for row, by_seed in zip(rows, scores[:, at].swapaxes(0, 1), strict=True):
            kept = by_seed[:, -1].mean() / max(by_seed[:, 1].mean(), 1e-9)
            lines.append([row, *(mean_and_spread(one, 1) for one in by_seed.T), f"{kept:.1%}"])
        title = f"{SPLITS[kind]}: macro-F1 with channels dropped (seeds: {seeds})"
        parts.append(markdown(title, header, lines))
    return "\n\n".join(parts)
