"""Writing a table of zones as CSV or as a GeoPackage."""

import os
from collections.abc import Mapping
from pathlib import Path

from unmix.core.arrays import Array, Ints
from unmix.core.cells import write_csv
from unmix.core.errors import OutputExistsError, StorageError, UsageError
from unmix.core.files import replacing
from unmix.core.quiet import ignoring
from unmix.formats.vectors import Vectors


def require_writable(path: Path, inputs: tuple[Path, ...], overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise UsageError(f"`output` must end in .csv or .gpkg, and {path} does not.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise OutputExistsError(f"{path} holds the polygons, and would be replaced. Choose another `output`.")
    if os.path.lexists(path) and not overwrite:
        raise OutputExistsError(f"{path} exists. Use `overwrite=True` to replace it, or another `output`.")


def save_zones(path: Path, columns: Mapping[str, Array], layer: Vectors, features: Ints, overwrite: bool) -> Path:
    require_writable(path, layer.files, overwrite)
    with replacing(path) as drafts:
        if path.suffix.lower() == ".csv":
            rows = zip(*(map(_rounded, values.tolist()) for values in columns.values()), strict=True)
            write_csv(drafts / path.name, [columns, *rows])
        else:
            _write_geopackage(drafts / path.name, columns, layer, features)
    return path


def _rounded(value: object) -> object:
    """To the 15 digits of a spreadsheet. A column of integers with gaps is held as floats, and gets no '.0'."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else float(f"{value:.15g}")


def _write_geopackage(path: Path, columns: Mapping[str, Array], layer: Vectors, features: Ints) -> None:
    import shapely
    from pyogrio import errors, raw

    geometries = shapely.to_wkb([feature.outline() for feature in layer.features])[features]
    is_degrees = "CRS84" in layer.crs.wkt if layer.crs else layer.fit_degrees()
    crs = "EPSG:4326" if is_degrees else layer.crs and layer.crs.wkt
    own_columns = {"FID": "unmix_fid", "GEOMETRY_NAME": "unmix_geom"}  # the table may have a 'fid' of its own
    try:
        with ignoring(UserWarning), ignoring(RuntimeWarning):
            options = {"layer": "zones", "crs": crs, "geometry_type": "MultiPolygon", "layer_options": own_columns}
            raw.write(path, geometries, list(columns.values()), list(columns), driver="GPKG", **options)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise StorageError(f"The GeoPackage cannot be written: {error}") from error
