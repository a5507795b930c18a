"""A search over settings on Ray Tune. Finished trials are kept as JSON, so a search can resume."""

import io
import logging
import math
import os
import site
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np

from flowpath_edge.errors import FlowPathError
from flowpath_edge.progress import progress_bar
from flowpath_train.fitting.optimiser import choose_device
from flowpath_train.fitting.search_space import Space, StreamingTrials, Trials, WindowTrials
from flowpath_train.paper.ledger import fingerprint, read_json
from flowpath_train.paper.rows import Settings

BEST = "best.toml"
DATA_SUFFIXES = {".ts", ".tsv", ".csv", ".parquet", ".toml"}


class Trial(msgspec.Struct):
    """`settings` are those that vary. A trial that could not be trained has an `error`."""

    settings: Settings
    scores: dict[str, float] = {}
    error: str = ""


def search(
    data: Path,
    space: Space,
    out: Path,
    *,
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    address: str | None = None,
) -> tuple[list[Trial], str]:
    """Run the trials that `out` lacks, and write the best settings there as a recipe.

    Returns the trials, best first, and the subcommand that takes the recipe. Without an `address`,
    Ray runs on this machine alone, with `jobs` trials at once.
    """
    if find_spec("ray") is None:
        raise FlowPathError(
            'tune needs Ray Tune. In the checkout, run: pip install ".[train,tune]"'
        )
    trials = (WindowTrials if space.model == "window" else StreamingTrials)(data, seed)
    for settings in space.extremes():
        trials.recipe(settings)
    if address is None or device == "auto":
        device = choose_device(device).type
    folder = trials_folder(data, space, out, seed)

    with _ray(address, jobs) as scratch:
        done = _run(trials, space, folder, scratch, seed, device, jobs)
    done.sort(key=lambda one: math.inf if one.error else trials.sign * one.scores[trials.metric])
    if done[0].error:
        raise FlowPathError(f"No trial could be trained. The first said: {done[0].error}")
    (out / BEST).write_text(trials.recipe(space.fixed | done[0].settings))
    return done, trials.command


def trials_folder(data: Path, space: Space, out: Path, seed: int) -> Path:
    """Return where finished trials are kept. Other data or fixed settings get another folder."""
    folder = out / f"trials-{_key([space.model, space.fixed, seed, _listing(data, out)])}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def keep_trial(folder: Path, trial: Trial) -> None:
    (folder / f"{_key(trial.settings)}.json").write_bytes(msgspec.json.encode(trial))


def _key(value: Any) -> str:
    return fingerprint(np.frombuffer(msgspec.json.encode(value, order="sorted"), np.uint8))[:10]


def _listing(data: Path, out: Path) -> list[tuple[str, int, int]]:
    """Return the name, size and age of each file of data, which tell whether it has changed."""
    files = [file for file in (data, *data.rglob("*")) if file.suffix in DATA_SUFFIXES]
    files = [file for file in files if file != out / BEST]
    return sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@contextmanager
def _ray(address: str | None, jobs: int | None) -> Iterator[str]:
    """Join a cluster, or start a private Ray that contacts nothing. Yields a scratch folder."""
    with tempfile.TemporaryDirectory(prefix="tune-") as scratch:
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
        settings["TUNE_DISABLE_SIGINT_HANDLER"] = "1"
        start: dict[str, Any] = {"address": address}
        if address is None:
            # Even with statistics off, Ray asks the clouds' metadata addresses where it runs,
            # unless its home holds this file. And it listens on the network, which it finds by
            # routing to a public address, unless the clusters switch is off, on Linux too.
            Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
            settings |= {"HOME": scratch, "USERPROFILE": scratch}
            settings["PYTHONUSERBASE"] = site.getuserbase()
            settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            start = {"address": "local", "include_dashboard": False, "num_cpus": jobs}
        with patch.dict(os.environ, settings):
            import ray

            try:
                ray.init(**start, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError) as error:
                raise FlowPathError(
                    f"Ray did not start ({error}). Check --address, or leave it out to search here."
                ) from error
            try:
                yield scratch
            finally:
                ray.shutdown()


def _run(
    trials: Trials,
    space: Space,
    folder: Path,
    scratch: str,
    seed: int,
    device: str,
    jobs: int | None,
) -> list[Trial]:
    from ray import tune
    from ray.tune.search import BasicVariantGenerator

    known = {file.stem: read_json(file, Trial) for file in folder.glob("*.json")}
    draws: dict[str, Any] = {name: tune.grid_search(one) for name, one in space.grid.items()}
    draws |= {name: tune.choice(one) for name, one in space.choice.items()}
    draws |= {name: tune.loguniform(*one) for name, one in space.log_uniform.items()}
    bar, done = progress_bar(), []
    task = bar.add_task("Trials", total=space.samples * math.prod(map(len, space.grid.values())))

    def keep(text: str) -> None:
        done.append(msgspec.json.decode(text, type=Trial))
        if not done[-1].error:
            keep_trial(folder, done[-1])
        bar.advance(task)

    class Listener(tune.Callback):
        hear: Callable[[str], None]

        def on_trial_result(
            self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
        ) -> None:
            self.hear(result["trial"])

        def __getstate__(self) -> dict[str, Any]:
            """Ray pickles its callbacks into the scratch folder, and a progress bar cannot be."""
            return {}

    listener = Listener()
    listener.hear = keep
    trainable = tune.with_parameters(
        _trial, trials=trials, fixed=space.fixed, known=known, device=device
    )
    tuner = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1, "gpu": int(device == "cuda")}),
        param_space=draws,
        tune_config=tune.TuneConfig(
            search_alg=BasicVariantGenerator(random_state=seed, max_concurrent=jobs or 0),
            num_samples=space.samples,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[listener]),
    )
    with bar, redirect_stdout(io.StringIO()):
        errors = tuner.fit().errors
    if errors:
        cause = str(errors[0]).strip().splitlines()[-1]
        raise FlowPathError(
            f"{len(errors)} trials crashed, the first with: {cause}\n"
            "The others are kept. Run the command again, with fewer --jobs if memory ran out."
        )
    return done


def _trial(
    drawn: Settings, trials: Trials, fixed: Settings, known: dict[str, Trial | None], device: str
) -> dict[str, str]:
    """Run in one of Ray's workers."""
    settings = {
        name: one.item() if isinstance(one, np.generic) else one for name, one in drawn.items()
    }
    try:
        trial = known.get(_key(settings)) or Trial(settings, trials.score(fixed | settings, device))
    except FlowPathError as error:
        trial = Trial(settings, error=str(error))
    return {"trial": msgspec.json.encode(trial).decode()}
