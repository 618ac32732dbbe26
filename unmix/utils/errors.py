"""Define every error that a user can cause, and handle the errors and warnings of other packages.

Each error also inherits the builtin that callers would expect. A message names an option as Python spells it, between
backticks. The command passes the message through `as_flags`.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

OPTION_IN_MESSAGE = re.compile(r"`(?P<name>[a-z_]+)(?:=(?P<value>[^`]+))?`")


class UnmixError(Exception):
    """Bad input, with a message that names the cause.

    Each such error is also the builtin that one would expect, such as `ValueError` or `FileNotFoundError`.
    """


class InputError(UnmixError, ValueError):
    """A file, array or setting that cannot be used as it is."""


class UsageError(InputError):
    """A setting out of range, or settings that contradict each other."""


class OtherBandsError(InputError):
    """Data that lacks bands that a fitted model needs."""


class NothingClearError(InputError):
    """A scene in which every pixel is cloud, or missing."""


class UnknownNameError(UnmixError, KeyError):
    """A name that no material has."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class MissingFileError(UnmixError, FileNotFoundError):
    """A file that does not exist, though the user named it or it must lie beside such a file."""


class OutputExistsError(UnmixError, FileExistsError):
    """A file or folder that writing the results would replace."""


class StorageError(UnmixError, OSError):
    """A read or a write that the system refused."""


class MissingExtraError(UnmixError, ImportError):
    """An optional dependency that is not installed."""


class BatchError(UnmixError):
    """Some cubes of a batch failed. The results of the others are written.

    Parameters
    ----------
    message : str
        Each failure, with its cause.
    batch : Batch, optional
        The batch, which lists the finished cubes and the failed ones. The error keeps it as ``.batch``, which is None
        if nothing was written.
    """

    def __init__(self, message: str, batch: Any = None) -> None:
        super().__init__(message)
        self.batch = batch


def as_flags(message: str) -> str:
    """Spell the options in a message as the command does.

    >>> as_flags("Use `overwrite=True`, `model='mesma'`, `prune=20`, `n` or `library_scale`.")
    'Use --overwrite, --model mesma, --prune 20, -n or --library-scale.'
    """
    return OPTION_IN_MESSAGE.sub(_as_flag, message)


def _as_flag(option: re.Match[str]) -> str:
    """Spell one match of `OPTION_IN_MESSAGE` as the command does."""
    name = option["name"].replace("_", "-")
    flag = f"-{name}" if len(name) == 1 else f"--{name}"
    if option["value"] is None:
        return flag
    value = option["value"].strip("'")
    if value == "True":
        return flag
    if value == "False":
        return f"--no-{name}"
    return f"{flag} {value}"


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into an error that says how to install it.

    ``extra`` is the name under which pyproject.toml lists the package.
    """
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs the {extra} extra ({error}). Run `pip install ".[{extra}]"` in the folder of unmix.'
        ) from error


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Silence another package's warning, by adding one filter and then removing only that filter.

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
