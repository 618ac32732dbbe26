"""Writing maps: block by block into a scratch file, then as a cloud-optimised GeoTIFF."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.warp import reproject

from unmix.core.arrays import Array
from unmix.data.grid import Grid, Window
from unmix.formats.gdal import holds_last_block, open_dataset
from unmix.formats.scratch import Scratch
from unmix.formats.statistics import Statistics

CACHE_BYTES = 32 << 20
TILE = 256
PROBE_BYTES = 1 << 20


@contextmanager
def small_gdal_cache() -> Iterator[None]:
    """GDAL would otherwise keep written blocks until they fill a twentieth of the computer's memory."""
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


def north_up_grid(grid: Grid) -> Grid:
    """The smallest north-up grid of square pixels that holds a rotated one, losing no detail."""
    t, (rows, cols) = grid.transform, grid.shape
    assert t is not None
    x, y = np.array([[t.a, t.b], [t.d, t.e]]) @ [[0, cols, 0, cols], [0, 0, rows, rows]] + [[t.c], [t.f]]
    size = min(math.hypot(t.a, t.d), math.hypot(t.b, t.e))
    height, width = (math.ceil(np.ptp(ends) / size - 1e-6) for ends in (y, x))
    return Grid((height, width), Affine(size, 0, x.min(), 0, -size, y.max()), grid.crs)


def thinned(path: Path, side: int, bands: Sequence[int] | None = None) -> Array:
    """A map with at most ``side`` rows and columns, as (bands, rows, cols) floats with NaN for no data."""
    with open_dataset(path) as dataset:
        bands = dataset.indexes if bands is None else bands
        shape = [max(1, round(size * min(side / max(dataset.shape), 1))) for size in dataset.shape]
        values = dataset.read(bands, out_shape=(len(bands), *shape)).astype(np.float32)
        return np.where(values == dataset.nodata, np.nan, values)


class MapWriter:
    """One GeoTIFF. Integer maps hold categories, so they are never averaged."""

    def __init__(
        self, path: Path, grid: Grid, names: Sequence[str], dtype: str = "float32", nodata: float = np.nan
    ) -> None:
        self.path, self.grid, self.names, self.dtype, self.nodata = path, grid, names, dtype, nodata
        self._scratch = Scratch(self._hidden("blocks"), grid, len(names), dtype, nodata)
        self._statistics = [Statistics(nodata) for _ in names]

    def _hidden(self, purpose: str) -> Path:
        return self.path.with_name(f".{purpose}-{self.path.name}")

    def write(self, window: Window, values: Array) -> None:
        """Store (bands, rows, cols) values. Every pixel must be written, and only once."""
        values = np.ascontiguousarray(values, self.dtype)
        self._scratch.write(window, values)
        for statistics, plane in zip(self._statistics, () if self.grid.lookup else values, strict=False):
            statistics.add(plane)

    def finish(
        self, north_up: bool = False, palette: Mapping[int, tuple[int, ...]] | None = None, threads: int = 1
    ) -> None:
        if self.grid.lookup:
            self._place()
        try:
            self._compress(north_up, palette, threads)
        except Exception as error:  # GDAL's own error classes are private, and some failures are a SystemError
            self._check_free_space()
            raise OSError(str(error.__cause__ or error)) from error
        self.close()

    def _check_free_space(self) -> None:
        """GDAL does not say why a write failed. Writing as much as it may have needed raises the system's error."""
        with tempfile.TemporaryFile(dir=self.path.parent) as file:
            for _ in range(3 * self._scratch.path.stat().st_size // PROBE_BYTES + 1):
                file.write(bytes(PROBE_BYTES))

    def _compress(self, north_up: bool, palette: Mapping[int, tuple[int, ...]] | None, threads: int) -> None:
        # Without GDAL_ONE_BIG_READ, each tile would read whole rows of the scratch file.
        # And GDAL would compress its temporary overviews too, which takes as long as all the rest.
        env = rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_ONE_BIG_READ=True, COG_TMP_COMPRESSION="NONE")
        with env, ExitStack() as stack:
            maps = stack.enter_context(open_dataset(self._scratch.vrt, "r+"))
            if north_up and self.grid.on_map.rotated:
                turned = stack.enter_context(self._create_north_up())
                self._turn(maps, turned)
                maps = turned
            maps.descriptions = tuple(self.names)
            if palette:
                maps.write_colormap(1, palette)
            for band, statistics in enumerate(self._statistics, 1):
                maps.update_tags(band, **statistics.as_tags(maps.height * maps.width))
            resampling = "average" if self.dtype == "float32" else "nearest"
            options = {"compress": "deflate", "level": 1, "blocksize": TILE, "bigtiff": "if_safer"}
            options["num_threads"] = threads
            rasterio.shutil.copy(maps, self.path.absolute(), driver="COG", resampling=resampling, **options)
        with open_dataset(self.path) as written:  # GDAL overlooks a failure to write its last buffer
            if not holds_last_block(written, self.path.stat().st_size):
                raise rasterio.RasterioIOError(f"{self.path.name} was written only in part.")

    def close(self) -> None:
        self._scratch.remove()
        self._hidden("turned").unlink(missing_ok=True)

    def _place(self) -> None:
        assert self.grid.lookup is not None
        unplaced, on_map = self._scratch, self.grid.on_map
        self._scratch = Scratch(self._hidden("placed"), on_map, len(self.names), self.dtype, self.nodata)
        try:
            for band, statistics in enumerate(self._statistics):
                plane = self.grid.lookup.place(unplaced.read(band), self.nodata)
                self._scratch.write(on_map.whole, plane[None], band)
                for top in range(0, len(plane), TILE):
                    statistics.add(plane[top : top + TILE])
        finally:
            unplaced.remove()

    def _create_north_up(self) -> Any:
        """A sparse TIFF, since a flight line leaves most of its north-up grid empty."""
        grid = north_up_grid(self.grid.on_map)
        return open_dataset(
            self._hidden("turned"),
            "w+",
            driver="GTiff",
            height=grid.shape[0],
            width=grid.shape[1],
            count=len(self.names),
            dtype=self.dtype,
            nodata=self.nodata,
            transform=grid.transform,
            crs=grid.crs,
            interleave="band",
            photometric="minisblack",
            tiled=True,
            sparse_ok=True,
            bigtiff="if_safer",
        )

    def _turn(self, maps: Any, turned: Any) -> None:
        """Each pixel takes its nearest neighbour's values whole, so fractions still sum to one."""
        crs = self.grid.on_map.crs or "EPSG:3857"  # any will do, since it stays the same
        source, target = (rasterio.band(dataset, list(dataset.indexes)) for dataset in (maps, turned))
        reproject(source, target, src_crs=crs, dst_crs=crs, warp_mem_limit=32, SKIP_NOSOURCE="YES")
        self._statistics = [Statistics(self.nodata) for _ in self.names]
        for band, statistics in enumerate(self._statistics, 1):
            for window in Grid(turned.shape).tiles(TILE, 8 * TILE):
                statistics.add(turned.read(band, window=window.ranges))
