"""PAMAP2: IMUs on the wrist, chest and ankle at 100 Hz, and a heart rate at about 9 Hz."""

from pathlib import Path

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.pamap2 import (
    OPTIONAL_ACTIVITIES,
    PROTOCOL_ACTIVITIES,
    WIDTH,
    session_rows,
)
from flowpath_edge.readings.recording import Recording
from flowpath_edge.readings.rows import to_recording
from flowpath_train.data.public.dataset import UCI, DataSet, read_numbers


def convert(
    run: str, files: list[Path], optional_activities: bool = False, temperature: bool = False
) -> Recording:
    """Read one session: as published, or as a CSV file of the same columns under a header."""
    name = run.lower() or "protocol"
    if name == "optional" and not optional_activities:
        return Recording(name, {})
    file, *others = files
    if others:
        raise FlowPathError(f"{file} and {others[0].name} are the same session. Keep one of them.")
    is_csv = file.suffix == ".csv"
    table = read_numbers(file, WIDTH, "," if is_csv else " ", header=is_csv)
    activities = PROTOCOL_ACTIVITIES | (OPTIONAL_ACTIVITIES if optional_activities else {})
    return to_recording(name, session_rows(table, activities, temperature))


PAMAP2 = DataSet(
    name="pamap2",
    credit="PAMAP2 Physical Activity Monitoring, by Reiss and Stricker. "
    "UCI repository no. 231, CC BY 4.0.",
    url=f"{UCI}/231/pamap2+physical+activity+monitoring.zip",
    sha256="76b3580bd5a804121f507717cb498c66a312ef5c774f4a78ac470e6558add352",
    pattern=r"(?:(?P<run>Protocol|Optional)/)?subject(?P<person>1\d\d)\w*\.(?:dat|csv)",
    example="Protocol/subject101.dat",
    convert=convert,
    options=("optional_activities", "temperature"),
)
