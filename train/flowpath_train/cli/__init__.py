"""The flowpath-train command."""
