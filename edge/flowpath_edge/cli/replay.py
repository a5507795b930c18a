"""flowpath-edge replay."""

import heapq
import logging
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from flowpath_edge.api import Labeller
from flowpath_edge.cli import options
from flowpath_edge.cli.picture import picture
from flowpath_edge.cli.timeline import table, write_csv
from flowpath_edge.daemon.intake import Intake
from flowpath_edge.daemon.playback import label_capture
from flowpath_edge.daemon.router import Router
from flowpath_edge.daemon.settings import Settings, read_settings
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.episodes import Episode, Episodes, Frame
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.captures import is_capture, read_capture
from flowpath_edge.readings.faults import FAULTS, Faults
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.runtime.backend import BackendName
from flowpath_edge.whole_file import whole_file

log = logging.getLogger(__name__)

SHARE = click.FloatRange(0, 1, max_open=True)
SECONDS = click.FloatRange(0.001, 1e9)


@click.command("replay")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@options.model
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "csv", "jsonl"]),
    help="Episodes and time per activity, episodes as CSV, or each step's label. [default: text]",
)
@click.option(
    "--picture",
    "drawing",
    metavar="FILE.svg",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the episodes as a timeline.",
)
@click.option("--publish", "url", metavar="URL", help="Play into this broker, and label nothing.")
@click.option("--stream", help="The stream's name. [default: the file's stem]")
@click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    help="With --publish: times real time, or inf. [default: 1]",
)
@options.config
@options.backend
@click.option("--fault", type=click.Choice(list(FAULTS)), help="Inject a fault of `evaluate`.")
@click.option("--loss", type=SHARE, help="Lose each reading with this chance.")
@click.option("--silence", type=SHARE, help="Silence each sensor for this share of the time.")
@click.option("--spell", type=SECONDS, help="Mean seconds of a silence. [default: 2]")
@click.option("--sensor-out", is_flag=True, default=None, help="Leave one sensor out.")
@click.option("--channels-out", type=SHARE, help="Leave this share of the channels out.")
@click.option("--period", type=SECONDS, help="Seconds until others are left out. [default: 60]")
@click.option("--thinning", type=click.IntRange(1), help="Keep only every n-th reading.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws the faults. [default: 0]")
def command(
    files: tuple[Path, ...],
    model: Path | None,
    form: str | None,
    drawing: Path | None,
    url: str | None,
    stream: str | None,
    speed: float | None,
    config: Path | None,
    backend: BackendName | None,
    fault: str | None,
    seed: int,
    **amounts: Any,
) -> None:
    """Label files through the daemon's pipeline, or play them into a broker.

    Each FILE is a recording (a file, zip or folder; see `inspect`) or a capture of `record`, and
    starts cold.
    """
    amounts = {name: value for name, value in amounts.items() if value is not None}
    if any(math.isnan(value) for value in (speed or 1, *amounts.values())):
        raise FlowPathError("An option is nan. Give a number.")
    if url is None and speed is not None:
        raise FlowPathError("--speed sets the pace of --publish. Add --publish URL, or drop it.")
    if url is not None and (form or drawing or model or backend):
        raise FlowPathError(
            "--publish only sends readings, and the daemon labels them. Give --model and "
            "--backend to `serve`, and leave out --format and --picture."
        )
    if drawing and drawing.suffix.lower() != ".svg":
        raise FlowPathError(
            f"The picture is SVG, so {drawing} will not do. End its name with .svg."
        )
    if stream is not None and len(files) > 1:
        raise FlowPathError("--stream names one stream. Give one file, or leave it out.")
    settings = read_settings(config, url, model=model, backend=backend)
    faults = replace(FAULTS[fault or "clean"], **amounts)
    captures = [file for file in files if is_capture(file)]
    if captures and (stream is not None or faults != Faults()):
        raise FlowPathError(
            f"{captures[0]} is a capture, which is replayed as it arrived, under its own stream "
            "names. Leave out --stream and the faults."
        )
    if url is not None:
        recordings = [_opened(file, stream, faults, seed) for file in files if file not in captures]
        _publish(recordings, captures, settings, speed or 1.0)
        return
    labeller = cache(partial(Labeller, backend=settings.backend))
    streams: list[list[Episode]] = []
    for file in files:
        frame: Callable[[str], Frame | None]
        if file in captures:
            router = Router(settings, Tally())
            labels, frame = label_capture(router, *read_capture(file)), router.frame
        else:
            name, parts = _opened(file, stream, faults, seed)
            own = labeller(settings.models.get(name, settings.model))
            labels = own.label_recording(name, parts)
            frame = {name: Frame(own.model.manifest.step_us / SECOND)}.get
        labels = _printed(labels) if form == "jsonl" else labels
        found = _by_stream(labels, Episodes(frame, settings.shortest_episode), file)
        for episodes in found if form in (None, "text") else ():
            click.echo(
                "\n" * (bool(streams) or episodes is not found[0]) + "\n".join(table(episodes))
            )
        streams += found
    if form == "csv":
        write_csv(chain.from_iterable(streams), sys.stdout)
    if drawing:
        with whole_file(drawing) as draft:
            draft.write_text(picture(streams), "utf-8")


def _opened(
    file: Path, stream: str | None, faults: Faults, seed: int
) -> tuple[str, Iterator[Recording]]:
    """Return the stream's name and the file's parts, less what the faults remove."""
    from flowpath_edge.readings.files import read_chunks

    parts, rng = read_chunks(file), np.random.default_rng(seed)
    first = next(parts)
    start = first.start
    return first.name if stream is None else stream, (
        replace(part, sensors=faults.apply(part.sensors, start, rng))
        for part in chain([first], parts)
    )


def _publish(
    recordings: list[tuple[str, Iterator[Recording]]],
    captures: list[Path],
    settings: Settings,
    speed: float,
) -> None:
    """Play all files side by side."""
    from flowpath_edge.daemon.publisher import captured, messages, play

    if len(dict(recordings)) < len(recordings):
        raise FlowPathError(
            "Two files have the same stem, and would be mixed in one stream. Rename one, or play "
            "each in a call of its own with --stream."
        )
    sources = [messages(parts, name) for name, parts in recordings]
    sources += [captured(read_capture(file)[1], Intake(settings, Tally())) for file in captures]
    timed = heapq.merge(*sources, key=lambda one: one[0])
    log.info("Delivered %d messages.", play(timed, settings.broker, speed))


def _printed(labels: Iterator[Label]) -> Iterator[Label]:
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for label in labels:
        write(encode(label) + b"\n")
        yield label
    sys.stdout.buffer.flush()


def _by_stream(labels: Iterator[Label], episodes: Episodes, file: Path) -> list[list[Episode]]:
    streams: dict[str, list[Episode]] = {}
    for one in episodes.follow(labels) + episodes.finish():
        streams.setdefault(one.stream, []).append(one)
    if not streams:
        log.warning("%s gave no label: no usable readings reach the end of a step.", file)
    return list(streams.values())
