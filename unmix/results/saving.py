"""The files that go with any result, and `Result.save` and `Library.save`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unmix.core.endmembers import Endmembers
from unmix.core.errors import InputError, OutputExistsError
from unmix.core.grid import Grid
from unmix.core.library import Library
from unmix.core.outputs import Output
from unmix.core.result import Result
from unmix.driver.tally import Tally
from unmix.driver.tiles import Tile
from unmix.formats.files import replacing
from unmix.formats.geojson import write_source_pixels
from unmix.formats.geotiff import small_gdal_cache
from unmix.formats.libraries.envi import write_envi_library
from unmix.formats.libraries.table import write_table
from unmix.formats.sidecar import SUFFIX, sidecar_of, write_sidecar
from unmix.report.colours import Legend, dominant_legend
from unmix.report.qgis import LAYER_FILE, write_styles
from unmix.results.folder import RUN_RECORD, check_writable
from unmix.results.maps import DOMINANT, MapFiles, dominant, map_names
from unmix.results.record import SIGNATURE, describe_content, plain, write_record
from unmix.results.staging import claimed, staged
from unmix.results.tables import labels_of, table_names, write_tables
from unmix.scene.screen import Status

LIBRARY_FILES = ("endmembers.csv", "endmembers.sli", "endmembers.hdr", f"endmembers{SUFFIX}")
SOURCE_PIXELS_FILE = "endmember_pixels.geojson"


def result_files(outputs: Sequence[Output], is_image: bool, has_source_pixels: bool) -> list[str]:
    """What every folder of results holds, but for its record."""
    if not is_image:
        return [*table_names(outputs), *LIBRARY_FILES]
    maps = [f"{name}.{ending}" for name in map_names(outputs) for ending in ("tif", "qml")]
    return [*maps, LAYER_FILE, *LIBRARY_FILES, *([SOURCE_PIXELS_FILE] if has_source_pixels else [])]


def write_library(folder: Path, library: Library) -> None:
    table, values, header, _ = (folder / name for name in LIBRARY_FILES)
    classes = library.attributes.get("class")
    write_table(table, library, classes)
    write_envi_library(values, library, classes)
    write_sidecar(library, [[table], [header, values]])


def write_small_files(folder: Path, result: Result, legend: Legend) -> None:
    """All of `result_files` but the GeoTIFFs. For an image, a preview will do."""
    write_library(folder, result.library)
    if result.rmse.ndim < 2:
        write_tables(folder, result)
        return
    write_styles(folder, result, legend)
    if isinstance(result.library, Endmembers) and result.has_source_pixels:
        write_source_pixels(folder / SOURCE_PIXELS_FILE, result.library, [result.grid or Grid((0, 0))])


def save_result(result: Result, folder: Path, overwrite: bool) -> Path:
    if result.step > 1 or result.rmse.ndim > 2 or not result.rmse.size:
        kind = "A preview" if result.step > 1 else f"A result for pixels of shape {result.rmse.shape}"
        raise InputError(f"{kind} cannot be saved. It must be one whole image, or a list of spectra.")
    is_image = result.rmse.ndim == 2
    grid = result.grid if is_image and result.grid else Grid(np.atleast_2d(result.rmse).shape)
    layers = {name: values.reshape(result.rmse.size, -1).T for name, values in result.layers.items()}
    valid = result.valid.ravel()
    tile = Tile(grid.whole, layers, np.where(valid, Status.VALID, Status.MISSING))
    tally = Tally.of(tile, result.outputs, grid, np.inf)
    legend = dominant_legend(result.materials, tally.modelled < valid.sum())

    files = [*result_files(result.outputs, is_image, result.has_source_pixels), RUN_RECORD]
    inputs = [Path(stamp["path"]) for stamp in result.record.get("inputs", [])]
    content = describe_content(result.outputs, result.library, tally, is_image, result.has_source_pixels)
    record = {"notes": result.notes, **result.record, **SIGNATURE, **content, "files": files}
    record |= {} if is_image else {"spectra": labels_of(result)}
    record.pop("batch", None)  # a copy is no part of the batch
    with claimed(folder), small_gdal_cache(), staged(folder, inputs, overwrite) as staging:
        check_writable(folder, files, inputs, overwrite)
        if is_image:
            layers[DOMINANT] = dominant(layers["abundances"][: len(result.materials)], valid)
            with MapFiles(staging, grid, result.outputs, len(result.materials)) as maps:
                maps.write(grid.whole, {name: values.reshape(-1, *grid.shape) for name, values in layers.items()})
                with maps.finishing(legend):
                    write_small_files(staging, replace(result, grid=grid), legend)
        else:
            write_small_files(staging, result, legend)
        write_record(staging / RUN_RECORD, plain(record))
    return folder


def save_library(library: Library, path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in (".csv", ".sli"):
        raise InputError(f"{path}: A library is saved as .csv or .sli.")
    is_table = path.suffix.lower() == ".csv"
    files = [path] if is_table else [path.with_suffix(".hdr"), path]
    for file in (*files, sidecar_of(path)):
        if os.path.lexists(file) and not (overwrite and (file == path or file == sidecar_of(path) or path.exists())):
            advice = "Choose another name." if overwrite else "Use `overwrite=True` to replace it."
            raise OutputExistsError(f"{file} exists. {advice}")
    with replacing(*files, sidecar_of(path)) as drafts:
        if is_table:
            write_table(drafts / path.name, library)
        else:
            write_envi_library(drafts / path.name, library, library.attributes.get("class"))
        write_sidecar(library, [[drafts / file.name for file in files]])
    return path
