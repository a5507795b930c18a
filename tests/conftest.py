"""Fixtures for all tests: real data, and a small model trained on simulated people."""

import os
import tarfile
from pathlib import Path

import pytest

from flowpath_edge.readings.files import write_recording
from tests.support import wearer


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Return a function that unpacks an archive in FLOWPATH_DATA, such as "hapt", once."""
    unpacked = {}

    def unpack(name):
        archive = Path(os.environ.get("FLOWPATH_DATA", ""), f"{name}.tar.bz2")
        if not archive.is_file():
            pytest.skip(f"set FLOWPATH_DATA to a folder with {archive.name} to test on real data")
        if name not in unpacked:
            folder = tmp_path_factory.mktemp(name)
            with tarfile.open(archive, "r|bz2") as tar:
                tar.extractall(folder, filter="data")
            (unpacked[name],) = folder.iterdir()
        return unpacked[name]

    return unpack


@pytest.fixture(scope="session")
def simulated_data(tmp_path_factory):
    """A data folder of four simulated people, each with a wrist and an ankle sensor."""
    folder = tmp_path_factory.mktemp("data")
    for seed, person in enumerate(["ana", "ben", "cy", "dee"]):
        (folder / person).mkdir()
        write_recording(wearer(90, seed=100 + seed), folder / person / "day.parquet")
    return folder


@pytest.fixture(scope="session")
def model_path(simulated_data, tmp_path_factory):
    """A model of still, walking and running, from a wrist and an ankle. It never saw dee."""
    import torch

    from flowpath_train.fitting.fit import fit
    from flowpath_train.fitting.recipe import Recipe, Training
    from flowpath_train.models.streaming import Shape

    path = tmp_path_factory.mktemp("models") / "small"
    recipe = Recipe(
        test_people=("dee",),
        model=Shape(width=32, sensor_width=24),
        training=Training(updates=150, steps=40),
    )
    torch.set_num_threads(1)
    fit(simulated_data, path, recipe, torch.device("cpu"))
    return path
