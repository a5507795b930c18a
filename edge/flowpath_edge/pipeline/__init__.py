"""Readings in, labels out, with no I/O and no wall clock."""
