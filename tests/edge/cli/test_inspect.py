"""flowpath-edge inspect."""

from dataclasses import replace

import numpy as np
from click.testing import CliRunner

from flowpath_edge.cli.main import main
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import SECOND, Readings
from tests.support import wearer


def inspected(recording, folder, *options):
    write_recording(recording, folder / "walk.parquet")
    result = CliRunner().invoke(main, ["inspect", str(folder / "walk.parquet"), *map(str, options)])
    assert result.exit_code == 0, result.output
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def steady(channels, value, rate=50, seconds=30):
    time = np.arange(0, seconds * SECOND, SECOND // rate)
    return Readings(channels, time, np.tile(np.float32(value), (len(time), 1)))


def with_wrist(readings):
    return replace(wearer(30, start=0), sensors={"wrist": readings})


ACC = ("acc_x", "acc_y", "acc_z")


def test_it_gives_sensors_rates_gaps_units_and_labels(tmp_path):
    wrist = steady(ACC, [0, 0, 9.8])
    sensors = {"wrist": wrist[np.r_[:501, 650:1500]], "chest": steady(("pulse",), [70], rate=2)}
    lines = inspected(replace(wearer(30, start=0), sensors=sensors), tmp_path)
    assert lines[0] == "walk: 0:00:30.0 from 0.0 s on its clock"
    assert "wrist acc_x/y/z 50 Hz m/s² 1, 3.0 s in all, longest 3.0 s" in lines
    assert "chest pulse 2 Hz none" in lines
    assert "running 0:00:10.0 1" in lines
    assert "It fits the starter model." in lines
    assert "- Sensors that the model ignores: chest." in lines


def test_it_says_which_of_a_models_sensors_and_channels_are_missing(tmp_path, model_path):
    lines = inspected(with_wrist(steady(ACC, [0, 0, 9.8])), tmp_path, "--model", model_path)
    assert f"It fits the model {model_path}." in lines
    assert any(line.startswith('- "wrist" lacks gyro_x, gyro_y, gyro_z') for line in lines)
    assert "- Missing sensors: ankle. Labels come from the others." in lines


def test_it_says_why_a_recording_does_not_fit(tmp_path):
    causes = {
        "has acc in g": steady(ACC, [0, 0, 1]),
        "without gravity, and the model needs": steady(ACC, [0, 0, 0.1]),
        "does not look like m/s²": steady(ACC, [0, 0, 16384]),
        "has 1 readings a second": steady(ACC, [0, 0, 9.8], rate=1),
        "none of this model's channels": steady(("pulse",), [70]),
    }
    for cause, readings in causes.items():
        said = " ".join(inspected(with_wrist(readings), tmp_path))
        assert "It does not fit the starter model." in said
        assert cause in said


def test_a_name_cannot_steer_the_terminal(tmp_path):
    recording = replace(wearer(10), sensors={"a\x1b[2Jb": steady(ACC, [0, 0, 9.8])}, spans=())
    assert "\x1b" not in "".join(inspected(recording, tmp_path))
