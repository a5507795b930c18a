"""Random work for tables of states."""

import numpy as np


def readings(model, rows, random):
    """Return `values` and `observed`, each as (rows, ticks, channels)."""
    chosen = random.integers(np.prod(model.check.values.shape[:2]), size=rows)
    return [x.reshape(-1, *x.shape[2:])[chosen] for x in model.check[:2]]


def step_alike(model, tables, batch, random):
    """Take one step in some slots of both tables, and expect the same logits."""
    slots = np.sort(random.choice(tables[0].capacity, batch, replace=False))
    inputs = slots, random.random(batch) < 0.1, *readings(model, batch, random)
    np.testing.assert_allclose(*(table.step(*inputs) for table in tables), atol=2e-4)
