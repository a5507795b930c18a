import numpy as np
import pytest

from flowpath_edge import BadMessage, FlowPathError, Labeller
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.simulated import GAITS, simulate
from tests.edge.pipeline.driver import assert_same
from tests.support import messages, wearer


@pytest.mark.parametrize("form", ["lists", "arrays", "bytes"])
def test_feeding_readings_gives_the_labels_of_the_file(model_path, tmp_path, form):
    labeller, labels = Labeller(model_path), []
    for message in messages(wearer(12), 25):
        arrays = {key: np.array(column) for key, column in message.body.items()}
        readings = {"lists": message.body, "arrays": arrays, "bytes": message.payload}[form]
        labels += labeller.feed(message.sensor, readings, stream="ana", arrival=0.0)
    write_recording(wearer(12), tmp_path / "ana.csv")
    assert_same(labels + labeller.flush(), list(labeller.label_file(tmp_path / "ana.csv")))


def test_adding_and_polling_gives_each_stream_the_labels_of_feeding(model_path):
    fed, batched, labels, expected = Labeller(model_path), Labeller(model_path), [], []
    for count, message in enumerate(messages(wearer(4))):
        expected += fed.feed(message.sensor, message.body, stream="ana", arrival=0.0)
        for stream in "ana", "ben":
            batched.add(message.sensor, message.body, stream=stream, arrival=0.0)
        labels += batched.poll(0.0) if count % 8 == 7 else []
    assert_same([label for label in labels if label.stream == "ana"], expected)


def test_polling_reports_a_stream_that_has_fallen_silent(model_path):
    labeller = Labeller(model_path)
    for message in messages(wearer(2)):
        labeller.feed(message.sensor, message.body, arrival=0.0)
    assert labeller.poll(1.0) == []
    assert [(x.stream, x.status) for x in labeller.poll(10.0)] == [("wearer", "offline")]


def test_bad_readings_raise_and_name_what_the_model_has(model_path):
    with pytest.raises(BadMessage, match="ankle, wrist"):
        Labeller(model_path).feed("hat", {"time": 1, "acc_x": 1})
    with pytest.raises(FlowPathError, match=r"hat: acc_x.*ankle: acc_x"):
        list(Labeller(model_path).label_recording("ana", [wearer(1, sensors=["hat"])]))


@pytest.mark.parametrize("activity", GAITS)
@pytest.mark.parametrize("sensor", ["pocket", ""])
def test_the_starter_model_knows_the_simulated_wearer_under_any_sensor_name(activity, sensor):
    labels = list(Labeller().label_recording("ana", [simulate([(activity, 10)], sensors=[sensor])]))
    assert np.mean([label.label == activity for label in labels[10:]]) > 0.8
