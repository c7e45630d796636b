"""How kernels are compiled.

There is no fastmath: replay must give the same bits on any machine. With NUMBA_DISABLE_JIT=1
nothing is compiled, so a debugger can step through the kernels.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast
from zlib import crc32

import numpy as np
from numba import config, njit
from numba.core import cgutils, event, types
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys
from numba.core.types import unliteral
from numba.extending import intrinsic

from stream_detect.arrays import Array, Floats
from stream_detect.first_run import FIRST_RUN

event.register("numba:compile", FIRST_RUN)  # type: ignore[no-untyped-call]

# Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages for
# each batch's arrays, which can cost as much as filling them.
np.empty(31 << 20, np.uint8)

COMPILED = not config.DISABLE_JIT  # type: ignore[attr-defined]
CACHE_LINE = 64  # bytes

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
    if not COMPILED:
        return np.errstate(all="ignore")(function)  # as in compiled code
    try:
        dispatcher: Any = njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, njit(cache=False, nogil=True, **_OPTIONS)(function))
    # numba's cache would watch the kernel's own file alone.
    index = dispatcher._cache._cache_file
    index._source_stamp = index._source_stamp, _helper_sources(function.__globals__)
    dispatcher._cache.load_overload = partial(_load, dispatcher._cache)
    return cast(Function, dispatcher)


def _load(cache: Any, signature: object, context: Any) -> object:
    """numba would first import all that it needs to compile, which is a third of a short run."""
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)
    return None


def _helper_sources(names: dict[str, Any]) -> list[int]:
    """A checksum of each other module of ours whose helpers are imported, directly or not."""
    sums = []
    for each in names.values():
        module = sys.modules[each.__module__] if isinstance(each, Dispatcher) else each
        ours = isinstance(module, ModuleType) and module.__name__.startswith("stream_detect.")
        members = vars(module) if ours else {}
        if members is not names and any(isinstance(one, Dispatcher) for one in members.values()):
            sums += [crc32(Path(members["__file__"]).read_bytes()), *_helper_sources(members)]
    return sums


def direct(call: partial[object]) -> partial[object]:
    """The same call, without numba working out its arguments' types each time."""
    if not isinstance(call.func, Dispatcher):
        return call
    kernel: Any = call.func
    return partial(kernel.compile(tuple(map(kernel.typeof_pyval, call.args))), *call.args)


def plain_python(function: Function) -> Function:
    """A helper, for Python to call."""
    return getattr(function, "py_func", function)


def helper(function: Function) -> Function:
    """Compile a function for kernels to call."""
    if not COMPILED:
        return function
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    dispatcher: Any = njit(**options)(function)
    # numba would compile it once more for each constant that it can see being passed.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(tuple(map(unliteral, given)), named)
    return cast(Function, dispatcher)


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        ir, pointer, number = cgutils.ir, cgutils.voidptr_t, cgutils.int32_t  # type: ignore[attr-defined]
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        how = number(0), number(3), number(1)  # to be read, into every cache, as data
        builder.call(function, [builder.inttoptr(given[0], pointer), *how])

    return types.void(types.intp), generate


def columns(*shape: int) -> Floats:
    """Room for [..., event], and a little more.

    Rows a power of two apart, as a batch's would be, drive each other out of the cache.
    """
    return np.empty((*shape[:-1], shape[-1] + CACHE_LINE // 8))


@helper
def prefetch(table: Array, row: int) -> None:
    """Start to load a row that will soon be needed. With many keys, most are not in the cache."""
    if COMPILED:
        start = np.intp(table.ctypes.data) + row * table.strides[0]
        for address in range(start & -CACHE_LINE, start + table.strides[0], CACHE_LINE):
            _prefetch(address)  # type: ignore[call-arg]
