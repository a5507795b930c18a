"""The entry point of flowpath-edge."""

from flowpath_edge.cli.group import Commands

NAMES = ("demo", "inspect", "record", "replay", "serve", "watch")

main = Commands(
    {name: f"flowpath_edge.cli.{name}" for name in NAMES},
    help="Label the activity in sensor streams, live from MQTT or from recordings.",
)
