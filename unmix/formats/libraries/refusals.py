"""What all readers of libraries refuse in the same words."""

from unmix.core.errors import InputError
from unmix.data.cube import MOST_BANDS

MAX_LIBRARY_VALUES = 100_000_000


class NotASpectrumError(InputError):
    """A valid file that holds something else, such as wavelengths or coordinates. In a folder it is skipped."""


def check_size(spectra: int, bands: int) -> None:
    if spectra * bands > MAX_LIBRARY_VALUES:
        raise InputError(
            f"Its {spectra:,} spectra of {bands:,} bands have {spectra * bands:,} values, "
            f"and the limit is {MAX_LIBRARY_VALUES:,}."
        )


def check_band_count(bands: int) -> None:
    if not 0 < bands <= MOST_BANDS:
        raise InputError(f"It has {bands:,} bands; there must be between 1 and the limit of {MOST_BANDS:,}.")
