"""Band names, wavelengths, widths and bad bands, from wherever GDAL, ENVI and the EnMAP-Box put them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.band_names import other_layers
from unmix.data.bands import Bands, describe_bands
from unmix.read.cubes.envi.header import Header, wavelengths_in_names
from unmix.utils.arrays import Bools, Floats
from unmix.utils.errors import InputError
from unmix.utils.files import read_text, reading, refusing

CENTRE_KEYS = ("wavelength", "wavelengths", "center wavelength", "central wavelength um", "netcdf dim wavelength")
WIDTH_KEYS = ("fwhm", "bandwidth", "fwhm um")
UNIT_KEYS = ("wavelength units", "wavelength unit", "wavelengths units")
STAC_KEYS = {
    "name": "bandname",
    "center_wavelength": "central wavelength um",
    "full_width_half_max": "fwhm um",
    "enmapbox:bad_band_multiplier": "bbl",
}
NUMBER_AND_UNIT = re.compile(r"^([\d.eE+-]*[\d.])\s*[(\[]?[^\W\d]*[)\]]?$")
ALPHA_NAME = re.compile(r"(band\W*\d*\W*)?alpha([ _](band|channel|mask))?\W*", re.IGNORECASE)


def merged(*domains: Mapping[str, Any]) -> Header:
    """Several of GDAL's domains as one. Where they share a key, the last one counts."""
    return Header.of({key.lower().replace("_", " "): value for tags in domains for key, value in tags.items()})


@dataclass(frozen=True)
class Tags:
    """What one file says about the bands: in lists for the whole image, or in each band's own tags."""

    whole: Header = field(default_factory=lambda: Header([]))
    each: Sequence[Header] = ()
    descriptions: Sequence[str] = ()
    is_strict: bool = True
    """Whether a list that cannot be read is an error, as in a header. GDAL's tags may hold anything."""

    def names(self, count: int) -> Sequence[str]:
        for names in (
            self.descriptions,
            [band.text("bandname") for band in self.each],
            self.whole.items("band names"),
            [self.whole.text(f"band {number}") for number in range(1, count + 1)],
        ):
            if len(names) == count and any(names):
                return names
        return ()

    def numbers(self, keys: Sequence[str]) -> tuple[Floats, str] | None:
        """A list with NaN for the bands that say nothing, and its unit."""
        holders = [*self.each, self.whole]
        unit = next((text for holder in holders for key in UNIT_KEYS if (text := holder.text(key))), "")
        for key in keys:
            with suppress(InputError):  # a description, such as 620-670nm
                if any(texts := [band.text(key) for band in self.each]):
                    numbers = ",".join(NUMBER_AND_UNIT.sub(r"\1", text) or "nan" for text in texts)
                    if (values := Header([(key, numbers)]).numbers(key)) is not None and len(values) == len(texts):
                        return (values * 1000, "nm") if key.endswith(" um") else (values, unit)
        for key in keys:
            with nullcontext() if self.is_strict else suppress(InputError):
                if key != "bandwidth" and (values := self.whole.numbers(key)) is not None:
                    return self._of_kept_bands(values), unit
        return None

    def unread(self) -> list[str]:
        return [text for holder in (*self.each[:1], self.whole) if (text := holder.text("wavelength"))]

    def _of_kept_bands(self, values: Floats) -> Floats:
        """When GDAL copies some of the bands, it leaves the lists for all of them in place."""
        listed = self.whole.numbers("wavelength")
        if len(values) == len(self.each) or listed is None or len(listed) != len(values):
            return values
        own = Tags(each=self.each).numbers(["wavelength"])
        if own is None or not np.isin(own[0], listed).all():
            return values
        return np.asarray(values[(own[0][:, None] == listed).argmax(axis=1)])


def read_stac_tags(path: Path) -> Tags:
    """The ``.stac.json`` file in which the EnMAP-Box keeps what a user says about an image's bands."""
    with reading(path), refusing("It is not a STAC item", ValueError, LookupError, TypeError, AttributeError):
        properties = json.loads(read_text(path))["properties"]
        each = [
            Header.of({ours: band[key] for key, ours in STAC_KEYS.items() if band.get(key) is not None})
            for band in properties.get("eo:bands", [])
        ]
        return Tags(merged(properties.get("envi:metadata", {})), each)


@dataclass(frozen=True)
class DeclaredBands:
    bands: Bands
    alpha: list[int]
    notes: tuple[str, ...]


def declared_bands(count: int, files: Sequence[Tags], marked_alpha: Sequence[int] = ()) -> DeclaredBands:
    """Take each list from the first file that has it. Alpha bands, and bands with no wavelength, are bad."""
    names = next((tuple(found) for tags in files if (found := tags.names(count))), None)
    alpha = np.isin(np.arange(count), marked_alpha)
    if names and count > 1:
        alpha |= [bool(ALPHA_NAME.fullmatch(name)) for name in names]

    def listed(keys: Sequence[str], label: str) -> tuple[Floats | None, str]:
        found = next((found for tags in files if (found := tags.numbers(keys))), None)
        return (None, "") if found is None else (_for_all_bands(found[0], alpha, label), found[1])

    (centres, unit), (widths, width_unit) = listed(CENTRE_KEYS, "wavelengths"), listed(WIDTH_KEYS, "FWHM values")
    if centres is None and names:
        in_names = wavelengths_in_names([name for name, is_alpha in zip(names, alpha, strict=True) if not is_alpha])
        centres = None if in_names is None else _for_all_bands(in_names, alpha, "wavelengths")
    flags, _ = listed(["bbl"], "bad-band flags")
    good = ~alpha if flags is None else ~alpha & (flags != 0)
    bands = Bands(count, declared_good=None if flags is None and good.all() else good, names=names)

    notes: tuple[str, ...] = ()
    if centres is not None and (known := np.isfinite(centres) & ~alpha).any():
        if 2 * known.sum() <= (~alpha & ~np.array(other_layers(names or [""]))).sum():
            notes = (f"Only {known.sum()} of its {count} bands have a wavelength, so none is used.",)
        else:
            bands = _with_wavelengths(bands, known, centres, unit, widths, width_unit)
            if bands.wavelengths is not None and (lacking := ~known & ~alpha).any():
                notes = (f"It gives no wavelength for {describe_bands(np.flatnonzero(lacking) + 1)}.",)
    elif centres is None and (text := next((own for tags in files for own in tags.unread()), None)):
        notes = (f"Its wavelengths are not numbers, as in '{text[:40]}', so they are not used.",)
    return DeclaredBands(bands, np.flatnonzero(alpha).tolist(), notes)


def _for_all_bands(values: Floats, alpha: Bools, label: str) -> Floats:
    """A list may leave the alpha band out."""
    if len(values) == len(alpha):
        return values
    if len(values) != (~alpha).sum():
        raise InputError(f"There are {len(values)} {label} for {len(alpha)} bands.")
    spread = np.full(len(alpha), np.nan)
    spread[~alpha] = values
    return spread


def _with_wavelengths(
    bands: Bands, known: Bools, centres: Floats, unit: str, widths: Floats | None, width_unit: str
) -> Bands:
    if widths is not None and not np.isfinite(widths[known]).all():
        widths = None
    own = Bands.from_file(int(known.sum()), centres[known], None if widths is None else widths[known], unit=unit)
    if own.wavelengths is None:
        return bands
    fwhm = own.fwhm
    if widths is not None and fwhm is not None and width_unit == "nm" and unit != "nm":
        fwhm = widths[known]
    wavelengths = np.zeros(bands.count)
    wavelengths[known] = own.wavelengths
    if fwhm is not None:
        given, fwhm = fwhm, np.full(bands.count, np.median(fwhm))
        fwhm[known] = given
    good = bands.declared_good if known.all() else bands.good & known
    return replace(bands, wavelengths=wavelengths, fwhm=fwhm, declared_good=good)
