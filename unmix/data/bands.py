"""What is known about a cube's or a library's bands."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unmix.data.band_names import band_key
from unmix.utils.arrays import Bools, Floats, as_floats
from unmix.utils.errors import InputError

# No spectrometer has most of its bands below 100 nm or above 100 µm, so the values alone tell the two units apart.
LARGEST_MICROMETRES = 100.0
MOST_MULTISPECTRAL_BANDS, LEAST_MULTISPECTRAL_STEP_NM = 20, 15.0
SAME_CENTRE_NM = 0.051
OTHER_UNITS_IN_NM = {"mm": 1e6, "millimeter": 1e6, "cm": 1e7, "centimeter": 1e7, "angstrom": 0.1}


@dataclass(frozen=True, eq=False)
class Bands:
    """A number of bands, with what is known of each, in the file's own order.

    Parameters
    ----------
    count : int
        The number of bands.
    wavelengths : array_like, optional
        Their centres in nm. A layer that has none among bands that do, such as a mask, has 0.
    fwhm : array_like, optional
        Their full widths at half maximum, in nm.
    declared_good : array_like of bool, optional
        False for each band that is not to be used.
    names : sequence of str, optional
        Their names, such as ``B8A`` or ``Red edge``.
    """

    count: int
    wavelengths: Floats | None = None
    fwhm: Floats | None = None
    declared_good: Bools | None = None
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None:
            if len(self.names) != self.count:
                raise InputError(f"There are {len(self.names)} names for {self.count} bands.")
            object.__setattr__(self, "names", tuple(str(name or "") for name in self.names))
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
        names: Sequence[str] | None = None,
    ) -> Self:
        """Take a file's band lists, in whatever unit it uses.

        Parameters
        ----------
        count : int
            The number of bands.
        wavelengths, fwhm : array_like, optional
            Centres and widths. Their values tell nm from µm.
        good : array_like of bool, optional
            The file's list of good bands.
        unit : str, optional
            The unit that the file states. It matters for wavenumbers, mm, cm and Ångström.
        names : sequence of str, optional
            The bands' names.

        Returns
        -------
        Bands
            In nm. Wavelengths that only number the bands are left out.

        Examples
        --------
        >>> Bands.from_file(2, [0.45, 2.2], unit="Unknown").wavelengths
        array([ 450., 2200.])
        """
        lists: list[Any] = [wavelengths, fwhm, good, names]
        given = cls(count, *lists)
        centres, widths = given.wavelengths, given.fwhm
        unit = unit.strip().lower().replace("metre", "meter").removesuffix("s")
        if centres is None or unit == "index" or _are_band_numbers(centres) or centres.max() <= 0:
            return cls(count, declared_good=given.declared_good, names=given.names)
        if widths is not None and widths.max() <= 0:
            widths = None
        with np.errstate(all="ignore"):
            if re.search(r"wave ?number|cm\^?-1|1/cm", unit):
                centres, widths = 1e7 / centres, None if widths is None else widths * 1e7 / centres**2
            else:
                factor = OTHER_UNITS_IN_NM.get(unit) or _factor_to_nm(centres)
                centres = np.round(centres * factor, 6)
                if widths is not None:
                    widths = _widths_in_nm(widths * factor, centres)
        return cls(count, centres, widths, given.declared_good, given.names)

    def __len__(self) -> int:
        return self.count

    @property
    def good(self) -> Bools:
        """The bands that the file does not declare bad."""
        return np.ones(self.count, bool) if self.declared_good is None else self.declared_good.copy()

    @property
    def centres(self) -> Floats:
        """The different wavelengths in ascending order, without the 0 of layers that have none."""
        return np.empty(0) if self.wavelengths is None else np.unique(self.wavelengths[self.wavelengths > 0])

    @property
    def is_multispectral(self) -> bool:
        """Whether the wavelengths are few and far apart, so that their spacing says nothing of their widths."""
        centres = self.centres
        if not 0 < len(centres) <= MOST_MULTISPECTRAL_BANDS:
            return False
        return len(centres) == 1 or bool(np.median(np.diff(centres)) > LEAST_MULTISPECTRAL_STEP_NM)

    def wavelengths_of(self, chosen: Bools) -> Floats | None:
        """The wavelengths of some bands.

        Parameters
        ----------
        chosen : ndarray of bool
            True for each band that is wanted.

        Returns
        -------
        ndarray or None
            Their centres in nm, or None if the bands have no wavelengths.
        """
        return None if self.wavelengths is None else self.wavelengths[chosen]

    def same_as(self, other: "Bands") -> bool:
        """Whether values can be paired band by band, without resampling or reordering.

        Parameters
        ----------
        other : Bands
            The bands to compare with.

        Returns
        -------
        bool
            Wavelengths decide where both sides have them, then names, and then the number of bands.
        """
        if self.count != other.count:
            return False
        if self.wavelengths is not None and other.wavelengths is not None:
            return bool(np.abs(self.wavelengths - other.wavelengths).max(initial=0) <= SAME_CENTRE_NM)
        keys, other_keys = ([band_key(name) for name in side.names or ()] for side in (self, other))
        return keys == other_keys or not any(keys) or not any(other_keys)

    def nearest(self, wavelength: float, among: Bools, within: float) -> int | None:
        """The band closest to a wavelength, if one is close enough.

        Parameters
        ----------
        wavelength : float
            In nm.
        among : ndarray of bool
            True for each band that may be chosen.
        within : float
            The greatest distance, in nm.

        Returns
        -------
        int or None
            The band's position, counted from 0.
        """
        if self.wavelengths is None:
            return None
        distance = np.where(among, np.abs(self.wavelengths - wavelength), np.inf)
        return int(distance.argmin()) if distance.min() <= within else None


def _factor_to_nm(centres: Floats) -> float:
    if centres.max() < 1e-4:
        return 1e9
    if np.median(centres[centres > 0]) < LARGEST_MICROMETRES and centres.max() < 10 * LARGEST_MICROMETRES:
        return 1e3
    return 1.0


def _widths_in_nm(widths: Floats, centres: Floats) -> Floats:
    """Some writers give centres in one of µm and nm, and widths in the other."""
    usual, steps = np.median(widths[widths > 0]), np.diff(np.unique(centres))
    if usual > 0.3 * centres.max():
        return widths / 1000
    if usual < 0.5 and len(steps) and usual < np.median(steps) / 50:
        return widths * 1000
    return widths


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
