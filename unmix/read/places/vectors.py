"""Points and polygons with their attributes, from a shapefile, a GeoPackage, KML or GeoJSON."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmix.data.grid import WGS84_RADIUS
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import beside, existing, read_text, reading, refusing
from unmix.utils.quiet import ignoring

if TYPE_CHECKING:
    from rasterio.crs import CRS

GEOJSON_SUFFIXES = (".geojson", ".json")
SUFFIXES = (*GEOJSON_SUFFIXES, ".shp", ".kml", ".kmz", ".fgb", ".gml")
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
NESTING = {"Point": 0, "MultiPoint": 1, "LineString": 1, "MultiLineString": 2, "Polygon": 2, "MultiPolygon": 3}
LAYER_MARK = "|layername="  # as QGIS names a layer
FOLDER, REPEATED_FOLDER = "folder", re.compile(r" \(#\d+\)$")  # as GDAL numbers a name that it has met before
LONGEST_EDGE_METRES = 1000  # a parallel at 60° leaves a chord of this length by 3 cm
MAX_ADDED_CORNERS = 100_000
Geometry = dict[str, Any]
"""As in GeoJSON, which is how rasterio takes it."""


@dataclass(frozen=True)
class Feature:
    geometry: Geometry | None
    attributes: dict[str, Any]

    def parts(self, kind: str) -> list[Geometry]:
        """Its single shapes of one kind: "Point", "LineString" or "Polygon"."""
        return list(_parts(self.geometry, kind))

    def outline(self) -> Any:
        """Its polygons as one of shapely's MultiPolygons, or None. Rings of under three corners are left out."""
        polygons = [part["coordinates"] for part in self.parts("Polygon") if len(part["coordinates"][0]) > 2]
        if not polygons:
            return None
        import shapely

        return shapely.MultiPolygon([(shell, [hole for hole in holes if len(hole) > 2]) for shell, *holes in polygons])

    def repaired(self) -> "Feature":
        """A ring that crosses itself keeps all its loops, and parts that overlap count once."""
        if (outline := self.outline()) is None or outline.is_valid:
            return self
        import shapely

        valid = shapely.make_valid(outline, method="structure", keep_collapsed=False)
        return self if valid.is_empty else self._with_outline(valid)

    def densified(self, crs: "CRS") -> "Feature":
        """With corners added along long edges, which are straight in ``crs`` and curved in another system."""
        if (outline := self.outline()) is None:
            return self
        west, _, east, _ = outline.bounds
        if crs.is_geographic and east - west > 180:  # its edges may be meant to cross the antimeridian
            return self
        unit = crs.units_factor[1] * (WGS84_RADIUS if crs.is_geographic else 1)
        step = max(LONGEST_EDGE_METRES / unit, outline.length / MAX_ADDED_CORNERS)
        if outline.length <= step:
            return self
        valid = self.repaired().outline()  # densifying would drop a loop of a ring that crosses itself
        return self._with_outline(valid.segmentize(step)) if valid.is_valid else self

    def _with_outline(self, outline: Any) -> "Feature":
        shapes = [*self.parts("Point"), outline.__geo_interface__]
        return replace(self, geometry={"type": "GeometryCollection", "geometries": shapes})


@dataclass(frozen=True)
class Vectors:
    """Features in their file's order."""

    features: tuple[Feature, ...]
    crs: "CRS | None"
    """None if the file names no coordinate system."""
    files: tuple[Path, ...]

    def parts(self, kind: str) -> list[Geometry]:
        return [part for feature in self.features for part in feature.parts(kind)]

    def in_crs(self, crs: "CRS | None") -> "Vectors":
        """Reproject, and repair the polygons. None stands for their own system.

        Coordinates with no system are degrees, unless they are too large: then they are in ``crs``.
        """
        from rasterio.warp import transform_geom

        features = self.features
        own = self.crs or (parse_crs("EPSG:4326") if self.fit_degrees() else crs)
        if own is not None and crs is not None and own != crs:
            shapes = [feature.densified(own).geometry for feature in features if feature.geometry]
            # GDAL's own error classes are private.
            with refusing("Its shapes lie outside the cube's coordinate system", Exception):
                moved = iter(transform_geom(own, crs, shapes))
            features = tuple(replace(f, geometry=next(moved)) if f.geometry else f for f in features)
        return replace(self, features=tuple(feature.repaired() for feature in features), crs=crs or self.crs)

    def fit_degrees(self) -> bool:
        from rasterio.features import bounds

        shapes = [part for kind in ("Point", "LineString", "Polygon") for part in self.parts(kind)]
        return all((np.abs(bounds(shape)) <= [360, 90, 360, 90]).all() for shape in shapes)


def _parts(geometry: Geometry | None, kind: str) -> Iterator[Geometry]:
    if geometry is None:
        return
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member, kind)
    elif geometry["type"] in (kind, "Multi" + kind):
        each = [geometry["coordinates"]] if geometry["type"] == kind else geometry["coordinates"]
        yield from ({"type": kind, "coordinates": coordinates} for coordinates in each if coordinates)


def _file_and_layer(source: Any) -> tuple[Path, str | None]:
    if isinstance(source, str | Path) and LAYER_MARK in str(source):
        file, _, layer = str(source).partition(LAYER_MARK)
        return existing(file), layer
    return existing(source), None


def is_vector_file(source: Any) -> bool:
    """Whether a path holds shapes. A GeoPackage or a ZIP file may hold an image instead."""
    path, layer = _file_and_layer(source)
    suffix = path.suffix.lower()
    if suffix == ".zip" and zipfile.is_zipfile(path):
        return bool(_shapefiles_in(path))
    if suffix == ".gpkg" and layer is None:
        import pyogrio

        try:
            return any(kind for _, kind in pyogrio.list_layers(path))
        except pyogrio.errors.DataSourceError:
            return False
    return layer is not None or suffix in SUFFIXES


@contextmanager
def ogr_errors(cause: str) -> Iterator[None]:
    """Make pyogrio's errors ours, without its advice to programmers."""
    from pyogrio.errors import DataLayerError, DataSourceError

    # GDAL warns of what it mends by itself, such as a ring that is not closed.
    with ignoring(RuntimeWarning), ignoring(UserWarning):
        try:
            yield
        except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
            raise InputError(f"{cause}: {str(error).partition('; It might help')[0]}") from error


def read_vectors(source: Any, kind: str | None = None) -> Vectors:
    """Read a file, or its layer ``file|layername=NAME``. Of several layers, ``kind`` takes the one with such shapes."""
    path, layer = _file_and_layer(source)
    with reading(path), ogr_errors("Its shapes cannot be read"):
        return _read_geojson(path) if path.suffix.lower() in GEOJSON_SUFFIXES else _read_layers(path, layer, kind)


def _read_layers(path: Path, wanted: str | None, kind: str | None) -> Vectors:
    import pyogrio

    files = [path]
    if path.suffix.lower() == ".shp":
        files += beside(path, *(path.stem + suffix for suffix in SHAPEFILE_PARTS))
        if not any(file.suffix.lower() == ".shx" for file in files):
            raise MissingFileError(f"A shapefile is several files, and {path.stem}.shx is not beside it.")
    sources: list[Path | str] = [path]
    if path.suffix.lower() == ".zip":  # GDAL looks only at an archive's top
        sources = [f"/vsizip/{path.absolute()}/{member}" for member in _shapefiles_in(path)]
    listed = [
        (name, own, index) for own in sources for index, (name, shapes) in enumerate(pyogrio.list_layers(own)) if shapes
    ]
    if wanted is not None and wanted not in (names := [name for name, *_ in listed]):
        raise InputError(f"It has no layer '{wanted}'. It has {', '.join(names)}.")
    listed = [entry for entry in listed if wanted in (None, entry[0])]
    layers = [(name, _read_layer(own, index, tuple(files))) for name, own, index in listed]
    layers = [(name, layer) for name, layer in layers if (layer.parts(kind) if kind else layer.features or wanted)]
    features = [feature for _, layer in layers for feature in layer.features]
    if len(layers) > 1:
        if path.suffix.lower() not in (".kml", ".kmz"):
            raise InputError(
                f"It has several layers ({', '.join(name for name, _ in layers)}). "
                f'Name one, as in "{path}{LAYER_MARK}{layers[0][0]}".'
            )
        # KML's layers are only folders, by which people sort their places into classes.
        folders = [REPEATED_FOLDER.sub("", name) for name, layer in layers for _ in layer.features]
        features = [
            replace(own, attributes={FOLDER: name} | own.attributes)
            for own, name in zip(features, folders, strict=True)
        ]
    return Vectors(tuple(features), next((layer.crs for _, layer in layers), None), tuple(files))


def _shapefiles_in(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name.lower().endswith(".shp") and "__MACOSX" not in name]


def _read_layer(source: Path | str | bytes, index: int, files: tuple[Path, ...]) -> Vectors:
    from pyogrio import raw

    about, _, shapes, columns = raw.read(source, layer=index, force_2d=True, datetime_as_string=True)
    # pyogrio gives WKB, and GDAL's own writer turns that into GeoJSON. It reprojects nothing.
    text = io.BytesIO()
    raw.write(text, shapes, [], [], driver="GeoJSON", layer="shapes", geometry_type="Unknown")
    geometries = [feature["geometry"] for feature in json.loads(text.getvalue())["features"]]
    table = {field: column.tolist() for field, column in zip(about["fields"], columns, strict=True)}
    features = [
        Feature(geometry, {field: column[row] for field, column in table.items()})
        for row, geometry in enumerate(geometries)
    ]
    crs = parse_crs(about["crs"]) if about["crs"] and "Undefined " not in about["crs"] else None
    return Vectors(tuple(features), crs if crs and (crs.is_projected or crs.is_geographic) else None, files)


def _read_geojson(path: Path) -> Vectors:
    """GDAL would drop a damaged shape without a word, and cannot say whether the file names its coordinate system."""
    with refusing("It is not valid GeoJSON", ValueError, AttributeError, TypeError):
        document = json.loads(read_text(path), object_hook=_with_checked_coordinates)
        named = (document.pop("crs", None) or {}).get("properties", {}).get("name")
        if "type" not in document:
            raise ValueError("it has no 'type'")
    vectors = _read_layer(json.dumps(document).encode(), 0, (path,))
    return replace(vectors, crs=parse_crs(str(named)) if named else None)


def _with_checked_coordinates(item: dict[str, Any]) -> dict[str, Any]:
    def checked(coordinates: Any, depth: int) -> Any:
        if depth:
            return [checked(part, depth - 1) for part in coordinates]
        x, y = map(float, coordinates[:2])
        if not np.isfinite(x + y):
            raise ValueError("a coordinate is not a number")
        return [x, y]

    kind, shape = str(item.get("type")), item.get("geometry")
    if kind == "Feature" and shape and shape.get("type") not in (*NESTING, "GeometryCollection"):
        raise ValueError(f"'{shape.get('type')}' is not a type of geometry")
    if kind in NESTING and item.get("coordinates"):
        item["coordinates"] = checked(item["coordinates"], NESTING[kind])
    return item
