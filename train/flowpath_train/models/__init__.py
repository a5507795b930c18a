"""The flows, and the two models that are built on them."""
