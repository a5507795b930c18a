"""The GPU report's parts run, here with no GPU."""

import sys

import pytest
import torch
from click.testing import CliRunner

from benchmarks.gpu import __main__ as report
from benchmarks.gpu import training


def test_training_is_timed_beside_the_window_model(monkeypatch, capsys):
    torch.set_num_threads(1)
    monkeypatch.setattr(training, "SECONDS", 0)
    monkeypatch.setattr(training, "PAPER_BATCH", (2, 8, 17))
    training.main("cpu")
    rows = dict(line.split(" | ") for line in capsys.readouterr().out.splitlines())
    ours, theirs = (
        float(rows[name].split()[0].replace(",", ""))
        for name in ("ours", "the torchcde window model")
    )
    ratio = float(rows["ours, as a multiple of it"].split()[0])
    assert ratio == pytest.approx(ours / theirs, rel=0.1)


def test_a_part_that_fails_is_a_row_of_the_table_and_the_others_still_run(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    result = CliRunner().invoke(report.main)
    *_, serving, tests = result.stdout.splitlines()
    assert result.exit_code == 1
    assert serving.startswith("| serving | **failed** |") and "cuda-bindings" in serving
    assert tests.startswith("| tests | pytest | 3 skipped")


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_part_that_hangs_is_stopped(tmp_path):
    hanging = ["timeit", "-n1", "import time; time.sleep(600)"]
    assert report.run(hanging, 0.2, str(tmp_path)) == ([], "stopped after 0 s")
