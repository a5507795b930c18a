"""One self-contained HTML page that shows where a model is right, and where it is not."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from html import escape

from matplotlib.figure import Figure

from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import Recording
from flowpath_train.scoring import charts
from flowpath_train.scoring.evaluate import Bench
from flowpath_train.scoring.metrics import COLUMNS, Scores, cells, score

LOSS_RATES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95)
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } img { max-width: 100% } h2 { margin: 2rem 0 0 }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
"""


def report(bench: Bench, scores: dict[str, Scores], track: Callable[..., Iterable]) -> str:
    """Return the page. `scores` are the bench's under each fault, and `track` shows progress."""
    clean, field = (bench.under(FAULTS[fault]) for fault in ("clean", "field"))
    against_loss = [
        score(bench.under(Faults(loss=rate))).macro_f1
        for rate in track(LOSS_RATES, description="Loss rates")
    ]
    people = []
    for person in dict.fromkeys(bench.owners):
        own = [at for at, owner in enumerate(bench.owners) if owner == person]
        figures = (score([run[at] for at in own]).macro_f1 for run in (clean, field))
        people.append([person, *(f"{figure:.1f}" for figure in figures)])
    headings = ["fault", *(heading for heading, _ in COLUMNS.values())]
    sections = [
        (
            "Under each fault",
            "Labels are compared with the truth every 0.2 s, with no grace after a change.",
            _table(headings, ([fault, *cells(one)] for fault, one in scores.items())),
        ),
        (
            "Against the loss rate",
            "Each reading is lost by chance.",
            _picture(charts.against_loss(LOSS_RATES, against_loss)),
        ),
        ("Each person", "Macro-F1.", _table(["person", "clean", "field"], people)),
        ("What each sensor is worth", *_sensors(bench, scores["clean"].macro_f1, track)),
        (
            "Confusions",
            "Each true class's time, in percent, by the label that it got on clean data.",
            _picture(charts.confusion(clean, bench.classes)),
        ),
        (
            "Calibration",
            "On the diagonal, a label is right as often as its confidence says.",
            _picture(charts.calibration({"clean": clean, "field": field})),
        ),
        (
            "A timeline",
            "The start of the first recording, under field faults. Pale labels are unsure.",
            _picture(charts.timeline(field[0], bench.damaged(FAULTS["field"])[0], bench.classes)),
        ),
    ]
    title = escape(f"{bench.model.path.resolve().name}, on people that it never saw")
    body = "".join(f"<h2>{name}</h2><p>{escape(note)}</p>{html}\n" for name, note, html in sections)
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f"<style>{STYLE}</style><h1>{title}</h1>\n{body}</html>"
    )


def _sensors(bench: Bench, whole: float, track: Callable[..., Iterable]) -> tuple[str, str]:
    """Score each sensor alone and all but it. A lone device's parts are its kinds of channel."""
    sensors = bench.model.manifest.sensors

    def part_of(sensor: str, channel: str) -> str:
        return sensor if len(sensors) > 1 else channel.rpartition("_")[0] or channel

    def keeping(kept: set[str]) -> float:
        def narrowed(stream: Recording) -> Recording:
            left = {}
            for name, readings in stream.sensors.items():
                if channels := tuple(c for c in readings.channels if part_of(name, c) in kept):
                    left[name] = readings.arranged(channels)
            return replace(stream, sensors=left)

        return score(bench.timelines([narrowed(stream) for stream in bench.streams])).macro_f1

    parts = {part_of(sensor.name, channel) for sensor in sensors for channel in sensor.channels}
    if len(parts) == 1:
        return "The model has only one, so none can be left off.", ""
    rows = []
    for part in track(sorted(parts), description="Sensors"):
        without = keeping(parts - {part})
        rows.append([part, f"{without:.1f}", f"{without - whole:+.1f}", f"{keeping({part}):.1f}"])
    note = f"Macro-F1 of this model on clean data, where all together score {whole:.1f}."
    return note, _table(["sensor", "left off", "change", "alone"], rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    return f"<table>{line('th', headings)}{''.join(line('td', row) for row in rows)}</table>"


def _picture(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<img alt="A chart" width="{figure.get_figwidth() * 100:.0f}" src="{source}">'
