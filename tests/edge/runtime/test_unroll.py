"""Many steps in one call give what one step at a time gives."""

from dataclasses import replace

import numpy as np
import pytest

from flowpath_edge.pipeline.runner import LONG_RUN, Runner
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model
from tests.edge.runtime.steps import readings


def runner_of(model, name="cpu"):
    runner = Runner(model.manifest, open_backend(model, name))
    runner.make_room(40)
    return runner


def a_round(model, lengths, random):
    slots = np.sort(random.choice(40, len(lengths), replace=False)).repeat(lengths)
    return slots, random.random(len(slots)) < 0.01, *readings(model, len(slots), random)


@pytest.mark.parametrize("name", ["cpu", "tensorrt"])
def test_any_round_gives_what_its_steps_give_one_by_one(model, simulated, name):
    random, ours, plain = np.random.default_rng(0), runner_of(model, name), runner_of(model)
    for lengths in [1], [1, 1, 1], [530], [16], [17, 2], [3, 200, 1, 33], [20] * 30, [5, 48]:
        work = a_round(model, lengths, random)
        expected = [plain.run(*(x[at : at + 1] for x in work)) for at in range(sum(lengths))]
        np.testing.assert_allclose(ours.run(*work), np.concatenate(expected), atol=2e-4)
        np.testing.assert_allclose(ours.read(range(40)), plain.read(range(40)), atol=2e-4)
    assert "unroll" not in vars(plain.backend)


def test_in_one_call_a_later_reading_never_changes_an_earlier_step(model):
    values, observed = (x[:, None] for x in readings(model, 70, np.random.default_rng(0)))
    unroll, state = open_backend(model).unroll, model.check.state[:1]
    _, expected = unroll(state, values, observed)
    for later in range(69, 0, -1):
        values[later] = np.nan
        assert np.array_equal(unroll(state, values, observed)[1][:later], expected[:later])


def test_the_unroll_is_loaded_only_for_a_long_run(model):
    runner, random = runner_of(model), np.random.default_rng(0)
    runner.run(*a_round(model, [LONG_RUN - 1, 1], random))
    assert "unroll" not in vars(runner.backend)
    runner.run(*a_round(model, [LONG_RUN, 1], random))
    assert vars(runner.backend)["unroll"]


@pytest.mark.parametrize("kind", ["empty", "cut short", "another model's", "other weights"])
def test_an_unroll_that_fails_the_check_is_named_and_never_used(model, model_path, caplog, kind):
    middle = len(model.unroll) // 8 * 4
    unroll = {
        "empty": b"",
        "cut short": model.unroll[:middle],
        "another model's": load_model(model_path).unroll,
        "other weights": model.unroll[:middle] + bytes(2000) + model.unroll[middle + 2000 :],
    }[kind]
    work, runner = (
        a_round(model, [60], np.random.default_rng(0)),
        runner_of(replace(model, unroll=unroll)),
    )
    np.testing.assert_allclose(runner.run(*work), runner_of(model).run(*work), atol=2e-4)
    runner.run(*work)
    assert caplog.text.count("unroll.onnx is damaged") == 1
