"""Opening a cube in any format. A new format is one module and one entry in `READERS` or `HDF5_PRODUCTS`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from unmix.data.cube import Cube
from unmix.read.cubes import archives, matlab, vrt
from unmix.read.cubes.envi import envi_cube
from unmix.read.cubes.gdal_paths import archive_in, is_gdal_path, local_file, variable_in
from unmix.read.cubes.instruments import aviris_classic, enmap
from unmix.read.cubes.instruments.aviris_netcdf import read_aviris_netcdf
from unmix.read.cubes.instruments.emit import read_emit
from unmix.read.cubes.instruments.neon import read_neon
from unmix.read.cubes.instruments.prisma import read_prisma
from unmix.read.cubes.instruments.tanager import read_tanager
from unmix.read.cubes.netcdf import cf, netcdf3, zarr_folder
from unmix.read.cubes.netcdf.hdf5 import open_hdf5
from unmix.read.cubes.patterns import is_paths, is_pattern, matching
from unmix.read.cubes.raster import open_raster
from unmix.read.cubes.scenes import scenes_of
from unmix.read.cubes.spectral_image import is_spectral_image, open_spectral_image
from unmix.read.cubes.views import stored_dtype
from unmix.read.gdal import open_dataset
from unmix.read.satellites import stac
from unmix.read.satellites.band_files import only_scene, scenes_among, scenes_in
from unmix.read.satellites.band_stack import open_band_files
from unmix.read.satellites.metadata import with_satellite_metadata
from unmix.read.satellites.product_table import METADATA_NAME
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import existing, is_hdf5, reading

__all__ = ["is_gdal_path", "is_product", "open_cube", "stored_dtype"]

HDF5_PRODUCTS = (read_emit, read_aviris_netcdf, read_tanager, read_neon, read_prisma)
"""Each takes a path, the open file and perhaps a variable's name, and gives None for what is not its own."""


def _open_hdf5(path: Path, name: str | None = None) -> Cube:
    with open_hdf5(path) as file:
        product = next(filter(None, (read(path, file, name) for read in HDF5_PRODUCTS)), None)
    return product or cf.open_cf(path, name)


READERS: list[tuple[Callable[[Path], bool], Callable[[Path], Cube]]] = [
    (enmap.recognises, enmap.open_enmap),
    (is_hdf5, _open_hdf5),
    (netcdf3.recognises, cf.open_cf),
    (matlab.recognises, matlab.open_matlab),
    (envi_cube.recognises, envi_cube.open_envi),
    (aviris_classic.recognises, aviris_classic.open_aviris_classic),
]


def is_product(path: Path) -> bool:
    """Whether a folder or a text file stands for an image, and holds no spectra."""
    if not path.is_dir():
        return bool(METADATA_NAME.fullmatch(path.name))
    return zarr_folder.recognises(path) or bool(enmap.products_in(path) or scenes_in(path))


def open_cube(source: Any, resolution: float | None = None) -> Cube:
    """Open a cube without reading its pixels.

    Parameters
    ----------
    source : str, path, list of paths, or image of the ``spectral`` package
        A header, a data file, a product's folder, archive or metadata, a STAC item, the files of a scene's bands or a
        wildcard for them, or one of GDAL's own paths, such as ``NETCDF:"scene.nc":reflectance``. docs/formats.md
        lists the formats.
    resolution : float, optional
        The pixel size for a scene of several files. By default, that of its shortwave bands.

    Returns
    -------
    Cube
        The cube, with the wavelengths, scale and position that its files declare.
    """
    if isinstance(source, Cube):
        return source
    if is_spectral_image(source):
        return open_spectral_image(source)
    if isinstance(source, str) and is_gdal_path(source):
        return _open_gdal_path(source, resolution)
    if not (is_paths(source) or is_pattern(source)):
        return _open_file(existing(source), resolution)
    if len(scenes := scenes_of(source if is_paths(source) else [source])) > 1:
        raise InputError(f"These files are {len(scenes)} scenes, and only `unmix.run` takes more than one.")
    if is_pattern(scenes[0]):
        return open_band_files(only_scene(scenes_among(matching(scenes[0]))), resolution)
    return open_cube(scenes[0], resolution)


def _open_file(path: Path, resolution: float | None = None) -> Cube:
    with reading(path):
        if path.is_dir() and zarr_folder.recognises(path):
            return cf.open_cf(path)
        if scenes := scenes_in(path):
            return open_band_files(only_scene(scenes), resolution)
        if path.is_dir():
            products = enmap.products_in(path)
            if len(products) != 1:
                raise InputError("It is a folder, and no product. Name the cube in it.")
            path = products[0]
        if not path.stat().st_size:
            raise InputError("It is empty.")
        if path.suffix.lower() == ".spc":
            raise InputError("It is a table of AVIRIS bands, not a cube. Name the image beside it.")
        if archives.is_archive(path):
            return archives.open_zipped(path, "", partial(_open_file, resolution=resolution))
        if stac.recognises(path):
            return stac.open_item(path, resolution)
        reader = next((reader for recognises, reader in READERS if recognises(path)), _open_with_gdal)
        return with_satellite_metadata(reader(path))


def _open_with_gdal(name: Path | str) -> Cube:
    cube = open_raster(name)
    if cube.format != "VRT":
        return cube
    with open_dataset(name) as dataset:
        shown = vrt.origins(dataset)
    files = {path for path, _ in shown}
    if len(files) != 1 or not (path := files.pop()).is_file() or not envi_cube.recognises(path):
        return cube
    with envi_cube.open_envi(path) as behind:
        return vrt.inherit(cube, behind, [band for _, band in shown])


def _open_gdal_path(text: str, resolution: float | None) -> Cube:
    """Our own readers take what they can, so that a file means the same by either name."""
    file = local_file(text)
    if file is None and not text.startswith("/vsimem/"):
        raise MissingFileError(f"{text}: There is no such file on this computer.")
    name, opener = text, partial(_open_file, resolution=resolution)
    if (named := variable_in(text)) is not None:
        name, opener = named[0], partial(_open_variable, name=named[1])
    if name.startswith(("/vsizip", "/vsitar")) and (zipped := archive_in(name)):
        return archives.open_zipped(*zipped, opener)
    if not is_gdal_path(name):
        return opener(existing(name))
    with reading(file or Path(text)):
        return with_satellite_metadata(_open_with_gdal(text))


def _open_variable(path: Path, name: str | None) -> Cube:
    with reading(path):
        if name is None:
            return _open_file(path)
        if path.is_file() and matlab.recognises(path):
            return matlab.open_matlab(path, name)
        if path.is_file() and is_hdf5(path):
            return _open_hdf5(path, name)
        if not (zarr_folder if path.is_dir() else netcdf3).recognises(path):
            raise InputError("It is not a netCDF, HDF5, Zarr or MATLAB file, so it has no variables to choose from.")
        return cf.open_cf(path, name)
