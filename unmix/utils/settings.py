"""The settings that belong to no model: how data is read, how a library is used, and where results go.

This module imports nothing heavy, because ``unmix --help`` uses it.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unmix.utils.class_pairing import parse_changes
from unmix.utils.errors import UsageError
from unmix.utils.parameters import (
    Parameters,
    choice,
    factor,
    flag,
    listed,
    number,
    parameter,
    require,
    several,
    transform_parameter,
    whole,
)
from unmix.utils.ranges import Ranges, band_ranges, wanted_wavelengths, wavelength_ranges

PathLike = str | os.PathLike[str]
KEEPABLE = ("declared", "constant", "junk", "fill", "saturated", "dead")


def _keepable(value: Any) -> tuple[str, ...]:
    kinds = listed(value, str)
    require(set(kinds) <= set(KEEPABLE))
    return kinds


def _names(value: Any) -> tuple[str, ...]:
    return tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else map(str, value)))


def _pairs(value: Any) -> Any:
    require(all(parse_changes(value).values()))
    return value


def _is_window(row: float, col: float, height: float, width: float) -> bool:
    return min(row, col) >= 0 and min(height, width) > 0


@dataclass(frozen=True, kw_only=True)
class Reading(Parameters):
    """Which pixels and bands are used, and how their values are converted."""

    window: Sequence[int] | None = several(
        None,
        "ROW COL HEIGHT WIDTH",
        "a row, a column, a height and a width",
        _is_window,
        int,
        help="Only these pixels: the first row and column, counted from 0, then the height and width.",
    )
    mask: Any = parameter(
        None,
        "FILE",
        "path or array",
        help="Keep only a raster's non-zero pixels, those of polygons or points, or what a quality layer such "
        "as SCL or QA_PIXEL calls clear.",
    )
    invert_mask: bool = flag(help="Leave those pixels out and keep the rest, as for a raster that is 1 in clouds.")
    mask_flags: Sequence[str] | None = parameter(
        None,
        "FLAG,...",
        "str or list of str",
        expected="names of flags",
        convert=_names,
        help="The flags of a quality layer that leave a pixel out, such as cloud,shadow; or none. By default cloud, "
        "cirrus, shadow and defects, and snow if the given endmembers hold none.",
    )
    resolution: float | None = number(
        None,
        "finite and above 0",
        lambda value: 0 < value < 1e9,
        "SIZE",
        help="The pixel size for a scene of several files, such as 10. By default, that of its shortwave bands.",
    )
    range: Ranges | None = wanted_wavelengths(help="Use only these wavelengths, in nm or µm, such as 2000-2500.")
    exclude: Ranges | None = wavelength_ranges(
        help="Leave out wavelengths, in nm or µm, such as 1340-1450,1800-1950. A single one names its nearest band."
    )
    exclude_bands: Ranges | None = band_ranges(help="Leave out bands, counted from 1.")
    keep_bands: Ranges | None = band_ranges(help="Use these bands whatever screening says.")
    keep: str | Sequence[str] = parameter(
        (),
        "KIND,...",
        "str or list of str",
        expected="some of " + ", ".join(KEEPABLE),
        convert=_keepable,
        help="Do not screen out these kinds: declared, constant or junk bands; fill, saturated or dead pixels.",
    )
    nodata: float | None = number(
        None, "a number", lambda value: True, help="The ignore value as stored, in place of the file's; nan for none."
    )
    scale: float | None = factor(
        help="What stored values are multiplied by to give reflectance, in place of the file's scale. A number above "
        "1, such as 10000, is what they are divided by."
    )
    offset: float | None = number(
        None,
        "a finite number below 2, such as -0.1 or -1000",
        lambda value: -1e9 < value < 2,
        help="What is then added, such as -0.1. A number below -2, such as -1000, is added to the stored values first.",
    )
    sensor: str | None = parameter(
        None,
        "NAME",
        "str",
        help="The multispectral sensor, such as sentinel2 or landsat8, where the bands' names do not tell.",
    )
    wavelengths: Any = parameter(
        None,
        "FILE|LIST",
        "path, str or list",
        help="The bands' centres, in place of the file's: a list, or a file with centres and perhaps widths.",
    )
    white: Any = parameter(
        None,
        "FILE",
        "path, Cube or array",
        help="A white reference, which turns a laboratory camera's counts into reflectance.",
    )
    dark: Any = parameter(None, "FILE", "path, Cube or array", help="The dark reference that goes with it.")
    band_dim: str | None = parameter(
        None,
        "NAME",
        "str",
        help="The dimension of a DataArray that holds the bands. By default it is found by its name.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.invert_mask and self.mask is None:
            raise UsageError("`invert_mask` needs a `mask`.")
        if self.dark is not None and self.white is None:
            raise UsageError("`dark` needs a `white` reference.")
        if self.white is not None and (self.scale, self.offset) != (None, None):
            raise UsageError("`white` gives reflectance already, so `scale` and `offset` do not apply.")


@dataclass(frozen=True, kw_only=True)
class Extraction(Parameters):
    """How endmembers are counted, fixed and named."""

    counter: str = choice("elbow", "hysime", help="How the materials are counted: elbow or hysime.")
    known: Any = parameter(
        None,
        "FILE",
        "Library, path or dict",
        help="Spectra or places of materials that are known. They are fixed, and the scene's others are found around "
        "them.",
    )
    match: Any = parameter(
        None,
        "LIBRARY",
        "Library or path",
        help="Name each endmember after a spectrum or a class of this library, where one stands out from the rest.",
    )
    transform: str | None = transform_parameter()


@dataclass(frozen=True, kw_only=True)
class LibraryUse(Parameters):
    """Which spectra of a library are used, and as which materials."""

    select: str | Sequence[str] | None = parameter(
        None,
        "NAME,...",
        "str or list of str",
        help="Use only these: names, classes, patterns such as ``Kaolinite*``, or a part that only one name has. "
        "Case and spacing do not matter.",
    )
    class_column: str | None = parameter(
        None, "NAME", "str", help="The column that groups spectra or places into materials; ``name`` for none."
    )
    rename: Any = parameter(
        None,
        "OLD=NEW,...",
        "str or dict",
        expected='pairs such as "endmember 3=soil"',
        convert=_pairs,
        help='New names for materials, as in "endmember 3=soil,endmember 4=soil". Those that get the same name are '
        "merged.",
    )
    prune: int | None = whole(
        None,
        least=1,
        most=2000,
        metavar="K",
        help="Keep so many spectra of each class: those that best stand for the rest.",
    )
    library_scale: float | None = factor(help="Multiply the library by this, and do not check its units.")


@dataclass(frozen=True, kw_only=True)
class Writing(Parameters):
    """What is written and printed."""

    overwrite: bool = flag(help="Replace earlier results in the folder.")
    north_up: bool = flag(help="Warp the maps of a rotated flight line.")
    report: bool = flag(True, help="Write report.html and quicklook.png.")
    quiet: bool = flag(help="Print only errors. In Python nothing is printed in any case.")


@dataclass(frozen=True, kw_only=True)
class Execution(Parameters):
    """How the work is shared out. None of this changes a result."""

    threads: int | None = whole(
        None, least=1, most=1024, help="How many threads work at once. By default, one for each core."
    )
    block_pixels: int | None = whole(
        None, least=1, help="How many pixels are read at a time. By default, at most about 12 MB of them."
    )
    scheduler: Any = parameter(
        None, "ADDRESS", "str or distributed.Client", help="Run on this Dask cluster, whose workers see the same files."
    )
