"""GeoTIFF, and whatever else rasterio opens."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Cube, Encoding, check_dimensions
from unmix.data.grid import Window
from unmix.read.band_tags import Tags, declared_bands, merged, read_stac_tags
from unmix.read.cubes import vrt
from unmix.read.cubes.envi.header import Header
from unmix.read.cubes.gdal_paths import local_file
from unmix.read.cubes.raw import ChunkedSource
from unmix.read.cubes.views import MaskedSource, stored_dtype, with_nodata
from unmix.read.gdal import grid_of, holds_last_block, open_dataset
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import beside, reading

SCALE_TAGS = {"scale": 1.0, "offset": 0.0}


class UnknownFormatError(InputError):
    """A file is in no format that unmix or GDAL reads as a cube."""


def _is_whole(path: Path | str, tiff: Any) -> bool:
    """Direct reads do not notice a truncated file, so they need one that is seen to be whole."""
    if not isinstance(path, Path):
        return False
    values = tiff.height * tiff.width * tiff.count * np.dtype(tiff.dtypes[0]).itemsize
    return path.stat().st_size >= values and holds_last_block(tiff, path.stat().st_size)


class RasterSource(ChunkedSource):
    """Opens the file for each read. That suits threads, and empties GDAL's cache as it goes."""

    def __init__(self, name: Path | str, dataset: Any) -> None:
        self.name, self.path, self.shape = name, Path(name), (dataset.height, dataset.width, dataset.count)
        flags = {flag.name for flag in dataset.mask_flag_enums[0]}
        self.has_mask = "per_dataset" in flags and "alpha" not in flags
        self.stored_dtype = np.result_type(*dataset.dtypes)
        self.dtype = np.result_type(self.stored_dtype, np.float32) if self.has_mask else self.stored_dtype
        self.by_pixel = dataset.profile.get("interleave") == "pixel"
        self.chunk_bands = dataset.count if self.by_pixel else 1
        # GDAL reads part of an uncompressed TIFF block directly, but only a whole tile efficiently.
        self.direct = dataset.driver == "GTiff" and dataset.compression is None and _is_whole(name, dataset)
        height, width = dataset.block_shapes[0]
        strips = self.direct and width == dataset.width
        self.chunk = (1, 1) if strips else (min(height, dataset.height), min(width, dataset.width))

    def read_bands(self, window: Window, bands: slice) -> Array:
        import rasterio

        numbers, size = list(range(bands.start + 1, bands.stop + 1)), (window.height, window.width)
        if self.by_pixel and self.direct:
            values = np.empty((*size, len(numbers)), self.dtype).transpose(2, 0, 1)
        else:
            values = np.empty((len(numbers), *size), self.dtype)
        with reading(self.path), rasterio.Env(GTIFF_DIRECT_IO=self.direct), open_dataset(self.name) as dataset:
            if len(set(dataset.dtypes)) == 1:
                dataset.read(numbers, out=values, window=window.ranges)
            else:  # rasterio reads one type at a time
                for number, plane in zip(numbers, values, strict=True):
                    dataset.read(number, out=plane, window=window.ranges)
            if self.has_mask:
                values[:, dataset.read_masks(1, window=window.ranges) == 0] = np.nan
        return values.transpose(1, 2, 0)


def open_raster(name: Path | str, header: Header | None = None) -> Cube:
    """Open a file, or one of GDAL's own paths. An ENVI header for it counts before its own tags."""
    import rasterio

    try:
        dataset = open_dataset(name)
    except rasterio.RasterioIOError as error:
        if "not recognized as" not in str(error):
            raise
        raise UnknownFormatError(
            f"It is in no format that unmix reads as a cube. Raw values need an ENVI header, {Path(name).stem}.hdr."
        ) from error
    with dataset:
        _check(dataset, header, name)
        stac = beside(name, f"{name.name}.stac.json") if isinstance(name, Path) else []
        own = _tags_of(dataset)
        tags = [*map(read_stac_tags, stac), *([Tags(header)] if header else []), own]
        declared = declared_bands(dataset.count, tags, _alpha_bands(dataset, tags))
        source, grid, notes = RasterSource(name, dataset).streamable(), grid_of(dataset), declared.notes
        if grid.transform is None and (dataset.gcps[0] or dataset.rpcs):
            notes += ("Its control points are not used, so the maps have no position.",)
        files = [name if isinstance(name, Path) else local_file(name), *map(local_file, dataset.files), *stac]
        cube = Cube(
            MaskedSource(source, declared.alpha) if declared.alpha else source,
            declared.bands,
            grid,
            Encoding.of(dataset.count, dataset.scales, dataset.offsets),
            "GeoTIFF" if dataset.driver == "GTiff" else dataset.driver,
            tuple(dict.fromkeys(filter(None, files))),
            notes,
        )
        cube = with_nodata(cube, dataset.nodatavals)
    encoding = cube.encoding
    with suppress(InputError):  # a tag may hold anything
        encoding = own.whole.encoding(cube.bands.count, encoding)
        # Downloads from Earth Engine have these from its catalogue. Another program may mean the pixel size by scale.
        is_tagged = any(0 < (band.number("scale") or 0) < 0.01 for band in own.each)
        if is_tagged and not encoding.converts and stored_dtype(source).kind != "f":
            gains, offsets = ([band.number(key) or usual for band in own.each] for key, usual in SCALE_TAGS.items())
            encoding = Encoding.of(cube.bands.count, gains, offsets, encoding.nodata)
    return replace(cube, encoding=header.encoding(cube.bands.count, encoding) if header else encoding)


def _check(dataset: Any, header: Header | None, name: Path | str) -> None:
    if not dataset.count:
        names = dataset.tags(ns="SUBDATASETS")
        listed = ", ".join([value for key, value in names.items() if key.endswith("_NAME")][:8])
        raise InputError(f"It holds several datasets. Name one of them in its place: {listed}")
    shape = (dataset.height, dataset.width, dataset.count)
    check_dimensions(*shape)
    if header and header.shape != shape:
        raise InputError(f"It gives lines, samples and bands of {header.shape}, but {Path(name).name} has {shape}.")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError("Its values are complex, and only real values can be unmixed.")
    if dataset.driver in ("netCDF", "HDF5", "HDF5Image", "Zarr"):
        raise InputError("Its rows cannot be told from its bands here. Name it as a plain netCDF-4 file, unpacked.")


def _tags_of(dataset: Any) -> Tags:
    each = [merged(*(dataset.tags(i, ns=domain) for domain in ("IMAGERY", "ENVI", None))) for i in dataset.indexes]
    descriptions = [(text or "").strip() for text in dataset.descriptions]
    if dataset.driver == "SENTINEL2":  # it describes a band as "B4, central wavelength 665 nm"
        descriptions = []
    elif not any(descriptions):
        descriptions = vrt.names_from_files(vrt.origins(dataset))
    return Tags(merged(dataset.tags(), dataset.tags(ns="ENVI")), each, descriptions, is_strict=False)


def _alpha_bands(dataset: Any, tags: list[Tags]) -> list[int]:
    marked = [index for index, kind in enumerate(dataset.colorinterp) if kind.name == "alpha"]
    if marked == [3] and dataset.dtypes == ("uint8",) * 4:
        # GDAL marks the last of four 8-bit bands as alpha unless it is told not to. It is often near infrared.
        bands = declared_bands(4, tags).bands
        named = bands.names and not re.fullmatch(r"(band\W*4)?", bands.names[3], re.IGNORECASE)
        if named or (bands.wavelengths is not None and bands.good[3]):
            return []
    return marked
