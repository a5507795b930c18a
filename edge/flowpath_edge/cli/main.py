"""The entry point of flowpath-edge."""

from flowpath_edge.cli.group import Commands

main = Commands(
    {name: f"flowpath_edge.cli.{name}" for name in ("demo", "record", "replay", "serve", "watch")},
    help="Label the activity in sensor streams, live from MQTT or from recordings.",
)
