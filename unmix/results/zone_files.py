"""Writing a table of zones or plots as CSV or as a GeoPackage."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from unmix.read.places.vectors import Vectors
from unmix.utils.arrays import Array, Ints
from unmix.utils.cells import write_csv
from unmix.utils.errors import OutputExistsError, StorageError, UsageError
from unmix.utils.files import is_among, replacing, require_closed
from unmix.utils.quiet import ignoring
from unmix.write.folder import written_files


def require_writable(path: Path, polygons: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """``inputs`` are those of the runs that made the results."""
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise UsageError(f"`output` must end in .csv or .gpkg, and {path} does not.")
    kept = {
        "holds the polygons": polygons,
        "is an input of the results": inputs,
        "is part of a folder of results": written_files(path.parent),
    }
    for reason, files in kept.items():
        if is_among(path, files):
            raise OutputExistsError(f"{path} {reason}, and would be replaced. Choose another `output`.")
    if os.path.lexists(path) and not overwrite:
        raise OutputExistsError(f"{path} exists. Use `overwrite=True` to replace it, or another `output`.")
    require_closed([path])


def save_zones(path: Path, columns: Mapping[str, Array], layer: Vectors, features: Ints) -> Path:
    is_degrees = "CRS84" in layer.crs.wkt if layer.crs else layer.fit_degrees()
    crs = "EPSG:4326" if is_degrees else layer.crs and layer.crs.wkt
    return save_table(path, columns, "zones", "MultiPolygon", (layer.features[row].outline() for row in features), crs)


def save_table(
    path: Path, columns: Mapping[str, Array], layer: str, kind: str, shapes: Iterable[Any], crs: Any
) -> Path:
    """The rest is for a GeoPackage: the name of its layer, and the rows' shapes with their kind and their system."""
    with replacing(path) as drafts:
        if path.suffix.lower() == ".csv":
            rows = zip(*(map(_rounded, values.tolist()) for values in columns.values()), strict=True)
            write_csv(drafts / path.name, [columns, *rows])
        else:
            _copy_other_layers(path, drafts / path.name)
            _write_geopackage(drafts / path.name, columns, list(shapes), layer=layer, geometry_type=kind, crs=crs)
    return path


def _rounded(value: object) -> object:
    """To the 15 digits of a spreadsheet. A column of integers with gaps is held as floats, and gets no '.0'."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else float(f"{value:.15g}")


def _copy_other_layers(path: Path, draft: Path) -> None:
    """In a GeoPackage that exists, GDAL replaces only the layer that it writes."""
    if any(os.path.lexists(f"{path.resolve()}{ending}") for ending in ("-wal", "-journal")):  # they hold part of it
        raise OutputExistsError(f"{path} is open in another program. Close it there, or choose another `output`.")
    if path.is_file():
        shutil.copyfile(path, draft)


def _write_geopackage(path: Path, columns: Mapping[str, Array], shapes: list[Any], **options: Any) -> None:
    import shapely
    from pyogrio import errors, raw

    own_columns = {"FID": "unmix_fid", "GEOMETRY_NAME": "unmix_geom"}  # the table may have a 'fid' of its own
    try:
        with ignoring(UserWarning), ignoring(RuntimeWarning):
            # An older QGIS warns of a newer version.
            options |= {"driver": "GPKG", "layer_options": own_columns, "dataset_options": {"VERSION": "1.2"}}
            raw.write(path, shapely.to_wkb(shapes), list(columns.values()), list(columns), **options)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise StorageError(f"The GeoPackage cannot be written: {error}") from error
