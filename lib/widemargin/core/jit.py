"""How inner loops are compiled: cached on disk, free of the GIL, and never on numba's own thread pool."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

# Reordered sums let loops use vector units. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def jit(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use. Call it through its module: a pickled copy loses its machine code."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable folder for its cache
        return numba.njit(**options)(function)


_SAME_WIDTH = {
    numba.float32: numba.int32,
    numba.int32: numba.float32,
    numba.float64: numba.int64,
    numba.int64: numba.float64,
}


def _reinterpret(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return _SAME_WIDTH[value](value), generate


#: In compiled code: a float's bits as an integer of the same width, or the reverse.
reinterpret: Any = intrinsic(_reinterpret)
