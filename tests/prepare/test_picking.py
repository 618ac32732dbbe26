"""Endmembers from places."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import (
    MAP_INFO,
    NAMES,
    SPECTRA,
    TRANSFORM,
    WAVELENGTHS,
    box,
    command,
    point,
    read_map,
    read_record,
    scene,
    write_envi,
    write_layer,
    write_tiff,
)
from rasterio.warp import transform

import unmix

PURE = {"leaf": (2, 3), "soil": (12, 23), "lake": (22, 13)}
PATCHES = {name: (row - 1, col - 2, row + 4, col + 4) for name, (row, col) in PURE.items()}


def pixels_and_truth(noise=1e-3):
    truth = scene(30, 40)[1]
    for pure, (top, left, bottom, right) in zip(np.eye(3), PATCHES.values(), strict=True):
        truth[top:bottom, left:right] = pure
    return (truth @ SPECTRA + np.random.default_rng(0).normal(0, noise, (30, 40, 40))).astype("f4"), truth


PIXELS, TRUTH = pixels_and_truth()


@pytest.fixture
def cube(tmp_path):
    return write_envi(tmp_path, PIXELS, map_info=MAP_INFO)


def table(path, text):
    path.write_text(text)
    return path


def picks_as(form, folder):
    shapes = [point(*place) for place in PURE.values()]
    x, y = np.transpose([shape["coordinates"] for shape in shapes])
    if form in ("gpkg", "shp", "geojson", "kml", "fgb"):
        crs = "EPSG:3857" if form in ("gpkg", "shp") else "EPSG:4326"
        return write_layer(folder / f"picks.{form}", shapes, crs, name=NAMES)
    if form == "dict":
        return PURE
    columns = {
        "class,row,col": np.transpose(list(PURE.values())),
        "Label;Column;Row": np.transpose(list(PURE.values()))[::-1],
        "material,x,y": (x, y),
        "name,lon,lat": transform("EPSG:32611", "EPSG:4326", x, y),
    }[form]
    separator = ";" if ";" in form else ","
    return table(
        folder / "picks.csv",
        "\n".join([form, *(separator.join(map(str, row)) for row in zip(NAMES, *columns, strict=True))]),
    )


@pytest.mark.parametrize(
    "form",
    ["gpkg", "shp", "geojson", "kml", "dict", "class,row,col", "Label;Column;Row", "material,x,y", "name,lon,lat"],
)
def test_picked_pixels_give_exactly_what_their_spectra_give(cube, tmp_path, form):
    library = unmix.Library.of([PIXELS[place] for place in PURE.values()], NAMES, WAVELENGTHS)
    picked = unmix.solve(cube, picks_as(form, tmp_path), model="auto")
    assert picked.names == NAMES
    np.testing.assert_array_equal(picked.abundances, unmix.solve(cube, library, model="auto").abundances)


def test_four_pixels_of_jasper(data, tmp_path):
    cube, places = data("jasper/cube.hdr"), {"tree": (10, 10), "water": (50, 30), "dirt": (70, 90), "road": (14, 71)}
    picks = table(tmp_path / "picks.csv", "name,row,col\n" + "\n".join(f"{n},{r},{c}" for n, (r, c) in places.items()))
    library = unmix.pick_endmembers(cube, places)
    np.testing.assert_allclose(library.spectra[3], unmix.open_cube(cube).read()[14, 71], rtol=1e-6)
    first, second = (
        unmix.run(cube, given, tmp_path / str(i), report=False).read()
        for i, given in enumerate((picks, library.save(tmp_path / "l.csv")))
    )
    np.testing.assert_array_equal(first.abundances, second.abundances)


def test_a_polygon_gives_its_inner_pixels_and_keeps_their_spread(cube, tmp_path):
    shapes = [box(top - 0.4, left - 0.4, bottom + 0.4, right + 0.4) for top, left, bottom, right in PATCHES.values()]
    layer = write_layer(tmp_path / "areas.gpkg", shapes, cover=NAMES, height=[1.0, 2.0, 3.0])
    picked = unmix.pick_endmembers(cube, layer)
    np.testing.assert_allclose(picked.select("soil").spectra, PIXELS[11:16, 21:27].reshape(30, 40))
    linear = unmix.solve(cube, layer, model="linear")
    np.testing.assert_allclose(linear.abundances, TRUTH, atol=0.02)
    assert linear.library.deviations.std() == pytest.approx(1e-3, rel=0.1)
    auto = unmix.solve(cube, layer, model="auto")
    assert (auto.record["model"]["chosen"], len(auto.library)) == ("regression", 90)


def test_a_polygon_smaller_than_a_pixel_gives_that_pixel(cube, tmp_path):
    layer = write_layer(
        tmp_path / "small.gpkg", [box(r + 0.3, c + 0.3, r + 0.6, c + 1.1) for r, c in PURE.values()], name=NAMES
    )
    np.testing.assert_allclose(unmix.pick_endmembers(cube, layer).spectra, [PIXELS[place] for place in PURE.values()])


def test_a_large_polygon_gives_a_bounded_number(cube, tmp_path):
    layer = write_layer(tmp_path / "all.gpkg", [box(-500, -500, 900, 900), box(0, 0, 2, 2)], name=["all", "few"])
    assert unmix.pick_endmembers(cube, layer).column("class") == ("all",) * 400 + ("few",) * 4


@pytest.mark.parametrize("finer", [1, 3])
def test_a_raster_of_labels(cube, tmp_path, finer):
    labels = np.zeros((30, 40, 1))
    for code, (top, left, bottom, right) in enumerate(PATCHES.values(), 1):
        labels[top:bottom, left:right] = code
    labels = labels.repeat(finer, axis=0).repeat(finer, axis=1)
    labels[-1, -1] = 2 * (finer > 1)  # a ninth of a pixel
    path = write_tiff(tmp_path / "labels.tif", labels, "uint8", TRANSFORM * Affine.scale(1 / finer))
    result = unmix.solve(cube, path, model="linear", rename="class 1=leaf")
    assert result.names == ("leaf", "class 2", "class 3")
    assert "class 2 30," in result.notes[0]
    np.testing.assert_allclose(result.abundances, TRUTH, atol=0.02)


def test_an_envi_classification_has_its_names(tmp_path):
    labels = TRUTH.argmax(axis=-1)[..., None] + 1.0
    labels[TRUTH.max(axis=-1) < 1] = 0
    path = write_envi(tmp_path, labels, "<u1", name="classes", class_names="{Unclassified, leaf, soil, lake}")
    assert unmix.solve(PIXELS, path).names == NAMES


def test_picks_that_give_nothing_are_reported_by_name(tmp_path):
    pixels = PIXELS.copy()
    pixels[5, 30], mask = np.nan, np.ones((30, 40, 1))
    mask[25:, 30:] = 0
    rows = [f"{name},{name} A,{row},{col}" for name, (row, col) in PURE.items()]
    rows += ["leaf,far oak,300,2", "Soil,gap,5,30", "roof,barn,27,35"]
    picks = table(tmp_path / "picks.csv", "\n".join(["class,name,row,col", *rows]))
    cube, options = write_envi(tmp_path, pixels, map_info=MAP_INFO), ("--mask", write_tiff(tmp_path / "mask.tif", mask))
    printed = command(cube, "-e", picks, *options, "--window", 0, 20, 10, 10, "-o", tmp_path / "out")
    for words in (
        "'far oak' (line 5): outside",
        "'gap' (line 6): ignore",
        "'barn' (line 7): outside the mask",
        "'roof' has no",
    ):
        assert words in printed
    np.testing.assert_allclose(read_map(tmp_path / "out/abundances.tif")[:5], TRUTH[:5, 20:30], atol=0.03)
    assert str(picks) in [stamp["path"] for stamp in read_record(tmp_path / "out")["inputs"]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f: write_layer(f / "a.shp", [point(2, 3), point(5, 5)], None, name=["a", "b"]), "no coordinate system"),
        (
            lambda f: write_layer(f / "a.gpkg", [point(2, 3), point(5, 5)], height=[1.5, 2]),
            "No column names the materials",
        ),
        (
            lambda f: write_layer(f / "a.gpkg", [point(200, 3), point(500, 5)], name=["a", "b"]),
            "No place lies on a valid",
        ),
        (lambda f: table(f / "a.csv", "row,col\n400,2\n500,4\n600,5"), "No column names the materials"),
        (lambda f: table(f / "a.csv", "row,col,class\n1,2,a\n3,4,\n5,5,b"), "Line 3 has no class"),
        (lambda f: table(f / "a.csv", "row,col,class\n1,2,a\n3,four,b"), "'four' for 'col'"),
        (lambda f: table(f / "a.csv", "row,col,class\n1,2,a"), "as --known"),
        (lambda f: write_tiff(f / "a.tif", PIXELS[..., :1]), "whole numbers"),
        (lambda f: write_tiff(f / "a.tif"), "1 band, not 40"),
    ],
)
def test_bad_places_get_one_line_and_nothing_is_written(cube, tmp_path, make, message):
    printed = command(cube, "-e", make(tmp_path), "-o", tmp_path / "out", status=1)
    assert message in printed
    assert len(printed.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_spectra_that_say_where_they_were_taken_stay_a_library(cube, tmp_path):
    heading = "name,row,col," + ",".join(map(str, WAVELENGTHS))
    path = table(
        tmp_path / "a.csv",
        "\n".join([heading, *(f"{n},0,0," + ",".join(map(str, s)) for n, s in zip(NAMES, SPECTRA, strict=True))]),
    )
    np.testing.assert_allclose(unmix.solve(cube, path).library.spectra, SPECTRA)


def test_in_a_batch_the_picks_serve_all_cubes(tmp_path):
    west = write_tiff(tmp_path / "west.tif", PIXELS[:, :20])
    east = write_tiff(tmp_path / "east.tif", PIXELS[:, 20:] * 10_000, transform=TRANSFORM * Affine.translation(20, 0))
    layer = write_layer(tmp_path / "picks.gpkg", [box(*patch) for patch in PATCHES.values()], name=NAMES)
    options = {"output": tmp_path / "out", "model": "linear", "rename": "leaf=tree", "report": False}
    with rasterio.open(unmix.run([west, east], layer, **options).mosaic) as mosaic:
        assert mosaic.descriptions == ("tree", "soil", "lake")
        np.testing.assert_allclose(mosaic.read().transpose(1, 2, 0), TRUTH, atol=0.02)
    (tmp_path / "out/east/run.json").rename(tmp_path / "gone.json")
    for file in (tmp_path / "out/east").iterdir():
        file.unlink()
    again = unmix.run([west, east], layer, **options)
    assert (again.reused, again.runs["east"].read().names) == (("west",), ("tree", "soil", "lake"))


def test_potsdams_points(data, tmp_path):
    result = unmix.solve(data("potsdam/cube.tif"), data("potsdam/points.gpkg"), class_column="level_1", model="auto")
    assert sorted(result.names) == ["impervious", "soil", "vegetation", "water"]
    assert result["water"][read_map(data("potsdam/labels.tif"))[..., 0] == 6].mean() >= 0.7
