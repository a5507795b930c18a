"""The pipeline behind an MQTT broker."""
