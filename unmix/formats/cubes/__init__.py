"""Opening a cube in whichever format it is. A new format is one module and one line in `READERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from unmix.core.cube import Cube
from unmix.core.errors import InputError
from unmix.formats.cubes import aviris_classic, aviris_netcdf, emit, enmap, envi, neon, prisma
from unmix.formats.cubes.raster import open_raster
from unmix.formats.cubes.spectral_image import is_spectral_image, open_spectral_image
from unmix.formats.files import existing, reading

READERS: list[tuple[Callable[[Path], bool], Callable[[Path], Cube]]] = [
    (enmap.recognises, enmap.open_enmap),
    (emit.recognises, emit.open_emit),
    (aviris_netcdf.recognises, aviris_netcdf.open_aviris_netcdf),
    (neon.recognises, neon.open_neon),
    (prisma.recognises, prisma.open_prisma),
    (envi.recognises, envi.open_envi),
    (aviris_classic.recognises, aviris_classic.open_aviris_classic),
]


def is_cube_folder(folder: Path) -> bool:
    """Whether a folder is a product, such as EnMAP's, and not a folder of spectra."""
    return bool(enmap.products_in(folder))


def open_cube(source: Any) -> Cube:
    """Open a cube without reading its pixels.

    ``source`` is the path of a header, a data file or an EnMAP folder, or an image of the ``spectral``
    package. docs/formats.md lists the formats.
    """
    if isinstance(source, Cube):
        return source
    if is_spectral_image(source):
        return open_spectral_image(source)
    path = existing(source)
    with reading(path):
        if path.is_dir():
            products = enmap.products_in(path)
            if len(products) != 1:
                raise InputError("It is a folder. Name the cube in it.")
            path = products[0]
        if not path.stat().st_size:
            raise InputError("It is empty.")
        if path.suffix.lower() == ".spc":
            raise InputError("It is a table of AVIRIS bands, not a cube. Name the image beside it.")
        reader = next((reader for recognises, reader in READERS if recognises(path)), open_raster)
        return reader(path)
