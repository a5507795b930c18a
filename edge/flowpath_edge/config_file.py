"""Read a TOML file into a struct, or say which line is wrong and how."""

import difflib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from flowpath_edge.errors import FlowPathError, quoted

T = TypeVar("T")

# What a line that is not TOML may hold, and the cure.
SLIPS = {
    r"[“”„‘’«»]": "Use straight quotes",
    r"[^\S \t]|[\u200b-\u200f\u2060\ufeff]": "It holds an invisible character: type it again",
    r'"[^"]*\\': "Write a path with / or in single quotes",
    r"^```": "Remove the marks round the text",
    r"^\s*(;|//)|=.*\s(;|//)": "Begin a comment with #",
    r"^\s*[\w.-]+\s*:": "Write key = value",
    r"=\s*(?!true|false)(?i:true|false|yes|no|on|off)\s*(#|$)": "Write true or false",
    r"=\s*\d+,\d": "Write a number with a decimal point, and no commas",
    r"=\s*\[?\s*(?!true|false)[^\s\d\"'\[{+-]": "Put text in quotes",
}
SECRET = re.compile(r"(?i)pass|secret|token|@")


def read_toml(
    path: Path, kind: type[T], page: str, dec_hook: Callable[[type, Any], Any] | None = None
) -> T:
    """`page` is the manual's page that lists the settings."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise FlowPathError(
            f"The config {path} cannot be read: {error.strerror}. Check its path and mode."
        ) from error
    except UnicodeError as error:
        raise FlowPathError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    try:
        return msgspec.toml.decode(text, type=kind, dec_hook=dec_hook)
    except msgspec.ValidationError as error:
        cause = f"{str(error).replace('`$.', '`')}.{_meant(str(error), kind)}"
    except (ValueError, RuntimeError) as error:
        cause = f"{error}.{_slip(str(error), text)}"
    raise FlowPathError(f"{path} is not a valid config: {cause} {page} lists the settings.")


def _slip(error: str, text: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    shown = f" The line is {quoted(line)}." if line and not SECRET.search(line) else ""
    return shown + next((f" {cure}." for slip, cure in SLIPS.items() if re.search(slip, line)), "")


def _meant(error: str, kind: type) -> str:
    """Name a setting's choices, or the setting nearest to an unknown one and where it belongs."""
    if lone := re.fullmatch(r"Expected `array`, got `object` - at `\$\.(\w+)`", error):
        return f" Head each one with [[{lone[1]}]]."
    settings = sorted(_settings(msgspec.inspect.type_info(kind), ""), key=lambda x: -len(x[1]))
    if chosen := re.fullmatch(r"Invalid enum value .*\.(\w+)`", error, re.S):
        kinds = (field.type for field, _ in settings if field.name == chosen[1])
        values = [repr(value) for one in kinds for value in getattr(one, "values", ())]
        return f" Choose from {', '.join(values)}." if values else ""
    unknown = re.search(r"unknown field `(.*?)`", error)
    places = {field.name: section for field, section in settings}
    near = difflib.get_close_matches(unknown[1].lower(), places, 1) if unknown else []
    if not near:
        return ""
    place = f"under [{places[near[0]]}]" if places[near[0]] else "above the first [section]"
    return f" There is `{near[0]}`, {place}."


def _settings(info: Any, section: str) -> Iterator[tuple[msgspec.inspect.Field, str]]:
    for field in getattr(info, "fields", ()):
        yield field, section
        yield from _settings(field.type, field.name)
    if item := getattr(info, "item_type", None):
        yield from _settings(item, f"[{section}]")
    for inner in *getattr(info, "types", ()), getattr(info, "value_type", None):
        if inner:
            yield from _settings(inner, section)
