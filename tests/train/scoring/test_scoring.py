import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from flowpath_edge import Label
from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.files import write_recording
from flowpath_edge.readings.recording import SECOND, Span
from flowpath_edge.readings.simulated import simulate
from flowpath_train.scoring.metrics import score, timeline
from flowpath_train.scoring.streams import scored_streams
from tests.support import run, wearer

SPANS = [Span(0, 10 * SECOND, "a"), Span(10 * SECOND, 20 * SECOND, "b")]


def said(*changes):
    return [Label("s", time, label, 0.75, time, status, ()) for time, label, status in changes]


def test_a_late_label_loses_points_and_its_delay_is_reported():
    scores = score([timeline(SPANS, said((0, "a", "ok"), (12, "b", "ok")), "abc")])
    assert scores.macro_f1 == pytest.approx(100 * (100 / 110 + 80 / 90) / 2, abs=0.01)
    assert (scores.accuracy, scores.median_delay, scores.false_changes_per_minute) == (90, 2, 0)
    assert scores.calibration_error == pytest.approx(0.15)


def test_unsure_counts_by_its_guess_and_the_last_label_stands_through_an_outage():
    labels = said((0, "a", "unsure"), (3, None, "offline"), (10, "b", "ok"))
    scores = score([timeline(SPANS, labels, "ab")])
    assert (scores.macro_f1, scores.unsure_share) == (100, 0.5)


def test_time_before_the_first_label_is_wrong_and_unlabelled_time_is_skipped():
    spans = [Span(0, 10 * SECOND, "a"), Span(50 * SECOND, 60 * SECOND, "a")]
    labels = said((1, "a", "ok"), (20, "b", "ok"), (30, "a", "ok"), (59, "b", "ok"))
    scores = score([timeline(spans, labels, "ab")])
    assert (scores.accuracy, scores.false_changes_per_minute) == (90, 3)


def test_activities_recorded_apart_are_scored_as_one_stream_of_shuffled_pieces():
    apart = [simulate([(name, 100)]) for name in ("still", "walking", "running")]
    (stream,) = scored_streams(apart)
    labels = [span.label for span in stream.spans]
    assert {span.end - span.start for span in stream.spans} == {20 * SECOND}
    assert sum(a != b for a, b in pairwise(labels)) > 5
    assert len(stream.sensors["leg"]) == sum(len(one.sensors["leg"]) for one in apart)
    for span in stream.spans:
        spread = stream.sensors["leg"].between(span.start, span.end).values.std(0).max()
        assert (spread < 0.1) == (span.label == "still")
    assert (np.diff(stream.sensors["leg"].time) >= 0).all()


def test_unbroken_recordings_are_scored_as_they_are():
    recordings = [wearer(30), replace(wearer(10), name="other")]
    assert scored_streams(recordings) is recordings


def test_evaluate_scores_every_fault_on_unseen_people_only_and_says_so(model_path, simulated_data):
    text = run("train", "evaluate", model_path, simulated_data).stdout
    assert "never saw: dee." in text
    assert "trained on them: ana, ben, cy." in text
    result = json.loads(
        run("train", "evaluate", model_path, simulated_data, "--format=json").stdout
    )
    assert list(result["faults"]) == list(FAULTS)
    assert result["faults"]["clean"]["macro_f1"] > max(90, result["faults"]["field"]["macro_f1"])


def test_evaluate_refuses_to_score_only_people_that_the_model_knows(model_path, simulated_data):
    done = run("train", "evaluate", model_path, simulated_data / "ana", check=False)
    assert done.returncode == 1
    assert "--test-people" in done.stderr


def test_the_report_is_one_page_in_which_users_text_stays_text(model_path, tmp_path):
    recording = wearer(30)
    spans = (*recording.spans[:2], recording.spans[2]._replace(label=r"$\oops$ <i>"))
    write_recording(replace(recording, spans=spans), tmp_path / "data" / "<b>eve" / "day.csv")
    done = run("train", "evaluate", model_path, "data", "--format=json", "--report", cwd=tmp_path)
    page = (tmp_path / "report.html").read_text()
    clean = json.loads(done.stdout)["faults"]["clean"]["macro_f1"]
    assert 40 < clean < 67
    assert f"<td>&lt;b&gt;eve</td><td>{clean:.1f}</td>" in page
    assert "<b>" not in page
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert "<td>ankle</td>" in page
