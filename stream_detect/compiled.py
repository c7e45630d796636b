"""How kernels are compiled.

numba's cache watches only a kernel's own file, so kernels that call each other, and their
constants, stay in one file. There is no fastmath: replay must give the same bits on any machine.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event
from numba.core.types import unliteral

from stream_detect.first_run import FIRST_RUN

event.register("numba:compile", FIRST_RUN)  # type: ignore[no-untyped-call]

# Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages for
# each batch's arrays, which can cost as much as filling them.
np.empty(31 << 20, np.uint8)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "no_rewrites": True,  # they serve array expressions, and take time
}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls once per batch. It may not allocate arrays.

    Without numba's runtime, arrays are not reference counted, which makes views and helper
    calls free and compilation faster. Callers pass in the outputs and any scratch space.
    """
    try:
        return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, njit(cache=False, nogil=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels of the same file call."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    dispatcher: Any = njit(**options)(function)
    # numba would compile it once more for each constant that it can see being passed.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(tuple(map(unliteral, given)), named)
    return cast(Function, dispatcher)
