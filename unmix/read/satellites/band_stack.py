"""One cube from a file for each band. GDAL brings those of another resolution to the grid as they are read."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from affine import Affine

from unmix.data.band_names import band_key, words_of
from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding, Provenance, Source, check_dimensions
from unmix.data.grid import Grid, Window
from unmix.data.quality import with_layer_names
from unmix.data.sensors import AIR_COLOURS, by_name, sensor_named
from unmix.read.cubes.cache import CachedSource
from unmix.read.cubes.envi.header import wavelengths_in_names
from unmix.read.cubes.raster import open_raster
from unmix.read.cubes.views import JoinedSource, stored_dtype, with_nodata
from unmix.read.gdal import open_dataset
from unmix.read.satellites.band_files import BandFiles
from unmix.read.satellites.metadata import offset_by_name, read_metadata
from unmix.read.satellites.product_table import Product, sensor_in
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import reading

WARPED_CHUNK = (512, 512)
SHORTWAVE_NM = 1500


class Layer(NamedTuple):
    """A file, and its cube of one band."""

    location: Path | str
    cube: Cube

    @property
    def pixel_size(self) -> float:
        transform = self.cube.grid.transform
        return 1.0 if transform is None else float(f"{abs(transform.determinant) ** 0.5:.6g}")


class WarpedSource(Source):
    """Finer pixels are averaged, and coarser ones repeated."""

    chunk = WARPED_CHUNK

    def __init__(self, layer: Layer, grid: Grid) -> None:
        assert grid.transform is not None
        self.location, self.grid, self.dtype = layer.location, grid, stored_dtype(layer.cube.source)
        self.nodata, self.is_finer = layer.cube.encoding.nodata, layer.pixel_size < 0.99 * abs(grid.transform.a)

    def read(self, window: Window) -> Array:
        from rasterio.enums import Resampling
        from rasterio.vrt import WarpedVRT

        part = self.grid.crop(window)
        place = {"crs": part.crs, "transform": part.transform, "height": window.height, "width": window.width}
        values = {"src_nodata": self.nodata, "nodata": self.nodata} if self.nodata is not None else {}
        resampling = Resampling.average if self.is_finer else Resampling.nearest
        with (
            reading(Path(self.location)),
            open_dataset(self.location) as dataset,
            WarpedVRT(dataset, resampling=resampling, **place, **values) as warped,
        ):
            return np.asarray(warped.read(1)[..., None])


def open_layer(location: Path | str, name: str) -> Layer:
    with reading(Path(location)):
        cube = open_raster(location)
    if not name:  # a stack
        return Layer(location, cube)
    own = cube.bands
    centres = wavelengths_in_names([name.replace("_", "")]) if own.wavelengths is None else own.wavelengths[:1]
    bands = Bands(1, centres, None if own.fwhm is None else own.fwhm[:1], names=(name,))
    source = cube.source if own.count == 1 else JoinedSource([(cube.source, np.array([0]))])  # an alpha band follows
    encoding = Encoding(cube.encoding.gain[:1], cube.encoding.offset[:1], cube.encoding.nodata)
    return Layer(location, replace(cube, source=source, bands=bands, encoding=encoding))


def open_quality(location: Path | str, name: str) -> Cube:
    with reading(Path(location)):
        cube = open_raster(location)
    return replace(cube, bands=with_layer_names(cube.bands, name))


def open_band_files(scene: BandFiles, resolution: float | None) -> Cube:
    product, metadata, quality = scene.product, scene.metadata_file(), scene.quality_file()
    layers = [open_layer(path, name) for path, name in scene.bands.items()]
    if metadata and all(layer.cube.source.dtype.kind == "u" for layer in layers):
        stated = read_metadata(metadata).encodings
        keys = [band_key(name).removeprefix("B") for name in scene.bands.values()]
        # A band that has no factors, as a dead one of MSS, cannot be used with the others.
        layers = [
            with_scale(own, *stated[key]) for own, key in zip(layers, keys, strict=True) if key in stated
        ] or layers
    facts = Provenance(scene.name, product and sensor_in(scene.start), offset=offset_by_name(next(iter(scene.bands))))
    cube = stacked(layers, product, facts, resolution, is_stated=metadata is not None)
    files = (*filter(None, [metadata]), *cube.files)
    if product and not quality:
        cube = replace(
            cube, notes=(*cube.notes, "It has no quality layer that unmix reads, so clouds are not left out.")
        )
    return replace(cube, files=files, quality=open_quality(quality, quality.name) if quality else None)


def with_scale(layer: Layer, gain: float, offset: float) -> Layer:
    encoding = Encoding.of(layer.cube.bands.count, gain, offset, layer.cube.encoding.nodata)
    return layer._replace(cube=replace(layer.cube, encoding=encoding))


def stacked(
    layers: Sequence[Layer], product: Product | None, facts: Provenance, resolution: float | None, is_stated: bool
) -> Cube:
    """``is_stated`` tells that any scale that the layers have is their metadata's, and comes with its offset."""
    notes = []
    if product and all(stored_dtype(layer.cube.source).kind != "f" for layer in layers):
        layers, is_stated = [_as_delivered(layer, product) for layer in layers], is_stated or bool(product.scale)
    has_scale = all(layer.cube.encoding.converts for layer in layers)
    if product and not product.is_corrected:
        kind = "reflectance at the top of the atmosphere" if has_scale else "counts, for lack of factors in an MTL file"
        notes.append(f"The values are {kind}.")
    facts = replace(facts, is_settled=(is_stated and has_scale) or bool(notes))
    if len(layers) == 1:
        return replace(layers[0].cube, format=product.title if product else "STAC item", product=facts)

    layers = _of_the_ground(layers, facts.sensor) if facts.sensor else layers
    grid, layers = _common_grid(layers, resolution)
    cubes, sources = [layer.cube for layer in layers], [_on_grid(layer, grid) for layer in layers]
    if moved := [
        own.bands.names[0] for own, new in zip(cubes, sources, strict=True) if own.bands.names and new is not own.source
    ]:
        assert grid.transform is not None
        unit = "m" if grid.crs and grid.crs.linear_units == "metre" else "map units"
        notes.append(
            f"The grid has pixels of {abs(grid.transform.a):g} {unit}, to which {', '.join(moved)} were brought. "
            "`resolution` chooses another."
        )
    source: Source = JoinedSource([(own, None) for own in sources])
    if not all(getattr(own, "direct", False) for own in sources):
        source = CachedSource(source, (*grid.shape, len(cubes)), Path(layers[0].location))

    def joined(part: str, field: str) -> Array | None:
        values = [getattr(getattr(cube, part), field) for cube in cubes]
        return None if any(own is None for own in values) else np.concatenate(values)

    names = tuple(name for cube in cubes for name in cube.bands.names or ())
    bands = Bands.from_file(len(cubes), joined("bands", "wavelengths"), joined("bands", "fwhm"), names=names)
    encoding = Encoding(np.asarray(joined("encoding", "gain")), np.asarray(joined("encoding", "offset")))
    files = tuple(file for cube in cubes for file in cube.files)
    cube = Cube(source, bands, grid, encoding, product.title if product else "band files", files, tuple(notes))
    return with_nodata(replace(cube, product=facts), [own.encoding.nodata for own in cubes])


def _as_delivered(layer: Layer, product: Product) -> Layer:
    if product.scale and not layer.cube.encoding.converts:
        layer = with_scale(layer, *product.scale)
    encoding = layer.cube.encoding
    nodata = product.nodata if encoding.nodata is None else encoding.nodata
    return layer._replace(cube=replace(layer.cube, encoding=replace(encoding, nodata=nodata)))


def _of_the_ground(layers: Sequence[Layer], sensor: str) -> list[Layer]:
    """With the sensor's wavelengths, and without its thermal, panchromatic and atmospheric bands."""
    kept = []
    for layer in layers:
        band, names = by_name(sensor_named(sensor), layer.cube.bands)[0], layer.cube.bands.names
        if band and band.is_reflectance and band.colour not in AIR_COLOURS:
            bands = Bands(1, np.array([band.centre]), np.array([band.width]), names=names)
            kept.append(layer._replace(cube=replace(layer.cube, bands=bands)))
    if not kept:
        raise InputError("None of its bands shows the reflectance of the ground.")
    return sorted(kept, key=lambda layer: layer.cube.bands.centres[0])


def _common_grid(layers: Sequence[Layer], resolution: float | None) -> tuple[Grid, list[Layer]]:
    """The grid of the shortwave bands, or else of most; and for each band the file that suits it best."""
    by_band = defaultdict(list)
    for layer in sorted(layers, key=lambda layer: layer.pixel_size):
        by_band[layer.cube.bands.names].append(layer)
    choices = [by_band[names] for names in dict.fromkeys(layer.cube.bands.names for layer in layers)]
    for own in choices:
        if len({layer.pixel_size for layer in own}) < len(own):
            raise InputError(f"{Path(own[0].location).name} and {Path(own[-1].location).name} are the same band.")
    finest = [own[0] for own in choices]
    shortwave = [own for own in finest if own.cube.bands.centres.max(initial=0) > SHORTWAVE_NM or _is_named_swir(own)]
    size = resolution or Counter(own.pixel_size for own in shortwave or finest).most_common(1)[0][0]
    chosen = [next((layer for layer in own if layer.pixel_size == size), own[0]) for own in choices]
    model = next((layer for layer in (*shortwave, *chosen) if layer.pixel_size == size), chosen[0])
    grid, factor = model.cube.grid, size / model.pixel_size
    if factor != 1 and grid.transform is not None:
        shape = (int(np.ceil(grid.shape[0] / factor - 1e-6)), int(np.ceil(grid.shape[1] / factor - 1e-6)))
        check_dimensions(*shape, 1)
        t = grid.transform
        grid = Grid(shape, Affine(t.a * factor, t.b * factor, t.c, t.d * factor, t.e * factor, t.f), grid.crs)
    return grid, chosen


def _is_named_swir(layer: Layer) -> bool:
    """Where the sensor is not known yet. Only Sentinel-2 has a B12."""
    return bool(re.fullmatch(r"swir\d|B12", band_key(words_of((layer.cube.bands.names or [""])[0]))))


def _on_grid(layer: Layer, grid: Grid) -> Source:
    own = layer.cube.grid
    if (own.shape, own.transform, own.crs) == (grid.shape, grid.transform, grid.crs):
        return layer.cube.source
    if not (own.crs and grid.crs):
        raise InputError(
            f"{Path(layer.location).name} has another grid than the other bands, and no coordinate system."
        )
    return WarpedSource(layer, grid)
