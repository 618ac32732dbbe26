"""Writing a table of zones as CSV or as a GeoPackage."""

import io
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array, Ints
from unmix.core.errors import OutputExistsError, StorageError, UsageError
from unmix.core.quiet import ignoring
from unmix.formats.cells import as_text_cell
from unmix.formats.vectors import Feature, Geometry, Vectors
from unmix.results.folder import writing
from unmix.results.tables import write_rows


def require_writable(path: Path, inputs: tuple[Path, ...], overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".gpkg"):
        raise UsageError(f"`output` must end in .csv or .gpkg, and {path} does not.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise OutputExistsError(f"{path} holds the polygons, and would be replaced. Choose another `output`.")
    if os.path.lexists(path) and not overwrite:
        raise OutputExistsError(f"{path} exists. Use `overwrite=True` to replace it, or another `output`.")


def save_zones(path: Path, columns: Mapping[str, Array], layer: Vectors, features: Ints, overwrite: bool) -> Path:
    require_writable(path, layer.files, overwrite)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unmix-", dir=path.parent) as folder:
            draft = Path(folder, f"zones{path.suffix.lower()}")
            if draft.suffix == ".csv":
                rows = zip(*(map(_cell, values.tolist()) for values in columns.values()), strict=True)
                write_rows(draft, [list(map(as_text_cell, columns)), *rows])
            else:
                _write_geopackage(draft, columns, layer, features)
            draft.replace(path)
    return path


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return as_text_cell(value) if isinstance(value, str) else "" if value is None else str(value)


def _polygons(feature: Feature) -> Geometry | None:
    parts = [part["coordinates"] for part in feature.parts("Polygon")]
    return {"type": "MultiPolygon", "coordinates": parts} if parts else None


def _write_geopackage(path: Path, columns: Mapping[str, Array], layer: Vectors, features: Ints) -> None:
    from pyogrio import errors, raw

    # GDAL's own reader turns GeoJSON into the WKB that its writer takes.
    shapes = [{"type": "Feature", "properties": {}, "geometry": _polygons(own)} for own in layer.features]
    text = json.dumps({"type": "FeatureCollection", "features": shapes}).encode()
    is_degrees = "CRS84" in layer.crs.wkt if layer.crs else layer.fit_degrees()
    crs = "EPSG:4326" if is_degrees else layer.crs and layer.crs.wkt
    own_columns = {"FID": "unmix_fid", "GEOMETRY_NAME": "unmix_geom"}  # the table may have a 'fid' of its own
    try:
        with ignoring(UserWarning), ignoring(RuntimeWarning):
            geometries = raw.read(io.BytesIO(text))[2][features]
            options = {"layer": "zones", "crs": crs, "geometry_type": "MultiPolygon", "layer_options": own_columns}
            raw.write(path, geometries, list(columns.values()), list(columns), driver="GPKG", **options)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise StorageError(f"The GeoPackage cannot be written: {error}") from error
