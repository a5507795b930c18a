"""The result files of a folder, gathered over folds and seeds."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import msgspec

from benchmarks.accuracy.cases import USUAL_FOLD, Result

Figure = Callable[[Result], float | None]


def scored(fault: str, name: str = "macro_f1") -> Figure:
    return lambda result: result["faults"][fault][name]


class Results:
    """`folds` names the folds of the sets that have several. A seed counts once it has them all."""

    def __init__(self, out: Path, folds: dict[str, list[str]]) -> None:
        found: dict[tuple[str, str, int], list[Result]] = defaultdict(list)
        for file in sorted(out.glob("*/*.json")):
            one = msgspec.json.decode(file.read_bytes())
            if one["fold"] in folds.get(one["set"], [USUAL_FOLD]):
                found[one["entrant"], one["set"], one["seed"]].append(one)
        self._seeds: dict[tuple[str, str], list[list[Result]]] = defaultdict(list)
        for (entrant, name, _), some in found.items():
            if len(some) == len(folds.get(name, [USUAL_FOLD])):
                self._seeds[entrant, name].append(some)

    def sets(self, *entrants: str) -> list[str]:
        """Return the sets on which any of these has a result."""
        return sorted({name for entrant, name in self._seeds if entrant in entrants})

    def runs(self, entrant: str, name: str) -> list[Result]:
        return [one for folds in self._seeds.get((entrant, name), []) for one in folds]

    def by_seed(self, entrant: str, name: str, figure: Figure) -> list[float]:
        """Return each seed's mean over the folds, where every fold has the figure."""
        seeds = ([figure(one) for one in folds] for folds in self._seeds.get((entrant, name), []))
        return [mean(values) for values in seeds if None not in values]

    def mean(self, entrant: str, name: str, figure: Figure) -> float | None:
        values = self.by_seed(entrant, name, figure)
        return mean(values) if values else None
