"""Episodes as an SVG timeline: a lane for each label of each stream, with its total time."""

import math
from collections.abc import Iterator
from html import escape
from itertools import cycle

from flowpath_edge.cli.timeline import date, duration, heading, printable, time_spent
from flowpath_edge.pipeline.episodes import UNSURE, Episode
from flowpath_edge.pipeline.labels import UNWORN

# Pixels.
WIDTH, MARGIN, TOTALS, LANE, LETTER = 960, 20, 110, 24, 7.5
LONGEST_NAME = 36
# Each lane has its name, so a colour only ties one label's lanes together.
COLOURS = "#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31"
GREYS = {UNSURE: "#a6adb4", UNWORN: "#59636e"}
INK, FAINT, RULE = "#1f2328", "#59636e", "#d8dee4"
# Seconds between marks on the time axis.
SPACINGS = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200
DAY, MOST_MARKS = 86400, 9


def picture(streams: list[list[Episode]]) -> str:
    labels = dict.fromkeys(label for one in streams for label, _ in time_spent(one))
    colours = dict(zip((x for x in labels if x not in GREYS), cycle(COLOURS))) | GREYS
    left = MARGIN + 10 + LETTER * max((len(_name(label)) for label in labels), default=0)
    parts, top = list[str](), MARGIN
    for episodes in streams:
        parts += f'<g transform="translate(0 {top})">', *_panel(episodes, colours, left), "</g>"
        top += LANE * len(time_spent(episodes)) + 70
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
            f'viewBox="0 0 {WIDTH} {top}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _panel(episodes: list[Episode], colours: dict[str, str], left: float) -> Iterator[str]:
    start, end = min(one.start for one in episodes), max(one.end for one in episodes)
    right, top = WIDTH - MARGIN - TOTALS, 26
    scale = (right - left) / (end - start)
    spent = sorted(time_spent(episodes), key=lambda lane: lane[0] in GREYS)
    total, bottom = sum(seconds for _, seconds in spent), top + LANE * len(spent)
    yield _text(MARGIN, 12, heading(episodes), INK, 'font-weight="bold"')
    for time, text in _marks(start, end):
        x = left + (time - start) * scale
        yield f'<path d="M{x:.1f} {top}V{bottom + 4}" stroke="{RULE}"/>'
        yield _text(x, bottom + 18, text, FAINT, 'text-anchor="middle"')
    for lane, (label, seconds) in enumerate(spent):
        y = top + lane * LANE
        yield _text(left - 10, y + 16.5, _name(label), INK, 'text-anchor="end"')
        yield _text(
            WIDTH - MARGIN - 42, y + 16.5, duration(round(seconds))[:-2], INK, 'text-anchor="end"'
        )
        yield _text(WIDTH - MARGIN, y + 16.5, f"{seconds / total:.0%}", FAINT, 'text-anchor="end"')
        bars = "".join(
            f"M{left + (one.start - start) * scale:.2f} {y + 3}"
            f"h{max((one.end - one.start) * scale, 0.5):.2f}v{LANE - 6}"
            f"H{left + (one.start - start) * scale:.2f}z"
            for one in episodes
            if one.label == label
        )
        yield f'<path d="{bars}" fill="{colours[label]}"/>'


def _marks(start: float, end: float) -> Iterator[tuple[float, str]]:
    """Yield round times: of the day in UTC, or from the start where there is no date."""
    least = (end - start) / MOST_MARKS
    spacing = next((one for one in SPACINGS if one >= least), math.ceil(least / DAY) * DAY)
    origin = 0 if date(start) else start
    for count in range(math.ceil((start - origin) / spacing), int((end - origin) / spacing) + 1):
        moment = date(time := origin + count * spacing) if not origin else None
        form = "%H:%M:%S" if spacing < 60 else "%H:%M" if time % DAY else "%m-%d"
        yield time, moment.strftime(form) if moment else duration(time - origin)[:-2]


def _name(label: str) -> str:
    name = printable(label)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


def _text(x: float, y: float, text: str, colour: str, more: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" {more}>{escape(text)}</text>'
