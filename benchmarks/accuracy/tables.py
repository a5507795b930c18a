"""Markdown tables of whatever results there are: the scores, then each target's figure."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from statistics import mean

from benchmarks.accuracy.entrants import ABLATION, GROUPS, WINDOWED
from benchmarks.accuracy.ours import RACE_FAULTS, SENSOR_CHANGES
from benchmarks.accuracy.results import Figure, Results, scored
from flowpath_edge.readings.faults import FAULTS
from flowpath_train.paper.tables import markdown, mean_and_spread

# A title, a header and rows.
Table = tuple[str, Sequence[str], list[Sequence[str]]]

FIELD = ["ours", *GROUPS["peers"]]
BOTH = ("clean", "field")
# Each figure's heading and digits.
CONDUCT = {
    "median_delay": ("median delay, s", 2),
    "late_delay": ("90% delay, s", 2),
    "false_changes_per_minute": ("false changes a minute", 1),
    "calibration_error": ("calibration error", 3),
}


def tables(results: Results) -> str:
    parts = (scores, conduct, errors, means, promptness, unknown, sensors, adapted, race)
    found = [markdown(*table) for part in parts for table in part(results) if table[2]]
    return "\n\n".join(found) or "There are no results yet."


def scores(results: Results) -> Iterator[Table]:
    for name in results.sets(*FIELD):
        rows = [
            [entrant, _seeds(results, entrant, name)]
            + [_spread(results, entrant, name, scored(fault)) for fault in FAULTS]
            for entrant in FIELD
            if results.runs(entrant, name)
        ]
        yield f"Macro-F1 on {name}, as mean ± deviation:", ["", "seeds", *FAULTS], rows


def conduct(results: Results) -> Iterator[Table]:
    rows = []
    for name in results.sets(*FIELD):
        for entrant in FIELD:
            if runs := results.runs(entrant, name):
                windows = sorted({run["window"] for run in runs if run.get("window")})
                row = [name, entrant, _seeds(results, entrant, name)]
                row.append(", ".join(map(str, windows)) or "-")
                for cost in ("updates", "training_cpu"):
                    row.append(_shown(results.mean(entrant, name, itemgetter(cost)), 0))
                for key, (_, digits) in CONDUCT.items():
                    pair = (results.mean(entrant, name, scored(fault, key)) for fault in BOTH)
                    row.append(" / ".join(_shown(value, digits) for value in pair))
                rows.append(row)
    header = ["set", "", "seeds", "window, s", "updates", "training CPU, s"]
    header += [heading for heading, _ in CONDUCT.values()]
    yield "Training, and the labels' conduct as `clean` / `field`:", header, rows


def errors(results: Results) -> Iterator[Table]:
    rows, ratios = [], []
    for name in _contested(results):
        leads, peers = [], []
        ratios.append([])
        for fault in FAULTS:
            peer = _best_peer(results, name, fault)
            ours, theirs = (results.mean(who, name, scored(fault)) for who in ("ours", peer))
            peers.append(f"{peer} ({_seeds(results, peer, name)})")
            leads.append(f"{ours - theirs:+.1f}")
            ratios[-1].append((100 - ours) / max(100 - theirs, 0.01))
        rows += [
            [name, "best peer (seeds)", *peers],
            ["", f"our lead ({_seeds(results, 'ours', name)})", *leads],
            ["", "ratio of errors", *(f"{ratio:.2f}" for ratio in ratios[-1])],
        ]
    if rows:
        overall = (f"{mean(column):.2f}" for column in zip(*ratios, strict=True))
        rows.append(["mean", "ratio of errors", *overall])
    title = "Against the best windowed peer. The target is a lead everywhere, and a mean ratio"
    yield f"{title} of at most 0.7 under `field`:", ["set", "", *FAULTS], rows


def means(results: Results) -> Iterator[Table]:
    """The last column is left empty for a row that lacks a set, as it could not be compared."""

    def over_faults(result: dict) -> float:
        return mean(scored(fault)(result) for fault in FAULTS)

    for title, entrants in (
        ("against the GRU", ["ours", "gru"]),
        ("for each flow", list(ABLATION)),
    ):
        names, rows = results.sets(*entrants), []
        for entrant in filter(results.sets, entrants):
            each = [results.mean(entrant, name, over_faults) for name in names]
            cells = [
                f"{_spread(results, entrant, x, over_faults)} ({_seeds(results, entrant, x)})"
                for x in names
            ]
            updates = (_shown(results.mean(entrant, x, itemgetter("updates")), 0) for x in names)
            overall = _shown(None if None in each else mean(each), 1)
            rows.append([entrant, ", ".join(updates), *cells, overall])
        header = ["", "updates", *(f"{name} (seeds)" for name in names), "mean"]
        yield f"Mean macro-F1 over the six faults, {title}:", header, rows


def promptness(results: Results) -> Iterator[Table]:
    rows = []
    for name in _contested(results):
        for fault in BOTH:
            peer = _best_peer(results, name, fault)
            delays, changes, (calibration, _) = (
                [results.mean(who, name, scored(fault, key)) for who in ("ours", peer)]
                for key in ("median_delay", "false_changes_per_minute", "calibration_error")
            )
            ratio = delays[0] / delays[1] if delays[1] else None
            pairs = [" / ".join(_shown(value, 2) for value in pair) for pair in (delays, changes)]
            row = [name, fault, peer, pairs[0], _shown(ratio, 2), pairs[1], _shown(calibration, 3)]
            rows.append(row)
    header = ["set", "fault", "best peer", "median delay, s", "ratio", "false changes a minute"]
    title = "Ours / the best windowed peer's. The target is half its delay, no more false changes,"
    yield f"{title} and a calibration error of at most 0.05:", [*header, "our calibration"], rows


def unknown(results: Results) -> Iterator[Table]:
    rows = []
    for name in results.sets("unknown"):
        each = (
            pair for run in results.runs("unknown", name) for pair in run["unsure_by_class"].items()
        )
        shares = (
            results.mean("unknown", name, itemgetter(x))
            for x in ("unsure_left_out", "unsure_known")
        )
        by_class = ", ".join(f"{label} {share:.0%}" for label, share in each)
        rows.append(
            [name, _seeds(results, "unknown", name), *(f"{x:.1%}" for x in shares), by_class]
        )
    title = "Clean time that is `unsure`. The target is most of the classes left out of training,"
    header = ["set", "seeds", "left out", "known", "each class left out"]
    yield f"{title} and at most 10% of the known ones:", header, rows


def sensors(results: Results) -> Iterator[Table]:
    usual, *changes = SENSOR_CHANGES
    rows = []
    for name in results.sets("sensors"):
        first, *rest = (results.mean("sensors", name, scored(x)) for x in SENSOR_CHANGES)
        losses = (f"{score - first:+.1f}" for score in rest)
        rows.append([name, _seeds(results, "sensors", name), f"{first:.1f}", *losses])
    title = "Clean macro-F1 with other sensors. The target is to lose at most 2 points:"
    yield title, ["set", "seeds", usual, *changes], rows


def adapted(results: Results) -> Iterator[Table]:
    rows = []
    for name in results.sets("adapt"):
        pairs = [pair for run in results.runs("adapt", name) for pair in run["wearers"].items()]
        groups = {person: [x for who, x in pairs if who == person] for person, _ in pairs}
        for person, seeds in (groups | {"mean": [x for _, x in pairs]}).items():
            (before, every, some), (kept, _, after) = (
                [mean(one[model][key] for one in seeds) for model in ("before", "all", "some")]
                for key in ("macro_f1", "left_out_f1")
            )
            row = [person, _seeds(results, "adapt", name), f"{before:.1f}", f"{every:.1f}"]
            row += [f"{(100 - every) / max(100 - before, 0.01):.2f}", f"{some:.1f}"]
            cpu = mean(one["all"]["cpu"] for one in seeds)
            rows.append([*row, f"{kept:.1f} / {after:.1f}", f"{cpu:.0f}"])
    header = ["wearer", "seeds", "before", "all recorded", "ratio of errors", "some recorded"]
    header += ["those left out, before / after", "CPU, s"]
    title = "Clean macro-F1 after `adapt`. The target is half the errors, in under a minute of CPU,"
    yield f"{title} with no class lost:", header, rows


def race(results: Results) -> Iterator[Table]:
    rows = []
    for name in results.sets("race"):
        rivals = {run["seed"]: run for run in results.runs("paper-size", name)}
        for ours in results.runs("race", name):
            if rival := rivals.get(ours["seed"]):
                row = [name, str(ours["seed"])]
                for run in (rival, ours):
                    row.append(" / ".join(f"{scored(x)(run):.1f}" for x in RACE_FAULTS))
                    row.append(f"{run['training_cpu']:.0f}")
                ratio = f"{ours['training_cpu'] / rival['training_cpu']:.2f}"
                rows.append(
                    [*row, str(ours["updates"]), ratio if ours["reached"] else "not reached"]
                )
    header = ["set", "seed", "paper-size", "its CPU, s", "fit", "its CPU, s", "updates", "ratio"]
    title = "The shortest `fit` that reaches the window model at the paper's size, as `clean` /"
    yield f"{title} `field`. The target is a tenth of its CPU time:", header, rows


def _contested(results: Results) -> list[str]:
    return [name for name in results.sets("ours") if name in results.sets(*WINDOWED)]


def _best_peer(results: Results, name: str, fault: str) -> str:
    entered = [peer for peer in WINDOWED if results.runs(peer, name)]
    return max(entered, key=lambda peer: results.mean(peer, name, scored(fault)))


def _seeds(results: Results, entrant: str, name: str) -> str:
    return str(len({run["seed"] for run in results.runs(entrant, name)}))


def _spread(results: Results, entrant: str, name: str, figure: Figure) -> str:
    values = results.by_seed(entrant, name, figure)
    return mean_and_spread(values, 1) if values else "-"


def _shown(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
