"""Optimisation, and the way from a data folder to a model folder."""
