"""Readings in arrays, from files and payloads, and the faults of a bad link."""
