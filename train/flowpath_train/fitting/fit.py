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
from flowpath_edge.runtime.folder import Model
from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.folder import list_people, match_people, read_folder
from flowpath_train.data.survey import survey, usual_values
from flowpath_train.export.folder import build_network, export_model, require_room, save_model
from flowpath_train.fitting.people import People, named, split_people
from flowpath_train.fitting.recipe import Recipe
from flowpath_train.fitting.trainer import Trainer
from flowpath_train.scoring.evaluate import evaluate

log = logging.getLogger(__name__)

# Validation people are scored at this share of training, and then join it: with few people,
# each one more is worth more than any setting.
VALIDATE_AT = 0.5
# The default number of updates: so many passes over the labelled time, within these bounds.
PASSES, FEWEST_UPDATES, MOST_UPDATES = 200, 1000, 4500


def fit(data: Path, out: Path, recipe: Recipe, device: torch.device, seed: int = 0) -> Model:
    """Train on a data folder, less the recipe's test people, whose files are never opened."""
    require_room(out)
    everyone = list_people(data)
    test_people = match_people(map(str, recipe.test_people), everyone)
    if len(test_people) == len(everyone):
        raise FlowPathError(f"Everyone in {data} is a test person. Name fewer in --test-people.")
    people = read_folder(data, lambda person: person not in test_people)
    recipe = msgspec.structs.replace(recipe, test_people=tuple(test_people))
    return fit_people(people, out, recipe, device, seed)


def fit_people(people: People, out: Path, recipe: Recipe, device: torch.device, seed: int) -> Model:
    manifest = survey([recording for some in people.values() for recording in some])
    people = _labelled(people, manifest)
    split = split_people(people, recipe.validation_people)
    corpus = Corpus(list(people.values()), manifest)
    updates = recipe.training.updates or _updates(corpus, manifest, recipe)
    _announce(manifest, people, corpus, device)

    torch.manual_seed(seed)
    network = build_network(manifest, recipe.model)
    network.normalise(*map(torch.from_numpy, usual_values(corpus.sensors)))
    trainer = Trainer(network.to(device), recipe.training, updates, seed)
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

        def train(source: Corpus, until: int) -> None:
            size = recipe.training.rows, recipe.training.steps
            batches = Batches(source, manifest, recipe.augmentation, *size)
            trainer.train(batches, until, checkpoint, lambda done: bar.update(task, completed=done))

        if trainer.done <= int(updates * VALIDATE_AT) or not validation.exists():
            train(Corpus(list(split.training.values()), manifest), int(updates * VALIDATE_AT))
            bar.update(task, description="Validating")
            early = export_model(copy.deepcopy(network).cpu(), manifest, out)
            scores = evaluate(early, split.validation, ("clean", "field"))
            result = {"at": VALIDATE_AT, "on": split.meaning, "faults": scores}
            validation.write_bytes(msgspec.json.encode(result))
            bar.update(task, description="Training")
        train(corpus, updates)

    scored = {"validation": msgspec.json.decode(validation.read_bytes())}
    manifest = msgspec.structs.replace(manifest, training=training, scores=scored)
    model = export_model(network.cpu(), manifest, out)
    save_model(model, network)
    shutil.rmtree(work)
    return model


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


def _updates(corpus: Corpus, manifest: Manifest, recipe: Recipe) -> int:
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
