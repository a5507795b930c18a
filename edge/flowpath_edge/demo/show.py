"""What the simulated wearer does, and how the daemon's labels compare."""

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from flowpath_edge.pipeline.labels import Label
from flowpath_edge.readings.faults import Faults
from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_edge.readings.simulated import simulate

COLOURS = {
    "still": "blue",
    "walking": "green",
    "running": "red",
    "cycling": "cyan",
    "jumping": "magenta",
    "stairs": "yellow",
}
ROUTINE = ("walking", "running", "still", "jumping", "walking", "cycling")
SECONDS_EACH = 6.0
LINK = Faults(loss=0.4, silence=0.08, spell=0.4)
LEVELS = " ▁▂▃▄▅▆▇█"


class Show:
    """`seconds` of a wearer from `start`, in UTC, and the labels that come back."""

    def __init__(self, seconds: float, start: float) -> None:
        turns = range(int(seconds // SECONDS_EACH) + 1)
        plan = [(ROUTINE[turn % len(ROUTINE)], SECONDS_EACH) for turn in turns]
        self.start, self.end = start, start + seconds
        self.taken: Recording = simulate(plan, start=start)
        self.sent = LINK.on_recording(self.taken, np.random.default_rng(1))
        self.labels: list[Label] = []

    def truth(self, label: Label) -> str:
        return next(span.label for span in self.taken.spans if label.time * SECOND <= span.end)

    def arrived(self, start: float, end: float) -> float:
        """Return the share of readings between these times that the link let through."""
        taken, sent = (
            len(recording.sensors["leg"].between(round(start * SECOND), round(end * SECOND)))
            for recording in (self.taken, self.sent)
        )
        return sent / max(taken, 1)

    def line(self, label: Label) -> str:
        said = f"{label.label or '-':8} {label.confidence:4.0%}  {label.status}"
        return f"{label.time - self.start:5.1f} s  truth {self.truth(label):8} label {said}"

    def summary(self) -> str:
        right = sum(label.label == self.truth(label) for label in self.labels)
        lost = 1 - self.arrived(self.start, self.labels[-1].time)
        return (
            f"{right} of {len(self.labels)} labels ({right / len(self.labels):.0%}) matched the "
            f"simulated wearer, with {lost:.0%} of readings lost."
        )

    def view(self, width: int) -> Group | str:
        """Return the latest steps, one a column."""
        if not self.labels:
            return "Waiting for the first label…"
        shown, last = self.labels[-max(width - 32, 10) :], self.labels[-1]
        truth, said, link = Text(), Text(), Text(style="dim")
        for label in shown:
            truth.append("█", COLOURS[self.truth(label)])
            mark = {"ok": "█", "unsure": "░", "offline": " "}[label.status]
            said.append(mark, COLOURS.get(label.label or ""))
            link.append(LEVELS[round(self.arrived(label.time - 0.2, label.time) * 8)])
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold")
        table.add_column(width=19)
        now = Text(f"{last.label} {last.confidence:.0%}" if last.label else last.status)
        now.stylize(COLOURS.get(last.label or "", "dim"))
        table.add_row("truth", Text(self.truth(last), COLOURS[self.truth(last)]), truth)
        table.add_row("label", now, said)
        table.add_row("link", f"{self.arrived(last.time - 2, last.time):.0%} arrives", link)
        key = [Text(f"█ {name}", colour) for name, colour in COLOURS.items()]
        return Group(table, "", Text("  ").join([*key, Text("░ unsure", "dim")]), "")
