import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import (
    MAP_INFO,
    NAMES,
    TRANSFORM,
    box,
    command,
    library,
    point,
    scene,
    write_csv,
    write_envi,
    write_layer,
    write_tiff,
)
from pyogrio import raw

import unmix

PIXELS, TRUTH = scene(20, 30)
PIXELS[:2, :5] = np.nan
SHAPES = [box(4, 6, 10, 16), box(2.5, 3, 4, 4.25), box(0, 0, 4, 5), box(10, 20, 30, 30), box(100, 0, 110, 10)]
DISTRICTS = ["whole", "parts", "gap", "=half()", "far"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zones")
    return unmix.run(write_envi(folder, PIXELS, map_info=MAP_INFO), library(), folder / "maps", report=False)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", "EPSG:32611"), ("a.shp", "EPSG:3857"), ("a.geojson", "EPSG:4326")]
)
def test_means_areas_and_what_has_no_result(run, tmp_path, name, crs):
    table = unmix.zones(run, write_layer(tmp_path / name, SHAPES, crs, district=DISTRICTS))
    parts = np.outer([0.5, 1], [1, 0.25])[..., None]
    means = [
        TRUTH[4:10, 6:16],
        (TRUTH[2:4, 3:5] * parts).sum(axis=(0, 1), keepdims=True) / parts.sum(),
        TRUTH[2:4, :5],
        TRUTH[10:, 20:],
    ]
    expected = np.array([*(values.mean(axis=(0, 1)) for values in means), [np.nan] * 3])
    np.testing.assert_allclose(np.transpose([table[name] for name in NAMES]), expected, atol=1e-3)
    np.testing.assert_allclose(table["pixels"], [60, 1.875, 10, 100, 0], atol=0.03)
    np.testing.assert_allclose(table["soil area_m2"][:4], (225 * table["pixels"] * table["soil"])[:4])
    np.testing.assert_allclose(table["no_result"], [0, 0, 0.5, 0.5, 1], atol=1e-3)
    assert table["district"].tolist() == DISTRICTS


def test_the_command_writes_a_table_or_a_geopackage(run, tmp_path):
    layer = write_layer(
        tmp_path / "a.geojson", SHAPES, "EPSG:4326", district=DISTRICTS, Soil=range(5), fid=list("vwxyz")
    )
    assert "5 rows, of which 1 have no pixel" in command("zones", run.folder, layer, "-o", tmp_path / "z.csv")
    rows = rows_of(tmp_path / "z.csv")
    assert float(rows[0]["soil"]) == pytest.approx(TRUTH[4:10, 6:16, 1].mean(), abs=1e-4)
    assert (rows[3]["district"], rows[3]["Soil_2"], rows[4]["soil"]) == ("'=half()", "3", "")
    command("zones", run.folder, layer, "-o", tmp_path / "z.gpkg")
    about, _, shapes, columns = raw.read(tmp_path / "z.gpkg")
    stored = dict(zip(about["fields"], columns, strict=True))
    assert (about["crs"], len(shapes), stored["district"][3]) == ("EPSG:4326", 5, "=half()")
    assert stored["soil"][0] == pytest.approx(float(rows[0]["soil"]))
    np.testing.assert_allclose(unmix.zones(run, tmp_path / "z.gpkg")["soil"], stored["soil"])


def test_a_result_in_memory_and_a_rotated_one(tmp_path):
    turned = TRANSFORM * Affine.rotation(30)
    cube = write_tiff(tmp_path / "cube.tif", PIXELS, transform=turned)
    ring = [list(turned * corner) for corner in [(6, 4), (16, 4), (16, 10), (6, 10), (6, 4)]]
    layer = write_layer(tmp_path / "a.gpkg", [{"type": "Polygon", "coordinates": [ring]}])
    table = unmix.zones(unmix.solve(cube, library()), layer)
    assert (table["zone"][0], table["leaf"][0]) == pytest.approx((1, TRUTH[4:10, 6:16, 0].mean()), abs=1e-5)


def test_scenes_of_one_place_have_a_row_each_even_without_dates(tmp_path):
    scenes = [write_tiff(tmp_path / f"{name}.tif", PIXELS[:, :cols]) for name, cols in (("june", 30), ("july", 10))]
    batch = unmix.run(scenes, library(), tmp_path / "out", report=False)
    table = unmix.zones(batch, write_layer(tmp_path / "a.gpkg", SHAPES[::3], district=["whole", "east"]))
    rows = [("whole", "june", 1), ("whole", "july", 0.4), ("east", "june", 0.5)]
    assert list(zip(table["district"], table["scene"], table["clear"], strict=True)) == rows
    assert table["leaf area_m2"][1] == pytest.approx(225 * TRUTH[4:10, 6:10, 0].sum(), rel=1e-5)


def test_bad_input_gets_one_line_and_nothing_is_lost(run, tmp_path):
    good, table = write_layer(tmp_path / "good.gpkg", SHAPES), tmp_path / "mine.csv"
    table.write_text("mine")
    before = good.read_bytes()
    for arguments, message in [
        ((write_layer(tmp_path / "a.shp", SHAPES, None), "-o", tmp_path / "z.csv"), "no coordinate system"),
        ((write_layer(tmp_path / "b.gpkg", SHAPES[4:]), "-o", tmp_path / "z.csv"), "No polygon lies inside"),
        ((write_layer(tmp_path / "c.gpkg", [point(1, 1)]), "-o", tmp_path / "z.csv"), "holds no polygons"),
        ((good, "-o", table), "exists. Use --overwrite"),
        ((good, "-o", good, "--overwrite"), "holds the polygons"),
    ]:
        printed = command("zones", run.folder, *arguments, status=1)
        assert message in printed
        assert len(printed.splitlines()) == 1
    assert (table.read_text(), good.read_bytes(), (tmp_path / "z.csv").exists()) == ("mine", before, False)
    with pytest.raises(unmix.UnmixError, match="no position on the map"):
        unmix.zones(unmix.solve(PIXELS, library()), good)


def test_no_command_replaces_results_or_their_inputs(tmp_path):
    cubes = [write_tiff(tmp_path / f"{name}.tif", PIXELS) for name in "ab"]
    out = unmix.run(cubes, spectra := write_csv(tmp_path / "spectra.csv"), tmp_path / "out").folder
    layer = write_layer(tmp_path / "a.geojson", SHAPES, "EPSG:4326", soil=[0.5] * 5).rename(tmp_path / "a.json")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for target in (spectra, out / "scenes.csv", out / "endmembers.csv", out / "b/../a/endmembers.csv"):
        for results in (out, out / "a"):
            assert "would be replaced" in command("zones", results, layer, "-o", target, "--overwrite", status=1)
    for target in (layer, out / "batch.json", out / "a/quicklook.png"):
        command("validate", out / "a", layer, "-o", target, status=1)
    command("inspect", out / "a", 5, 5, "-o", out / "a/quicklook.png", status=1)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("other", ["shapes", "raster"])
def test_a_geopackage_keeps_its_other_layers(run, tmp_path, other):
    project = tmp_path / "project.gpkg"
    if other == "shapes":
        write_layer(project, SHAPES, district=DISTRICTS)
    else:
        with rasterio.open(project, "w", "GPKG", 4, 4, 1, "EPSG:32611", TRANSFORM, "float32") as raster:
            raster.write(np.full((1, 4, 4), 7, "f4"))
    for count in (3, 2):
        table = unmix.zones(run, write_layer(tmp_path / f"{count}.gpkg", SHAPES[:count]))
        table.save(project, overwrite=True)
        assert len(raw.read(project, layer="zones")[2]) == count
    if other == "shapes":
        assert raw.read(project, layer="project")[3][0].tolist() == DISTRICTS
    else:
        with rasterio.open(project) as raster:
            assert (raster.read() == 7).all()
    with closing(sqlite3.connect(project)) as editor:  # as QGIS holds it
        editor.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text)")
        with pytest.raises(unmix.UnmixError, match="open in another program"):
            table.save(project, overwrite=True)
