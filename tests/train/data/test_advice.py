"""What fit says of weak data, and the units that it puts right."""

from dataclasses import replace

import numpy as np
import pytest

from flowpath_edge.readings.files import read_recording
from flowpath_edge.readings.recording import SECOND, Span
from flowpath_edge.readings.units import DEGREE, GRAVITY, shown_units
from flowpath_edge.runtime.folder import load_model
from flowpath_train.data.advice import in_units_of, reviewed
from tests.support import wearer


def person(seed, seconds=60, sensors=("wrist",)):
    return replace(wearer(seconds, seed=seed, sensors=sensors, rate=25), name="day")


def changed(recording, change):
    sensors = {name: change(one) for name, one in recording.sensors.items()}
    return replace(recording, sensors=sensors)


def scaled(readings, **factors):
    by = np.float32([factors.get(name.split("_")[0], 1) for name in readings.channels])
    return replace(readings, values=readings.values * by)


def in_g_and_degrees(readings):
    return scaled(readings, acc=1 / GRAVITY, gyro=1 / DEGREE)


def values(people, name):
    return people[name][0].sensors["wrist"].values


def test_sound_data_pass_unchanged_and_in_silence(caplog):
    people = {"ana": [person(1)], "ben": [person(2)]}
    assert values(reviewed(people), "ben") is values(people, "ben")
    assert not caplog.text


def test_one_file_in_g_and_degrees_is_converted_and_named(caplog):
    people = {"ana": [person(1)], "ben": [person(2)]}
    mixed = people | {"ben": [changed(person(2), in_g_and_degrees)]}
    np.testing.assert_allclose(values(reviewed(mixed), "ben"), values(people, "ben"), rtol=1e-5)
    assert 'Converted "wrist.acc" from g to m/s² in ben/day' in caplog.text
    assert 'Converted "wrist.gyro" from °/s to rad/s in ben/day' in caplog.text


def test_files_all_in_g_are_converted_only_for_a_model_in_si():
    people = {"ana": [changed(person(1), in_g_and_degrees)]}
    assert values(reviewed(people), "ana") is values(people, "ana")
    converted = in_units_of(load_model().manifest, people)
    np.testing.assert_allclose(values(converted, "ana"), values({0: [person(1)]}, 0), rtol=1e-5)


def without_gravity(readings):
    return replace(readings, values=np.diff(readings.values, axis=0, prepend=readings.values[:1]))


def with_field(strength):
    def change(readings):
        field = np.full((len(readings), 3), strength, np.float32)
        return replace(readings, channels=("mag_x", "mag_y", "mag_z"), values=field)

    return change


def with_a_hop(recording):
    hop = Span(recording.start, recording.start + 4 * SECOND, "hop")
    return replace(recording, spans=(hop, *recording.spans[1:]))


WEAK = {
    "a short class": ([person(1), with_a_hop(person(2))], 'The class "hop" has only 4 s'),
    "a class of one person": ([person(1), with_a_hop(person(2))], 'Only one person did "hop"'),
    "one person": ([person(1, 120), replace(person(2), spans=())], 'of one person, "0"'),
    "no gravity": ([person(1), changed(person(2), without_gravity)], "without gravity in 1/day"),
    "gauss and µT": (
        [changed(person(1), with_field(0.3)), changed(person(2), with_field(30))],
        "about 0.52 in 0/day and 52 in 1/day",
    ),
    "two names": ([person(1), person(2, sensors=("ankle",))], "never in the same recording"),
}


@pytest.mark.parametrize("case", WEAK)
def test_weak_data_are_pointed_out(case, caplog):
    recordings, message = WEAK[case]
    reviewed({str(at): [one] for at, one in enumerate(recordings)})
    assert message in caplog.text


def test_real_sensors_show_their_units(real_data):
    session = read_recording(real_data("pamap2-excerpts") / "Protocol/subject109.dat")
    for readings in session.sensors.values():
        assert shown_units(readings) == ("m/s²", "rad/s")
        assert shown_units(in_g_and_degrees(readings)) == ("g", "°/s")
        assert shown_units(without_gravity(readings)).acc == "without gravity"
