"""EMIT's netCDF products: pixels in sensor geometry, and a lookup table that places them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unmix.core.arrays import Bools
from unmix.core.errors import InputError
from unmix.core.files import is_hdf5
from unmix.data.bands import Bands
from unmix.data.cube import Cube, check_dimensions
from unmix.data.grid import Grid
from unmix.formats.cubes.cf_attributes import cf_encoding
from unmix.formats.cubes.cf_grid import gdal_transform, through_lookup_table
from unmix.formats.cubes.dimensions import text_of
from unmix.formats.cubes.hdf5 import FILL, attributes_of, choose, open_hdf5, source_of
from unmix.formats.envi_map import parse_crs

VARIABLES = ("reflectance", "reflectance_uncertainty", "radiance")
WAVELENGTHS, MASK_BANDS = "sensor_band_parameters/wavelengths", "sensor_band_parameters/mask_bands"
OLDER_CLOUD_FLAGS = ("cloud", "dilated-cloud", "aggregate")
"""These come from a test of brightness, which also fires on desert and snow."""


def is_mask(path: Path) -> bool:
    if not is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return MASK_BANDS in file


def read_emit(path: Path, file: Any, name: str | None) -> Cube | None:
    if not (WAVELENGTHS in file or MASK_BANDS in file) or name not in (None, *VARIABLES):
        return None
    if MASK_BANDS in file:
        raise InputError("It is an EMIT mask file, not a cube. Pass it as `mask`.")
    if (dataset := choose(file, VARIABLES, name)) is None:
        raise InputError(f"It has none of {name or ', '.join(VARIABLES)}.")
    source, (rows, cols, count) = source_of(path, dataset, "bip")
    table = file["sensor_band_parameters"]
    bands = Bands.from_file(count, file[WAVELENGTHS], table.get("fwhm"), table.get("good_wavelengths"))
    grid, label = _grid(file, (rows, cols)), f"EMIT {dataset.name.lstrip('/')}"
    return Cube(source, bands, grid, cf_encoding(attributes_of(dataset), count, FILL), label, (path,))


def _grid(file: Any, shape: tuple[int, int]) -> Grid:
    if "location/glt_x" not in file:
        return Grid(shape)
    height, width = file["location/glt_x"].shape
    check_dimensions(height, width, 1)
    transform, crs = gdal_transform(file.attrs["geotransform"]), parse_crs(text_of(file.attrs["spatial_ref"]))
    rows, cols = file["location/glt_y"][()], file["location/glt_x"][()]
    return through_lookup_table(shape, rows, cols, Grid((height, width), transform, crs))


def read_flags(path: Path) -> tuple[dict[str, Bools], Grid]:
    """A mask file's flags by name. Its aerosol and water-vapour bands are not flags."""
    with open_hdf5(path) as file:
        names = [text_of(name) for name in file[MASK_BANDS][()]]
        values = file["mask"][()]
        flags = {name: values[..., i] > 0.5 for i, name in enumerate(names) if "flag" in name.lower()}
        if not flags:
            raise InputError(f"None of its bands is a flag: {', '.join(names)}.")
        return flags, _grid(file, values.shape[:2])


def short_flag_name(name: str) -> str:
    """A flag's name as users type it.

    >>> short_flag_name("SpecTf-Cloud Flag"), short_flag_name("dilated_cloud")
    ('spectf-cloud', 'dilated-cloud')
    """
    return "-".join(word for word in re.findall(r"[a-z0-9]+", name.lower()) if word != "flag")


def choose_flags(present: Sequence[str], wanted: Sequence[str] | None = None) -> list[str]:
    """The flags that were asked for. By default all of them, but only the best of those for clouds."""
    by_short_name = {short_flag_name(name): name for name in present}
    if wanted is None:
        has_spectf = any(short.startswith("spectf") for short in by_short_name)
        return [name for short, name in by_short_name.items() if not (has_spectf and short in OLDER_CLOUD_FLAGS)]
    known = by_short_name | {short.removesuffix("-cloud"): name for short, name in by_short_name.items()}
    unknown = [name for name in wanted if short_flag_name(name) not in known]
    if unknown or not wanted:
        fault = f"It has no flag '{unknown[0]}'" if unknown else "No flag is chosen"
        raise InputError(f"{fault}. Choose `mask_flags` from {', '.join(by_short_name)}.")
    return list(dict.fromkeys(known[short_flag_name(name)] for name in wanted))
