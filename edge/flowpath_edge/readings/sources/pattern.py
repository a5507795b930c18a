"""A topic with `{stream}`, `{sensor}` and `{field}` in it, beside MQTT's + and #."""

import re
from collections.abc import Collection
from itertools import product

from flowpath_edge.errors import quoted

_BLANK = re.compile(r"\{(stream|sensor|field)\}")


class Pattern:
    """`{field}` matches only `fields`. A bad pattern raises `ValueError`."""

    def __init__(self, topic: str, fields: Collection[str] = ()) -> None:
        self.topic, self.fields = topic, fields if "{field}" in topic else [""]
        levels, blanks = topic.split("/"), _BLANK.findall(topic)
        if re.search(r"[{}<>]|\$\0", _BLANK.sub("\0", topic)) or len(set(blanks)) < len(blanks):
            raise ValueError(
                f"The topic {quoted(topic)} has a blank that is not ours, or has one twice: "
                "use {stream}, {sensor} and {field}"
            )
        if not topic or topic != topic.strip() or not topic.isprintable() or "\\" in topic:
            raise ValueError(f"The topic {quoted(topic)} is empty, or holds a stray character")
        if "#" in topic[:-1] or any(x not in ("+", "#") and re.search("[+#*]", x) for x in levels):
            raise ValueError(
                f"In {quoted(topic)}, the wildcards are + and a last #, as whole levels"
            )
        if odd := [name for name in self.fields if re.search("[/+#]", name)]:
            raise ValueError(f"{quoted(odd[0])} cannot stand in a topic's {{field}}")
        anything = {"field": "|".join(map(re.escape, self.fields))}
        text = re.escape(topic).replace(r"\+", "[^/]*").replace(r"/\#", "(?:/.*)?")
        text = re.sub(
            r"\\\{(\w+)\\\}",
            lambda blank: f"(?P<{blank[1]}>{anything.get(blank[1], '[^/]+')})",
            text.replace(r"\#", ".*"),
        )
        self._regex = re.compile(text, re.S)

    def match(self, topic: str) -> dict[str, str] | None:
        found = self._regex.fullmatch(topic)
        return found.groupdict() if found else None

    def filters(self, streams: Collection[str] | None = None) -> set[str]:
        """Return the subscriptions that bring its messages, of these streams or of all."""
        names = [None] if streams is None or "{stream}" not in self.topic else list(streams)
        return {
            "/".join(_filled(x, {"stream": name, "field": field}) for x in self.topic.split("/"))
            for name, field in product(names, self.fields)
        }


def _filled(level: str, values: dict[str, str | None]) -> str:
    if any(values.get(blank) is None for blank in _BLANK.findall(level)):
        return "+"
    return _BLANK.sub(lambda blank: values[blank[1]] or "", level)
