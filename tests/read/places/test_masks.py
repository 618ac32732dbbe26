import json
import zipfile

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import (
    MAP_INFO,
    TRUTH,
    assert_unmixes,
    command,
    library,
    point,
    write_envi,
    write_layer,
    write_tiff,
)
from pyogrio import raw
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform

import unmix
from unmix.read.places.masks import with_mask
from unmix.read.places.vectors import read_vectors


def write_polygon(path, ring, crs, **options):
    wkb = np.array([b"\1" + np.array([3, 1, len(ring)], "<u4").tobytes() + ring.astype("<f8").tobytes()], object)
    raw.write(path, wkb, [np.array(["forêt"], object)], ["cover"], geometry_type="Polygon", crs=crs, **options)
    return path


def write_mask(folder, kind):
    """Each selects rows 2 to 5 and columns 4 to 9."""
    chosen = np.zeros((10, 12, 1))
    chosen[2:6, 4:10] = 1
    x, y = 500000 + 15 * np.array([4, 10, 10, 4, 4]), 4100000 - 15 * np.array([2, 2, 6, 6, 2])
    degrees = np.transpose(transform("EPSG:32611", "EPSG:4326", x, y))
    if kind == "same grid":
        return write_envi(folder, chosen * 255, "<u1", name="mask")
    if kind == "coarser and smaller":
        return write_tiff(folder / "mask.tif", np.ones((2, 3, 1)), "uint8", Affine(30, 0, x[0], 0, -30, y[0]))
    if kind == "another CRS":
        (west, north), (east, south) = degrees[0], degrees[2]
        place = Affine(east - west, 0, west, 0, south - north, north)
        return write_tiff(folder / "mask.tif", np.ones((1, 1, 1)), "uint8", place, "EPSG:4326")
    if kind == "KML":
        ring = " ".join(f"{lon},{lat},0" for lon, lat in degrees)
        polygon = f"<outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs>"
        shapes = ["<Point><coordinates>1,2</coordinates></Point>", f"<Polygon>{polygon}</Polygon>"]
        folders = "".join(f"<Folder><Placemark>{shape}</Placemark></Folder>" for shape in shapes)
        (folder / "mask.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
        return folder / "mask.kml"
    if kind == "GeoPackage":
        return write_polygon(folder / "mask.gpkg", degrees, "EPSG:4326")
    if "shapefile" in kind:
        path = write_polygon(folder / "mask.shp", np.column_stack([x, y]), "EPSG:32611")
        if kind == "shapefile without .prj":
            path.with_suffix(".prj").unlink()
        if kind == "zipped shapefile":
            with zipfile.ZipFile(path := folder / "area.zip", "w") as archive:
                for file in folder.glob("mask.*"):
                    archive.write(file, file.name)
        return path
    ring = degrees if kind == "GeoJSON" else np.column_stack([x, y])
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}}
    crs = {"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::32611"}}} if kind == "GeoJSON with a CRS" else {}
    (folder / "mask.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]} | crs))
    return folder / "mask.geojson"


RASTERS = ["same grid", "coarser and smaller", "another CRS"]
GEOJSON = ["GeoJSON", "GeoJSON with a CRS", "GeoJSON in unlabelled metres"]
OTHERS = ["shapefile", "shapefile without .prj", "zipped shapefile", "GeoPackage", "KML"]


@pytest.mark.parametrize("kind", RASTERS + GEOJSON + OTHERS)
def test_masks(tmp_path, kind):
    cube, mask = write_envi(tmp_path, map_info=MAP_INFO), write_mask(tmp_path, kind)
    inside = np.zeros((10, 12, 1), bool)
    inside[2:6, 4:10] = True
    assert_unmixes(cube, np.where(inside, TRUTH, np.nan), mask=mask)
    assert_unmixes(cube, np.where(inside, np.nan, TRUTH)[1:9, 3:], mask=mask, invert_mask=True, window=(1, 3, 8, 9))


def test_masks_that_cannot_apply(tmp_path):
    elsewhere = write_envi(tmp_path, name="far", map_info=MAP_INFO.replace("500000", "600000"))
    assert "lies elsewhere" in command(elsewhere, "--mask", write_mask(tmp_path, "GeoJSON"), status=1)
    nowhere = write_envi(tmp_path)
    assert "no coordinate system" in command(nowhere, "--mask", write_mask(tmp_path, "GeoJSON"), status=1)
    assert "both are georeferenced" in command(nowhere, "--mask", write_mask(tmp_path, "another CRS"), status=1)
    for text in ["[1, 2", '{"type": "Polygon", "coordinates": [[[0, 0], [1, "n/a"], [1, 1], [0, 0]]]}']:
        (tmp_path / "bad.geojson").write_text(text)
        assert "not valid GeoJSON" in command(elsewhere, "--mask", tmp_path / "bad.geojson", status=1)


@pytest.mark.parametrize(
    ("place", "crs"),
    [
        (Affine(7.3, 0, 499_000.1, 0, -7.3, 4_100_400.2), "EPSG:32611"),
        (Affine(20, 9, 499_500.3, 9, -20, 4_099_000.7), "EPSG:32611"),
        (Affine(0.0031, 0, -117.2, 0, 0.0023, 36.2), "EPSG:4326"),
        (Affine(7.5, 0, 500_000, 0, -7.5, 4_100_000), "EPSG:32611"),  # each centre lies on a corner
    ],
)
def test_a_mask_on_another_grid_is_taken_exactly_under_each_centre(tmp_path, place, crs):
    size = 300 if crs == "EPSG:4326" else 15
    cube = unmix.open_cube(
        write_tiff(tmp_path / "a.tif", np.ones((150, 400, 1)), transform=Affine(size, 0, 5e5, 0, -size, 41e5))
    )
    chosen = np.random.default_rng(0).random((500, 500)) > 0.5
    mask = write_tiff(tmp_path / "mask.tif", chosen[..., None], "uint8", place, crs)
    down, across = np.mgrid[:150, :400].reshape(2, -1) + 0.5
    x, y = np.array(transform("EPSG:32611", crs, 5e5 + size * across, 41e5 - size * down))
    cols, rows = np.floor(np.linalg.solve([place[:2], place[3:5]], [x - place.c, y - place.f])).astype(int)
    expected = np.pad(chosen, 1)[rows.clip(-1, 500) + 1, cols.clip(-1, 500) + 1]
    np.testing.assert_array_equal(~with_mask(cube, mask).masked(cube.grid.whole).ravel(), expected)


def test_a_geopackage_of_several_layers_needs_one_named(tmp_path):
    cube, mask = unmix.open_cube(write_envi(tmp_path, map_info=MAP_INFO)), write_mask(tmp_path, "GeoPackage")
    write_polygon(mask, np.array([[0, 0], [1, 0], [1, 1], [0, 0]]), "EPSG:4326", layer="far")
    with pytest.raises(unmix.UnmixError, match=r"several layers \(mask, far\).*\|layername=mask"):
        with_mask(cube, mask)
    masked = with_mask(cube, f"{mask}|layername=mask")
    assert ((~masked.masked(cube.grid.whole)).sum(), masked.files[-1]) == (24, mask)


def test_a_shapefile_is_all_of_its_files(tmp_path):
    vectors = read_vectors(path := write_mask(tmp_path, "shapefile"))
    assert vectors.features[0].attributes == {"cover": "forêt"}
    assert {".shp", ".shx", ".dbf", ".prj"} <= {file.suffix for file in vectors.files}
    path.with_suffix(".shx").unlink()
    with pytest.raises(unmix.UnmixError, match=r"mask\.shx is not beside"):
        read_vectors(path)


def test_one_damaged_polygon_among_good_ones_is_not_skipped(tmp_path):
    document = json.loads((path := write_mask(tmp_path, "GeoJSON")).read_text())
    document["features"].append({"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[[0, None]] * 4]}})
    path.write_text(json.dumps(document))
    with pytest.raises(unmix.UnmixError, match="not valid GeoJSON"):
        read_vectors(path)


def test_real_points_with_their_labels(data):
    points = read_vectors(data("potsdam/points.gpkg"), "Point").in_crs(
        unmix.open_cube(data("gdal/envi_rgbsmall_bil.hdr")).grid.crs
    )
    np.testing.assert_allclose(
        [point.coords[0] for point in points.parts("Point")] - np.array([13.05, 52.4]), 0, atol=0.1
    )
    assert "water" in {feature.attributes["level_1"] for feature in points.features}


def test_points_keep_their_own_pixels(tmp_path):
    layer = write_layer(tmp_path / "plots.gpkg", [point(2, 3), point(7, 0), point(500, 500)], "EPSG:4326")
    result = unmix.solve(write_envi(tmp_path, map_info=MAP_INFO), library(), mask=layer)
    assert np.argwhere(result.valid).tolist() == [[2, 3], [7, 0]]


@pytest.mark.parametrize(
    ("cube_transform", "cube_crs", "place", "crs"),
    [
        (Affine(300, 0, 79e4, 0, -300, -188e4), "EPSG:32660", Affine(0.01, 0, 179, 0, -0.01, -16.9), "EPSG:4326"),
        (Affine(1000, 0, -97_000, 0, -1000, 93_000), "EPSG:3413", Affine(3.6, 0, -180, 0, -0.01, 90), "EPSG:4326"),
    ],
    ids=["antimeridian", "pole"],
)
def test_no_part_of_a_mask_is_lost_where_a_projection_ends(tmp_path, cube_transform, cube_crs, place, crs):
    cube = unmix.open_cube(write_tiff(tmp_path / "a.tif", np.ones((200, 200, 1)), "uint8", cube_transform, cube_crs))
    mask = write_tiff(tmp_path / "mask.tif", np.ones((100, 100, 1)), "uint8", place, crs)
    target = {"crs": cube_crs, "transform": cube_transform, "width": 200, "height": 200}
    with rasterio.open(mask) as whole, WarpedVRT(whole, tolerance=1e-9, **target) as warped:
        np.testing.assert_array_equal(~with_mask(cube, mask).masked(cube.grid.whole), warped.read(1) == 1)
