"""What the name of a column or of a file says: a sensor, a kind of motion, an axis, a unit."""

import re
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from flowpath_edge.readings.tables.labels import tidy
from flowpath_edge.readings.units import scale

# Where a table has several of these, the first counts, and the others are no channels.
TIMES = (
    *("time", "timestamp", "time_stamp", "datetime", "date_time", "epoch", "unix_time"),
    *("seconds_elapsed", "elapsed_time", "elapsed"),
)
LABELS = ("label", "labels", "activity", "activity_label", "activity_name", "activity_id", "class")
# These mean time only in a table that has none of the above.
SHORT_TIMES = {"t": "", "ts": "", "seconds": "", "date": "", "ms": "ms", "millis": "ms"}
EDGES = {
    "start": re.compile(r"(time_?)?(start|begin|from|onset)(ed|_?time|_?timestamp)?(_at)?"),
    "end": re.compile(r"(time_?)?(end|stop|to|until|finish|offset)(ed|_?time|_?timestamp)?(_at)?"),
    "duration": re.compile("duration|length"),
}
FILE_COLUMN = re.compile(r"(file|recording|session)[ _]?(name)?")

_ACC = "acc(?:e?l|eleration|elerometer)?"
KINDS = {
    "total_acc": f"total_?{_ACC}",
    "linear_acc": f"(?:lin|linear|user|body)_?{_ACC}",
    "acc": _ACC,
    "gravity": "grav(?:ity)?",
    "gyro": "gyr(?:o|oscope)?|rotation_?rate|angular_?(?:velocity|rate)",
    "mag": "mag(?:n|netometer|netic_?field)?",
}
_KIND = "|".join(f"(?P<{kind}>{spellings})" for kind, spellings in KINDS.items())
_SIDE = "(?:left|right|upper|lower|l|r)"
_PLACE = (
    "wrist|hand|(?:fore)?arm|shoulder|head|ear|neck|chest|torso|trunk|back|waist|belt|hip|pelvis|"
    r"pocket|thigh|knee|shank|shin|leg|ankle|foot|shoe|phone|watch|(?:imu|sensor|device|node)_?\d+"
)
PLACE = f"(?:{_SIDE}_?)*(?:{_PLACE})(?:_{_SIDE})?"
KIND_IN_STEM = re.compile(f"(?<![^_])(?:{_KIND})(?![^_])")
PLACE_IN_STEM = re.compile(f"(?<![^_]){PLACE}(?![^_])")
MOTIONS = (
    re.compile(f"(?:(?P<place>{PLACE})_)?(?:{_KIND})_?(?P<axis>[xyz])(?:_(?P<rest>.+))?"),
    re.compile(f"(?:(?P<place>{PLACE})_)?(?P<axis>[xyz])_?(?:{_KIND})(?:_(?P<rest>.+))?"),
    re.compile(
        f"(?:(?P<place>{PLACE})_)?(?:(?P<acc>a)|(?P<gyro>g)|(?P<mag>m))_?(?P<axis>[xyz])"
        "(?:_(?P<rest>.+))?"
    ),
)
UNIT = re.compile(r"(.+?)\s*(?:[(\[]\s*(?:in )?(.*?)\s*[)\]]| in (\S+)|\s/\s(\S+))", re.I | re.S)
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4")
# No name that we know is longer.
LONGEST_NAME = 200


class Name(NamedTuple):
    """`key` is spelled as in a clean recording. `unit` is as it was written, or empty."""

    key: str
    unit: str = ""


class Stem(NamedTuple):
    """A file's name in parts: "walk_left_wrist_gyro" has all three."""

    session: str
    place: str
    kind: str


def words(text: str) -> str:
    """Return "Left Wrist" or "leftWrist" as "left_wrist"."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    return "_".join(re.findall(r"[^\W_]+|°", apart.lower()))


@lru_cache(4096)
def column_name(text: str, file_kind: str = "") -> Name:
    """Return what a header cell means. `file_kind` says what a bare x, y or z is."""
    text, unit = tidy(text), ""
    if len(text) > LONGEST_NAME:
        return Name(text.lower())
    if found := UNIT.fullmatch(text):
        text, unit = found[1], found[2] or found[3] or found[4] or ""
    *owner, channel = (part.strip() for part in text.split("."))
    if owner and channel.lower() in ("x", "y", "z") and KIND_IN_STEM.fullmatch(words(owner[-1])):
        channel = f"{owner.pop()}_{channel}"
    plain, sensor = words(channel), ".".join(owner).lower()
    if not owner and (special := _time_or_label(plain, unit)):
        return special
    if plain in ("x", "y", "z") and (kind := file_kind or _kind_of_unit(unit)):
        plain = f"{kind}_{plain}"
    if motion := _motion(plain, sensor, unit):
        return motion
    return Name(".".join([*owner, channel]).lower(), unit)


def _time_or_label(plain: str, unit: str) -> Name | None:
    first, _, last = plain.rpartition("_")
    for key, its_unit in ((plain, unit), (first, last if scale("time", last) else None)):
        if its_unit is None:
            continue
        if key in TIMES or key in LABELS:
            return Name(key, its_unit)
        if key in SHORT_TIMES:
            return Name(key, its_unit or SHORT_TIMES[key])
    return None


def edge_name(text: str) -> Name | None:
    """Return "start", "end" or "duration", if a header cell of a label table means one."""
    key, unit = column_name(text)
    first, _, last = (plain := words(key)).rpartition("_")
    if scale("time", last):
        plain, unit = first, last
    return next((Name(edge, unit) for edge, form in EDGES.items() if form.fullmatch(plain)), None)


def _kind_of_unit(unit: str) -> str:
    if re.fullmatch("[uµμnm]T|gauss", unit):
        return "mag"
    return next((kind for kind in ("acc", "gyro") if scale(kind, unit)), "")


def _kind(found: re.Match[str]) -> str:
    return next(kind for kind in KINDS if found.groupdict().get(kind))


def _motion(plain: str, sensor: str, unit: str) -> Name | None:
    for form in MOTIONS:
        if not (found := form.fullmatch(plain)):
            continue
        place, rest = found["place"] or "", found["rest"] or ""
        if _kind_of_unit(rest) or rest in ("ut", "μt", "µt"):
            unit = rest
        elif not place and re.fullmatch(PLACE, rest):
            place = rest
        elif rest:
            return None
        if not (place and sensor):
            return Name(f"{sensor or place}.{_kind(found)}_{found['axis']}".lstrip("."), unit)
    return None


def first_of(wanted: tuple[str, ...], keys: list[str]) -> str | None:
    return next((key for key in wanted if key in keys), None)


def time_key(keys: list[str]) -> str | None:
    return first_of((*TIMES, *SHORT_TIMES), keys)


def split_name(name: str) -> tuple[str, str]:
    """Return a file's stem and its format, such as ".csv", whether or not it is compressed."""
    path = PurePath(name)
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
    if path.suffix.lower() == ".zip" and path.stem.lower().endswith((".csv", ".dat", ".tsv")):
        return path.stem[:-4], ".zip"
    return path.stem, path.suffix.lower()


def stem_parts(stem: str) -> Stem:
    rest = words(stem)
    kind = KIND_IN_STEM.search(rest)
    rest = KIND_IN_STEM.sub("", rest, 1)
    place = PLACE_IN_STEM.search(rest)
    session = words(PLACE_IN_STEM.sub("", rest, 1))
    return Stem(session, place[0] if place else "", _kind(kind) if kind else "")
