"""`sample` and `validate` on a change: the areas lost and gained, with their intervals."""

import csv
import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import NAMES, SPECTRA, TRANSFORM, command, library, write_tiff
from pyogrio import raw

import unmix

SIZE = 100
WORDS = np.array(["none", "gained", "lost"], object)  # indexed by the sign


@pytest.fixture(scope="module")
def clearing(tmp_path_factory):
    """A real change, in which a square of leaf becomes soil."""
    folder = tmp_path_factory.mktemp("clearing")
    random = np.random.default_rng(0)
    before = random.dirichlet([40, 8, 2], (SIZE, SIZE))
    after = before.copy()
    after[10:30, 20:40] = [0.1, 0.86, 0.04]
    after[10:30, 20:40, 1:] += (before[10:30, 20:40, 2:] - 0.04) * [-1, 1]
    runs = []
    for year, fractions in ((2020, before), (2021, after)):
        pixels = fractions @ SPECTRA + random.normal(0, 1e-3, (SIZE, SIZE, SPECTRA.shape[1]))
        cube = write_tiff(folder / f"site_{year}-07-01.tif", pixels)
        runs.append(unmix.run(cube, library(), folder / str(year), model="linear", report=False))
    return unmix.change(*runs, folder / "change")


def change_with(signs, clearing, folder, transform=TRANSFORM, crs="EPSG:32611"):
    """Write a change with these signs for the leaf, and the opposite for the soil, as the last release wrote one."""
    all_signs = np.dstack([signs, -signs, 0 * signs])
    write_tiff(folder / "change.tif", 0.5 * all_signs, transform=transform, crs=crs, nodata=np.nan)
    write_tiff(folder / "significant.tif", np.nan_to_num(all_signs, nan=-9999), "int16", transform, crs, nodata=-9999)
    old_keys = ("program", "version", "format", "change", "pixels", "materials", "files")
    record = {key: value for key, value in clearing.record.items() if key in old_keys}
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def cells_of(plots, transform=TRANSFORM):
    return rasterio.transform.rowcol(transform, np.array(plots["x"], float), np.array(plots["y"], float))


def true_signs():
    signs = np.zeros((SIZE, SIZE), int)
    signs[9:30, 20:42] = -1
    return signs


@pytest.fixture(scope="module")
def plots(clearing):
    columns = unmix.sample(clearing, 120).columns
    return columns | {"leaf": true_signs()[cells_of(columns)]}


def test_the_worked_example_of_olofsson_2014(clearing, tmp_path):
    """Table 8 of the paper, as the R package mapaccuracy lists it. The map has 1,000 times fewer, larger pixels."""
    sizes = [200, 150, 3200, 6450]  # deforestation, forest gain, stable forest, stable non-forest
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    sign_of_class = np.array([-1, 1, 0, 0])
    random = np.random.default_rng(0)
    classes = random.permutation(np.repeat(range(4), sizes))
    side = 30 * 1000**0.5
    transform = Affine(side, 0, 0, 0, -side, 0)
    folder = change_with(sign_of_class[classes].reshape(SIZE, SIZE), clearing, tmp_path, transform, "EPSG:6933")

    strata = np.repeat(range(4), counts.sum(axis=1))
    pixels = [random.choice(np.flatnonzero(classes == index), counts[index].sum(), False) for index in range(4)]
    rows, cols = np.divmod(np.concatenate(pixels), SIZE)
    table = {
        "row": rows,
        "col": cols,
        "stratum": np.array(["loss", "gain", "forest", "other"])[strata],
        "weight": (sizes / counts.sum(axis=1))[strata],
        "leaf": np.concatenate([np.repeat(sign_of_class, row) for row in counts]),
    }
    lost, gained = unmix.validate(folder, table).classes.values()

    hectares = np.array([[area.area_m2, 1.96 * area.standard_error_m2] for area in (lost, gained)]) / 1e4
    np.testing.assert_allclose(hectares, [[21_158, 6_158], [11_686, 3_756]], atol=0.5)
    accuracies = [lost.users_accuracy, lost.producers_accuracy, gained.users_accuracy, gained.producers_accuracy]
    np.testing.assert_allclose(accuracies, [0.88, 0.75, 0.73, 0.85], atol=0.005)
    assert lost.mapped_m2 / 1e4 == pytest.approx(18_000)
    assert lost.low_m2 / 1e4 == pytest.approx(21_158 - 6_158, rel=0.01)
    assert 21_158 + 6_158 < lost.high_m2 / 1e4 < 21_158 + 1.35 * 6_158

    # Without the two columns, the strata are the map's loss, its gain and the rest.
    del table["stratum"], table["weight"]
    assert unmix.validate(folder, table).classes["leaf lost"].estimate == pytest.approx(
        0.02 * 66 / 75 + 0.965 * 3 / 490
    )


@pytest.fixture(scope="module")
def small_loss(clearing, tmp_path_factory):
    """The signs of a map that shows a loss in 2.5% of its pixels, its folder, and many draws of plots."""
    mapped = np.zeros((SIZE, SIZE))
    mapped[40:55, 30:45] = -1
    mapped[:10] = np.nan
    folder = change_with(mapped, clearing, tmp_path_factory.mktemp("small_loss"))
    return mapped, folder, [unmix.sample(folder, 150, seed=seed).columns for seed in range(50)]


@pytest.mark.parametrize(("missed_share", "false_share"), [(0, 0.06), (0.012, 0), (0.035, 0.3)])
def test_intervals_hold_for_rare_change_that_the_map_missed(small_loss, missed_share, false_share):
    mapped, folder, draws = small_loss
    random = np.random.default_rng(1)
    truth = np.where(random.random(mapped.shape) < false_share, 0, mapped)
    truth[(random.random(mapped.shape) < missed_share) & (mapped == 0)] = -1

    areas = []
    for columns in draws:
        signs = np.where(columns["plot"] % 7 == 0, np.nan, truth[cells_of(columns)])
        areas.append(unmix.validate(folder, columns | {"leaf": signs}).classes["leaf lost"])
    true_share = -np.nanmean(truth)
    assert np.mean([area.low <= true_share <= area.high for area in areas]) >= 0.9
    assert np.mean([area.estimate for area in areas]) == pytest.approx(true_share, rel=0.15)


def test_the_plots_say_what_to_fill_in_and_meet_the_change_and_its_edge(clearing):
    plots = unmix.sample(clearing, 120)
    assert list(plots.columns)[-6:] == ["from", "to", "fill_in", *NAMES]
    assert [plots[key][0] for key in ("from", "to", "fill_in")] == ["2020-07-01", "2021-07-01", "lost, gained or none"]
    assert plots["weight"].sum() == pytest.approx(SIZE**2)
    rows, cols = cells_of(plots)
    steps_from_centre = np.maximum(np.abs(np.subtract(rows, 19.5)), np.abs(np.subtract(cols, 29.5)))
    assert (steps_from_centre < 10).sum() > 3 * 120 * 0.04
    assert (steps_from_centre == 10.5).sum() > 3 * 120 * 0.0084


def test_the_strata_do_not_depend_on_how_the_maps_are_read(clearing, plots, monkeypatch):
    monkeypatch.setattr("unmix.data.surface.BLOCK_VALUES", 9 * SIZE * 10)
    again = unmix.sample(clearing, 120)
    for heading in ("x", "y", "stratum", "weight"):
        np.testing.assert_array_equal(again[heading], plots[heading])


@pytest.mark.parametrize(
    ("heading", "lost", "same", "rename"),
    [
        ("leaf", "lost", "none", None),
        ("Leaf change", " Loss", "No change", None),
        ("change_in_leaf", "L", "0", None),
        ("leaf", "-0,45", "0,03", None),
        ("leaf", "-45", "+4", None),
        ("leaf", "−45 %", "-2%", None),
        ("forest", "cleared", "stable", "forest=leaf,cleared=lost"),
        ("leaf", "2", "1", "2=lost,1=none"),
    ],
)
def test_answers_are_read_as_people_write_them(clearing, plots, tmp_path, heading, lost, same, rename):
    table = {key: values for key, values in plots.items() if key != "leaf"}
    table[heading] = np.where(plots["leaf"] < 0, lost, same)
    table["remarks"] = ["see photo"] * len(plots["leaf"])
    rows = [[str(cell or "").replace(".", ",") for cell in row] for row in zip(*table.values(), strict=True)]
    with (tmp_path / "plots.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([table, *sorted(rows)])
    found = unmix.validate(clearing, tmp_path / "plots.csv", rename=rename)
    expected = unmix.validate(clearing, plots).classes["leaf lost"]
    assert found.classes["leaf lost"].high == pytest.approx(expected.high)
    assert expected.low_m2 < 21 * 22 * 225 < expected.high_m2
    assert found.unpaired_materials == ("soil", "lake")


@pytest.mark.parametrize(
    ("lost", "same", "message"),
    [
        ("", "", "No plot is filled in"),
        ("lost", "", "Write none where the material did not change"),
        ("yes", "no", "has 'yes' for 'leaf'"),
        ("-", "0", "has '-' for 'leaf'"),
        ("2", "1", "translates codes"),
    ],
)
def test_answers_that_could_be_misread_are_refused(clearing, plots, lost, same, message):
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.validate(clearing, plots | {"leaf": np.where(plots["leaf"] < 0, lost, same)})


def test_doubtful_plots_are_named(clearing, plots):
    soil = WORDS[-plots["leaf"]]
    soil[4] = ""
    classes = unmix.validate(clearing, plots | {"soil": soil}).classes
    assert classes["leaf lost"].no_interval is None
    assert "Row 5 has answers for only some materials" in classes["soil gained"].no_interval
    soil[4] = "?"
    assert unmix.validate(clearing, plots | {"soil": soil}).classes["soil gained"].samples == 119

    assert "opposite of the map" in unmix.validate(clearing, plots | {"leaf": -plots["leaf"]}).notes[-1]
    only_changed = {heading: values[plots["stratum"] > 1] for heading, values in plots.items()}
    assert unmix.validate(clearing, only_changed).classes["leaf lost"].low is None
    with pytest.raises(unmix.UnmixError, match="not with a raster"):
        unmix.validate(clearing, true_signs())


def test_pixels_count_by_their_area_in_degrees(clearing, tmp_path):
    transform = Affine(0.6, 0, 0, 0, -0.6, 70)
    truth = np.zeros((SIZE, SIZE))
    truth[:30] = -1
    folder = change_with(truth, clearing, tmp_path, transform, "EPSG:4326")
    columns = unmix.sample(folder, 400).columns
    lost = unmix.validate(folder, columns | {"leaf": truth[cells_of(columns, transform)]}).classes["leaf lost"]
    top, edge, bottom = np.sin(np.radians([70, 52, 10]))
    assert lost.estimate == pytest.approx((top - edge) / (top - bottom), rel=0.05)


def test_the_commands_go_through_a_geopackage_with_fields_of_text(clearing, tmp_path):
    path = tmp_path / "plots.gpkg"
    assert "write lost, gained or none" in command("sample", clearing.folder, "-o", path)
    assert "No plot is filled in" in command("validate", clearing.folder, path, status=1)
    about, _, shapes, values = raw.read(path)
    columns = dict(zip(about["fields"], values, strict=True))
    assert columns["leaf"].dtype == object
    columns["leaf"] = WORDS[true_signs()[cells_of(columns)]]
    raw.write(
        path, shapes, list(columns.values()), list(columns), layer="plots", geometry_type="Point", crs=about["crs"]
    )

    printed = command("validate", clearing.folder, path, "-o", tmp_path / "areas.csv")
    with (tmp_path / "areas.csv").open() as file:
        lost, gained = csv.DictReader(file)
    assert (lost["class"], gained["found"]) == ("leaf lost", "0")
    assert float(lost["mapped_m2"]) == pytest.approx(clearing.record["materials"][0]["lost_m2"])
    assert f"{float(lost['low_m2']) / 1e4:.1f} ha to" in printed
    assert (tmp_path / "areas.png").exists()
