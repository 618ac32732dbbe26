"""What is known about a cube's or a library's bands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unmix.core.arrays import Bools, Floats, as_floats
from unmix.core.errors import InputError

# No imaging spectrometer ends below 100 nm or above 100 µm, so the values alone tell the two units apart.
LARGEST_MICROMETRES = 100.0
OTHER_UNITS_IN_NM = {"mm": 1e6, "millimeter": 1e6, "cm": 1e7, "centimeter": 1e7, "angstrom": 0.1}


@dataclass(frozen=True, eq=False)
class Bands:
    """A number of bands, with their centres and widths in nm where known, in the file's own order."""

    count: int
    wavelengths: Floats | None = None
    fwhm: Floats | None = None
    declared_good: Bools | None = None
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.count:
            raise InputError(f"There are {len(self.names)} names for {self.count} bands.")
        for field, label in [("wavelengths",) * 2, ("fwhm", "FWHM values"), ("declared_good", "bad-band flags")]:
            if (given := getattr(self, field)) is None:
                continue
            values = as_floats(given, label)
            if values.shape != (self.count,):
                raise InputError(f"There are {values.size} {label} for {self.count} bands.")
            if not np.isfinite(values).all():
                raise InputError(f"The {label} must all be numbers.")
            object.__setattr__(self, field, values != 0 if field == "declared_good" else values)

    @classmethod
    def from_file(
        cls,
        count: int,
        wavelengths: ArrayLike | None = None,
        fwhm: ArrayLike | None = None,
        good: ArrayLike | None = None,
        unit: str = "",
    ) -> Self:
        """Take a file's band lists, in whatever unit it uses.

        >>> Bands.from_file(2, [0.45, 2.2], unit="Unknown").wavelengths
        array([ 450., 2200.])
        """
        lists: list[Any] = [wavelengths, fwhm, good]
        given = cls(count, *lists)
        centres, widths = given.wavelengths, given.fwhm
        unit = unit.strip().lower().replace("metre", "meter").removesuffix("s")
        if centres is None or unit == "index" or _are_band_numbers(centres) or centres.max() <= 0:
            return cls(count, declared_good=given.declared_good)
        if widths is not None and widths.max() <= 0:
            widths = None
        with np.errstate(all="ignore"):
            if re.search(r"wave ?number|cm\^?-1|1/cm", unit):
                centres, widths = 1e7 / centres, None if widths is None else widths * 1e7 / centres**2
            else:
                factor = OTHER_UNITS_IN_NM.get(unit) or _factor_to_nm(centres)
                centres = np.round(centres * factor, 6)
                if widths is not None:
                    # Some writers give centres in one of µm and nm, and widths in the other.
                    relative = np.median(widths) * factor / centres.max()
                    widths = widths * factor * (1e-3 if relative > 0.3 else 1e3 if relative < 1e-5 else 1)
        return cls(count, centres, widths, given.declared_good)

    def __len__(self) -> int:
        return self.count

    @property
    def good(self) -> Bools:
        """The bands that the file does not declare bad."""
        return np.ones(self.count, bool) if self.declared_good is None else self.declared_good.copy()

    def wavelengths_of(self, chosen: Bools) -> Floats | None:
        return None if self.wavelengths is None else self.wavelengths[chosen]

    def same_as(self, other: "Bands") -> bool:
        """Whether values can be paired band by band, without resampling."""
        if self.count != other.count:
            return False
        if self.wavelengths is None or other.wavelengths is None:
            return True
        return bool(np.allclose(self.wavelengths, other.wavelengths, rtol=0, atol=0.051))

    def nearest(self, wavelength: float, among: Bools, within: float) -> int | None:
        """The band closest to a wavelength, if one is close enough."""
        if self.wavelengths is None:
            return None
        distance = np.where(among, np.abs(self.wavelengths - wavelength), np.inf)
        return int(distance.argmin()) if distance.min() <= within else None


def _factor_to_nm(centres: Floats) -> float:
    largest = centres.max()
    return 1e9 if largest < 1e-4 else 1e3 if largest < LARGEST_MICROMETRES else 1.0


def _are_band_numbers(centres: Floats) -> bool:
    return bool(centres[0] in (0, 1) and (np.diff(centres) == 1).all())


def describe_bands(numbers: Iterable[int]) -> str:
    """Write ascending band numbers as ranges.

    >>> describe_bands([1, 2, 3, 7, 9, 10]), describe_bands([4])
    ('bands 1-3, 7, 9-10', 'band 4')
    """
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    ranges = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"band {ranges}" if ranges.isdecimal() else f"bands {ranges}"
