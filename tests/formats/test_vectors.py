"""Polygons that cross themselves, or bend in another coordinate system, against areas that are known."""

import json

import numpy as np
import pytest
from affine import Affine
from building import PIXELS, SPECTRA, TRANSFORM, write_tiff
from rasterio.crs import CRS
from rasterio.warp import transform

import unmix
from unmix.data.grid import Grid
from unmix.formats.places import places_of
from unmix.formats.vectors import Feature, Vectors

DEGREES, UTM = CRS.from_epsg(4326), CRS.from_epsg(32611)
BOW_TIE = [(0, 0), (8, 8), (8, 0), (0, 8), (0, 0)]


def box(left, bottom, right, top):
    return [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]


def areas(polygons, crs, grid):
    """In pixels: by the outline, and as the sum of the parts of pixels."""
    feature = Feature({"type": "MultiPolygon", "coordinates": polygons}, {})
    (place,) = places_of(Vectors((feature,), crs, ()), grid)
    return place.size, sum(parts.sum(dtype=float) for *_, parts in place.pixels(grid.shape))


@pytest.mark.parametrize("own", [UTM, DEGREES])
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
def test_each_piece_of_ground_counts_once(polygons, area, metres, own):
    def placed(ring):
        x, y = (np.array(ring) * metres + [500000, 4100000]).T
        return np.transpose(transform(UTM, own, x, y)).tolist()

    grid = Grid((10, 10), Affine(metres, 0, 500000 - metres, 0, -metres, 4100000 + 9 * metres), UTM)
    found = areas([[placed(ring) for ring in rings] for rings in polygons], own, grid)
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
