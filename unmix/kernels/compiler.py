"""How every kernel is compiled.

Kernels are serial and release the GIL, because Numba's own threads abort under Dask and after a fork. The
disk cache notices changes only in a kernel's own file, so a kernel calls no compiled helper from another
file, and a change to the flags here needs the ``__pycache__`` folders deleted.
"""

import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

P = ParamSpec("P")
R = TypeVar("R")

# These allow vector code, and unlike fastmath=True they keep comparisons with NaN.
VECTOR_FLAGS = {"reassoc", "contract", "arcp"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop on first use, and keep the result on disk where a folder is writable."""
    options = {"nogil": True, "fastmath": VECTOR_FLAGS, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:
        compiled = numba.njit(**options)(function)
    return cast(Callable[P, R], compiled)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the first run's pause. Numba sends no event for a kernel that it finds in the cache."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""  # None for generated code
        if not self.announced and module.startswith("unmix."):
            self.announced = True
            logging.getLogger("unmix").info("Compiling for this computer; later runs start faster.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
