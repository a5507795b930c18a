"""Results as Markdown tables."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def markdown(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a titled table whose columns line up in a terminal too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
    return f"{title}\n\n" + "\n".join(f"| {line} |" for line in padded)


def mean_and_spread(by_seed: ArrayLike, digits: int) -> str:
    """Return the mean, with the sample deviation if there are several seeds."""
    values = np.asarray(by_seed)
    spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{spread}"
