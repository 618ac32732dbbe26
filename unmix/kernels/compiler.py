"""How every kernel is compiled.

Kernels are serial and release the GIL, because Numba's own threads abort under Dask and after a fork. The
disk cache notices changes only in a kernel's own file, so a kernel calls no compiled helper from another
file, and a change to the flags here needs the ``__pycache__`` folders deleted.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

P = ParamSpec("P")
R = TypeVar("R")

# These allow vector code, and unlike fastmath=True they keep comparisons with NaN.
VECTOR_FLAGS = {"reassoc", "contract", "arcp"}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """The cache only saves time, so one that is damaged or full must not stop a run."""

    said_full = False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first load all that compiling needs, SciPy included, which takes a fifth of a second.
            rtsys.initialize(context)
            found = self._load_overload(signature, context)
            # Two runs that compile at once, for other types, can store their code under one name.
            return found if found and found.signature.args == tuple(signature) else None
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            with suppress(OSError):
                self.flush()  # its index may now name a file that was not written
            if not _ForgivingCache.said_full:
                _ForgivingCache.said_full = True
                cause = getattr(error, "strerror", None) or error
                logging.getLogger("unmix").info("The cache in %s cannot be written (%s).", self.cache_path, cause)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop on first use, and keep the result on disk where a folder is writable."""
    options = {"nogil": True, "fastmath": VECTOR_FLAGS, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _ForgivingCache(function)  # as cache=True does, which takes no other class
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
