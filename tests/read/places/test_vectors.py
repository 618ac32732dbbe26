"""Polygons that cross themselves, or bend in another coordinate system, against areas that are known."""

import json
import shutil

import numpy as np
import pytest
import shapely
from affine import Affine
from building import PIXELS, SPECTRA, TRANSFORM, point, write_layer, write_tiff
from rasterio.crs import CRS
from rasterio.warp import transform, transform_geom

import unmix
from unmix.data.grid import Grid
from unmix.read.places.positions import places_of
from unmix.read.places.vectors import Feature, Vectors, read_vectors

DEGREES, UTM = CRS.from_epsg(4326), CRS.from_epsg(32611)
BOW_TIE = [(0, 0), (8, 8), (8, 0), (0, 8), (0, 0)]


def box(left, bottom, right, top):
    return [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]


def areas(polygons, crs, grid):
    """In pixels: by the outline, and as the sum of the parts of pixels."""
    feature = Feature(shapely.MultiPolygon([(outer, holes) for outer, *holes in polygons]), {})
    (place,) = places_of(Vectors((feature,), crs, ()), grid)
    return place.size, sum(parts.sum(dtype=float) for *_, parts in place.pixels(grid.shape))


@pytest.mark.parametrize("layer_crs", [UTM, DEGREES])
@pytest.mark.parametrize("metres", [10, 500])
@pytest.mark.parametrize(
    ("polygons", "area"),
    [
        ([[BOW_TIE]], 32),
        ([[box(0, 0, 4, 4)], [box(2, 2, 6, 6)]], 28),
        ([[box(0, 0, 8, 8), box(1, 1, 4, 4), box(3, 3, 6, 6)]], 47),
        ([[box(0, 0, 4, 4)], [[(5, 5), (6, 6), (5, 5)]]], 16),
        ([[[(5, 5), (6, 6), (5, 5)]]], 0),
    ],
)
def test_each_piece_of_ground_counts_once(polygons, area, metres, layer_crs):
    def placed(ring):
        x, y = (np.array(ring) * metres + [500000, 4100000]).T
        return np.transpose(transform(UTM, layer_crs, x, y)).tolist()

    grid = Grid((10, 10), Affine(metres, 0, 500000 - metres, 0, -metres, 4100000 + 9 * metres), UTM)
    found = areas([[placed(ring) for ring in rings] for rings in polygons], layer_crs, grid)
    assert found == pytest.approx((area, area), rel=1e-3, abs=1e-6)


def test_edges_along_parallels_stay_on_them():
    """On a sphere, a box of degrees has R² Δλ Δsin φ. Straight chords would lose 2% of this one."""
    sphere = CRS.from_proj4("+proj=longlat +R=6371000")
    equal_area = CRS.from_proj4("+proj=laea +lat_0=60 +lon_0=10 +R=6371000")
    grid = Grid((200, 200), Affine(1e4, 0, -1e6, 0, -1e4, 1e6), equal_area)
    area = 637.1**2 * np.radians(20) * (np.sin(np.radians(62)) - np.sin(np.radians(58)))
    assert areas([[box(0, 58, 20, 62)]], sphere, grid) == pytest.approx((area, area), rel=1e-5)


def test_a_box_across_the_antimeridian_does_not_go_round_the_world():
    sphere = CRS.from_proj4("+proj=longlat +R=6371000")
    grid = Grid((40, 40), Affine(1e3, 0, -2e4, 0, -1e3, 2e4), CRS.from_proj4("+proj=laea +lon_0=180 +R=6371000"))
    area = (6371 * np.radians(0.2)) ** 2
    assert areas([[box(179.9, -0.1, -179.9, 0.1)]], sphere, grid) == pytest.approx((area, area), rel=1e-4)


def test_zones_and_masks_take_both_loops_of_a_ring(tmp_path):
    ring = [[TRANSFORM.c + 15 * col, TRANSFORM.f - 15 * row] for col, row in [(0, 0), (8, 4), (8, 0), (0, 4), (0, 0)]]
    crs = {"type": "name", "properties": {"name": "EPSG:32611"}}
    (path := tmp_path / "a.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring], "crs": crs}))
    cube = write_tiff(tmp_path / "a.tif", PIXELS)
    zones = unmix.zones(unmix.solve(cube, SPECTRA), path)
    assert (zones["pixels"][0], zones["no_result"][0]) == (pytest.approx(16), 0)
    assert unmix.solve(cube, SPECTRA, mask=path).valid.sum(axis=1)[:5].tolist() == [2, 6, 6, 2, 0]


def test_a_shapefile_in_a_zipped_folder(tmp_path):
    (folder := tmp_path / "all/my picks").mkdir(parents=True)
    write_layer(folder / "a.shp", [point(2, 3)], cover=["leaf"])
    (folder.parent / "__MACOSX").mkdir()
    (folder.parent / "__MACOSX/._a.shp").write_bytes(b"\0")
    vectors = read_vectors(shutil.make_archive(tmp_path / "picks", "zip", folder.parent))
    assert (vectors.features[0].attributes, vectors.crs.to_epsg()) == ({"cover": "leaf"}, 32611)


@pytest.mark.parametrize(
    ("folders", "names", "classes"),
    [
        ("leaf soil", "Untitled Placemark,Untitled Placemark", "leaf soil"),
        ("leaf soil", "Point 1,Point 2", "leaf soil"),
        ("leaf soil leaf", "by the road,", "leaf soil"),
        ("June July", "grass,sand", "grass sand"),
    ],
)
def test_kml_that_is_sorted_into_folders(tmp_path, folders, names, classes):
    def placemarks(row):
        return "".join(placemark(name, row, col) for col, name in enumerate(names.split(",")))

    def placemark(name, row, col):
        lon, lat = transform_geom("EPSG:32611", "EPSG:4326", point(row, col))["coordinates"]
        name = f"{name} {row}" if name.startswith("by") else name
        return f"<Placemark><name>{name}</name><Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>"

    text = "".join(
        f"<Folder><name>{folder}</name>{placemarks(row)}</Folder>" for row, folder in enumerate(folders.split())
    )
    (tmp_path / "a.kml").write_text(f"<kml><Document><Folder><name>My places</name>{text}</Folder></Document></kml>")
    assert unmix.solve(write_tiff(tmp_path / "a.tif"), tmp_path / "a.kml").names == tuple(classes.split())
