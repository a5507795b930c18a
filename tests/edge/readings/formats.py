"""One sensor's recording, written as each app or person would write it.

Each writer takes a folder, seconds (rows,), acc and gyro (rows, 3) and labels (rows,), and returns
the path to give to a command. All but PAMAP2's carry the same times.
"""

import bz2
import gzip
import lzma
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import parquet

EPOCH = 1_767_350_000
G = 9.80665
PLAIN = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]


def text(header, *columns, separator=",", number="{:.9g}".format):
    def cell(value):
        return number(value) if isinstance(value, float) else str(value)

    columns = [np.asarray(one).reshape(len(one), -1).tolist() for one in columns]
    rows = ([value for part in row for value in part] for row in zip(*columns, strict=True))
    return "".join(separator.join(map(cell, row)) + "\n" for row in [header, *rows])


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(folder):
    shutil.make_archive(str(folder), "zip", folder)
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


def stamps(time, origin=EPOCH):
    return [f"{origin + one:.6f}" for one in time]


def iso(time, zone=""):
    moments = np.datetime64(EPOCH, "s") + np.rint(np.array(time) * 1e6).astype("m8[us]")
    return [f"{moment}{zone}" for moment in moments]


def stretches(time, labels):
    """Return the starts, ends and labels of the labelled stretches."""
    firsts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    ends = np.r_[time[firsts[1:]], time[-1]]
    kept = labels[firsts] != ""
    return time[firsts][kept], ends[kept], labels[firsts][kept]


def label_table(path, time, labels, spell=lambda time: stamps(time, 0)):
    start, end, label = stretches(time, labels)
    save(path, text(["start", "end", "label"], spell(start), spell(end), label))


def clean(folder, time, acc, gyro, labels, suffix="", pack=bytes):
    table = text(["time", *PLAIN, "label"], stamps(time), acc, gyro, labels)
    return save(folder / f"walk.csv{suffix}", pack(table.encode()))


def clean_in_a_zip(folder, *data):
    clean(folder / "walk/from my laptop", *data)
    save(folder / "walk/__MACOSX/._walk.csv", b"\0\5")
    return zipped(folder / "walk")


def as_parquet(folder, time, acc, gyro, labels):
    columns = dict(zip(PLAIN, np.hstack([acc, gyro]).T, strict=True))
    table = pa.table({"timestamp": EPOCH + time, **columns, "activity": labels})
    parquet.write_table(table, folder / "walk.parquet")
    return folder / "walk.parquet"


def spreadsheet(folder, time, acc, gyro, labels):
    header = [
        "Time",
        *(f"Acc {x} [g]" for x in "XYZ"),
        *(f"Gyro {x} [°/s]" for x in "XYZ"),
        "Label",
    ]
    columns = iso(time + 3600, "+01:00"), acc / G, np.degrees(gyro), labels
    table = text(header, *columns, separator=";", number=lambda x: f"{x:.9g}".replace(".", ","))
    return save(folder / "walk.csv", f"\ufeffMonday;;\n\n{table}".replace("\n", "\r\n"))


def logger(folder, time, acc, gyro, labels):
    header = ["timestamp_ms", "ax", "ay", "az", "gx", "gy", "gz"]
    units = "ms,mg,mg,mg,dps,dps,dps\n"
    milliseconds = [f"{(EPOCH + one) * 1000:.3f}" for one in time]
    top, rows = text(header, milliseconds, acc / G * 1000, np.degrees(gyro)).split("\n", 1)
    label_table(folder / "walk_labels.csv", time, labels, partial(iso, zone="Z"))
    return save(folder / "walk.csv", f"{top}\n{units}{rows}")


def file_per_instrument(folder, time, acc, gyro, labels):
    save(folder / "walk/accelerometer.csv", text(["time", *"xyz"], stamps(time), acc))
    save(folder / "walk/gyro.tsv", text(["time", *"xyz"], stamps(time), gyro, separator="\t"))
    label_table(folder / "walk/labels.csv", time, labels, stamps)
    return folder / "walk"


def phyphox(folder, time, acc, gyro, labels, separator=",", mark=".", iphone=False):
    def table(name, header, *columns):
        def number(value):
            digits, exponent = f"{value:.9E}".split("E")
            return f"{digits}E{int(exponent)}".replace(".", mark)

        header = [f'"{cell}"' for cell in header]
        save(folder / "walk" / name, text(header, *columns, separator=separator, number=number))

    def axes(title, unit):
        return ["Time (s)", *(f"{x.upper() if iphone else f'{title} {x}'} ({unit})" for x in "xyz")]

    linear = "Linear Accelerometer.csv" if iphone else "Linear Acceleration.csv"
    table("Accelerometer.csv", axes("Acceleration", "m/s^2"), time, acc)
    table(linear, axes("Linear Acceleration", "m/s^2"), time, acc - acc.mean(0))
    table("Gyroscope.csv", axes("Gyroscope", "rad/s"), time, gyro)
    table("Barometer.csv", ["Time (s)", "X (hPa)"], [0.5], [1013.2])
    table("meta/device.csv", ["property", "value"], ['"version"'], ['"1.2.0"'])
    table(
        "meta/time.csv",
        ["event", "experiment time", "system time", "system time text"],
        ['"START"', '"PAUSE"'],
        [0.0, time[-1]],
        [f"{EPOCH + at:.3f}".replace(".", mark) for at in (0, time[-1])],
        ['"2026-01-02 11:33:20.000 UTC+01:00"'] * 2,
    )
    label_table(folder / "walk.labels.csv", time, labels)
    return zipped(folder / "walk")


def sensor_logger(folder, time, acc, gyro, labels, platform="android", standard=False):
    def table(name, vectors):
        nanoseconds = EPOCH * 10**9 + np.rint(time * 1e6).astype(np.int64) * 1000
        header = ["time", "seconds_elapsed", *"zyx"]
        save(folder / "walk" / name, text(header, nanoseconds, time, vectors[:, ::-1]))

    gravity = np.tile(acc.mean(0), (len(acc), 1))
    sign = -1 if platform == "ios" and not standard else 1
    table("Accelerometer.csv", sign * (acc - gravity))
    table("AccelerometerUncalibrated.csv", sign * acc / G)
    table("Gravity.csv", sign * gravity)
    table("Gyroscope.csv", gyro)
    if platform == "android":
        table("TotalAcceleration.csv", acc)
    save(folder / "walk/Annotation.csv", "")
    save(folder / "walk/Location.csv", "time,seconds_elapsed,latitude\n1767350000000000000,0,52.5")
    save(
        folder / "walk/Metadata.csv",
        "version,device name,recording epoch time,platform,standardisation\n"
        f"3,Phone,{EPOCH}000,{platform},{str(standard).lower()}",
    )
    label_table(folder / "walk/labels.csv", time, labels)
    return folder / "walk"


def sensor_logger_combined(folder, time, acc, gyro, labels):
    kinds = "accelerometer", "gravity", "gyroscope"
    header = ["time", "seconds_elapsed", *(f"{kind}_{x}" for kind in kinds for x in "zyx")]
    gravity = np.tile(acc.mean(0), (len(acc), 1))
    vectors = (one[:, ::-1] for one in (acc - gravity, gravity, gyro))
    table = text([*header, "location_latitude"], stamps(time), time, *vectors, time * 0 + 52.5)
    label_table(folder / "labels.csv", time, labels)
    return save(folder / "walk.csv", table)


FORMATS = {
    "gzip": partial(clean, suffix=".gz", pack=gzip.compress),
    "bzip2": partial(clean, suffix=".bz2", pack=bz2.compress),
    "xz": partial(clean, suffix=".xz", pack=partial(lzma.compress, preset=0)),
    "zstd": partial(clean, suffix=".zst", pack=partial(pa.compress, codec="zstd", asbytes=True)),
    "lz4": partial(clean, suffix=".lz4", pack=partial(pa.compress, codec="lz4", asbytes=True)),
    "zip": clean_in_a_zip,
    "Parquet": as_parquet,
    "spreadsheet": spreadsheet,
    "logger": logger,
    "file per instrument": file_per_instrument,
    "phyphox, Android": phyphox,
    "phyphox, iPhone, tabs": partial(phyphox, separator="\t", iphone=True),
    "phyphox, decimal commas": partial(phyphox, separator=";", mark=","),
    "Sensor Logger, Android": lambda *data: zipped(sensor_logger(*data)),
    "Sensor Logger, iPhone": partial(sensor_logger, platform="ios"),
    "Sensor Logger, standardised": partial(sensor_logger, platform="ios", standard=True),
    "Sensor Logger, combined": sensor_logger_combined,
}
