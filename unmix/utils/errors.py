"""Every error that a user can cause. Each also inherits the builtin that callers would expect.

A message names an option as Python spells it, between backticks. The command passes it through `as_flags`.
"""

import re
from typing import Any


def as_flags(message: str) -> str:
    """Spell the options in a message as the command does.

    >>> as_flags("Use `overwrite=True`, `model='mesma'`, `prune=20` or `library_scale`.")
    'Use --overwrite, --model mesma, --prune 20 or --library-scale.'
    """

    def flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), (found[2] or "True").strip("'")
        return f"--{name}" if value == "True" else f"--no-{name}" if value == "False" else f"--{name} {value}"

    return re.sub(r"`([a-z_]+)(?:=([^`]+))?`", flag, message)


class UnmixError(Exception):
    """Bad input, with a message that names the cause.

    Each such error is also the builtin that one would expect, such as `ValueError` or `FileNotFoundError`.
    """


class InputError(UnmixError, ValueError):
    """A file, array or setting that cannot be used as it is."""


class UsageError(InputError):
    """A setting out of range, or settings that contradict each other."""


class OtherBandsError(InputError):
    """Data lacks bands that a fitted model needs."""


class NothingClearError(InputError):
    """Every pixel of a scene is cloud, or missing."""


class UnknownNameError(UnmixError, KeyError):
    """No material has that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class MissingFileError(UnmixError, FileNotFoundError):
    """A file that was named, or that must lie beside one, is not there."""


class OutputExistsError(UnmixError, FileExistsError):
    """Writing the results would replace something."""


class StorageError(UnmixError, OSError):
    """The system refused a read or a write."""


class MissingExtraError(UnmixError, ImportError):
    """An optional dependency is not installed."""


class BatchError(UnmixError):
    """Some cubes of a batch failed. The results of the others are written.

    Parameters
    ----------
    message : str
        Each failure, with its cause.
    batch : Batch, optional
        What was done and what failed, kept as ``.batch``. It is None if nothing was written.
    """

    def __init__(self, message: str, batch: Any = None) -> None:
        super().__init__(message)
        self.batch = batch
