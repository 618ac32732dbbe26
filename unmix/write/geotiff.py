"""Writing maps block by block, as cloud-optimised GeoTIFFs."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.env import get_gdal_config, set_gdal_config

from unmix.data.grid import Grid, Window
from unmix.read.gdal import open_dataset
from unmix.utils.arrays import Array
from unmix.utils.workers import Workers
from unmix.write.placing import Unplaced, north_up_grid
from unmix.write.pyramid import Pyramid
from unmix.write.statistics import statistics_tags

Palette = Mapping[int, tuple[int, ...]]

CACHE_BYTES = 32 << 20
BIGTIFF_FROM = 4_000_000_000  # bytes of tiles, which leaves room for the header below 2³²
MARK = 4  # bytes before and after each tile, which tell a reader its length and that it is unchanged


@contextmanager
def small_gdal_cache() -> Iterator[None]:
    """GDAL would otherwise keep the blocks that it has read until they fill a twentieth of the computer's memory."""
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


def thinned(path: Path, side: int, bands: Sequence[int] | None = None) -> Array:
    """A map with at most ``side`` rows and columns, as (bands, rows, cols) floats with NaN for no data."""
    with open_dataset(path) as dataset:
        bands = dataset.indexes if bands is None else bands
        shape = [max(1, round(size * min(side / max(dataset.shape), 1))) for size in dataset.shape]
        values = dataset.read(bands, out_shape=(len(bands), *shape)).astype(np.float32)
        return np.where(values == dataset.nodata, np.nan, values)


class MapWriter(ExitStack):
    """One GeoTIFF. GDAL would only copy a finished map, so it makes just the header, and the tiles go behind that."""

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
        self.path, self.names, self.dtype, self.nodata = path, names, dtype, nodata
        self.grid = north_up_grid(grid.on_map) if north_up and grid.on_map.rotated else grid.on_map
        self._threads, self._unplaced = threads, None
        self._pyramid = Pyramid(path.parent, self.grid.shape, len(names), dtype, nodata)
        self.callback(self._pyramid.close)
        if self.grid is not grid:
            self._unplaced = Unplaced(path.parent, grid, self.grid, len(names), dtype, nodata)
            self.enter_context(self._unplaced.file)

    def write(self, window: Window, values: Array) -> None:
        """Store (bands, rows, cols) values. Every pixel must be written, and only once."""
        values = np.asarray(values, self.dtype)
        if self._unplaced:
            self._unplaced.write(window, values)
        else:  # the other threads are making the next windows
            self._pyramid.write(window, values, Workers(max(self._threads // 2, 1)))

    def finish(self, palette: Palette | None = None) -> None:
        import tifffile

        pyramid = self._pyramid
        if self._unplaced:
            pyramid.fill(pyramid.tiles(0), self._unplaced.read, Workers(self._threads))
        header, levels = io.BytesIO(self._header(palette)), range(len(pyramid.shapes))[::-1]
        end = len(header.getvalue())
        with tifffile.TiffFile(header) as tiff:
            for level in levels:
                lengths = np.array([pyramid.spans[level, tile][1] for tile in pyramid.tiles(level)])
                ends = end + np.cumsum(lengths + 2 * MARK)
                tags, end = tiff.pages[level].aspage().tags, ends[-1]
                tags["TileOffsets"].overwrite((ends - MARK - lengths).tolist())
                tags["TileByteCounts"].overwrite(lengths.tolist())
        with self.path.open("wb") as file:
            file.write(header.getvalue())
            for level in levels:
                for tile in pyramid.tiles(level):
                    data = pyramid.read(level, tile)
                    file.writelines([len(data).to_bytes(MARK, "little"), data, data[-MARK:]])
        self.close()

    def _header(self, palette: Palette | None) -> bytes:
        """The same GeoTIFF with no tile in it."""
        pyramid = self._pyramid
        options = {"tiled": True, "blockxsize": pyramid.side, "blockysize": pyramid.side, "compress": "deflate"}
        options["bigtiff"] = "yes" if sum(length for _, length in pyramid.spans.values()) > BIGTIFF_FROM else "no"
        with ExitStack() as stack:
            stack.enter_context(rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_OVR_BLOCKSIZE=pyramid.side))
            overviews = [stack.enter_context(self._empty(shape)).name for shape in pyramid.shapes[1:]]
            maps = stack.enter_context(
                open_dataset(stack.enter_context(self._empty(self.grid.shape, overviews)).name, "r+")
            )
            maps.descriptions = tuple(self.names)
            if self.grid.crs:
                maps.crs = self.grid.crs
            if self.grid.transform:
                maps.transform = self.grid.transform
            if palette:
                maps.write_colormap(1, palette)
            for band in range(len(self.names)):
                maps.update_tags(band + 1, **statistics_tags(pyramid.moments, band, math.prod(self.grid.shape)))
            tiff = stack.enter_context(rasterio.MemoryFile())
            rasterio.shutil.copy(maps, tiff.name, driver="GTiff", copy_src_overviews=True, sparse_ok=True, **options)
            return bytes(tiff.getbuffer())

    def _empty(self, shape: tuple[int, int], overviews: Sequence[str] = ()) -> rasterio.MemoryFile:
        """A VRT that has no data."""
        root = ElementTree.Element("VRTDataset", rasterXSize=str(shape[1]), rasterYSize=str(shape[0]))
        for number in range(1, len(self.names) + 1):
            band = ElementTree.SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[self.dtype]])
            ElementTree.SubElement(band, "NoDataValue").text = str(self.nodata)
            for name in overviews:
                overview = ElementTree.SubElement(band, "Overview")
                ElementTree.SubElement(overview, "SourceFilename").text = name
                ElementTree.SubElement(overview, "SourceBand").text = str(number)
        return rasterio.MemoryFile(ElementTree.tostring(root), ext=".vrt")
