"""What a file holds, and what a run would leave out of it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.band_names import is_band_name
from unmix.data.bands import MOST_MULTISPECTRAL_BANDS, Bands, describe_bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.data.library import Library
from unmix.data.quality import Flags, is_layer_name
from unmix.prepare.scene import open_scene
from unmix.prepare.screening.rules import STATUS_REASONS, Status
from unmix.prepare.units.values import UNIT_NAMES, looks_like_radiance, reflectance_unit
from unmix.read.cubes.envi import envi_cube
from unmix.read.cubes.envi.header import Header
from unmix.read.cubes.envi.map_info import grid_from_header
from unmix.read.cubes.instruments import emit
from unmix.read.cubes.instruments.aviris_classic import read_band_table
from unmix.read.cubes.opening import is_gdal_path, stored_dtype
from unmix.read.cubes.patterns import is_pattern
from unmix.read.cubes.scenes import is_date_of_series, scenes_of
from unmix.read.libraries.builtin import is_builtin
from unmix.read.libraries.opening import is_library, read_library
from unmix.read.places.masks import STRIP_PIXELS, flags_in, open_mask
from unmix.utils.dates import date_in
from unmix.utils.errors import MissingFileError, as_flags
from unmix.utils.files import existing, reading
from unmix.utils.names import printable, some_of
from unmix.utils.settings import PathLike, Reading
from unmix.utils.workers import Workers, serial_blas

Facts = Iterator[tuple[str, str]]


def describe(file: PathLike | list[str], **options: Any) -> list[tuple[str, str]]:
    """Labelled facts about a cube, a header alone, a library, a quality layer or an AVIRIS band table."""
    settings = Reading(**{name: value for name, value in options.items() if value is not None})
    with serial_blas():
        if is_builtin(file):
            return list(_library(read_library(file)))
        if isinstance(file, list) or is_pattern(file) or (isinstance(file, str) and is_gdal_path(file)):
            return list(_cube(file, settings))
        with reading(path := existing(file)):
            return list(_facts(path, settings))


def _facts(path: Path, settings: Reading) -> Facts:
    # With options for reading, a table is described as the data of a run.
    if is_library(path) and settings == Reading():
        return _library(read_library(path))
    if is_date_of_series((dates := scenes_of([path]))[0]):
        first, last = (date_in(str(own).rpartition(":")[2]) for own in (dates[0], dates[-1]))
        series = ("Dates", f"{len(dates):,}, from {first} to {last}. The rest is of the first.")
        return iter([series, *_cube(dates[0], settings)])
    if path.is_dir():
        return _cube(path, settings)
    if path.suffix.lower() == ".spc":
        return iter([("Format", "AVIRIS band table"), *_bands(read_band_table(path))])
    if emit.is_mask(path) or is_layer_name(path.stem):
        with open_mask(path) as mask:
            if (
                isinstance(mask, Cube)
                and (flags := flags_in(mask))
                and not any(map(is_band_name, mask.bands.names or ()))
            ):
                return iter(list(_quality_layer(mask, flags)))
    if envi_cube.recognises(path) and (header_path := envi_cube.find_header(path)):
        header = Header.read(header_path)
        try:
            if header_path == path:
                envi_cube.find_data(path, header)
        except MissingFileError as error:
            return _header_alone(header, str(error))
    return _cube(path, settings)


def _bands(bands: Bands, declared: bool = True) -> Facts:
    span = "no wavelengths" if bands.wavelengths is None else f"{bands.centres[0]:.1f} to {bands.centres[-1]:.1f} nm"
    if bands.fwhm is not None:
        span += f", {np.median(bands.fwhm[bands.good] if bands.good.any() else bands.fwhm):.1f} nm wide"
    yield "Bands", f"{bands.count}, {span}"
    if bands.names and bands.count <= MOST_MULTISPECTRAL_BANDS:
        yield "Band names", ", ".join(printable(bands.names))
    if declared and not bands.good.all():
        yield "Declared bad", describe_bands(np.flatnonzero(~bands.good) + 1)


def _grid(grid: Grid) -> Facts:
    yield "Size", f"{grid.shape[0]:,} rows × {grid.shape[1]:,} columns"
    if (t := grid.on_map.transform) is None:
        yield "Position", "none"
        return
    crs = grid.on_map.crs
    system = "no coordinate system" if not crs else crs.to_string() if crs.to_authority() else crs.wkt.split('"')[1]
    turn = f", turned by {np.degrees(np.arctan2(t.d, t.a)):.4g}°" if grid.rotated else ""
    table = ", through a lookup table" if grid.lookup else ""
    pixel = f"{np.hypot(t.a, t.d):.6g} × {np.hypot(t.b, t.e):.6g}"
    yield "Position", f"{system}, corner at {t.c:.10g}, {t.f:.10g}, pixels of {pixel}{turn}{table}"


def _storage(dtype: np.dtype[Any], encoding: Encoding) -> Facts:
    stored = dtype.name
    if (encoding.gain != 1).any():
        stored += ", × a gain per band" if np.ptp(encoding.gain) else f", × {encoding.gain[0]:g}"
    if encoding.offset.any():
        stored += " + an offset"
    yield "Stored as", stored + ("" if encoding.nodata is None else f", ignore value {encoding.nodata:g}")


def _values(values: np.ndarray, wavelengths: np.ndarray | None) -> Facts:
    low, high = np.quantile(values, [0.01, 0.99])
    radiance = looks_like_radiance(values, wavelengths) if values.ndim == 2 else None
    unit = reflectance_unit(values)
    kind = f"they look like {UNIT_NAMES[unit]}, if they are reflectance" if unit else "their unit is not clear"
    yield "Values", f"mostly {low:.4g} to {high:.4g}; {'they look like radiance' if radiance else kind}"


def _header_alone(header: Header, why: str) -> Facts:
    rows, cols, count = header.shape
    count = cols if header.is_library else count
    yield "Format", f"ENVI {header.interleave.upper()}, header only"
    grid, notes = grid_from_header(header, (rows, cols))
    yield from (*_grid(grid), *_bands(header.bands(count)), *_storage(header.dtype, header.encoding(count)))
    yield from (("Note", note) for note in (*notes, why))


def _cube(path: PathLike | list[str], settings: Reading) -> Facts:
    with open_scene(path, settings, Workers(), may_be_empty=True) as scene:
        cube, survey = scene.cube, scene.survey
    yield "Format", cube.format
    yield from _grid(cube.grid)
    yield from _bands(cube.bands, declared=False)
    yield from _storage(stored_dtype(cube.source), cube.encoding)
    if len(survey.sample):
        yield from _values(survey.pixels(2000), cube.bands.wavelengths_of(survey.screen.used))
    yield ("Used", f"{survey.screen.used.sum()} bands" if len(survey.sample) else "nothing: there are no valid pixels")
    for reason, numbers in survey.screen.dropped.items():
        yield "Dropped", f"{describe_bands(numbers)}: {reason}"
    about = "" if survey.complete else "about "
    for status, reason in STATUS_REASONS.items():
        if survey.shares[status]:
            yield "Masked", f"{about}{survey.shares[status]:.1%} of the pixels: {reason}"
    if survey.shares[Status.VALID] == 1:
        yield "Masked", "nothing" if survey.complete else "nothing in a sample of the pixels"
    yield from (("Note", as_flags(note)) for note in (*cube.notes, *scene.units.notes))


def _library(library: Library) -> Facts:
    yield "Format", f"spectral library of {len(library):,} spectra"
    yield from _bands(library.bands)
    known = np.isfinite(library.spectra)
    if known.any():
        yield from _values(library.spectra[known], None)
    if not known.all():
        yield ("Missing", f"{1 - known.mean():.1%} of the values; all spectra cover {known.all(axis=0).sum()} bands")
    yield "Names", some_of(list(dict.fromkeys(library.names)), 40)
    for label, values in library.attributes.items():
        counts = [f"{value} ({count})" for value, count in Counter(values).items()]
        yield "Column", f"{label}: {', '.join(counts[:12])}" + (", …" if len(counts) > 12 else "")
    yield from (("Note", note) for note in library.notes)


def _quality_layer(layer: Cube, flags: Flags) -> Facts:
    yield "Format", f"{flags.layer}, a quality layer for --mask"
    yield from _grid(layer.grid)
    counts: Counter[str] = Counter()
    for window in layer.blocks(STRIP_PIXELS):
        counts.update({name: pixels.sum() for name, pixels in flags.each(layer.read_stored(window)).items()})
    yield from (("Flagged", f"{count / np.prod(layer.grid.shape):.2%}: {name}") for name, count in counts.items())
