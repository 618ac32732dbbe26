"""Silencing a library's warning without changing the caller's filters."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Add one warning filter, and take it away again.

    ``warnings.catch_warnings`` restores the whole list, so two threads that use it lose each other's filters.
    """
    filters: Any = warnings.filters
    entry = ("ignore", re.compile(message), category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the caller has reset the filters meanwhile
            filters.remove(entry)
