"""Packages that only some users need, which pyproject.toml lists as extras."""

from collections.abc import Iterator
from contextlib import contextmanager

from unmix.utils.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Put this around the imports of an extra, so that a failure says how to install it."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs the {extra} extra ({error}). Run `pip install ".[{extra}]"` in the folder of unmix.'
        ) from error
