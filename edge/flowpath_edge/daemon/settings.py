"""The daemon's settings. Every one has a default, and a TOML file may change any."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.topics import READINGS, level
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.pipeline import MOST_PENDING, MOST_STREAMS
from flowpath_edge.runtime.backend import BackendName
from flowpath_edge.runtime.manifest import Count


class Device(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Who wears a device, and where. With no `sensor`, the topic's last level names it."""

    stream: str
    sensor: str | None = None


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first two hold for each model."""

    streams: Count = MOST_STREAMS
    pending_readings: Count = MOST_PENDING
    inbox_megabytes: Count = 128


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With no `streams`, all are served. `models` gives some streams a model of their own."""

    model: Path | None = None
    backend: BackendName = "cpu"
    emit: Literal["changes", "steps"] = "changes"
    heartbeat: Annotated[float, msgspec.Meta(gt=0)] = 10.0
    label_qos: Literal[0, 1] = 1
    name: str | None = None
    state_dir: Path | None = None
    metrics: str | int | None = None
    streams: Annotated[frozenset[str], msgspec.Meta(min_length=1)] | None = None
    broker: Broker = Broker()
    devices: dict[str, Device] = {}
    models: dict[str, Path] = {}
    limits: Limits = Limits()

    def serves(self, stream: str) -> bool:
        return self.streams is None or stream in self.streams

    def topics(self) -> set[str]:
        """Return the filters that bring the readings of our streams."""
        if self.streams is None:
            return {READINGS + "#"}
        devices = {name for name, device in self.devices.items() if self.serves(device.stream)}
        return {f"{READINGS}{name}/#" for name in self.streams | devices}


def read_settings(config: Path | None = None, url: str | None = None, **options: Any) -> Settings:
    """Return the defaults, under the file, under those options that are not None."""
    settings = Settings() if config is None else _read(config)
    if url is not None:
        options["broker"] = msgspec.structs.replace(settings.broker, url=url)
    given = {name: value for name, value in options.items() if value is not None}
    settings = msgspec.structs.replace(settings, **given)
    wearers = [device.stream for device in settings.devices.values()]
    for stream in (*(settings.streams or ()), *settings.models, *wearers):
        level(stream, "stream")
    for device in settings.devices:
        level(device, "device")
    if settings.name is not None:
        level(settings.name, "daemon")
    return settings


def _read(config: Path) -> Settings:
    def path(_: type, text: Any) -> Path:
        if not isinstance(text, str):
            raise TypeError("Expected a path in quotes")
        return config.parent / Path(text).expanduser()

    try:
        return msgspec.toml.decode(config.read_text("utf-8-sig"), type=Settings, dec_hook=path)
    except OSError as error:
        raise FlowPathError(
            f"The config {config} cannot be read: {error.strerror}. Check its path and mode."
        ) from error
    except (ValueError, RuntimeError) as error:
        raise FlowPathError(
            f"{config} is not a valid config: {error}. docs/daemon.md lists the settings."
        ) from error
