"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, free of the GIL, and keep the result on disk where that is possible.

    numba notices edits only to the cached function's own file, so keep a kernel's callees there.
    """
    try:
        return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(nogil=True, error_model="numpy")(function)


@cast(Any, intrinsic)  # whose stub knows nothing of the first argument, which numba supplies
def pointer(_: Any, address: Any, kind: Any) -> Any:
    """In a kernel, pointer(address, dtype) reads the memory of an array that it was not passed."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(kind.dtype)(address, kind), emit
