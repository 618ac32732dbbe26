"""Make one cube from a file for each band. GDAL brings bands of another resolution to the grid as they are read."""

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
from unmix.data.sensors import AIR_COLOURS, assign_by_name, sensor_named
from unmix.read.cubes.cache import CachedSource
from unmix.read.cubes.envi.header import wavelengths_in_names
from unmix.read.cubes.raster import open_raster
from unmix.read.cubes.views import JoinedSource, stored_dtype, with_nodata
from unmix.read.gdal import open_dataset
from unmix.read.satellites.band_files import BandFiles
from unmix.read.satellites.metadata_files import Encodings, offset_by_name, read_metadata
from unmix.read.satellites.product_table import Product, sensor_in
from unmix.utils.arrays import Array, Floats
from unmix.utils.errors import InputError
from unmix.utils.files import reading

WARPED_CHUNK = (512, 512)
SHORTEST_SHORTWAVE_NM = 1500


class Layer(NamedTuple):
    """A file or an address, and its cube. The cube has one band, unless the file is a stack of all the bands."""

    location: Path | str
    cube: Cube

    @property
    def pixel_size(self) -> float:
        """The side of a pixel in map units, or 1 without a position. It is rounded, so that sizes can be compared."""
        transform = self.cube.grid.transform
        if transform is None:
            return 1.0
        size = abs(transform.determinant) ** 0.5
        return float(f"{size:.6g}")


class WarpedSource(Source):
    """One band on another grid than its file's. Finer pixels are averaged, and coarser ones are repeated."""

    chunk = WARPED_CHUNK

    def __init__(self, layer: Layer, grid: Grid) -> None:
        assert grid.transform is not None
        self.location = layer.location
        self.grid = grid
        self.dtype = stored_dtype(layer.cube.source)
        self.nodata = layer.cube.encoding.nodata
        self.is_finer = layer.pixel_size < 0.99 * abs(grid.transform.a)

    def read(self, window: Window) -> Array:
        """Read a window of the grid as (rows, columns, 1)."""
        from rasterio.enums import Resampling
        from rasterio.vrt import WarpedVRT

        part = self.grid.crop(window)
        options = {
            "crs": part.crs,
            "transform": part.transform,
            "height": window.height,
            "width": window.width,
            "resampling": Resampling.average if self.is_finer else Resampling.nearest,
        }
        if self.nodata is not None:
            options["src_nodata"] = self.nodata
            options["nodata"] = self.nodata
        with (
            reading(Path(self.location)),
            open_dataset(self.location) as dataset,
            WarpedVRT(dataset, **options) as warped,
        ):
            return np.asarray(warped.read(1)[..., None])


def open_band_files(scene: BandFiles, resolution: float | None) -> Cube:
    """Open the files of a scene as one cube, with its scale and its quality layer.

    ``resolution`` is the size of the cube's pixels, or None for the size that suits the bands.
    """
    metadata_file = scene.metadata_file()
    quality_file = scene.quality_file()
    layers = [open_layer(path, name) for path, name in scene.bands.items()]
    if metadata_file is not None and all(layer.cube.source.dtype.kind == "u" for layer in layers):
        encodings = read_metadata(metadata_file).encodings
        layers = _with_stated_scales(layers, list(scene.bands.values()), encodings)

    sensor = None
    if scene.product is not None:
        sensor = sensor_in(scene.prefix)
    first_file = next(iter(scene.bands))
    provenance = Provenance(scene.name, sensor, offset=offset_by_name(first_file))
    cube = stack_layers(layers, scene.product, provenance, resolution, is_scale_stated=metadata_file is not None)

    if metadata_file is not None:
        cube = replace(cube, files=(metadata_file, *cube.files))
    if quality_file is not None:
        return replace(cube, quality=open_quality(quality_file, quality_file.name))
    notes = cube.notes
    if scene.product is not None:
        notes = (*notes, "The scene has no quality layer that unmix reads, so clouds are not left out.")
    return replace(cube, notes=notes, quality=None)


def open_layer(location: Path | str, name: str) -> Layer:
    """Open the file of the band of some name. An empty name stands for a stack of all the bands."""
    with reading(Path(location)):
        cube = open_raster(location)
    if not name:
        return Layer(location, cube)

    if cube.bands.wavelengths is None:
        wavelengths = wavelengths_in_names([name.replace("_", "")])
    else:
        wavelengths = cube.bands.wavelengths[:1]
    fwhm = None
    if cube.bands.fwhm is not None:
        fwhm = cube.bands.fwhm[:1]
    bands = Bands(1, wavelengths, fwhm, names=(name,))

    source = cube.source
    if cube.bands.count != 1:  # an alpha band follows
        source = JoinedSource([(source, np.array([0]))])
    encoding = Encoding(cube.encoding.gain[:1], cube.encoding.offset[:1], cube.encoding.nodata)
    return Layer(location, replace(cube, source=source, bands=bands, encoding=encoding))


def open_quality(location: Path | str, name: str) -> Cube:
    """Open a quality layer. ``name`` is that of its file or its asset, which tells what kind of layer it is."""
    with reading(Path(location)):
        cube = open_raster(location)
    return replace(cube, bands=with_layer_names(cube.bands, name))


def _with_stated_scales(layers: list[Layer], band_names: list[str], encodings: Encodings) -> list[Layer]:
    """Give each layer the gain and offset that its metadata states.

    A band that has none, as a dead one of MSS, cannot be used with the others and is left out. If no band has any,
    all stay as they are.
    """
    scaled_layers = []
    for layer, name in zip(layers, band_names, strict=True):
        number = band_key(name).removeprefix("B")
        if number in encodings:
            scaled_layers.append(_with_scale(layer, *encodings[number]))
    if not scaled_layers:
        return layers
    return scaled_layers


def _with_scale(layer: Layer, gain: float, offset: float) -> Layer:
    """Give all the bands of a layer one gain and one offset."""
    encoding = Encoding.of(layer.cube.bands.count, gain, offset, layer.cube.encoding.nodata)
    return Layer(layer.location, replace(layer.cube, encoding=encoding))


def stack_layers(
    layers: Sequence[Layer],
    product: Product | None,
    provenance: Provenance,
    resolution: float | None,
    is_scale_stated: bool,
) -> Cube:
    """Join layers into one cube, on one grid.

    ``is_scale_stated`` tells that any scale that the layers have comes from their metadata, together with its offset.
    """
    if product is not None and all(stored_dtype(layer.cube.source).kind != "f" for layer in layers):
        layers = [_with_product_defaults(layer, product) for layer in layers]
        if product.scale is not None:
            is_scale_stated = True
    has_scale = all(layer.cube.encoding.converts for layer in layers)
    is_uncorrected = product is not None and not product.is_corrected
    provenance = replace(provenance, is_settled=(is_scale_stated and has_scale) or is_uncorrected)
    if len(layers) == 1:
        title = "STAC item" if product is None else product.title
        return replace(layers[0].cube, format=title, product=provenance)

    if provenance.sensor:
        layers = _ground_layers(layers, provenance.sensor)
    grid, layers = _common_grid(layers, resolution)
    title = "band files" if product is None else product.title
    cube = _join_on_grid(layers, grid, title)

    notes = []
    if is_uncorrected and has_scale:
        notes.append("The values are reflectance at the top of the atmosphere.")
    elif is_uncorrected:
        notes.append("The values are counts, for lack of factors in an MTL file.")
    notes += _notes_on_warping(layers, grid)
    cube = replace(cube, notes=tuple(notes), product=provenance)
    return with_nodata(cube, [layer.cube.encoding.nodata for layer in layers])


def _with_product_defaults(layer: Layer, product: Product) -> Layer:
    """Give a layer its product's scale and no-data value, where it declares none."""
    if product.scale is not None and not layer.cube.encoding.converts:
        layer = _with_scale(layer, *product.scale)
    encoding = layer.cube.encoding
    if encoding.nodata is None:
        encoding = replace(encoding, nodata=product.nodata)
    return Layer(layer.location, replace(layer.cube, encoding=encoding))


def _ground_layers(layers: Sequence[Layer], sensor_name: str) -> list[Layer]:
    """Leave out a sensor's thermal, panchromatic and atmospheric bands. Give the rest its wavelengths, in order."""
    sensor = sensor_named(sensor_name)
    ground_layers = []
    for layer in layers:
        band = assign_by_name(sensor, layer.cube.bands)[0]
        if band is not None and band.is_reflectance and band.colour not in AIR_COLOURS:
            bands = Bands(1, np.array([band.centre]), np.array([band.width]), names=layer.cube.bands.names)
            ground_layers.append(Layer(layer.location, replace(layer.cube, bands=bands)))
    if not ground_layers:
        raise InputError("None of the scene's bands shows the reflectance of the ground.")
    return sorted(ground_layers, key=lambda layer: layer.cube.bands.centres[0])


def _common_grid(layers: Sequence[Layer], resolution: float | None) -> tuple[Grid, list[Layer]]:
    """Choose the cube's grid, and for each band the file that suits the grid best.

    Unless a resolution is given, the grid is that of the shortwave bands, or else that of most bands.
    """
    layers_by_band = _layers_of_each_band(layers)
    finest_layers = [band_layers[0] for band_layers in layers_by_band]
    shortwave_layers = [layer for layer in finest_layers if _is_shortwave(layer)]
    if resolution:
        pixel_size = resolution
    elif shortwave_layers:
        pixel_size = _most_common_pixel_size(shortwave_layers)
    else:
        pixel_size = _most_common_pixel_size(finest_layers)

    chosen = [_first_of_size(band_layers, pixel_size, default=band_layers[0]) for band_layers in layers_by_band]
    template = _first_of_size([*shortwave_layers, *chosen], pixel_size, default=chosen[0])
    return _rescaled(template.cube.grid, factor=pixel_size / template.pixel_size), chosen


def _layers_of_each_band(layers: Sequence[Layer]) -> list[list[Layer]]:
    """Group the layers by their band. The bands keep their order, and each band's finest layer comes first."""
    layers_by_name = defaultdict(list)
    for layer in layers:
        layers_by_name[layer.cube.bands.names].append(layer)
    for band_layers in layers_by_name.values():
        band_layers.sort(key=lambda layer: layer.pixel_size)
        if len({layer.pixel_size for layer in band_layers}) < len(band_layers):
            first_name = Path(band_layers[0].location).name
            last_name = Path(band_layers[-1].location).name
            raise InputError(f"{first_name} and {last_name} are the same band. Keep only one of them.")
    return list(layers_by_name.values())


def _is_shortwave(layer: Layer) -> bool:
    """Tell whether a layer is shortwave infrared, by its wavelength or, while the sensor is unknown, by its name."""
    bands = layer.cube.bands
    if bands.centres.max(initial=0) > SHORTEST_SHORTWAVE_NM:
        return True
    if not bands.names:
        return False
    key = band_key(words_of(bands.names[0]))
    return bool(re.fullmatch(r"swir\d|B12", key))  # only Sentinel-2 has a B12


def _most_common_pixel_size(layers: Sequence[Layer]) -> float:
    """Return the size of the pixels that most of some layers have."""
    pixel_size, _ = Counter(layer.pixel_size for layer in layers).most_common(1)[0]
    return pixel_size


def _first_of_size(layers: Sequence[Layer], pixel_size: float, default: Layer) -> Layer:
    """Return the first layer that has pixels of some size."""
    return next((layer for layer in layers if layer.pixel_size == pixel_size), default)


def _rescaled(grid: Grid, factor: float) -> Grid:
    """Return a grid over the same area, whose pixels are larger by a factor."""
    if factor == 1 or grid.transform is None:
        return grid
    # The small margin keeps a rounding error from adding a row or a column.
    height = int(np.ceil(grid.shape[0] / factor - 1e-6))
    width = int(np.ceil(grid.shape[1] / factor - 1e-6))
    check_dimensions(height, width, 1)
    old = grid.transform
    transform = Affine(old.a * factor, old.b * factor, old.c, old.d * factor, old.e * factor, old.f)
    return Grid((height, width), transform, grid.crs)


def _join_on_grid(layers: Sequence[Layer], grid: Grid, title: str) -> Cube:
    """Make a cube with a band for each layer. ``title`` names its format."""
    band_sources = [_source_on_grid(layer, grid) for layer in layers]
    source: Source = JoinedSource([(band_source, None) for band_source in band_sources])
    if not all(getattr(band_source, "direct", False) for band_source in band_sources):
        source = CachedSource(source, (*grid.shape, len(layers)), Path(layers[0].location))

    cubes = [layer.cube for layer in layers]
    names: list[str] = []
    files: list[Path] = []
    for cube in cubes:
        names.extend(cube.bands.names or ())
        files.extend(cube.files)
    wavelengths = _concatenate_if_complete([cube.bands.wavelengths for cube in cubes])
    fwhm = _concatenate_if_complete([cube.bands.fwhm for cube in cubes])
    bands = Bands.from_file(len(cubes), wavelengths, fwhm, names=tuple(names))

    gain = np.concatenate([cube.encoding.gain for cube in cubes])
    offset = np.concatenate([cube.encoding.offset for cube in cubes])
    return Cube(source, bands, grid, Encoding(gain, offset), title, tuple(files))


def _concatenate_if_complete(parts: list[Floats | None]) -> Floats | None:
    """Concatenate some arrays, or return None if any of them is None."""
    arrays = [part for part in parts if part is not None]
    if len(arrays) < len(parts):
        return None
    return np.concatenate(arrays)


def _source_on_grid(layer: Layer, grid: Grid) -> Source:
    """Return a source that reads a layer's values on a grid, and warps them if need be."""
    if _lies_on_grid(layer, grid):
        return layer.cube.source
    if not layer.cube.grid.crs or not grid.crs:
        raise InputError(
            f"{Path(layer.location).name} has another grid than the other bands, and no coordinate system."
        )
    return WarpedSource(layer, grid)


def _lies_on_grid(layer: Layer, grid: Grid) -> bool:
    """Tell whether a layer's pixels are those of a grid."""
    layer_grid = layer.cube.grid
    return (layer_grid.shape, layer_grid.transform, layer_grid.crs) == (grid.shape, grid.transform, grid.crs)


def _notes_on_warping(layers: Sequence[Layer], grid: Grid) -> list[str]:
    """Tell the user which bands were brought to the cube's grid, if any were."""
    warped_names = []
    for layer in layers:
        if layer.cube.bands.names and not _lies_on_grid(layer, grid):
            warped_names.append(layer.cube.bands.names[0])
    if not warped_names:
        return []
    assert grid.transform is not None
    unit = "map units"
    if grid.crs and grid.crs.linear_units == "metre":
        unit = "m"
    note = (
        f"The grid has pixels of {abs(grid.transform.a):g} {unit}, to which {', '.join(warped_names)} were brought. "
        "`resolution` chooses another size."
    )
    return [note]
