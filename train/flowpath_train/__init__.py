"""Training, scoring and export of FlowPath models."""
