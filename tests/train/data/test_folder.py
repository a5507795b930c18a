"""A data folder's people and recordings."""

import pytest

from flowpath_edge.errors import FlowPathError
from flowpath_train.data.folder import list_people, match_people, read_folder

WALK = "time,acc_x,label\n0,1,walking\n"


def lay_out(folder, *names, text=WALK):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_people_and_their_recordings_come_in_natural_order(tmp_path):
    data = read_folder(lay_out(tmp_path, "p10/a.csv", "p2/run10.csv", "p2/Run9.CSV", "Ana/a.csv"))
    assert list(data) == list_people(tmp_path) == ["Ana", "p2", "p10"]
    assert [recording.name for recording in data["p2"]] == ["Run9", "run10"]


def test_hidden_files_and_other_files_are_passed_over(tmp_path):
    lay_out(tmp_path, "recipe.toml", ".old/a.csv", "ana/._a.csv", "ana/~$a.csv", "x/a.txt", text="")
    data = read_folder(lay_out(tmp_path, "ana/a.csv"))
    assert {person: len(recordings) for person, recordings in data.items()} == {"ana": 1}


def test_loose_recordings_or_one_file_are_one_person(tmp_path):
    folder = lay_out(tmp_path / "mine", "a.csv", "b.csv")
    assert len(read_folder(folder)["mine"]) == 2
    assert list_people(folder / "a.csv") == ["a"]


def test_the_files_of_people_who_are_not_kept_are_not_read(tmp_path):
    lay_out(lay_out(tmp_path, "ana/a.csv"), "ben/a.csv", text="broken")
    assert list(read_folder(tmp_path, keep=lambda person: person == "ana")) == ["ana"]
    with pytest.raises(FlowPathError, match=r"ben.a\.csv"):
        read_folder(tmp_path)


def test_one_label_spelled_in_two_ways_by_two_people_is_one_class(tmp_path, caplog):
    lay_out(tmp_path, "ana/a.csv", "ana/b.csv", text=WALK.replace("walking", "brisk_walk"))
    data = read_folder(lay_out(tmp_path, "ben/a.csv", text=WALK.replace("walking", "Brisk walk.")))
    assert data["ben"][0].spans[0].label == "brisk_walk"
    assert '"Brisk walk." is taken to mean "brisk_walk"' in caplog.text


def test_labels_that_only_look_alike_stay_apart(tmp_path):
    labels = ["a", "A", "1-1", "11", "1", "-1"]
    rows = "".join(f"{time},1,{label}\n" for time, label in enumerate(labels))
    (recording,) = read_folder(lay_out(tmp_path, "ana/a.csv", text=f"time,a,label\n{rows}"))["ana"]
    assert [span.label for span in recording.spans] == labels


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "There is no folder"),
        (["ana/notes.txt"], "holds no recordings.*flowpath-train import"),
        (["ana/a.csv", "stray.csv"], r"stray\.csv, which is nobody's"),
    ],
)
def test_a_folder_that_is_not_laid_out_as_data_is_refused(tmp_path, files, message):
    with pytest.raises(FlowPathError, match=message):
        list_people(lay_out(tmp_path / "data", *files))


@pytest.mark.parametrize(
    ("wanted", "people", "found"),
    [
        (["ana"], ["Ana", "ana"], ["ana"]),
        ([" ANA"], ["ana", "ben"], ["ana"]),
        (["7", "07", "p7"], ["s07", "s17"], ["s07"]),
        (["p8", "1"], ["1", "8"], ["8", "1"]),
    ],
)
def test_a_person_is_found_by_name_in_any_case_or_by_number(wanted, people, found):
    assert match_people(wanted, people) == found


def test_an_unknown_or_ambiguous_person_is_refused_with_who_there_is():
    with pytest.raises(FlowPathError, match=r'no person "9".*p7, s7'):
        match_people(["9"], ["p7", "s7"])
    with pytest.raises(FlowPathError, match="could be p7 or s7"):
        match_people(["7"], ["p7", "s7"])
