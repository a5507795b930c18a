"""The bytes and the text of a file, which may be compressed or lie in a zip."""

import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

import pyarrow as pa

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.tables.column import File

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# Text is held whole, several times over. This is about ten hours of three IMUs at 100 Hz.
LARGEST_FILE = 1 << 30
DAMAGE = (csv.Error, EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: File) -> Iterator[None]:
    """Turn what a library says of a bad file into a message that names it."""
    try:
        yield
    except PermissionError as error:
        raise FlowPathError(f"{path} may not be read by this user. Change its mode.") from error
    except (pa.ArrowException, *DAMAGE) as error:
        raise FlowPathError(
            f"{path} is damaged, or is not what its name says ({str(error).strip()}). "
            "Copy or export it again."
        ) from error


def read_bytes(path: File) -> bytes:
    """Return a file's content. A compressed one is known by its suffix."""
    suffix = PurePath(path.name).suffix.lower()
    try:
        file = path.open("rb")
    except RuntimeError as error:
        raise FlowPathError(f"{path} cannot be unpacked ({error}). Unpack it first.") from error
    blocks: list[bytes] = []
    with file:
        stream = pa.CompressedInputStream(file, CODECS[suffix]) if suffix in CODECS else file
        with lzma.open(file) if suffix == ".xz" else stream as unpacked:
            while block := unpacked.read(1 << 24):
                blocks.append(block)
                if sum(map(len, blocks)) > LARGEST_FILE:
                    raise FlowPathError(
                        f"{path} holds over {LARGEST_FILE >> 20} MiB. Cut it into several files, "
                        "or save it as Parquet."
                    )
    return b"".join(blocks)


def read_text(path: File) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise FlowPathError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
