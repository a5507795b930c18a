"""One entrant's run on one fold of one set with one seed, and the file that keeps its result."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from flowpath_edge.errors import FlowPathError
from flowpath_edge.whole_file import whole_file
from flowpath_train.data.folder import list_people, match_people, read_folder
from flowpath_train.fitting.people import People
from flowpath_train.fitting.recipe import Recipe, read_recipe

# The fold of the test people that a set's recipe names.
USUAL_FOLD = "test"

Result = dict[str, Any]

_everyone = lru_cache(maxsize=1)(read_folder)


@dataclass(frozen=True)
class Case:
    """`updates` replaces the entrant's own amount of training."""

    entrant: str
    data: Path
    fold: str
    seed: int
    out: Path
    updates: int | None = None

    @property
    def file(self) -> Path:
        return self.out / self.entrant / f"{self.data.name}-{self.fold}-{self.seed}.json"

    @property
    def recipe(self) -> Recipe:
        """The defaults, with this fold's test people."""
        recipe = read_recipe(self.data, None)
        named = recipe.test_people if self.fold == USUAL_FOLD else self.fold.split("+")
        if not named:
            raise FlowPathError(f"{self.data} names no test_people. Add them to its recipe.toml.")
        return msgspec.structs.replace(
            recipe,
            test_people=tuple(match_people(map(str, named), list_people(self.data))),
            training=msgspec.structs.replace(recipe.training, updates=self.updates),
        )

    def people(self) -> tuple[People, People]:
        """Return the training people and the test people."""
        everyone, test = _everyone(self.data), self.recipe.test_people
        training = {person: own for person, own in everyone.items() if person not in test}
        return training, {person: own for person, own in everyone.items() if person in test}

    def kept(self, file: Path, work: Callable[[], Result]) -> Result:
        """Return what the file holds, after doing the work if there is no such file yet."""
        if not file.exists():
            about = {"entrant": self.entrant, "set": self.data.name, "fold": self.fold}
            result = about | {"seed": self.seed, "given_updates": self.updates} | work()
            with whole_file(file) as draft:
                draft.write_bytes(msgspec.json.format(msgspec.json.encode(result)))
        result = msgspec.json.decode(file.read_bytes())
        if result["given_updates"] != self.updates:
            made, wanted = (x or "the default" for x in (result["given_updates"], self.updates))
            raise FlowPathError(
                f"{file} was made with {made} updates, and this run asks for {wanted}. "
                f"Ask for the same, give another --out, or remove {self.out / self.entrant}."
            )
        return result


def folds_of_two(data: Path) -> list[str]:
    people = list_people(data)
    usual = set(Case("", data, USUAL_FOLD, 0, Path()).recipe.test_people)
    pairs = [people[first : first + 2] for first in range(0, len(people), 2)]
    return [USUAL_FOLD if set(pair) == usual else "+".join(pair) for pair in pairs]


def cpu_seconds() -> float:
    """Return the CPU time so far, with that of child processes which have ended."""
    return sum(os.times()[:4])
