"""Read points and polygons with their attributes, from a shapefile, a GeoPackage, KML or GeoJSON.

Shapes are Shapely objects. Shapely is imported inside the functions, so that a run without shapes never loads it.
"""

import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unmix.data.ground_areas import WGS84_RADIUS
from unmix.read.gdal import parse_crs
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError, MissingFileError, ignoring
from unmix.utils.files import as_input_error, existing_path, files_beside, read_text, reading

if TYPE_CHECKING:
    from rasterio.crs import CRS
    from shapely import Geometry, MultiPolygon

GEOJSON_SUFFIXES = (".geojson", ".json")
KML_SUFFIXES = (".kml", ".kmz")
VECTOR_SUFFIXES = (*GEOJSON_SUFFIXES, *KML_SUFFIXES, ".shp", ".fgb", ".gml")
SHAPEFILE_SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
LAYER_MARK = "|layername="  # as QGIS names a layer of a file
FOLDER = "folder"
"""The attribute that holds the name of a feature's folder, in KML with several folders."""
REPEATED_FOLDER_NUMBER = re.compile(r" \(#\d+\)$")  # GDAL adds this to a name that an earlier folder has
GEOJSON_NESTING = {
    "Point": 0,
    "MultiPoint": 1,
    "LineString": 1,
    "MultiLineString": 2,
    "Polygon": 2,
    "MultiPolygon": 3,
}
"""For each type of geometry, how many lists enclose a pair of coordinates."""
LARGEST_DEGREES = (360, 90)  # of longitude and of latitude
LONGEST_EDGE_METRES = 1000  # a parallel at 60° leaves a chord of this length by 3 cm
MAX_ADDED_CORNERS = 100_000


@dataclass(frozen=True)
class Feature:
    """One row of a layer: a shape, if it has one, and its attributes."""

    geometry: "Geometry | None"
    attributes: dict[str, Any]
    is_damaged: bool = False
    """Whether the file holds a shape that cannot be built, such as a ring of one corner. The geometry is then None."""

    def parts(self, kind: str) -> list["Geometry"]:
        """Return the feature's single shapes of one kind: "Point" or "Polygon"."""
        return list(_single_shapes(self.geometry, kind))

    def outline(self) -> "MultiPolygon | None":
        """Return the feature's polygons as one shape, or None if it has no polygon."""
        polygons = self.parts("Polygon")
        if not polygons:
            return None
        import shapely

        return shapely.multipolygons(polygons)

    def repaired(self) -> "Feature":
        """Make the polygons valid. A ring that crosses itself keeps all its loops, and overlaps count once."""
        outline = self.outline()
        if outline is None or outline.is_valid:
            return self
        import shapely

        valid_outline = shapely.make_valid(outline, method="structure", keep_collapsed=False)
        if valid_outline.is_empty:
            return self
        return self._with_outline(valid_outline)

    def densified(self, crs: "CRS") -> "Feature":
        """Add corners along long edges, which are straight in ``crs`` and curved in another coordinate system."""
        outline = self.outline()
        if outline is None:
            return self
        west, _, east, _ = outline.bounds
        if crs.is_geographic and east - west > 180:  # its edges may be meant to cross the antimeridian
            return self

        metres_per_unit = crs.units_factor[1]
        if crs.is_geographic:  # the factor is then in radians
            metres_per_unit *= WGS84_RADIUS
        longest_edge = max(LONGEST_EDGE_METRES / metres_per_unit, outline.length / MAX_ADDED_CORNERS)
        if outline.length <= longest_edge:
            return self

        repaired_outline = self.repaired().outline()  # densifying would drop a loop of a ring that crosses itself
        if repaired_outline is None or not repaired_outline.is_valid:
            return self
        return self._with_outline(repaired_outline.segmentize(longest_edge))

    def _with_outline(self, outline: "Geometry") -> "Feature":
        """Replace the feature's polygons, and keep its points."""
        import shapely

        return replace(self, geometry=shapely.GeometryCollection([*self.parts("Point"), outline]))


@dataclass(frozen=True)
class Vectors:
    """The features of a layer, in the order of their file."""

    features: tuple[Feature, ...]
    crs: "CRS | None"
    """None if the file names no coordinate system."""
    files: tuple[Path, ...]

    @property
    def fields(self) -> list[str]:
        """The names of all attributes that any feature has."""
        return list(dict.fromkeys(field for feature in self.features for field in feature.attributes))

    def parts(self, kind: str) -> list["Geometry"]:
        """Return the single shapes of one kind, "Point" or "Polygon", from all features."""
        return [part for feature in self.features for part in feature.parts(kind)]

    def has(self, kind: str) -> bool:
        """Tell whether any feature has a shape of one kind: "Point" or "Polygon"."""
        return any(feature.parts(kind) for feature in self.features)

    def in_crs(self, crs: "CRS | None") -> "Vectors":
        """Reproject the shapes, and repair the polygons. If ``crs`` is None, the shapes are only repaired.

        Coordinates without a system are taken as degrees. If they are too large for that, they are taken as ``crs``.
        """
        source_crs = self.crs
        if not source_crs:
            source_crs = parse_crs("EPSG:4326") if self.fit_degrees() else crs
        features: Sequence[Feature] = self.features
        if source_crs is not None and crs is not None and source_crs != crs:
            features = _reprojected(features, source_crs, crs)
        repaired = tuple(feature.repaired() for feature in features)
        return replace(self, features=repaired, crs=crs if crs else self.crs)

    def fit_degrees(self) -> bool:
        """Tell whether all coordinates are small enough to be longitudes and latitudes."""
        import shapely

        coordinates = shapely.get_coordinates([feature.geometry for feature in self.features])
        return bool((np.abs(coordinates) <= LARGEST_DEGREES).all())


def _single_shapes(geometry: "Geometry | None", kind: str) -> Iterator["Geometry"]:
    """Yield the shapes of one kind that a geometry is or contains, without the empty ones."""
    if geometry is None:
        return
    geometry_type = geometry.geom_type
    if geometry_type in ("GeometryCollection", "Multi" + kind):
        for member in geometry.geoms:
            yield from _single_shapes(member, kind)
    elif geometry_type == kind and not geometry.is_empty:
        yield geometry


def _reprojected(features: Sequence[Feature], source_crs: "CRS", target_crs: "CRS") -> list[Feature]:
    """Move features to another coordinate system. GDAL does it, since it also cuts a shape at the antimeridian."""
    from rasterio.warp import transform_geom
    from shapely.geometry import shape

    rows_with_shape = [row for row, feature in enumerate(features) if feature.geometry]
    shapes = [features[row].densified(source_crs).geometry for row in rows_with_shape]
    # GDAL's error classes are private, so any exception is caught.
    with as_input_error("The shapes lie outside the cube's coordinate system", Exception):
        moved_shapes = transform_geom(source_crs, target_crs, shapes)
        reprojected = list(features)
        for row, moved_shape in zip(rows_with_shape, moved_shapes, strict=True):
            reprojected[row] = Feature(shape(moved_shape), features[row].attributes)
    return reprojected


def is_vector_file(source: Any) -> bool:
    """Tell whether a path holds shapes. A GeoPackage or a ZIP file may hold an image instead."""
    path, layer_name = _split_layer_name(source)
    suffix = path.suffix.lower()
    if suffix == ".zip" and zipfile.is_zipfile(path):
        return bool(_shapefiles_in(path))
    if suffix == ".gpkg" and layer_name is None:
        import pyogrio

        try:
            return any(geometry_type for _, geometry_type in pyogrio.list_layers(path))
        except pyogrio.errors.DataSourceError:
            return False
    return layer_name is not None or suffix in VECTOR_SUFFIXES


def read_vectors(source: Any, kind: str | None = None) -> Vectors:
    """Read a file of shapes, or one layer of it as ``file|layername=NAME``.

    With ``kind``, which is "Point" or "Polygon", layers that have no such shape are ignored.
    """
    path, layer_name = _split_layer_name(source)
    with reading(path), ogr_errors("The file's shapes cannot be read"):
        if path.suffix.lower() in GEOJSON_SUFFIXES:
            return _read_geojson(path)
        return _read_layers(path, layer_name, kind)


@contextmanager
def ogr_errors(cause: str) -> Iterator[None]:
    """Turn pyogrio's errors into an `InputError` that begins with ``cause``, without the advice to programmers."""
    from pyogrio.errors import DataLayerError, DataSourceError

    # GDAL warns of what it mends by itself, such as a ring that is not closed.
    with ignoring(RuntimeWarning), ignoring(UserWarning):
        try:
            yield
        except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
            detail = str(error).partition("; It might help")[0]
            raise InputError(f"{cause}: {detail}") from error


def _split_layer_name(source: Any) -> tuple[Path, str | None]:
    """Return the file, which must exist, and the name of the layer if ``source`` gives one."""
    if isinstance(source, str | Path) and LAYER_MARK in str(source):
        file, _, layer_name = str(source).partition(LAYER_MARK)
        return existing_path(file), layer_name
    return existing_path(source), None


class _LayerAddress(NamedTuple):
    """A layer's name, the dataset that GDAL finds it in, and its position there."""

    name: str
    dataset: Path | str
    position: int


def _read_layers(path: Path, layer_name: str | None, kind: str | None) -> Vectors:
    """Read the layer of that name, or else the only layer that has features. The folders of KML are joined."""
    files = _with_sidecars(path)
    addresses = _list_layers(path)
    if layer_name is not None:
        names = [address.name for address in addresses]
        if layer_name not in names:
            raise InputError(f"The file has no layer '{layer_name}'. Name one of its layers: {', '.join(names)}.")
        addresses = [address for address in addresses if address.name == layer_name]

    layers = []
    for address in addresses:
        layer = _read_layer(address.dataset, address.position, files)
        if kind is None:
            is_wanted = bool(layer.features or layer_name)
        else:
            is_wanted = layer.has(kind)
        if is_wanted:
            layers.append((address.name, layer))

    if not layers:
        return Vectors((), None, files)
    first_name, first_layer = layers[0]
    if len(layers) == 1:
        return first_layer
    if path.suffix.lower() not in KML_SUFFIXES:
        raise InputError(
            f"The file has several layers ({', '.join(name for name, _ in layers)}). "
            f'Name one, as in "{path}{LAYER_MARK}{first_name}".'
        )
    return replace(first_layer, features=_joined_folders(layers))


def _with_sidecars(path: Path) -> tuple[Path, ...]:
    """Return a file and, if it is a shapefile, the other files that belong to it."""
    if path.suffix.lower() != ".shp":
        return (path,)
    sidecars = files_beside(path, *(path.stem + suffix for suffix in SHAPEFILE_SIDECARS))
    if not any(file.suffix.lower() == ".shx" for file in sidecars):
        raise MissingFileError(f"A shapefile is several files, and {path.stem}.shx is not beside it.")
    return (path, *sidecars)


def _list_layers(path: Path) -> list[_LayerAddress]:
    """List the layers of a file that have shapes, and are not plain tables."""
    import pyogrio

    datasets: list[Path | str] = [path]
    if path.suffix.lower() == ".zip":  # GDAL by itself looks only at the top of an archive
        datasets = [f"/vsizip/{path.absolute()}/{member}" for member in _shapefiles_in(path)]
    addresses = []
    for dataset in datasets:
        for position, (name, geometry_type) in enumerate(pyogrio.list_layers(dataset)):
            if geometry_type:
                addresses.append(_LayerAddress(name, dataset, position))
    return addresses


def _shapefiles_in(path: Path) -> list[str]:
    """List the shapefiles in a ZIP file."""
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name.lower().endswith(".shp") and "__MACOSX" not in name]


def _joined_folders(layers: Sequence[tuple[str, Vectors]]) -> tuple[Feature, ...]:
    """Join the named layers of KML. They are only folders, by which people sort their places into classes."""
    features = []
    for name, layer in layers:
        folder = REPEATED_FOLDER_NUMBER.sub("", name)
        for feature in layer.features:
            features.append(replace(feature, attributes={FOLDER: folder} | feature.attributes))
    return tuple(features)


def _read_layer(dataset: Path | str | bytes, position: int, files: tuple[Path, ...]) -> Vectors:
    """Read one layer through GDAL, from a file or from a file's bytes."""
    from pyogrio import raw

    metadata, _, wkb, columns = raw.read(dataset, layer=position, force_2d=True, datetime_as_string=True)
    geometries, is_damaged = _parse_wkb(wkb)
    table = {field: column.tolist() for field, column in zip(metadata["fields"], columns, strict=True)}
    features = []
    for row, geometry in enumerate(geometries):
        attributes = {field: column[row] for field, column in table.items()}
        features.append(Feature(geometry, attributes, is_damaged[row]))
    return Vectors(tuple(features), _layer_crs(metadata["crs"]), files)


def _parse_wkb(wkb: Array) -> tuple[Array, list[bool]]:
    """Return each row's shape or None, and whether the row's bytes were unusable. An open ring is closed."""
    import shapely

    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    is_damaged = shapely.is_missing(geometries) & wkb.astype(bool)
    # A shape with an infinite or NaN coordinate lies nowhere.
    coordinates, rows = shapely.get_coordinates(geometries, return_index=True)
    geometries[rows[~np.isfinite(coordinates).all(axis=1)]] = None
    return geometries, is_damaged.tolist()


def _layer_crs(description: str | None) -> "CRS | None":
    """Parse a layer's coordinate system. Return None unless it is a projected or a geographic one."""
    if not description or "Undefined " in description:
        return None
    crs = parse_crs(description)
    if crs and (crs.is_projected or crs.is_geographic):
        return crs
    return None


def _read_geojson(path: Path) -> Vectors:
    """Check a GeoJSON file, and then read it through GDAL.

    GDAL alone would drop a damaged shape silently, and cannot say whether the file names its coordinate system.
    """
    with as_input_error("The file is not valid GeoJSON", ValueError, AttributeError, TypeError):
        document = json.loads(read_text(path), object_hook=_checked_geojson_object)
        declared_crs = document.pop("crs", None)
        crs_name = declared_crs.get("properties", {}).get("name") if declared_crs else None
        if "type" not in document:
            raise ValueError("the key 'type' is missing")
    vectors = _read_layer(json.dumps(document).encode(), 0, (path,))
    return replace(vectors, crs=parse_crs(str(crs_name)) if crs_name else None)


def _checked_geojson_object(item: dict[str, Any]) -> dict[str, Any]:
    """Return one JSON object with its coordinates as pairs of floats. Raise an error if its geometry is damaged."""
    kind = str(item.get("type"))
    geometry = item.get("geometry")
    if kind == "Feature" and geometry and geometry.get("type") not in (*GEOJSON_NESTING, "GeometryCollection"):
        raise ValueError(f"'{geometry.get('type')}' is not a type of geometry")
    if kind in GEOJSON_NESTING and item.get("coordinates"):
        item["coordinates"] = _checked_coordinates(item["coordinates"], GEOJSON_NESTING[kind])
    return item


def _checked_coordinates(coordinates: Any, depth: int) -> list[Any]:
    """Return coordinates that lie ``depth`` lists deep as finite pairs of floats, without any height."""
    if depth:
        return [_checked_coordinates(part, depth - 1) for part in coordinates]
    x, y = map(float, coordinates[:2])
    if not np.isfinite(x + y):
        raise ValueError("a coordinate is not a number")
    return [x, y]
