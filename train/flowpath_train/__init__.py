"""Training, scoring and export of FlowPath models."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowpath_train.paper.classifier import FlowPathClassifier

__all__ = ["FlowPathClassifier"]


def __getattr__(name: str) -> type:
    """Import the classifier, and with it torch, only when it is asked for."""
    if name != "FlowPathClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from flowpath_train.paper.classifier import FlowPathClassifier
    except ModuleNotFoundError as error:
        raise ImportError(
            f'FlowPathClassifier needs {error.name}. In the checkout, run: pip install ".[train]"'
        ) from error
    return FlowPathClassifier
