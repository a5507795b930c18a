"""One recording gives the same readings and labels in every format."""

import gzip

import numpy as np
import pytest

from flowpath_edge.api import Labeller
from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.files import read_recording, read_recordings
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.tables import storage
from flowpath_edge.readings.tables.column import warn_once
from flowpath_train.data.folder import read_folder
from tests.edge.readings import formats
from tests.edge.readings.formats import EPOCH, FORMATS, PLAIN, G, save, text
from tests.support import wearer


@pytest.fixture(autouse=True)
def _forget_warnings():
    warn_once.cache_clear()


@pytest.fixture(scope="module")
def simulated():
    recording = wearer(12, start=0, each=4, sensors=("wrist",), rate=25)
    wrist = recording.sensors["wrist"].arranged(tuple(PLAIN))
    time, values = (wrist.time - wrist.time[0]) / SECOND, wrist.values.astype(float)
    return (
        time,
        values[:, :3],
        values[:, 3:],
        np.array(["walk", "", "run"])[(time // 4).astype(int)],
    )


@pytest.fixture(scope="module")
def real(real_data):
    """The wrist of PAMAP2's person 109, who skips rope, and the file that it is from."""
    file = real_data("pamap2-excerpts") / "Protocol/subject109.dat"
    table = np.loadtxt(file)[:4000]
    table = table[~np.isnan(table[:, 4])]
    labels = np.where(table[:, 1] == 24, "rope_jumping", "")
    return file, (table[:, 0] - table[0, 0], table[:, 4:7], table[:, 10:13], labels)


@pytest.fixture(scope="module")
def labels_of():
    starter = Labeller()
    return lambda path: [(x.time, x.label, x.status) for x in starter.label_file(path)]


def assert_alike(found, expected):
    assert found.sensors.keys() == expected.sensors.keys()
    for name, readings in expected.sensors.items():
        assert sorted(found.sensors[name].channels) == sorted(readings.channels)
        np.testing.assert_array_equal(found.sensors[name].time, readings.time)
        values = found.sensors[name].arranged(readings.channels).values
        np.testing.assert_allclose(values, readings.values, atol=1e-5)
    assert found.spans == expected.spans


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_clean_recording_alone_or_in_a_data_folder(
    form, simulated, tmp_path, caplog
):
    expected = read_recording(formats.clean(tmp_path, *simulated))
    (folder := tmp_path / "data/ana").mkdir(parents=True)
    alone = read_recording(FORMATS[form](folder, *simulated))
    ((in_folder,),) = read_folder(tmp_path / "data").values()
    for found in (alone, in_folder):
        assert found.name == "walk"
        assert_alike(found, expected)
    assert not [one for one in caplog.records if one.levelname == "WARNING"]


def test_a_real_recording_gets_the_same_labels_in_every_format(real, labels_of, tmp_path):
    expected = labels_of(formats.clean(tmp_path, *real[1]))
    assert len(expected) > 190
    for form, write in FORMATS.items():
        (tmp_path / form).mkdir()
        assert labels_of(write(tmp_path / form, *real[1])) == expected, form


def test_a_raw_pamap2_file_is_the_table_of_its_valid_columns(real, labels_of, tmp_path):
    table = np.loadtxt(real[0])
    firsts = {"wrist": 3, "chest": 20, "ankle": 37}
    names = [f"{s}.{kind}_{x}" for s in firsts for kind in ("acc", "gyro", "mag") for x in "xyz"]
    columns = [table[:, first + np.r_[1:4, 7:13]] for first in firsts.values()]
    labels = np.where(table[:, 1] == 24, "rope_jumping", "")
    header = ["time", *names, "chest.heart_rate", "label"]
    clean = save(tmp_path / "clean.csv", text(header, table[:, 0], *columns, table[:, 2], labels))
    assert_alike(read_recording(real[0]), read_recording(clean))
    assert labels_of(real[0]) == labels_of(clean)


PAMAP2 = "".join(f"{at / 100} 4 NaN {' '.join(map(str, range(3, 54)))}\n" for at in range(1, 4))


@pytest.mark.parametrize(
    "content", [PAMAP2, PAMAP2.replace(" ", "\t"), PAMAP2.replace("\n", " \r\n") + "\n"]
)
def test_raw_pamap2_files_are_a_data_folder_of_their_subjects(tmp_path, content):
    save(tmp_path / "Protocol/subject101.dat", content)
    save(tmp_path / "Optional/subject101.dat", content)
    save(tmp_path / "Protocol/subject102.dat.gz", gzip.compress(content.encode()))
    people = read_folder(tmp_path)
    assert {name: len(some) for name, some in people.items()} == {"101": 2, "102": 1}
    assert list(read_folder(tmp_path / "Protocol")) == ["101", "102"]
    assert people["102"][0].sensors["ankle"].values[0].tolist() == [38, 39, 40, *range(44, 50)]
    assert people["102"][0].spans == ((10_000, 30_001, "walking"),)


def test_a_pause_in_phyphox_is_a_gap_and_labels_go_by_its_stopwatch(tmp_path):
    header = ["Time (s)", *(f"Acceleration {x} (m/s^2)" for x in "xyz"), "Absolute acceleration"]
    save(tmp_path / "Raw Data.csv", text(header, [0.5, 1.5, 2.5], np.ones((3, 4))))
    save(tmp_path / "meta/device.csv", "")
    events = f"START,0,{EPOCH}\nPAUSE,1,{EPOCH + 1}\nSTART,1,{EPOCH + 60}\n"
    save(tmp_path / "meta/time.csv", f"event,experiment time,system time\n{events}")
    save(tmp_path / "labels.csv", "start,end,label\n1,3,run")
    (recording,) = read_folder(tmp_path)[tmp_path.name]
    assert recording.sensors[""].channels == ("acc_x", "acc_y", "acc_z")
    assert (recording.sensors[""].time / SECOND - EPOCH).tolist() == [0.5, 60.5, 61.5]
    assert recording.spans[0].start == (EPOCH + 60.5) * SECOND


def test_sensor_logger_gives_a_watch_beside_the_phone(simulated, tmp_path):
    folder = formats.sensor_logger(tmp_path, *simulated, platform="ios")
    kinds = "rotationRate", "gravity", "acceleration"
    header = [
        "time",
        "seconds_elapsed",
        *(kind + x for kind in kinds for x in "XYZ"),
        "quaternionW",
    ]
    row = [[1.0, 2, 3, 0, 0, -1, 0.5, 0, 0, 1]]
    save(folder / "WristMotion.csv", text(header, [EPOCH * 10**9], [0], row))
    sensors = read_recording(folder).sensors
    assert list(sensors) == ["phone", "watch"]
    assert sensors["watch"].channels == tuple(PLAIN)
    assert sensors["watch"].values[0] == pytest.approx([-G / 2, 0, G, 1, 2, 3])


def test_an_export_without_gravity_says_what_to_switch_on(simulated, tmp_path, caplog):
    folder = formats.sensor_logger(tmp_path, *simulated, platform="ios")
    (folder / "Gravity.csv").unlink()
    read_recording(folder)
    assert "switch on Gravity" in caplog.text


def test_one_table_of_an_export_points_to_its_folder(simulated, tmp_path, caplog):
    read_recording(formats.sensor_logger(tmp_path, *simulated) / "Accelerometer.csv")
    assert "Give its folder" in caplog.text


def test_gravity_is_not_added_to_acceleration_that_has_it(tmp_path):
    header = "time,acc_x,acc_y,acc_z,gravity_x,gravity_y,gravity_z"
    recording = read_recording(save(tmp_path / "a.csv", f"{header}\n0,1,0,10,0,0,9.8"))
    assert recording.sensors[""].values.tolist() == [[1, 0, 10]]


def sensor_file(prefix="", start=0, seconds=20, label="walk"):
    time = start + np.arange(seconds * 5) / 5
    header = ["time", *(prefix + name for name in PLAIN[:3]), "label"]
    return text(header, formats.stamps(time, 0), np.ones((len(time), 3)), [label] * len(time))


BARE, DATED = sensor_file(), sensor_file(start=EPOCH)
WRIST, ANKLE = sensor_file("wrist."), sensor_file("ankle.")
FOLDERS = {
    "named by place": ({"wrist": BARE, "Left Ankle": BARE}, [["left_ankle", "wrist"]]),
    "named in the columns": ({"a": WRIST, "b": ANKLE}, [["wrist", "ankle"]]),
    "two sessions": (
        {"run_wrist": BARE, "run_hip": BARE, "walk.wrist": WRIST, "walk.ankle": ANKLE},
        [["hip", "wrist"], ["ankle", "wrist"]],
    ),
    "any names on one clock": ({"day/red": DATED, "day/blue": DATED}, [["blue", "red"]]),
    "takes that each start at zero": ({"walking/one": BARE, "walking/two": BARE}, [[""], [""]]),
    "activities named after limbs": (
        {"arm_raise": sensor_file(label="arm"), "leg_raise": sensor_file(label="leg")},
        [[""], [""]],
    ),
    "one phone in two places": (
        {"walk_hand": BARE, "walk_pocket": sensor_file(seconds=40)},
        [[""], [""]],
    ),
    "two days": ({"wrist": DATED, "hip": sensor_file(start=EPOCH + 9e4)}, [[""], [""]]),
}


@pytest.mark.parametrize("case", FOLDERS)
def test_files_are_one_recording_only_if_they_are_other_sensors_at_the_same_time(tmp_path, case):
    files, sensors = FOLDERS[case]
    for name, content in files.items():
        save(tmp_path / "ana" / f"{name}.csv", content)
    assert [list(one.sensors) for one in read_folder(tmp_path)["ana"]] == sensors
    assert len(read_recordings(tmp_path / "ana")) == len(sensors)


def test_files_that_may_be_two_sensors_are_pointed_out(tmp_path, caplog):
    save(tmp_path / "ana/red.csv", DATED)
    save(tmp_path / "ana/blue.csv", DATED)
    assert len(read_folder(tmp_path)["ana"]) == 2
    assert "blue.csv and red.csv have the same times and labels" in caplog.text


REFUSED = {
    "walk.xlsx": (b"PK", "is a spreadsheet. Save or export it as CSV"),
    "walk.zip": (b"PK\3\4", "is damaged"),
    "walk.csv.gz": (gzip.compress(BARE.encode())[:-30], "is damaged"),
    "walk.csv.xz": (BARE, "is damaged"),
    "walk.tar.gz": (b"", "not a zip. Unpack it"),
    "walk.dat": (PAMAP2[:-40], "not every line has 54 numbers"),
    "labels.csv": ("start,end,label\n0,1,walk", "is a table of labels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_the_cure(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(FlowPathError, match=f"{name}.* {message}"):
        read_recording(save(tmp_path / name, content))


def test_a_folder_of_several_recordings_is_not_taken_for_one(tmp_path):
    save(tmp_path / "run.csv", BARE)
    save(tmp_path / "walk.csv", BARE)
    with pytest.raises(FlowPathError, match="holds 2 recordings, such as run and walk"):
        read_recording(tmp_path)


def test_a_file_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LARGEST_FILE", 1 << 20)
    with pytest.raises(FlowPathError, match="holds over 1 MiB"):
        read_recording(save(tmp_path / "a.csv.gz", gzip.compress(bytes(2 << 20))))
