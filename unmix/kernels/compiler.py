"""Compile kernels, and keep them in a cache on disk.

Kernels are serial and release the GIL, because Numba's own threads abort under Dask and after a fork.

The cache notices changes only in a kernel's own file. So a kernel calls no compiled helper from another file, and
after a change to the flags here, the ``__pycache__`` folders must be deleted.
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

# These allow vector code. Unlike fastmath=True, they keep comparisons with NaN.
VECTOR_FLAGS = {"reassoc", "contract", "arcp"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function when it is first called, and keep the result on disk if a folder is writable."""
    return _compile(function)


def kernel_without_allocation(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel that makes no array of its own, and so need not count references to arrays.

    Numba would otherwise count one each time that an array is passed to an `inlined` step. In the solver's inner
    loop, that takes a tenth of the time.
    """
    return _compile(function, _nrt=False)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a step of a kernel in the same file. Its body is compiled as a part of that kernel, so there is no call."""
    return cast(Callable[P, R], numba.njit(inline="always")(function))


def _compile(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Hand a function to Numba, with the options that all kernels share and any further ones."""
    decorate = numba.njit(nogil=True, fastmath=VECTOR_FLAGS, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled = decorate(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _ForgivingCache(function)  # as cache=True does, but that takes no other class
    return cast(Callable[P, R], compiled)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, but without its errors. It only saves time, so one that is damaged or full must not stop a run."""

    has_reported_failure = False

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code for these types of arguments, or None if it must be compiled."""
        try:
            # Numba's own method first loads all that compiling needs, SciPy included, which takes a fifth of a second.
            rtsys.initialize(context)
            cached = self._load_overload(signature, context)
            # Two runs that compile at once, for different types, can store their code under one name.
            if cached and cached.signature.args == tuple(signature):
                return cached
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store compiled code. If that fails, say so once and go on."""
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            with suppress(OSError):
                self.flush()  # the index may name a file that was not written
            self._report_failure(error)

    def _report_failure(self, error: Exception) -> None:
        """Log that the cache cannot be written, once for all kernels."""
        if _ForgivingCache.has_reported_failure:
            return
        _ForgivingCache.has_reported_failure = True
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        logging.getLogger("unmix").info("The cache in %s cannot be written (%s).", self.cache_path, cause)


class _CompilationAnnouncer(event.Listener):  # type: ignore[misc]
    """A listener that explains the first run's pause. Numba sends no event for a kernel that it finds in the cache."""

    has_announced = False

    def on_start(self, compilation: Any) -> None:
        """Log a message when the first of unmix's kernels starts to compile."""
        module = compilation.data["dispatcher"].py_func.__module__  # None for generated code
        if not self.has_announced and module is not None and module.startswith("unmix."):
            self.has_announced = True
            logging.getLogger("unmix").info("Compiling for this computer; later runs start faster.")

    def on_end(self, compilation: Any) -> None:
        """Do nothing. Numba requires this method."""


event.register("numba:compile", _CompilationAnnouncer())
