"""The settings that belong to no model: how data is read, how a library is used, and where results go.

This module imports nothing heavy, because ``unmix --help`` uses it.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unmix.core.errors import UsageError
from unmix.core.parameters import Parameters, choice, factor, flag, listed, number, parameter, require, several, whole
from unmix.core.ranges import Ranges, band_ranges, wavelength_ranges

PathLike = str | os.PathLike[str]
KEEPABLE = ("declared", "constant", "junk", "fill")


def _keepable(value: Any) -> tuple[str, ...]:
    kinds = listed(value, str)
    require(set(kinds) <= set(KEEPABLE))
    return kinds


def _is_window(row: float, col: float, height: float, width: float) -> bool:
    return min(row, col) >= 0 and min(height, width) > 0


@dataclass(frozen=True, kw_only=True)
class Reading(Parameters):
    """Pixels and bands.

    Parameters
    ----------
    window : tuple of int
        Only these pixels: the first row and column, counted from 0, then the height and width.
    mask : path or array
        Keep only a raster's non-zero pixels, the inside of polygons, or what an EMIT mask leaves unflagged.
    invert_mask : bool
        Leave those pixels out and keep the rest, as for a cloud mask.
    exclude : str or list
        Leave out wavelengths, in nm or µm, such as 1340-1450,1800-1950. A single one names its nearest band.
    exclude_bands : str or list
        Leave out bands, counted from 1.
    keep_bands : str or list
        Use these bands whatever screening says.
    keep : str or list of str
        Do not screen out these kinds: declared, constant or junk bands, or undeclared fill.
    nodata : float
        The ignore value as stored, in place of the file's; nan for none.
    band_dim : str
        The dimension of a DataArray that holds the bands. By default it is found by its name.
    """

    window: Sequence[int] | None = several(
        None, "ROW COL HEIGHT WIDTH", "a row, a column, a height and a width", _is_window, int
    )
    mask: Any = parameter(None, "FILE")
    invert_mask: bool = flag()
    exclude: Ranges | None = wavelength_ranges()
    exclude_bands: Ranges | None = band_ranges()
    keep_bands: Ranges | None = band_ranges()
    keep: str | Sequence[str] = parameter((), "KIND,...", expected="some of " + ", ".join(KEEPABLE), convert=_keepable)
    nodata: float | None = number(None, "a number", lambda value: True)
    band_dim: str | None = parameter(None, "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.invert_mask and self.mask is None:
            raise UsageError("`invert_mask` needs a `mask`.")


@dataclass(frozen=True, kw_only=True)
class Finding(Parameters):
    """Finding endmembers.

    Parameters
    ----------
    counter : str
        How the materials are counted: elbow or hysime.
    match : Library or path
        Name each endmember after the closest spectrum of this library, if that is within 5.7°.
    """

    counter: str = choice("elbow", "hysime")
    match: Any = parameter(None, "LIBRARY")


@dataclass(frozen=True, kw_only=True)
class LibraryUse(Parameters):
    """Libraries.

    Parameters
    ----------
    select : str or list of str
        Use only these: names, classes, patterns such as ``Kaolinite*``, or a part that only one name has. Case and
        spacing do not matter.
    class_column : str
        The column that groups spectra into materials; ``name`` for none.
    prune : int
        Keep so many spectra of each class: those that best stand for the rest.
    library_scale : float
        Multiply the library by this, and do not check its units.
    """

    select: str | Sequence[str] | None = parameter(None, "NAME,...")
    class_column: str | None = parameter(None, "NAME")
    prune: int | None = whole(None, least=1, metavar="K")
    library_scale: float | None = factor()


@dataclass(frozen=True, kw_only=True)
class Writing(Parameters):
    """Output.

    Parameters
    ----------
    overwrite : bool
        Replace earlier results in the folder.
    north_up : bool
        Warp the maps of a rotated flight line.
    report : bool
        Write report.html and quicklook.png.
    quiet : bool
        Print only errors. In Python nothing is printed in any case.
    """

    overwrite: bool = flag()
    north_up: bool = flag()
    report: bool = flag(True)
    quiet: bool = flag()


@dataclass(frozen=True, kw_only=True)
class Execution(Parameters):
    """Execution.

    Parameters
    ----------
    threads : int
        How many threads work at once. By default, one for each core.
    block_pixels : int
        How many pixels are read at a time. By default, 12 MB of them.
    scheduler : str or distributed.Client
        Run on this Dask cluster, whose workers see the same files.
    """

    threads: int | None = whole(None, least=1, most=1024)
    block_pixels: int | None = whole(None, least=1)
    scheduler: Any = parameter(None, "ADDRESS")
