"""Our model, through the product's own `fit`, `evaluate` and `adapt`."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from sklearn.metrics import f1_score

from benchmarks.accuracy.cases import Case, Result, cpu_seconds
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span
from flowpath_edge.runtime.folder import Model, load_model
from flowpath_edge.runtime.manifest import vector_columns
from flowpath_train.fitting.adapt import adapt
from flowpath_train.fitting.fit import fit, fit_people
from flowpath_train.fitting.optimiser import choose_device
from flowpath_train.fitting.people import People
from flowpath_train.models.flows import FlowName
from flowpath_train.scoring.evaluate import Bench, evaluate
from flowpath_train.scoring.metrics import score, together

CPU = choose_device("cpu")
TWO_G = 19.6
# One class in so many is left out of training, and out of a wearer's recording.
UNKNOWN_EVERY, UNRECORDED_EVERY = 6, 3
RECORDED = 20 * SECOND
RACE_UPDATES = (50, 100, 200, 400, 800, 1600, 3200)
RACE_FAULTS = ("clean", "field")


def run_ours(case: Case, flow: FlowName | None = None) -> Result:
    recipe = case.recipe
    if flow:
        shape = msgspec.structs.replace(recipe.model, flow=flow)
        recipe = msgspec.structs.replace(recipe, model=shape)
    started = cpu_seconds()
    model = fit(case.data, _folder(case), recipe, CPU, case.seed)
    cost = {"updates": model.manifest.training["updates"], "training_cpu": cpu_seconds() - started}
    return cost | {"faults": evaluate(model, case.people()[1], FAULTS, case.seed)}


def run_unknown(case: Case) -> Result:
    """Fit without some classes, which the seed draws, and see how often they are unsure."""
    training, test = case.people()
    left_out = _some_classes(training, UNKNOWN_EVERY, case.seed)
    known = {person: _without(own, left_out) for person, own in training.items()}
    bench = Bench(fit_people(known, _folder(case), case.recipe, CPU, case.seed), test, case.seed)
    whole = together(bench.under(FAULTS["clean"]))
    truth = np.array(bench.classes)[whole.truth]
    return {
        "unsure_by_class": {x: float(whole.unsure[truth == x].mean()) for x in left_out},
        "unsure_left_out": float(whole.unsure[np.isin(truth, left_out)].mean()),
        "unsure_known": float(whole.unsure[~np.isin(truth, left_out)].mean()),
    }


def run_sensors(case: Case) -> Result:
    """Score the default model on sensors that are slower, faster or of a narrower range."""
    model, scores = _default_model(case), {}
    for name, change in SENSOR_CHANGES.items():
        people = {
            person: [_changed(recording, change) for recording in own]
            for person, own in case.people()[1].items()
        }
        scores[name] = evaluate(model, people, ["clean"])["clean"]
    return {"faults": scores}


def run_adapt(case: Case) -> Result:
    """Adapt to each test wearer on the start of each activity, and score on the rest."""
    general, wearers = _default_model(case), {}
    for person, recordings in case.people()[1].items():
        recorded, rest = _first_moments(recordings)
        left_out = _some_classes({person: recordings}, UNRECORDED_EVERY, case.seed)
        judge = partial(_adapted_scores, people={person: rest}, left_out=left_out)
        wearers[person] = {"left_out": left_out, "before": judge(general)}
        for name, given in (("all", recorded), ("some", _without(recorded, left_out))):
            started = cpu_seconds()
            out = _folder(case) / f"{person}-{name}"
            adapted = adapt(general, {person: given}, out, CPU, case.seed)
            wearers[person][name] = {"cpu": cpu_seconds() - started} | judge(adapted)
    return {"wearers": wearers}


def run_race(case: Case, rival: Result) -> Result:
    """Fit afresh with twice the updates each time, until the rival's scores are reached."""

    def attempt(short: Case) -> Result:
        started = cpu_seconds()
        model = fit(case.data, _folder(case), short.recipe, CPU, case.seed)
        cost = {"updates": short.updates, "training_cpu": cpu_seconds() - started}
        scores = evaluate(model, case.people()[1], RACE_FAULTS, case.seed)
        shutil.rmtree(model.path)
        return cost | {"faults": scores}

    for updates in [case.updates] if case.updates else RACE_UPDATES:
        short = replace(case, updates=updates)
        file = case.file.parent / "attempts" / f"{case.file.stem}-{updates}.json"
        result = short.kept(file, partial(attempt, short))
        ours, theirs = result["faults"], rival["faults"]
        if reached := all(ours[x]["macro_f1"] >= theirs[x]["macro_f1"] for x in RACE_FAULTS):
            break
    return {"reached": reached} | {x: result[x] for x in ("updates", "training_cpu", "faults")}


def _folder(case: Case) -> Path:
    return case.file.with_suffix("")


def _default_model(case: Case) -> Model:
    ours = replace(case, entrant="ours")
    ours.kept(ours.file, partial(run_ours, ours))
    return load_model(_folder(ours))


def _some_classes(people: People, every: int, seed: int) -> list[str]:
    classes = sorted({span.label for own in people.values() for one in own for span in one.spans})
    chosen = np.random.default_rng(seed).permutation(classes)[: max(1, len(classes) // every)]
    return sorted(chosen.tolist())


def _without(recordings: list[Recording], classes: Collection[str]) -> list[Recording]:
    """Remove these classes' readings as well as their labels, so that training never sees them."""
    kept = []
    for recording in recordings:
        edges = np.array([span[:2] for span in recording.spans if span.label in classes]).ravel()
        sensors = {
            name: one[edges.searchsorted(one.time, "right") % 2 == 0]
            for name, one in recording.sensors.items()
        }
        if spans := tuple(span for span in recording.spans if span.label not in classes):
            kept.append(Recording(recording.name, sensors, spans))
    return kept


def _first_moments(recordings: list[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Return the first 20 s of each activity, and the recordings with that time unlabelled."""
    recorded: dict[str, Recording] = {}
    rest = []
    for recording in recordings:
        spans = []
        for start, end, label in recording.spans:
            if label not in recorded:
                first = Span(start, start := min(end, start + RECORDED), label)
                sensors = {name: x.between(*first[:2]) for name, x in recording.sensors.items()}
                recorded[label] = Recording(label, sensors, (first,))
            if start < end:
                spans.append(Span(start, end, label))
        rest.append(replace(recording, spans=tuple(spans)))
    return list(recorded.values()), rest


def _adapted_scores(model: Model, people: People, left_out: list[str]) -> dict[str, float]:
    bench = Bench(model, people)
    timelines = bench.under(FAULTS["clean"])
    whole, theirs = together(timelines), [bench.classes.index(name) for name in left_out]
    of_left_out = f1_score(whole.truth, whole.given, labels=theirs, average="macro")
    return {"macro_f1": score(timelines).macro_f1, "left_out_f1": 100 * float(of_left_out)}


def _changed(recording: Recording, change: Callable[[Readings], Readings]) -> Recording:
    return replace(recording, sensors={x: change(one) for x, one in recording.sensors.items()})


def _doubled(readings: Readings) -> Readings:
    """Add a reading half way between each two, on the cubic through the nearest four."""
    padded = np.pad(readings.values, ((1, 1), (0, 0)), "edge")
    halves = (9 * (padded[1:-2] + padded[2:-1]) - padded[:-3] - padded[3:]) / 16
    gaps = np.diff(readings.time)
    after = np.flatnonzero(gaps <= 3 * np.quantile(gaps, 0.9))
    time = np.insert(readings.time, after + 1, readings.time[after] + gaps[after] // 2)
    return Readings(
        readings.channels, time, np.insert(readings.values, after + 1, halves[after], 0)
    )


def _clipped(readings: Readings) -> Readings:
    values, acc = readings.values.copy(), vector_columns(readings.channels, "acc")
    values[:, acc] = values[:, acc].clip(-TWO_G, TWO_G)
    return replace(readings, values=values)


SENSOR_CHANGES: dict[str, Callable[[Readings], Readings]] = {
    "as recorded": lambda readings: readings,
    "half the rate": lambda readings: readings[::2],
    "twice the rate": _doubled,
    "clipped at ±2 g": _clipped,
}
