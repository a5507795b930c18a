"""Chooses a peer's window on validation people, trains it on everyone, and scores it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from statistics import mean

import numpy as np
import torch

from benchmarks.accuracy.cases import Case, Result, cpu_seconds
from benchmarks.accuracy.peers.gru import GRU, our_cost
from benchmarks.accuracy.peers.inputs import Inputs
from benchmarks.accuracy.peers.peer import Lesson, Peer
from benchmarks.accuracy.peers.streams import damaged, labelled_by
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.recording import SECOND
from flowpath_train.data.batches import Batches
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.survey import survey
from flowpath_train.fitting.fit import default_updates
from flowpath_train.fitting.people import People, split_people
from flowpath_train.fitting.recipe import Recipe
from flowpath_train.scoring.evaluate import labelled
from flowpath_train.scoring.metrics import Scores, score
from flowpath_train.scoring.streams import scored_streams

# In seconds. The search starts with 2 and 4.
WINDOWS = (1, 2, 4, 8, 16)
# A run of the search has this share of the updates, and no fewer than this.
SEARCH_SHARE, SHORTEST_SEARCH = 0.05, 150


class Contest:
    """People to train on, and others to be scored on."""

    def __init__(self, training: People, scored: People, recipe: Recipe, seed: int) -> None:
        self.recipe, self.seed = recipe, seed
        self.manifest = manifest = survey([one for own in training.values() for one in own])
        self.corpus = Corpus([labelled(own, manifest) for own in training.values()], manifest)
        self.inputs = Inputs(self.corpus, manifest)
        own_streams = (scored_streams(labelled(own, manifest)) for own in scored.values())
        self.streams = [stream for streams in own_streams for stream in streams]
        self.our_updates = recipe.training.updates or default_updates(self.corpus, manifest, recipe)

    def run(self, kind: type[Peer], seconds: int, share: float, faults: Iterable[str]) -> Result:
        """Train a peer with a window of so many seconds for a share of its updates; score it."""
        started = cpu_seconds()
        torch.manual_seed(self.seed)
        window = seconds * SECOND // self.manifest.step_us
        peer = kind(self.inputs, our_cost(self.manifest) if kind is GRU else window)
        full = min(self.our_updates, kind.most_updates or self.our_updates)
        updates = min(full, max(SHORTEST_SEARCH, round(full * share)))
        peer.learn(self.lessons(peer, updates), updates)
        trained = cpu_seconds()
        scores = {fault: self._score(peer, fault) for fault in faults}
        costs = {"training_cpu": trained - started, "scoring_cpu": cpu_seconds() - trained}
        return {"window": seconds, "updates": updates, **costs, "faults": scores}

    def lessons(self, peer: Peer, updates: int) -> Iterator[Lesson]:
        """Yield our own batches, longer by the peer's window, so that few windows start cold."""
        size = self.recipe.training.rows, self.recipe.training.steps + peer.window
        batches = Batches(self.corpus, self.manifest, self.recipe.augmentation, *size)
        for update in range(updates):
            rng = np.random.default_rng([self.seed, update])
            batch = batches.draw(rng)
            chosen = rng.permutation(np.argwhere(batch.labels >= 0))[: peer.examples]
            steps, rows = torch.from_numpy(chosen).T
            labels = torch.from_numpy(batch.labels)[steps, rows]
            yield Lesson(self.inputs(batch.values, batch.observed), steps, rows, labels)

    def _score(self, peer: Peer, fault: str) -> Scores:
        streams = damaged(self.streams, FAULTS[fault], self.seed)
        return score([labelled_by(peer, self.inputs, self.manifest, one) for one in streams])


def best_window(trial: Callable[[int], float]) -> int:
    """Return the best of `WINDOWS`, given each one's score, taking scores to have one peak."""
    scores = {at: trial(WINDOWS[at]) for at in (1, 2)}
    while True:
        best = max(scores, key=scores.__getitem__)
        untried = {best - 1, best + 1}.intersection(range(len(WINDOWS))) - set(scores)
        if not untried:
            return WINDOWS[best]
        scores |= {at: trial(WINDOWS[at]) for at in untried}


def run_peer(kind: type[Peer], case: Case, faults: Iterable[str] = FAULTS) -> Result:
    """All seeds share one search for the window, whose runs are kept too."""
    training, test = case.people()

    def validate(seconds: int) -> Result:
        split = split_people(training, case.recipe.validation_people)
        contest = Contest(split.training, split.validation, case.recipe, 0)
        return contest.run(kind, seconds, SEARCH_SHARE, ("clean", "field"))

    def trial(seconds: int) -> float:
        file = case.file.parent / "windows" / f"{case.data.name}-{case.fold}-{seconds}s.json"
        result = replace(case, seed=0).kept(file, partial(validate, seconds))
        return mean(one["macro_f1"] for one in result["faults"].values())

    seconds = best_window(trial) if kind.seconds is None else kind.seconds
    return Contest(training, test, case.recipe, case.seed).run(kind, seconds, 1, faults)
