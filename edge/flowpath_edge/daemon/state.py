"""The state folder: a lock, the daemon's client id, and what it knew when it last saved.

The state file is MessagePack: a format version, a checksum, and `Saved`. Nothing is pickled.
"""

import errno
import fcntl
import io
import logging
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from flowpath_edge.daemon.connection import Outgoing, new_client_id
from flowpath_edge.daemon.snapshot import Snapshot
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.episodes import Open
from flowpath_edge.whole_file import whole_file

log = logging.getLogger(__name__)

# Raise it when a saved field, here or in the pipeline's structs, changes its meaning.
FORMAT_VERSION = 1
LOCK, CLIENT_ID, STATE, SET_ASIDE = "lock", "client-id", "state.msgpack", "state.set-aside"


class Saved(msgspec.Struct):
    """`arrival` and `utc` are one moment, on the daemon's clock and on the host's."""

    arrival: float
    utc: float
    topics: list[str]
    snapshots: list[Snapshot]
    undelivered: list[Outgoing]
    episodes: dict[str, Open] = {}


class _Envelope(msgspec.Struct):
    format_version: int
    checksum: int = 0
    body: bytes = b""


class StateFolder:
    """Holds the folder's lock for as long as it lives. `failures` counts saves that failed."""

    def __init__(self, path: Path) -> None:
        self.path, self.failures, self._is_failing = path, 0, False
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = (path / LOCK).open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for draft in path.glob(".writing-*"):
                shutil.rmtree(draft)
            self.client_id = self._client_id()
        except BlockingIOError:
            raise FlowPathError(
                f"Another daemon is using the state folder {path}. Give each daemon its own."
            ) from None
        except OSError as error:
            raise FlowPathError(
                f"The state folder {path} cannot be used: {error.strerror}. Give a folder that "
                "this user may write to."
            ) from error

    def load(self) -> Saved | None:
        """Return what was saved. A file that cannot be used is set aside."""
        try:
            envelope = msgspec.msgpack.decode((self.path / STATE).read_bytes(), type=_Envelope)
            if envelope.format_version != FORMAT_VERSION:
                raise ValueError(f"its format is {envelope.format_version}, not {FORMAT_VERSION}")
            if zlib.crc32(envelope.body) != envelope.checksum:
                raise ValueError("its checksum is wrong")
            return msgspec.msgpack.decode(envelope.body, type=Saved, dec_hook=_to_array)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            self.set_aside(f"cannot be read ({error})")
            return None

    def set_aside(self, cause: str) -> None:
        log.warning(
            "The saved state in %s %s. It is set aside as %s, and those streams start cold.",
            *(self.path, cause, SET_ASIDE),
        )
        with suppress(OSError):
            (self.path / STATE).replace(self.path / SET_ASIDE)

    def save(self, saved: Saved) -> bool:
        """Replace the state file, or leave the last one whole and say why."""
        body = msgspec.msgpack.encode(saved, enc_hook=_from_array)
        envelope = _Envelope(FORMAT_VERSION, zlib.crc32(body), body)
        try:
            self._write(STATE, msgspec.msgpack.encode(envelope))
        except OSError as error:
            if not self._is_failing:
                log.warning("The state cannot be saved in %s: %s.", self.path, error.strerror)
            self.failures, self._is_failing = self.failures + 1, True
        else:
            self._is_failing = False
        return not self._is_failing

    def _client_id(self) -> str:
        with suppress(FileNotFoundError, UnicodeError):
            if re.fullmatch(r"[\w-]+", known := (self.path / CLIENT_ID).read_text("ascii").strip()):
                return known
        new = new_client_id()
        try:
            self._write(CLIENT_ID, f"{new}\n".encode())
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.warning("The client id cannot be saved in %s: %s.", self.path, error.strerror)
        return new

    def _write(self, name: str, content: bytes) -> None:
        with whole_file(self.path / name) as draft:
            draft.touch(0o600)
            draft.write_bytes(content)


def _from_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    np.save(file := io.BytesIO(), value, allow_pickle=False)
    return file.getvalue()


def _to_array(_: type, value: bytes) -> Any:
    return np.load(io.BytesIO(value), allow_pickle=False)
