"""The flowpath-edge command."""
