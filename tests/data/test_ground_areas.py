"""Areas are those on the ground in every projection, and a map never loses its coordinate system."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import PIXELS, library, write_tiff
from rasterio.crs import CRS
from rasterio.warp import transform

import unmix
from unmix.data.grid import Grid, Window

EARTH_AREA = 510_065_622e6  # of WGS 84, in m²


def grid_at(crs, longitude, latitude, side, shape=(200, 300), angle=0):
    (x,), (y,) = transform("EPSG:4326", crs, [longitude], [latitude])
    turned = Affine.translation(x, y) * Affine.rotation(angle) * Affine.scale(side, -side)
    return Grid(shape, turned, CRS.from_user_input(crs))


@pytest.mark.parametrize(
    ("crs", "longitude", "latitude"),
    [
        ("EPSG:3857", 25, 60),
        ("EPSG:900913", 25, 60),
        ("EPSG:3395", -70, -50),
        ("EPSG:3832", 179.5, 55),  # Mercator across 180°
        ("EPSG:3413", -170, 89.5),  # around the pole
        ("EPSG:4087", 10, 70),
        ("EPSG:32633", 35, 20),  # far outside its zone
        ("ESRI:54030", 100, 52),
        ("+proj=sinu +R=6371007.181", 20, 78),
        ("+proj=merc +datum=WGS84 +units=us-ft", 5, 45),
    ],
)
@pytest.mark.parametrize("angle", [0, 30])
def test_an_area_is_that_of_its_outline_in_an_equal_area_projection(crs, longitude, latitude, angle):
    grid = grid_at(crs, longitude, latitude, side=1000, angle=angle)
    steps = np.linspace(0, 1, 200)
    cols = 40 + 250 * np.concatenate([steps, steps**0, 1 - steps, 0 * steps])
    rows = 10 + 150 * np.concatenate([0 * steps, steps, steps**0, 1 - steps])
    equal_area = f"+proj=laea +lat_0={latitude} +lon_0={longitude} +datum=WGS84"
    x, y = np.array(transform(crs, equal_area, *(grid.transform * (cols, rows))))
    expected = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert grid.pixel_areas(Window(10, 40, 150, 250)).sum() == pytest.approx(expected, rel=2e-4)


def test_a_pixel_in_its_utm_zone_keeps_its_nominal_area():
    grid = grid_at("EPSG:32633", 12, 1, side=30)
    assert set(grid.pixel_areas(grid.whole).ravel()) == {900}


def test_a_map_of_the_world_may_have_corners_off_the_globe():
    grid = Grid((180, 362), Affine(1e5, 0, -181e5, 0, -1e5, 90e5), CRS.from_user_input("ESRI:54009"))
    rows, cols = np.mgrid[:180, :362] + 0.5
    is_on_globe = np.hypot((cols - 181) / 180.4, (rows - 90) / 90.2) < 1
    assert grid.pixel_areas(grid.whole)[is_on_globe].sum() == pytest.approx(EARTH_AREA, rel=2e-3)


def test_the_moon_has_its_own_size():
    radius = 1_737_400
    side = np.pi * radius / 180
    in_degrees = Grid((180, 360), Affine(1, 0, -180, 0, -1, 90), CRS.from_proj4(f"+proj=longlat +R={radius}"))
    projected = Grid((180, 360), Affine.scale(side) * in_degrees.transform, CRS.from_proj4(f"+proj=eqc +R={radius}"))
    for grid in (in_degrees, projected):
        assert grid.pixel_areas(grid.whole).sum() == pytest.approx(4 * np.pi * radius**2, rel=1e-3)


@pytest.mark.parametrize(
    ("crs", "needs_sidecar"),
    [
        ("+proj=eqearth +lon_0=135 +datum=WGS84", True),
        ("+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +datum=WGS84", True),
        ("+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80", False),
        ("OGC:CRS84", False),
        ("EPSG:3035", False),
    ],
)
def test_every_map_keeps_its_coordinate_system(tmp_path, crs, needs_sidecar):
    crs = CRS.from_user_input(crs)
    x, y = (5, 10) if crs.is_geographic else (2e6, 3e6)
    cube = write_tiff(tmp_path / "cube.tif", PIXELS, transform=Affine(x / 1e4, 0, x, 0, -x / 1e4, y), crs=crs)
    (tmp_path / "cube.tif.aux.xml").write_text(f"<PAMDataset><SRS>{crs.to_wkt()}</SRS></PAMDataset>")
    for _ in range(2):
        run = unmix.run(cube, library(), tmp_path / "maps", model="linear", report=False, overwrite=True)
    systems = [run.read().grid.crs]
    for path in run.folder.glob("*.tif"):
        with rasterio.open(path) as dataset:
            systems.append(dataset.crs)
    for system in systems:
        np.testing.assert_allclose(transform(crs, system, [x], [y]), [[x], [y]], rtol=1e-9)
    assert (run.folder / "abundances.tif.aux.xml").exists() == needs_sidecar
