"""The daemon's settings. Every one has a default, and a TOML file may change any."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flowpath_edge.config_file import read_toml
from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.topics import READINGS, level, widest
from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.pipeline.episodes import SHORTEST
from flowpath_edge.pipeline.pipeline import MOST_PENDING, MOST_STREAMS
from flowpath_edge.readings.sources.source import NAMES, Source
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
    backend: BackendName = "auto"
    emit: Literal["changes", "steps"] = "changes"
    heartbeat: Annotated[float, msgspec.Meta(gt=0)] = 10.0
    shortest_episode: Annotated[float, msgspec.Meta(ge=0, le=3600)] = SHORTEST
    home_assistant: bool = False
    discovery_prefix: str = "homeassistant"
    label_qos: Literal[0, 1] = 1
    name: str | None = None
    state_dir: Path | None = None
    metrics: str | int | None = None
    streams: Annotated[frozenset[str], msgspec.Meta(min_length=1)] | None = None
    broker: Broker = Broker()
    sources: tuple[Source, ...] = ()
    devices: dict[str, Device] = {}
    models: dict[str, Path] = {}
    limits: Limits = Limits()

    def serves(self, stream: str) -> bool:
        return self.streams is None or stream in self.streams

    def wearer(self, name: str) -> str:
        """Return the stream of a name in a topic, which may be a device's."""
        return self.devices[name].stream if name in self.devices else name

    def patterns(self) -> list[str]:
        """Return where readings may come, as users are told it."""
        return [f"{READINGS}<stream>/<sensor>", *dict.fromkeys(x.topic for x in self.sources)]

    def topics(self) -> set[str]:
        """Return the filters that bring the readings of our streams."""
        names = None
        if self.streams is not None:
            names = self.streams | {x for x in self.devices if self.serves(self.wearer(x))}
        filters = {READINGS + "#"} if names is None else {f"{READINGS}{x}/#" for x in names}
        for source in self.sources:
            if source.stream is None or self.serves(self.wearer(source.stream)):
                filters |= source.pattern().filters(names)
        return widest(filters)


def read_settings(config: Path | None = None, url: str | None = None, **options: Any) -> Settings:
    """Return the defaults, under the file, under those options that are not None."""
    settings = Settings() if config is None else _read(config)
    if url is not None:
        options["broker"] = msgspec.structs.replace(settings.broker, url=url)
    given = {name: value for name, value in options.items() if value is not None}
    settings = msgspec.structs.replace(settings, **given)
    _check_names(settings)
    return settings


def _read(config: Path) -> Settings:
    def path(_: type, text: Any) -> Path:
        if not isinstance(text, str) or not text.strip():
            raise TypeError("Expected a path in quotes")
        if not text.isprintable():
            raise ValueError(f"The path {quoted(text)} has an escape: write it with /")
        return config.parent / Path(text).expanduser()

    settings = read_toml(config, Settings, "docs/daemon.md", path)
    # In TOML, a line that is added at the end of the file falls into the last section.
    free = [*settings.models, *(name for source in settings.sources for name in source.fields)]
    for name in set(free) & {*Settings.__struct_fields__, *Source.__struct_fields__} - {*NAMES}:
        raise FlowPathError(
            f"In {config}, `{name}` stands under a [section] that it is no part of. Move it up, "
            "above that heading."
        )
    return settings


def _check_names(settings: Settings) -> None:
    placed: list[Device | Source] = [*settings.devices.values(), *settings.sources]
    names = {
        "stream": [*(settings.streams or ()), *settings.models, *(x.stream for x in placed)],
        "sensor": [*(x.sensor or None for x in placed), *(x.watch for x in settings.sources)],
        "device": [*settings.devices],
        "daemon": [settings.name],
        "discovery prefix": [*settings.discovery_prefix.split("/")],
    }
    for kind, some in names.items():
        for name in some:
            if name is not None and level(name, kind) != name.strip():
                raise FlowPathError(
                    f"The {kind} {quoted(name)} begins or ends with a space. Remove it."
                )
    for name in settings.streams or ():
        if ", " in name:
            raise FlowPathError(f"{quoted(name)} is one stream's name. Give each name apart.")
