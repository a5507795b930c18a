"""flowpath-train import, on tiny files in each data set's layout and on the real ones."""

import hashlib
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pooch
import pytest
from click.testing import CliRunner

from flowpath_edge.readings.recording import SECOND
from flowpath_train.cli.main import commands
from flowpath_train.data.folder import read_folder
from flowpath_train.data.public.importing import DATASETS

CONFIGS = Path(__file__).parents[3] / "configs"


def run_import(*arguments):
    return CliRunner().invoke(commands, ["import", *map(str, arguments)], catch_exceptions=False)


def imported(name, source, out, *options):
    result = run_import(name, source, "--out", out, *options)
    assert result.exit_code == 0, result.output
    assert DATASETS[name].credit in result.stdout
    assert (out / "recipe.toml").read_text() == (CONFIGS / f"{name}.toml").read_text()
    return read_folder(out)


def save(path, rows, separator=" ", header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%s", separator, header=header, comments="")


def pack(folder, kind="zip"):
    return Path(shutil.make_archive(str(folder), kind, folder.parent, folder.name))


@pytest.fixture
def pamap2(tmp_path):
    """Each cell holds its column's number, so that a value says where it came from."""
    rows = np.tile(np.arange(54.0), (4, 1))
    rows[:, 0] = [5.64, 5.65, 5.66, 5.67]
    rows[:, 1] = [0, 4, 4, 9]
    rows[1:, 2] = rows[2, 3:20] = np.nan
    for session in ("Protocol", "Optional"):
        save(tmp_path / "download/PAMAP2_Dataset" / session / "subject101.dat", rows)
    return tmp_path / "download/PAMAP2_Dataset"


def test_pamap2_gives_the_protocol_from_the_columns_that_are_valid(pamap2, tmp_path):
    (recording,) = imported("pamap2", pamap2, tmp_path / "data")["101"]
    wrist, chest, ankle = recording.sensors.values()
    assert list(recording.sensors) == ["wrist", "chest", "ankle"]
    assert wrist.time.tolist() == [5_640_000, 5_650_000, 5_670_000]
    assert wrist.values[0].tolist() == [4, 5, 6, 10, 11, 12, 13, 14, 15]
    assert ankle.values[0].tolist() == [38, 39, 40, 44, 45, 46, 47, 48, 49]
    np.testing.assert_equal(chest.arranged(("heart_rate",)).values[:2], [[2], [np.nan]])
    assert recording.spans == ((5_650_000, 5_670_000, "walking"),)


def test_pamap2_adds_optional_activities_and_temperature_when_asked(pamap2, tmp_path):
    data = imported("pamap2", pamap2, tmp_path / "data", "--optional-activities", "--temperature")
    optional, protocol = data["101"]
    assert [span.label for span in optional.spans] == ["walking", "watching_tv"]
    assert protocol.sensors["ankle"].arranged(("temperature",)).values[0] == 37


def zip_in_zip(folder):
    pack(folder)
    shutil.rmtree(folder)
    return pack(folder.parent)


SOURCES = {
    "folder above": lambda folder: folder.parent,
    "folder below": lambda folder: folder / "Protocol",
    "one file": lambda folder: folder / "Protocol/subject101.dat",
    "zip": pack,
    "tar.bz2": lambda folder: pack(folder, "bztar"),
    "zip in a zip": zip_in_zip,
    "outer zip unpacked": lambda folder: zip_in_zip(folder).with_suffix(""),
}


@pytest.mark.parametrize("form", SOURCES)
def test_the_download_is_taken_packed_or_unpacked(pamap2, tmp_path, form):
    data = imported("pamap2", SOURCES[form](pamap2), tmp_path / "new/data")
    assert [recording.name for recording in data["101"]] == ["protocol"]
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["data"]


def test_dsads_joins_segments_and_drops_a_sensors_rows_of_zeros(tmp_path):
    rows = np.tile(np.arange(45.0), (125, 1))
    save(tmp_path / "raw/a12/p3/s01.txt", rows, ",")
    rows[1:, 9:18] = 0
    save(tmp_path / "raw/a12/p3/s02.txt", rows, ",")
    (recording,) = imported("dsads", tmp_path / "raw", tmp_path / "data")["3"]
    assert recording.sensors["torso"].time.tolist() == list(range(0, 10 * SECOND, 40_000))
    assert len(recording.sensors["right_arm"]) == 126
    assert recording.sensors["left_leg"].values[0].tolist() == list(range(36, 45))
    assert recording.spans == ((0, recording.end + 1, "running"),)


def test_hapt_is_in_si_units_and_labelled_from_its_first_to_its_last_sample(tmp_path):
    save(tmp_path / "raw/acc_exp03_user02.txt", [[0, 0, 1]] * 5)
    save(tmp_path / "raw/gyro_exp03_user02.txt", [[0.5, 0, 0]] * 5)
    save(tmp_path / "raw/labels.txt", [[3, 2, 7, 2, 3], [4, 2, 1, 1, 5]])
    (recording,) = imported("hapt", tmp_path / "raw", tmp_path / "data")["2"]
    assert recording.sensors["waist"].values[0] == pytest.approx([0, 0, 9.80665, 0.5, 0, 0])
    assert recording.spans == ((20_000, 60_000, "stand_to_sit"),)


def test_sp_sw_har_does_not_flicker_where_its_two_devices_disagree(tmp_path):
    origin = 1_657_533_977_000
    for device, start, change in (("sp", 5, 25), ("sw", 0, 60)):
        rows = [
            [0, 0, 9.8, 0, 0, 0, origin + ms, "SEATED" if ms < change else "STANDING_UP"]
            for ms in range(start, 101, 10)
        ]
        save(tmp_path / f"raw/s01_01_{device}.csv", rows, ",", header="x_acc,y_acc")
    (recording,) = imported("sp-sw-har", tmp_path / "raw", tmp_path / "data")["s01"]
    assert recording.sensors["phone"].time[0] - recording.sensors["watch"].time[0] == 5000
    assert recording.spans == (
        (origin * 1000, (origin + 25) * 1000, "seated"),
        ((origin + 25) * 1000, (origin + 100) * 1000 + 1, "standing_up"),
    )


def test_an_existing_folder_is_filled_if_empty_and_never_overwritten(pamap2, tmp_path):
    (tmp_path / "data").mkdir()
    imported("pamap2", pamap2, tmp_path / "data")
    result = run_import("pamap2", pamap2, "--out", tmp_path / "data", "--optional-activities")
    assert result.exit_code == 1 and "is already there" in result.stderr
    written = sorted(path.name for path in (tmp_path / "data").rglob("*"))
    assert written == ["101", "protocol.parquet", "recipe.toml"]


def with_a_file_cut_short(folder):
    (folder / "Protocol/subject102.dat").write_text("5.64 0 104")
    return folder


def with_two_copies(folder):
    return shutil.copytree(folder, folder.with_name("again")).parent


def cut_short(archive):
    archive.write_bytes(archive.read_bytes()[:-100])
    return archive


@pytest.mark.parametrize(
    ("name", "source", "options", "message"),
    [
        ("hapt", Path, [], "does not hold hapt"),
        ("hapt", Path, ["--temperature"], "hapt has no --temperature"),
        ("pamap2", with_a_file_cut_short, [], "subject102.dat is not as it was published"),
        ("pamap2", with_two_copies, [], "both hold pamap2"),
        ("pamap2", lambda folder: cut_short(pack(folder)), [], "cut short"),
        ("pamap2", lambda folder: cut_short(pack(folder, "bztar")), [], "cut short"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(
    pamap2, tmp_path, name, source, options, message
):
    result = run_import(name, source(pamap2), "--out", tmp_path / "new/data", *options)
    assert result.exit_code == 1 and message in result.stderr
    assert not list(tmp_path.glob("new/*"))


def test_an_archive_cannot_write_outside_the_folder_it_is_unpacked_into(pamap2, tmp_path):
    with tarfile.open(tmp_path / "raw.tar", "w") as tar:
        tar.add(pamap2, "pamap2")
        tar.add(pamap2 / "Protocol/subject101.dat", "../../outside.dat")
    imported("pamap2", tmp_path / "raw.tar", tmp_path / "data")
    assert not (tmp_path / "outside.dat").exists()


@pytest.fixture
def publish(pamap2, tmp_path, monkeypatch):
    """Serve PAMAP2 on loopback, and give a function that points the importer there."""
    archive = zip_in_zip(pamap2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)

    def publish(name=archive.name, sha256=None):
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        sha256 = sha256 or hashlib.sha256(archive.read_bytes()).hexdigest()
        monkeypatch.setitem(DATASETS, "pamap2", replace(DATASETS["pamap2"], url=url, sha256=sha256))

    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


def test_without_a_source_the_data_is_downloaded_once(publish, tmp_path):
    publish()
    assert run_import("pamap2", "--out", tmp_path / "first").exit_code == 0
    publish(name="gone.zip")
    assert run_import("pamap2", "--out", tmp_path / "second").exit_code == 0
    assert list(read_folder(tmp_path / "second")) == ["101"]


@pytest.mark.parametrize(
    ("fault", "cause"), [({"sha256": "0" * 64}, "checksum"), ({"name": "gone.zip"}, "404")]
)
def test_a_failed_download_names_the_cause_and_the_other_way(publish, tmp_path, fault, cause):
    publish(**fault)
    result = run_import("pamap2", "--out", tmp_path / "data")
    assert result.exit_code == 1
    assert cause in result.stderr.partition("Error: ")[2]
    assert "flowpath-train import pamap2 FILE" in result.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "archive", "part", "counts"),
    [
        ("dsads", "dsads", "data/a19", (8, 8, 5, 1)),
        ("hapt", "hapt", "", (30, 61, 1, 12)),
        ("sp-sw-har", "sp-sw-har", "", (16, 155, 2, 5)),
        ("pamap2", "pamap2-excerpts", "", (2, 2, 3, 2)),
    ],
)
def test_the_real_data_has_its_people_sensors_classes_and_gravity(
    real_data, tmp_path, name, archive, part, counts
):
    data = imported(name, real_data(archive) / part, tmp_path / "data")
    recordings = [recording for own in data.values() for recording in own]
    sensors = {sensor for recording in recordings for sensor in recording.sensors}
    classes = {span.label for recording in recordings for span in recording.spans}
    assert (len(data), len(recordings), len(sensors), len(classes)) == counts
    for readings in recordings[0].sensors.values():
        acc = readings.arranged(("acc_x", "acc_y", "acc_z")).values
        assert 9 < np.nanmedian(np.linalg.norm(acc, axis=1)) < 13
