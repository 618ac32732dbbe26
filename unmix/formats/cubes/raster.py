"""GeoTIFF, and whatever else rasterio opens."""

from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.bands import Bands
from unmix.core.cube import Cube, Encoding, check_dimensions
from unmix.core.errors import InputError
from unmix.core.grid import Window
from unmix.formats.cubes.raw import ChunkedSource
from unmix.formats.envi_header import Header, wavelengths_in_names
from unmix.formats.files import reading
from unmix.formats.gdal import grid_of, open_dataset

__all__ = ["RasterSource", "grid_of", "open_dataset", "open_raster"]


def _is_whole(path: Path, tiff: Any) -> bool:
    """Direct reads do not notice a truncated file, so they need one that is seen to hold its last block."""
    height, width = tiff.block_shapes[0]
    last = f"{(tiff.width - 1) // width}_{(tiff.height - 1) // height}"
    start, length = (tiff.get_tag_item(f"BLOCK_{item}_{last}", "TIFF", tiff.count) for item in ("OFFSET", "SIZE"))
    values = tiff.height * tiff.width * tiff.count * np.dtype(tiff.dtypes[0]).itemsize
    return bool(start and length) and path.stat().st_size >= max(int(start) + int(length), values)


class RasterSource(ChunkedSource):
    """Opens the file for each read. That suits threads, and empties GDAL's cache as it goes."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self.path, self.shape = path, (dataset.height, dataset.width, dataset.count)
        flags = {flag.name for flag in dataset.mask_flag_enums[0]}
        self.has_mask = "per_dataset" in flags and "nodata" not in flags
        self.dtype = np.result_type(*dataset.dtypes, *[np.float32] * self.has_mask)
        self.by_pixel = dataset.profile.get("interleave") == "pixel"
        self.chunk_bands = dataset.count if self.by_pixel else 1
        # GDAL reads part of an uncompressed TIFF block directly, but only a whole tile efficiently.
        self.direct = dataset.driver == "GTiff" and dataset.compression is None and _is_whole(path, dataset)
        height, width = dataset.block_shapes[0]
        strips = self.direct and width == dataset.width
        self.chunk = (1, 1) if strips else (min(height, dataset.height), min(width, dataset.width))

    def read_bands(self, window: Window, bands: slice) -> Array:
        import rasterio

        count, size = bands.stop - bands.start, (window.height, window.width)
        if self.by_pixel and self.direct:
            values = np.empty((*size, count), self.dtype).transpose(2, 0, 1)
        else:
            values = np.empty((count, *size), self.dtype)
        with reading(self.path), rasterio.Env(GTIFF_DIRECT_IO=self.direct), open_dataset(self.path) as dataset:
            dataset.read(list(range(bands.start + 1, bands.stop + 1)), out=values, window=window.ranges)
            if self.has_mask:
                values[:, dataset.read_masks(1, window=window.ranges) == 0] = np.nan
        return values.transpose(1, 2, 0)


def open_raster(path: Path) -> Cube:
    import rasterio

    try:
        dataset = open_dataset(path)
    except rasterio.RasterioIOError as error:
        if "not recognized as" not in str(error):
            raise
        raise InputError(
            f"It is in no format that unmix reads as a cube. Raw values need an ENVI header, {path.stem}.hdr."
        ) from error
    with dataset:
        if not dataset.count:
            names = ", ".join(name.rpartition(":")[2] for name in dataset.subdatasets[:8])
            raise InputError(f"It holds several datasets ({names}) in a layout that unmix does not know.")
        check_dimensions(dataset.height, dataset.width, dataset.count)
        if "complex" in dataset.dtypes[0]:
            raise InputError("Its values are complex, and only real values can be unmixed.")
        grid = grid_of(dataset)
        if dataset.driver in ("netCDF", "HDF5", "HDF5Image") and grid.transform is None:
            raise InputError("Its layout is not that of a known product, so its rows cannot be told from its bands.")
        header = Header.of(dataset.tags() | dataset.tags(ns="ENVI"))
        encoding = Encoding.of(dataset.count, dataset.scales, dataset.offsets, dataset.nodata)
        unplaced = grid.transform is None and (dataset.gcps[0] or dataset.rpcs)
        return Cube(
            RasterSource(path, dataset).streamable(),
            _bands(dataset, header),
            grid,
            header.encoding(dataset.count, encoding),
            "GeoTIFF" if dataset.driver == "GTiff" else dataset.driver,
            tuple(dict.fromkeys([path, *map(Path, dataset.files)])),
            ("Its control points are not used, so the maps have no position.",) if unplaced else (),
        )


def _bands(dataset: Any, header: Header) -> Bands:
    """Band lists from each band's tags, else from the whole file's, else from the bands' descriptions."""
    tags = [Header.of(dataset.tags(i) | dataset.tags(i, ns="IMAGERY")) for i in dataset.indexes]

    def listed(*keys: str) -> Any:
        for key in keys:
            if all(texts := [band.text(key) for band in tags]):
                return Header([(key, ",".join(text.split()[0] for text in texts))]).numbers(key)
        return header.numbers(keys[0])

    wavelengths = listed("wavelength", "central wavelength um", "netcdf dim wavelength")
    if wavelengths is None:
        wavelengths = wavelengths_in_names([name or "" for name in dataset.descriptions])
    unit = tags[0].text("wavelength units") or header.text("wavelength units")
    bands = Bands.from_file(dataset.count, wavelengths, listed("fwhm", "fwhm um"), listed("bbl"), unit)
    good = bands.good & [kind.name != "alpha" for kind in dataset.colorinterp]
    return Bands(bands.count, bands.wavelengths, bands.fwhm, good)
