"""Write a map, window by window, as a cloud-optimised GeoTIFF.

GDAL's own writer can only copy a finished map, which takes twice the time and a temporary file. So the work is shared:

1. `Pyramid` compresses each tile of the map and of its overviews, as soon as the tile is complete.
2. GDAL makes the header, as a GeoTIFF that has no tiles.
3. The position and the length of each tile are entered in the header, and the tiles are written behind it.
"""

import io
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.crs import CRS
from rasterio.dtypes import dtype_rev, typename_fwd

from unmix.data.grid import Grid, Window
from unmix.read.gdal import open_dataset
from unmix.read.regridding import PIXEL_TOLERANCE, north_up_grid, transform_pixels
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers
from unmix.write.placing import UnplacedMap
from unmix.write.pyramid import Pyramid
from unmix.write.statistics import statistics_tags

Palette = Mapping[int, tuple[int, ...]]
"""The red, green, blue and alpha of each value in a map of categories."""

# A plain TIFF must end before byte 2³². This many bytes of tiles leave space for the header below that.
BIGTIFF_FROM_BYTES = 4_000_000_000

# In GDAL's layout, a tile's length stands before it, and its last bytes are repeated after it. A reader compares
# those to check that the tile has not been changed since.
LEADER_BYTES = 4
TRAILER_BYTES = 4


class MapWriter(ExitStack):
    """One GeoTIFF that is being written.

    Call `write` for each window, in any order, and then `finish`. As a context manager, the writer also removes its
    temporary files after an error.

    Parameters
    ----------
    path : Path
        The file to write. Temporary files are made in its folder.
    grid : Grid
        The grid of the windows. If it has a lookup table, the file is on the map that the table leads to.
    names : sequence of str
        The name of each band.
    dtype : str, default "float32"
        The type of the values in the file.
    nodata : float, default nan
        The value of a pixel that has no result.
    threads : int, default 1
        How many threads the whole run may use.
    north_up : bool, default False
        Whether to resample a rotated map so that north is up.
    """

    def __init__(
        self,
        path: Path,
        grid: Grid,
        names: Sequence[str],
        dtype: str = "float32",
        nodata: float = np.nan,
        threads: int = 1,
        north_up: bool = False,
    ) -> None:
        super().__init__()
        self.path = path
        self.names = names
        self.dtype = dtype
        self.nodata = nodata
        self._threads = threads

        self.grid = grid.on_map
        """The grid of the file."""
        if north_up and self.grid.rotated:
            self.grid = north_up_grid(self.grid)

        self._pyramid = Pyramid(path.parent, self.grid.shape, len(names), dtype, nodata)
        self.callback(self._pyramid.close)

        # On another grid, a tile may need pixels from any window. So no tile is made until all the windows have come.
        self._unplaced: UnplacedMap | None = None
        if self.grid is not grid:
            self._unplaced = UnplacedMap(path.parent, grid, self.grid, len(names), dtype, nodata)
            self.callback(self._unplaced.close)

    def write(self, window: Window, values: Array) -> None:
        """Store a window's (bands, rows, cols) values. Every pixel must be written, and only once."""
        values = np.asarray(values, self.dtype)
        if self._unplaced is not None:
            self._unplaced.write(window, values)
            return
        # Half the threads compress tiles, since the others are unmixing the next windows.
        workers = Workers(max(self._threads // 2, 1))
        self._pyramid.add_window(window, values, workers)

    def finish(self, palette: Palette | None = None) -> None:
        """Write the file, with a palette for a map of categories, and remove the temporary files."""
        pyramid = self._pyramid
        if self._unplaced is not None:
            pyramid.add_tiles(pyramid.tiles(level=0), self._unplaced.read_placed, Workers(self._threads))

        header = _enter_tile_positions(self._make_header(palette), pyramid)
        with self.path.open("wb") as file:
            file.write(header)
            for level in _levels_in_file_order(pyramid):
                for tile in pyramid.tiles(level):
                    compressed = pyramid.read_compressed(level, tile)
                    leader = len(compressed).to_bytes(LEADER_BYTES, "little")
                    trailer = compressed[-TRAILER_BYTES:]
                    file.writelines([leader, compressed, trailer])
        if self.grid.crs and not _keys_place_grid(self.grid):
            _write_crs_beside(self.path, self.grid.crs)
        self.close()

    def _make_header(self, palette: Palette | None) -> bytes:
        """Return the same GeoTIFF without any tile. GDAL makes it by copying a virtual map that has no data."""
        pyramid = self._pyramid
        with ExitStack() as stack:
            stack.enter_context(rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_OVR_BLOCKSIZE=pyramid.tile_side))

            overview_paths = []
            for shape in pyramid.shapes[1:]:
                overview = stack.enter_context(self._empty_vrt(shape))
                overview_paths.append(overview.name)

            vrt = stack.enter_context(self._empty_vrt(self.grid.shape, overview_paths))
            dataset = stack.enter_context(open_dataset(vrt.name, "r+"))
            self._set_metadata(dataset, palette)
            return _copy_without_tiles(dataset, pyramid)

    def _empty_vrt(self, shape: tuple[int, int], overview_paths: Sequence[str] = ()) -> rasterio.MemoryFile:
        """Make a virtual map in memory that has this file's bands and type, but no data."""
        rows, cols = shape
        gdal_type = typename_fwd[dtype_rev[self.dtype]]
        root = ElementTree.Element("VRTDataset", rasterXSize=str(cols), rasterYSize=str(rows))
        for band_number in range(1, len(self.names) + 1):
            band = ElementTree.SubElement(root, "VRTRasterBand", dataType=gdal_type)
            ElementTree.SubElement(band, "NoDataValue").text = str(self.nodata)
            for overview_path in overview_paths:
                overview = ElementTree.SubElement(band, "Overview")
                ElementTree.SubElement(overview, "SourceFilename").text = overview_path
                ElementTree.SubElement(overview, "SourceBand").text = str(band_number)
        return rasterio.MemoryFile(ElementTree.tostring(root), ext=".vrt")

    def _set_metadata(self, dataset: Any, palette: Palette | None) -> None:
        """Give an open dataset the bands' names and statistics, the position on the map, and any palette."""
        dataset.descriptions = tuple(self.names)
        if self.grid.crs:
            dataset.crs = self.grid.crs
        if self.grid.transform:
            dataset.transform = self.grid.transform
        if palette:
            dataset.write_colormap(1, palette)

        pixel_count = math.prod(self.grid.shape)
        for band in range(len(self.names)):
            tags = statistics_tags(self._pyramid.tile_summaries, band, pixel_count)
            dataset.update_tags(band + 1, **tags)


def _keys_place_grid(grid: Grid) -> bool:
    """Tell whether a grid stays in its place if its coordinate system is held only by GeoTIFF's keys."""
    assert grid.crs is not None
    stored_crs = _as_keys_hold_it(grid.crs)
    if not stored_crs:
        return False
    if stored_crs == grid.crs or grid.transform is None:
        return True

    # The keys may drop no more than a name or the order of the axes, and that moves no pixel.
    height, width = grid.shape
    position = np.array([[width / 3], [height / 3]])
    try:
        moved = transform_pixels(position[0], position[1], grid, Grid(grid.shape, grid.transform, stored_crs))
    except InputError:
        return False
    return bool(np.abs(moved - position).max() < PIXEL_TOLERANCE)


@lru_cache
def _as_keys_hold_it(crs: CRS) -> CRS | None:
    """Write a coordinate system to a GeoTIFF, and return what is read back."""
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as tiff:
        with open_dataset(tiff.name, "w", driver="GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs):
            pass
        with open_dataset(tiff.name) as dataset:
            return dataset.crs


def _write_crs_beside(path: Path, crs: CRS) -> None:
    """Keep a map's coordinate system in an ``.aux.xml`` file, where GDAL and QGIS look for it first."""
    root = ElementTree.Element("PAMDataset")
    ElementTree.SubElement(root, "SRS").text = crs.to_wkt(version="WKT2_2019")
    path.with_name(f"{path.name}.aux.xml").write_bytes(ElementTree.tostring(root, encoding="utf-8"))


def _copy_without_tiles(dataset: Any, pyramid: Pyramid) -> bytes:
    """Return an empty dataset and its overviews as a GeoTIFF that is laid out for the pyramid's tiles."""
    needs_bigtiff = pyramid.compressed_bytes > BIGTIFF_FROM_BYTES
    with rasterio.MemoryFile() as tiff:
        rasterio.shutil.copy(
            dataset,
            tiff.name,
            driver="GTiff",
            copy_src_overviews=True,
            sparse_ok=True,  # GDAL then leaves out each tile that has no data, which is all of them
            tiled=True,
            blockxsize=pyramid.tile_side,
            blockysize=pyramid.tile_side,
            compress="deflate",
            bigtiff="yes" if needs_bigtiff else "no",
        )
        return bytes(tiff.getbuffer())


def _enter_tile_positions(header: bytes, pyramid: Pyramid) -> bytes:
    """Return the header with the position and the length that each tile will have in the file."""
    import tifffile

    edited_header = io.BytesIO(header)
    level_start = len(header)
    with tifffile.TiffFile(edited_header) as tiff:
        for level in _levels_in_file_order(pyramid):
            lengths = np.array(pyramid.compressed_lengths(level))
            trailer_ends = level_start + np.cumsum(LEADER_BYTES + lengths + TRAILER_BYTES)
            tile_starts = trailer_ends - TRAILER_BYTES - lengths

            tags = tiff.pages[level].aspage().tags
            tags["TileOffsets"].overwrite(tile_starts.tolist())
            tags["TileByteCounts"].overwrite(lengths.tolist())
            level_start = trailer_ends[-1]
    return edited_header.getvalue()


def _levels_in_file_order(pyramid: Pyramid) -> list[int]:
    """Return the levels as a cloud-optimised GeoTIFF stores them: the smallest overview first, and the map last."""
    return list(reversed(range(len(pyramid.shapes))))
