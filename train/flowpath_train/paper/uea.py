"""The paper's UEA/UCR protocol: accuracy with 0, 30, 50 and 70% of the values removed."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from flowpath_edge.errors import FlowPathError
from flowpath_train.paper.archive import Examples, split, with_values_removed
from flowpath_train.paper.classifier import FlowPathClassifier
from flowpath_train.paper.ledger import Fit, Scores, complete, fingerprint
from flowpath_train.paper.rows import Rows
from flowpath_train.paper.tables import markdown, mean_and_spread

MISSING = (0, 30, 50, 70)
FLOW_ROWS = ("resnet", "gru", "coupling")
# The paper's FlowPath row takes the best flow for each data set.
BEST_FLOW = "best flow"
ALL_FLOWS = "flows averaged"

DOMAINS = {
    "Motion and HAR": [
        "BasicMotions",
        "Epilepsy",
        "PickupGestureWiimoteZ",
        "ShakeGestureWiimoteZ",
        "ToeSegmentation1",
        "ToeSegmentation2",
    ],
    "ECG and EEG": [
        "Blink",
        "ECG200",
        "SelfRegulationSCP1",
        "SelfRegulationSCP2",
        "StandWalkJump",
        "TwoLeadECG",
    ],
    "Sensor": [
        "DodgerLoopDay",
        "DodgerLoopGame",
        "DodgerLoopWeekend",
        "Lightning2",
        "Lightning7",
        "Trace",
    ],
}
# Tables 10 to 12 of the paper: the mean over a domain's six sets and the four rates.
PUBLISHED_ROWS = ("spline", "mlp", *FLOW_ROWS, BEST_FLOW)
PUBLISHED = {
    "Motion and HAR": (0.733, 0.734, 0.771, 0.773, 0.756, 0.781),
    "ECG and EEG": (0.624, 0.654, 0.679, 0.662, 0.673, 0.701),
    "Sensor": (0.643, 0.677, 0.664, 0.673, 0.695, 0.707),
}


def choose_sets(wanted: Sequence[str], present: list[str]) -> list[str]:
    """Return the named sets, or all if none is named. A domain's first word names its sets."""
    meanings = {
        domain.split()[0].lower(): [name for name in names if name in present]
        for domain, names in DOMAINS.items()
    } | {name.lower(): [name] for name in present}
    for name in wanted:
        if not meanings.get(name.lower()):
            raise FlowPathError(f'The data has no set "{name}". Choose from: {", ".join(present)}.')
    return sorted({one for name in wanted for one in meanings[name.lower()]} or present)


def prepared(examples: Examples, missing: int, seed: int) -> list[Examples]:
    """Return the training, validation and test cases, with `missing` percent of values removed."""
    thinned = Examples(with_values_removed(examples.X, missing / 100, seed), examples.y)
    return [thinned.take(cases) for cases in split(examples.y, seed)]


def validation_scores(classifier: FlowPathClassifier, validation: Examples) -> Scores:
    chances = classifier.predict_proba(validation.X)
    return {
        "validation_loss": float(log_loss(validation.y, chances, labels=classifier.classes_)),
        "validation_accuracy": float(
            np.mean(classifier.classes_[chances.argmax(1)] == validation.y)
        ),
    }


def _score(
    examples: Examples,
    missing: int,
    classifier: FlowPathClassifier,
    on_progress: Callable[[float], None],
) -> Scores:
    train, validation, test = prepared(examples, missing, classifier.random_state)
    watched = validation if classifier.patience else None
    classifier.fit(*train, validation=watched, on_progress=on_progress)
    chances, truth = classifier.predict_proba(test.X), classifier.classes_.searchsorted(test.y)
    return validation_scores(classifier, validation) | {
        "accuracy": float(np.mean(chances.argmax(1) == truth)),
        "chances": chances.round(6).tolist(),
        "truth": truth.tolist(),
    }


def run(
    sets: dict[str, Examples],
    recipe: Rows,
    rows: Sequence[str],
    missing: Sequence[int],
    seeds: int,
    device: str,
    folder: Path,
) -> str:
    """Fit what the folder lacks, seed by seed, and return the tables."""
    marks = {name: fingerprint(*examples) for name, examples in sets.items()}
    fits = [
        Fit(
            {"seed": seed, "row": row, "set": name, "missing": rate},
            recipe.classifier(row, name, random_state=seed, device=device),
            marks[name],
            partial(_score, sets[name], rate),
        )
        for seed, row, name, rate in product(range(seeds), rows, sets, missing)
    ]
    scores = np.array([one.scores for one in complete(fits, folder)])
    by_row = scores.reshape(seeds, len(rows), len(sets), -1).swapaxes(0, 1)
    return tables(accuracies(dict(zip(rows, by_row, strict=True))), list(sets), missing)


def accuracies(scores: dict[str, NDArray[Any]]) -> dict[str, NDArray[np.float64]]:
    """Return each row's test accuracy. A row is (seeds, sets, rates), and comes as fits' scores.

    With all three flows there are two more rows. One takes, for each seed and set, the flow with
    the lowest validation loss. The other averages the three flows' probabilities.
    """
    read = np.vectorize(dict.get)
    accuracy = {row: read(fits, "accuracy") for row, fits in scores.items()}
    if all(flow in scores for flow in FLOW_ROWS):
        flows = np.array([scores[flow] for flow in FLOW_ROWS])
        choice = read(flows, "validation_loss").mean(-1, keepdims=True).argmin(0)
        accuracy[BEST_FLOW] = np.choose(choice, read(flows, "accuracy"))
        accuracy[ALL_FLOWS] = np.vectorize(_accuracy_together)(*flows)
    return accuracy


def _accuracy_together(*fits: Scores) -> float:
    chances = np.mean([fit["chances"] for fit in fits], 0)
    return float(np.mean(chances.argmax(1) == fits[0]["truth"]))


def tables(
    accuracy: dict[str, NDArray[np.float64]], sets: list[str], missing: Sequence[int]
) -> str:
    """Return a table for each domain, then one by data set. Each row is (seeds, sets, rates)."""
    known = [name for names in DOMAINS.values() for name in names]
    groups = DOMAINS | {"Other": [name for name in sets if name not in known]}
    parts = []
    for domain, names in groups.items():
        if not (present := [sets.index(name) for name in names if name in sets]):
            continue
        published = {}
        if domain in PUBLISHED and len(present) == len(names) and sorted(missing) == list(MISSING):
            published = dict(zip(PUBLISHED_ROWS, PUBLISHED[domain], strict=True))
        lines = []
        for row, values in accuracy.items():
            by_seed = values[:, present].mean(1)
            rates = [f"{mean:.3f}" for mean in by_seed.mean(0)]
            paper = f"{published[row]:.3f}" if row in published else ""
            lines.append([row, *rates, mean_and_spread(by_seed.mean(1), 3), paper])
        title = f"{domain}: test accuracy (sets: {len(present)}, seeds: {len(by_seed)})"
        header = ["row", *(f"{rate}% missing" for rate in missing), "mean", "paper"]
        parts.append(markdown(title, header, lines))
    lines = [
        [name, *(f"{values[:, at].mean():.3f}" for values in accuracy.values())]
        for at, name in enumerate(sets)
    ]
    parts.append(markdown("By data set, over all rates", ["set", *accuracy], lines))
    return "\n\n".join(parts)
