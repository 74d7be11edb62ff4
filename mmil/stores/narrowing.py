"""Tokens that are whole multiples of a step are stored in 8 bits. Writers are given, and readers get, float16."""

from typing import Any

import numpy as np

from mmil.stores.contents import Arrays

VALUES, STEPS = "instances/features", "instances/step"
_DEFLATED = {"instances/boxes": 0.03, "instances/image": 0.02, "instances/pixels": 0.8}  # to about this share


def narrowed(rows: Arrays) -> Arrays:
    """The rows as they are stored."""
    if STEPS not in rows:
        return rows
    from mmil.compute.halves import multiples

    return rows | {VALUES: multiples(rows[VALUES], rows[STEPS])}


def widened(counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Stored tokens as float16."""
    from mmil.compute.halves import times_steps

    return times_steps(counts, steps)


def filters(name: str, rows: Arrays) -> dict[str, Any]:
    """h5py's options for the dataset `name` of a store with such rows. Beside 8 bits, the small columns count."""
    return {"compression": 1, "shuffle": True} if STEPS in rows and name in _DEFLATED else {}


def stored_bytes(rows: Arrays) -> int:
    """About how much disk the rows take."""
    shares = _DEFLATED | {VALUES: 0.5} if STEPS in rows else {}
    return int(sum([values.nbytes * shares.get(name, 1) for name, values in rows.items()]))
