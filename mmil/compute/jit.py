"""The one way that loops are compiled.

Users wait for that once. Plain loops compile in tenths of a second; slices and NumPy's functions can take seconds.
"""

from collections.abc import Callable
from typing import Any

import numba

# No "nnan" or "ninf": the kernels start their maxima from infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # A callee that is not inlined is one copy when freshly compiled and another when cached, and they round apart.
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, cache on disk, and run without the GIL."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        return numba.njit(**_OPTIONS)(function)
