"""Activity labels for sensor streams as they really arrive."""

from flowpath_edge.api import Labeller
from flowpath_edge.errors import BadMessage, FlowPathError
from flowpath_edge.pipeline.labels import Label

__all__ = ["BadMessage", "FlowPathError", "Label", "Labeller"]
