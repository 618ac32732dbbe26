"""Maps on their way to a GeoTIFF: plain values in a hidden file, which GDAL reads through a VRT."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd

from unmix.core.arrays import Array
from unmix.data.grid import Grid, Window


class Scratch:
    """Takes windows of any shape at the same cost, whereas a TIFF rewrites each strip or tile that they touch."""

    def __init__(self, path: Path, grid: Grid, count: int, dtype: str, nodata: float) -> None:
        self.path, self.vrt = path.with_suffix(".raw"), path.with_suffix(".vrt")
        self.grid, self.count, self.dtype, self.nodata = grid, count, np.dtype(dtype), nodata
        self.band_size = grid.shape[0] * grid.shape[1]
        try:
            self.vrt.write_bytes(self._description())
            self.path.write_bytes(b"")
        except OSError:
            self.remove()
            raise

    def _description(self) -> bytes:
        rows, cols = self.grid.shape
        root = ElementTree.Element("VRTDataset", rasterXSize=str(cols), rasterYSize=str(rows))
        if self.grid.crs:
            ElementTree.SubElement(root, "SRS").text = self.grid.crs.to_wkt()
        if self.grid.transform:
            ElementTree.SubElement(root, "GeoTransform").text = ",".join(map(str, self.grid.transform.to_gdal()))
        for index in range(self.count):
            kind = typename_fwd[dtype_rev[self.dtype.name]]
            band = ElementTree.SubElement(root, "VRTRasterBand", dataType=kind, subClass="VRTRawRasterBand")
            ElementTree.SubElement(band, "SourceFilename", relativeToVRT="1").text = self.path.name
            ElementTree.SubElement(band, "ImageOffset").text = str(index * self.band_size * self.dtype.itemsize)
            ElementTree.SubElement(band, "NoDataValue").text = str(self.nodata)
        return bytes(ElementTree.tostring(root, encoding="utf-8"))

    def write(self, window: Window, values: Array, first_band: int = 0) -> None:
        """Store (bands, rows, cols) values."""
        cols = self.grid.shape[1]
        with self.path.open("r+b") as file:
            for band, plane in enumerate(np.ascontiguousarray(values, self.dtype), first_band):
                for row, run in enumerate([plane] if window.width == cols else plane, window.row):
                    file.seek((band * self.band_size + row * cols + window.col) * self.dtype.itemsize)
                    file.write(run.data)

    def read(self, band: int) -> Array:
        start = band * self.band_size * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, self.band_size, offset=start).reshape(self.grid.shape)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self.vrt.unlink(missing_ok=True)
