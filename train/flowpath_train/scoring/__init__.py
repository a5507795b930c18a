"""Scores of an exported model, measured through the daemon's pipeline."""
