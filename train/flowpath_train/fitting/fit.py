"""From labelled recordings to a model folder that is ready to serve."""

import copy
import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch

from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.recordings import for_model
from flowpath_edge.progress import progress_bar
from flowpath_edge.runtime.folder import Model, load_model
from flowpath_edge.runtime.manifest import Doubt, Manifest
from flowpath_train.data.advice import in_units_of, reviewed
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus, classes_only
from flowpath_train.data.folder import list_people, match_people, read_folder
from flowpath_train.data.survey import survey, usual_values
from flowpath_train.export.folder import (
    build_network,
    export_model,
    load_network,
    require_room,
    save_model,
    shape_of,
)
from flowpath_train.fitting.doubt import calibrated, typical_features
from flowpath_train.fitting.people import People, Split, named, split_people
from flowpath_train.fitting.recipe import Recipe
from flowpath_train.fitting.team import join_team
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.fitting.transfer import inherit
from flowpath_train.models.streaming import StreamingFlowPath
from flowpath_train.scoring.evaluate import Bench

log = logging.getLogger(__name__)

# Validation people are scored at this share of training, and then join it: with few people,
# each one more is worth more than any setting.
VALIDATE_AT = 0.5
# The default number of updates: so many passes over the labelled time, within these bounds.
PASSES, FEWEST_UPDATES, MOST_UPDATES = 300, 1200, 4500


def fit(data: Path, out: Path, recipe: Recipe, device: torch.device, seed: int = 0) -> Model:
    """Train on a data folder, less the recipe's test people, whose files are never opened."""
    require_room(out)
    everyone = list_people(data)
    test_people = match_people(map(str, recipe.test_people), everyone)
    if len(test_people) == len(everyone):
        raise FlowPathError(f"Everyone in {data} is a test person. Name fewer in --test-people.")
    people = read_folder(data, lambda person: person not in test_people)
    recipe = msgspec.structs.replace(recipe, test_people=tuple(test_people))
    if recipe.from_starter:
        starter = load_model().manifest
        people = in_units_of(starter, people)
        recipe = msgspec.structs.replace(recipe, model=shape_of(starter))
    return fit_people(reviewed(people), out, recipe, device, seed)


def fit_people(people: People, out: Path, recipe: Recipe, device: torch.device, seed: int) -> Model:
    team = join_team(device)
    manifest = survey([recording for some in people.values() for recording in some])
    people = _labelled(people, manifest)
    split = split_people(people, recipe.validation_people)
    corpus = Corpus(list(people.values()), manifest)
    updates = recipe.training.updates or default_updates(corpus, manifest, recipe)
    _announce(manifest, people, corpus, device)

    torch.manual_seed(seed)
    network = build_network(manifest, recipe.model)
    network.normalise(*map(torch.from_numpy, usual_values(corpus.sensors)))
    if recipe.from_starter:
        inherit(network, manifest, load_network(load_model()))
    trainer = Trainer(network.to(device), recipe.training, updates, seed, team=team)
    size, half = (recipe.training.rows, recipe.training.steps), int(updates * VALIDATE_AT)
    before, after = (
        Batches(source, manifest, recipe.augmentation, *size)
        for source in (Corpus(list(split.training.values()), manifest), corpus)
    )
    if team.rank:
        trainer.train(before, half)
        trainer.train(after, updates)
        # The leader alone writes the model and reports.
        raise SystemExit(0)

    training = {"people": list(people), "seed": seed, "updates": updates}
    training["recipe"] = msgspec.to_builtins(recipe)
    work = out.resolve().with_name(f".{out.resolve().name}.training")
    work.mkdir(parents=True, exist_ok=True)
    checkpoint = work / f"{_fingerprint(corpus, manifest, training)}.safetensors"
    validation = checkpoint.with_suffix(".json")
    if checkpoint.exists():
        trainer.resume(checkpoint)
        log.info("Resuming at update %d of %d.", trainer.done, updates)

    with progress_bar() as bar:
        task = bar.add_task("Training", total=updates, completed=trainer.done)

        def train(batches: Batches, until: int) -> StreamingFlowPath:
            trainer.train(batches, until, checkpoint, lambda done: bar.update(task, completed=done))
            return _finished(network, batches)

        if trainer.done <= half or not validation.exists():
            early = train(before, half)
            bar.update(task, description="Validating")
            result = _validate(export_model(early, manifest, out), split)
            validation.write_bytes(msgspec.json.encode(result))
            bar.update(task, description="Training")
        network = train(after, updates)

    result = msgspec.json.decode(validation.read_bytes())
    doubt, scores = Doubt(**result.pop("doubt")), {"validation": result}
    manifest = msgspec.structs.replace(manifest, doubt=doubt, training=training, scores=scores)
    model = export_model(network, manifest, out)
    save_model(model, network)
    shutil.rmtree(work)
    return model


def _finished(network: StreamingFlowPath, batches: Batches) -> StreamingFlowPath:
    """Return a copy on the CPU that knows what its training looked like."""
    network = copy.deepcopy(network).cpu()
    for novelty, features, labels in typical_features(network, batches):
        novelty.fit(features, labels)
    return network


def _validate(model: Model, split: Split) -> dict[str, Any]:
    known = {person: list(map(classes_only, own)) for person, own in split.validation.items()}
    bench = calibrated(Bench(model, known), len(split.training))
    scores = bench.scores(("clean", "field"))
    return {
        "at": VALIDATE_AT,
        "on": split.meaning,
        "faults": scores,
        "doubt": bench.model.manifest.doubt,
    }


def _labelled(people: People, manifest: Manifest) -> People:
    """Return the recordings that have labels, in the model's sensors and channels."""
    kept: People = {}
    for person, recordings in people.items():
        for recording in recordings:
            if recording.spans:
                kept.setdefault(person, []).append(for_model(recording, manifest))
            else:
                log.warning("%s/%s has no labels, and is left out.", person, recording.name)
    return kept


def default_updates(corpus: Corpus, manifest: Manifest, recipe: Recipe) -> int:
    batch_seconds = recipe.training.rows * recipe.training.steps * manifest.step_us / 1e6
    wanted = PASSES * corpus.class_seconds.sum() / batch_seconds
    return int(min(max(wanted, FEWEST_UPDATES), MOST_UPDATES))


def _announce(manifest: Manifest, people: People, corpus: Corpus, device: torch.device) -> None:
    sensors = (f"{s.name} ({len(s.channels)} channels, {s.rate:.3g} Hz)" for s in manifest.sensors)
    log.info("Sensors: %s.", ", ".join(sensors))
    log.info("Classes: %s.", ", ".join(manifest.classes))
    minutes = corpus.class_seconds.sum() / 60
    log.info(
        "Training on %s with %.0f labelled minutes from: %s.", device, minutes, named(list(people))
    )


def _fingerprint(corpus: Corpus, manifest: Manifest, training: dict[str, Any]) -> str:
    """Return a name for this run, which changes with its data or its settings."""
    digest = hashlib.sha256(msgspec.json.encode([manifest, training]))
    arrays = [x for one in corpus.sensors.values() for x in (one.time, one.values)]
    for array in (corpus.start, corpus.end, corpus.label, *arrays):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
