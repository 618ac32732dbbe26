"""Results for an image, against points, polygons and tables of places."""

import json

import h5py
import numpy as np
import pytest
import rasterio
from affine import Affine
from building import NAMES, PIXELS, TRANSFORM, TRUTH, WAVELENGTHS, library, write_tiff
from pyogrio import raw
from rasterio.crs import CRS
from rasterio.warp import transform, transform_geom

import unmix
from unmix.read.places import positions as places

ROWS, COLS = np.array([0, 9, 4, 4, 2]), np.array([0, 11, 3, 7, 5])
GIVEN = np.random.default_rng(1).dirichlet([1, 1, 1], 5)
FRACTIONS = dict(zip(NAMES, GIVEN.T, strict=True))
TURNED = Affine(12, 9, 500000, 9, -12, 4100000)


def on_map(cols, rows, t=TRANSFORM):
    return t.a * cols + t.b * rows + t.c, t.d * cols + t.e * rows + t.f


def box(left, top, right, bottom, t=TRANSFORM):
    return [on_map(*corner, t) for corner in [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


def write_shapes(path, shapes, attributes, crs="EPSG:32611"):
    features = [
        {
            "type": "Feature",
            "geometry": shape and transform_geom("EPSG:32611", crs, shape),
            "properties": {name: values[index] for name, values in attributes.items()},
        }
        for index, shape in enumerate(shapes)
    ]
    about, _, geometry, columns = raw.read(json.dumps({"type": "FeatureCollection", "features": features}).encode())
    raw.write(path, geometry, columns, about["fields"], crs=crs, geometry_type=about["geometry_type"])
    return path


def test_a_table_of_places(image, assert_agrees):
    x, y = on_map(COLS + 0.9, ROWS + 0.1)
    longitude, latitude = transform("EPSG:32611", "EPSG:4326", x, y)
    result = image.read()
    for place in (
        {"Row": ROWS, "column": COLS},
        {"X (m)": x, "Y (m)": y},
        {"x": longitude, "y": latitude},
        {"lat": latitude, "lon": longitude, "row": COLS, "col": ROWS},
    ):
        found = unmix.validate(image, place | FRACTIONS)
        assert_agrees(found, result.abundances[ROWS, COLS], GIVEN, result.uncertainty[ROWS, COLS])


def test_a_row_of_totals_is_no_place(tmp_path, image):
    (tmp_path / "plots.csv").write_text("plot,row,col,soil\na,1,2,0.5\nb,3,4,0.25\nTotal,4,6,0.75\n")
    assert unmix.validate(image, tmp_path / "plots.csv").samples == 2


def test_rows_that_cannot_be_used_are_counted():
    pixels = PIXELS.copy()
    pixels[1, 1] = np.nan
    result = unmix.solve(pixels, library(), model="linear")
    found = unmix.validate(result, {"y": [0, 1, 10, -1, None, 2], "x": [0, 1, 0, 0, 0, 2], "soil": [1] * 5 + [None]})
    assert found.classes["soil"].bias == pytest.approx(TRUTH[0, 0, 1] - 1)
    skipped = {"outside the image": 2, "with no result": 1, "with no point or area": 1, "with no reference": 1}
    assert found.skipped == skipped


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", "EPSG:3857"), ("a.shp", "EPSG:32611"), ("a.geojson", "EPSG:4326")]
)
def test_points_in_any_format_and_system(tmp_path, image, assert_agrees, name, crs):
    points = [{"type": "Point", "coordinates": xy} for xy in zip(*on_map(COLS + 0.5, ROWS + 0.5), strict=True)]
    path = write_shapes(tmp_path / name, points, FRACTIONS, crs)
    assert_agrees(unmix.validate(image, path), image.read().abundances[ROWS, COLS], GIVEN)


@pytest.mark.parametrize("t", [TRANSFORM, TURNED])
def test_a_polygon_weighs_each_pixel_by_its_part_inside(tmp_path, monkeypatch, assert_agrees, t):
    monkeypatch.setattr(places, "TILE", 2)
    pixels = PIXELS.copy()
    pixels[2, 2] = np.nan
    result = unmix.solve(write_tiff(tmp_path / "cube.tif", pixels, transform=t), library(), model="linear")
    weights = np.zeros((2, 10, 12))
    weights[0, 1:4, 1:5] = np.outer([0.5, 1, 0.25], [0.75, 1, 1, 1])
    weights[0, 2, 2:4] = 0, 0.5  # no result, and a hole
    weights[1, 5:7, 5:7] = [[1, 0.5], [0.5, 0]]
    triangle = [on_map(*corner, t) for corner in [(5, 5), (7, 5), (5, 7), (5, 5)]]
    shapes = [polygon(box(1.25, 1.5, 5, 3.25, t), box(3, 2.25, 4, 2.75, t)), polygon(triangle)]
    path = write_shapes(
        tmp_path / "plots.gpkg", shapes, {name: values[:2] for name, values in FRACTIONS.items()}, "EPSG:4326"
    )
    means = np.tensordot(weights, TRUTH, 2) / weights.sum(axis=(1, 2))[:, None]
    assert_agrees(unmix.validate(result, path), means, GIVEN[:2], tolerance=1e-5)


def test_a_fraction_needs_half_its_polygon_and_a_label_any_part(tmp_path, image):
    line = {"type": "LineString", "coordinates": box(0, 0, 3, 3)}
    shapes = [polygon(box(0, 0, 2, 2)), polygon(box(-9, 0, 1, 1)), polygon(box(50, 0, 60, 9)), line, None]
    path = write_shapes(tmp_path / "plots.gpkg", shapes, {"soil": [0.5] * 5, "kind": ["soil"] * 5})
    assert unmix.validate(image, path).skipped == {"with no point or area": 2, "outside the image": 2}
    soil = image.read()["soil"]
    labelled = unmix.validate(image, path, class_column="kind")
    np.testing.assert_allclose(labelled.points["soil"], [[1, soil[:2, :2].mean()], [1, soil[0, 0]]], atol=1e-6)


def write_swath(path):
    """An EMIT file whose lookup table shows the image upside down, and leaves out its first column."""
    rows, cols = np.mgrid[:10, 1:12] + 1
    with h5py.File(path, "w") as file:
        file["reflectance"], file["sensor_band_parameters/wavelengths"] = PIXELS.astype("f4"), WAVELENGTHS
        file["location/glt_x"], file["location/glt_y"] = np.pad(cols, 1), np.pad(rows[::-1], 1)
        file.attrs.update(geotransform=[10, 0.001, 0, 60, 0, -0.001], spatial_ref=np.bytes_(CRS.from_epsg(4326).wkt))
    return path


@pytest.mark.parametrize("kind", ["window", "north up", "swath", "swath's window"])
def test_rows_and_columns_are_the_whole_cubes(tmp_path, kind):
    upside_down = Affine(15, 0, 500000, 0, 15, 4100000)
    cube = write_swath(tmp_path / "a.nc") if "swath" in kind else write_tiff(tmp_path / "a.tif", transform=upside_down)
    options = {"model": "linear"} | ({"window": (2, 3, 5, 6)} if "window" in kind else {})
    run = unmix.run(cube, library(), tmp_path / "maps", north_up=kind == "north up", report=False, **options)
    rows, cols = np.mgrid[:10, :12].reshape(2, -1)
    table = {"row": rows, "col": cols} | dict(zip(NAMES, TRUTH.reshape(-1, 3).T, strict=True))
    finer = TRUTH.repeat(2, axis=0).repeat(2, axis=1)
    for results in (run, run.read(), unmix.solve(cube, library(), **options)):
        for reference in (table, TRUTH, finer):
            found = unmix.validate(results, reference)
            assert found.mean.rmse < 1e-4
            assert found.samples == {"north up": 120, "swath": 110}.get(kind, 30)


def test_a_swath_on_the_map_needs_no_cube(tmp_path):
    cube = write_swath(tmp_path / "a.nc")
    run = unmix.run(cube, library(), tmp_path / "maps", model="linear", report=False)
    in_memory = unmix.solve(cube, library(), model="linear")
    cube.unlink()
    for results in (run, in_memory):
        assert unmix.validate(results, {"lon": [10.0035], "lat": [59.9985], "soil": [TRUTH[9, 3, 1]]}).mean.mae < 1e-4
    assert unmix.validate(run, run.read().abundances).mean.mae == 0
    with pytest.raises(unmix.UnmixError, match="cube is no longer where it was"):
        unmix.validate(run, TRUTH)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"name": ["a"], "soil": [1]}, "must say where its rows lie"),
        ({"lon": [37.0], "lat": [-117.0], "soil": [1]}, "Row 1 has a longitude of 37 and a latitude of -117"),
        ({"x": [300000], "y": [4100000], "soil": [1]}, "1 row outside the image. Check the coordinates"),
        ({"row": [1], "col": [1]}, "neither a column for each class"),
        ({"row": [1, 2], "col": [1]}, "columns of one length"),
        ({"row": [], "col": [], "soil": []}, "has no rows"),
        (None, "must be a path, a dict or an array"),
    ],
)
def test_bad_places_get_their_cause(image, reference, message):
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.validate(image, reference)


def test_potsdam_against_rasterio(tmp_path, data, assert_agrees):
    cube, spectra = data("potsdam/cube.tif"), data("libraries/library_berlin.sli")
    run = unmix.run(cube, spectra, tmp_path / "maps", model="bundles", draws=2, report=False)
    names = run.read().names

    def sampled(path):
        _, _, shapes, columns = raw.read(path)
        with rasterio.open(run.folder / "abundances.tif") as maps:
            return np.array(list(maps.sample([np.frombuffer(shape[5:]) for shape in shapes]))), columns[0][:, None]

    estimate, labels = sampled(path := data("potsdam/points.gpkg"))
    assert_agrees(unmix.validate(run, path), estimate, labels == np.array(names), names=names)
    estimate, cover = sampled(path := data("potsdam/vegetation.gpkg"))
    assert_agrees(unmix.validate(run, path), estimate[:, 1:2], cover, names=["vegetation"])
    with rasterio.open(path := data("potsdam/labels.tif")) as raster:
        reference = np.vstack([[np.nan] * 4, np.eye(4)[[0, 0, 1, 1, 2, 3]]])[raster.read(1)]
    found = unmix.validate(run, path, rename="1=impervious,2=impervious,3=vegetation,4=vegetation,5=soil,6=water")
    assert_agrees(found, run.read().abundances, reference, run.read().uncertainty, names)
