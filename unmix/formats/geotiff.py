"""Writing maps: block by block into a scratch file, then as a cloud-optimised GeoTIFF."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.warp import reproject

from unmix.core.arrays import Array
from unmix.core.grid import Grid, Window
from unmix.formats.cubes.raster import open_dataset

CACHE_BYTES = 32 << 20
TILE = 256


@contextmanager
def small_gdal_cache() -> Iterator[None]:
    """GDAL would otherwise keep written blocks until they fill a twentieth of the computer's memory."""
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (CPLE_BaseError, rasterio.errors.RasterioError) as error:
        raise OSError(f"{error.__cause__ or error}. Is the disk full?") from error


def north_up_grid(grid: Grid) -> Grid:
    """The smallest north-up grid of square pixels that holds a rotated one, losing no detail."""
    t, (rows, cols) = grid.transform, grid.shape
    assert t is not None
    x, y = np.array([[t.a, t.b], [t.d, t.e]]) @ [[0, cols, 0, cols], [0, 0, rows, rows]] + [[t.c], [t.f]]
    size = min(math.hypot(t.a, t.d), math.hypot(t.b, t.e))
    height, width = (math.ceil(np.ptp(ends) / size - 1e-6) for ends in (y, x))
    return Grid((height, width), Affine(size, 0, x.min(), 0, -size, y.max()), grid.crs)


class MapWriter:
    """One GeoTIFF. Integer maps hold categories, so they are never averaged."""

    def __init__(
        self, path: Path, grid: Grid, names: Sequence[str], dtype: str = "float32", nodata: float = np.nan
    ) -> None:
        self.path, self.grid, self.names, self.dtype, self.nodata = path, grid, names, dtype, nodata
        self._scratch = self._create(grid, "blocks")

    def _create(self, grid: Grid, purpose: str, **layout: Any) -> Any:
        return open_dataset(
            self.path.with_name(f".{purpose}-{self.path.name}"),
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
            sparse_ok=True,
            bigtiff="if_safer",
            **layout,
        )

    def write(self, window: Window, values: Array) -> None:
        """Store (bands, rows, cols) values."""
        self._scratch.write(values, window=window.ranges)

    def finish(self, north_up: bool = False, palette: Mapping[int, tuple[int, ...]] | None = None) -> None:
        with _as_os_errors(), rasterio.Env(GDAL_PAM_ENABLED=False):
            if self.grid.lookup:
                self._replace_scratch(self._placed())
            if north_up and self.grid.on_map.rotated:
                self._replace_scratch(self._turned())
            self._scratch.descriptions = tuple(self.names)
            if palette:
                self._scratch.write_colormap(1, palette)
            self._store_statistics()
            resampling = "average" if self.dtype == "float32" else "nearest"
            options = {"compress": "deflate", "level": 1, "blocksize": TILE, "bigtiff": "if_safer"}
            # From the open dataset: closing it first would hide a failure to write its last blocks.
            rasterio.shutil.copy(self._scratch, self.path.absolute(), driver="COG", resampling=resampling, **options)
        self.close()

    def close(self) -> None:
        self._scratch.close()
        Path(self._scratch.name).unlink(missing_ok=True)

    def _replace_scratch(self, dataset: Any) -> None:
        self.close()
        self._scratch = dataset

    def _placed(self) -> Any:
        assert self.grid.lookup is not None
        placed = self._create(self.grid.on_map, "placed")
        for band in placed.indexes:
            placed.write(self.grid.lookup.place(self._scratch.read(band), self.nodata), band)
        return placed

    def _turned(self) -> Any:
        """Each pixel takes its nearest neighbour's values whole, so fractions still sum to one."""
        turned = self._create(north_up_grid(self.grid.on_map), "turned", tiled=True)
        crs = self.grid.on_map.crs or "EPSG:3857"  # any will do, since it stays the same
        source, target = (rasterio.band(dataset, list(dataset.indexes)) for dataset in (self._scratch, turned))
        reproject(source, target, src_crs=crs, dst_crs=crs, warp_mem_limit=32, SKIP_NOSOURCE="YES")
        return turned

    def _store_statistics(self) -> None:
        """QGIS would estimate them from a few blocks, which along a flight line are mostly empty."""
        rows, cols = self._scratch.shape
        for band in self._scratch.indexes:
            count, total, squares, least, most = 0, 0.0, 0.0, np.inf, -np.inf
            for top in range(0, rows, TILE):
                strip = self._scratch.read(band, window=((top, min(top + TILE, rows)), (0, cols)))
                values = strip[np.isfinite(strip) & (strip != self.nodata)].astype(np.float64)
                count, total, squares = count + values.size, total + values.sum(), squares + values @ values
                least, most = min(least, values.min(initial=np.inf)), max(most, values.max(initial=-np.inf))
            statistics = {"VALID_PERCENT": 100 * count / (rows * cols)}
            if count:
                deviation = math.sqrt(max(squares / count - (total / count) ** 2, 0))
                statistics |= {"MINIMUM": least, "MAXIMUM": most, "MEAN": total / count, "STDDEV": deviation}
            self._scratch.update_tags(band, **{f"STATISTICS_{key}": float(value) for key, value in statistics.items()})
