"""What other sensors and apps send, turned into standard payloads. See docs/sensors.md."""
