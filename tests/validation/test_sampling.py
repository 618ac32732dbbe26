"""`sample`, and the areas that `validate` estimates from its plots."""

import csv

import numpy as np
import pytest
from building import MAP_INFO, NAMES, SPECTRA, command, library, write_envi
from pyogrio import raw
from scipy.stats import t

import unmix

SIZE = 50
_random = np.random.default_rng(0)
MAPPED = _random.dirichlet([2, 2, 0.05], (SIZE, SIZE))
# The map has too little lake, and that only where it shows some.
TRUTH = MAPPED * [1, 1, 4] * np.exp(_random.normal(0, 0.2, MAPPED.shape))
TRUTH /= TRUTH.sum(axis=2, keepdims=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    cube = write_envi(folder, MAPPED @ SPECTRA, map_info=MAP_INFO)
    return unmix.run(cube, library(), folder / "maps", model="linear", report=False)


def cells_of(columns):
    x, y = (np.array(columns[axis], float) for axis in "xy")
    return ((4100000 - y) // 15).astype(int), ((x - 500000) // 15).astype(int)


def filled(plots):
    return plots.columns | dict(zip(NAMES, TRUTH[cells_of(plots.columns)].T, strict=True))


def test_plots_are_seeded_distinct_and_meet_the_rare_material(run):
    plots = unmix.sample(run, 60)
    rows, cols = cells_of(plots.columns)
    assert len(set(zip(rows, cols, strict=True))) == 60
    assert plots["weight"].sum() == pytest.approx(SIZE**2)
    assert MAPPED[rows, cols, 2].mean() > 3 * MAPPED[..., 2].mean()
    np.testing.assert_array_equal(unmix.sample(run.read(), 60)["x"], plots["x"])
    assert len(set(unmix.sample(run, 60, seed=1)["x"] * 1e7 + plots["y"]) & set(plots["x"] * 1e7 + plots["y"])) < 10


def test_the_estimates_are_unbiased_and_their_intervals_hold(run):
    result, true = run.read(), TRUTH.mean(axis=(0, 1))
    found = [unmix.validate(result, filled(unmix.sample(result, 40, seed=seed))).classes for seed in range(150)]
    low, estimate, high = (
        np.array([[getattr(classes[n], key) for n in NAMES] for classes in found])
        for key in ("low", "estimate", "high")
    )
    assert abs(MAPPED[..., 2].mean() - true[2]) > 0.01
    np.testing.assert_allclose(estimate.mean(axis=0), true, atol=0.003)
    assert ((low <= true) & (true <= high)).mean(axis=0).min() >= 0.93


def test_without_weights_it_is_the_textbooks_difference_estimator(run):
    rows, cols = np.divmod(np.arange(30) * 83, SIZE)
    soil = unmix.validate(run, {"row": rows, "col": cols, "soil": TRUTH[rows, cols, 1], "weight": rows + 1}).classes[
        "soil"
    ]
    errors = (MAPPED - TRUTH)[rows, cols, 1]
    margin = t.ppf(0.975, 29) * np.sqrt((errors.var(ddof=1) + 0.5**2 / 29) / 30)
    middle = MAPPED[..., 1].mean() - errors.mean()
    assert (soil.low, soil.estimate, soil.high) == pytest.approx((middle - margin, middle, middle + margin), abs=1e-5)
    assert (soil.low_m2, soil.area_m2) == pytest.approx((soil.low * 225 * SIZE**2, soil.estimate * 225 * SIZE**2))


def test_a_csv_is_filled_in_part_and_goes_to_validate_and_calibrate(run, tmp_path):
    command("sample", run.folder, "-n", "30", "-o", path := tmp_path / "plots.csv")
    assert "exists" in command("sample", run.folder, "-o", path, status=1)
    assert "30 rows with no reference" in command("validate", run.folder, path, status=1)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [rows[0][name] for name in NAMES] == ["", "", ""]
    for row in rows[:24]:
        row |= dict(zip(NAMES, TRUTH[cells_of(row)].tolist(), strict=True))
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    printed = command("validate", run.folder, path, "-o", tmp_path / "areas.json")
    for part in ("24 rows", "6 rows with no reference", "counts by its weight", "95% interval", " ha", "at random"):
        assert part in printed
    assert "Unpaired" not in printed
    again = unmix.solve(run.record["inputs"][0]["path"], library(), calibrate=path)
    assert again.record["model"]["learning"]["samples"] == 24
    assert "Calibration left out 6 rows with no reference." in again.notes


def test_a_geopackage_has_points_and_empty_fields(run, tmp_path):
    plots = unmix.sample(run, 20, tmp_path / "plots.gpkg")
    about, _, shapes, columns = raw.read(tmp_path / "plots.gpkg")
    assert (about["geometry_type"], about["crs"], len(shapes)) == ("Point", "EPSG:32611", 20)
    assert np.isnan(columns[-1]).all()
    done = filled(plots)
    raw.write(tmp_path / "done.gpkg", shapes, list(done.values()), list(done), geometry_type="Point", crs=about["crs"])
    assert (
        unmix.validate(run, tmp_path / "done.gpkg").as_dict()["classes"]
        == unmix.validate(run, done).as_dict()["classes"]
    )


def test_results_without_a_map_get_rows_and_columns_of_the_whole_cube(tmp_path):
    pixels = MAPPED @ SPECTRA
    pixels[:12] = np.nan
    result = unmix.solve(write_envi(tmp_path, pixels), library().rename({"soil": "Row"}), window=(10, 20, 5, 5))
    plots = unmix.sample(result, 15)
    assert (set(plots["row"]), set(plots["col"]), set(plots["weight"])) == ({12, 13, 14}, {20, 21, 22, 23, 24}, {1})
    assert "Row fraction" in plots.columns
    with pytest.raises(unmix.UnmixError, match="Only 15 pixels"):
        unmix.sample(result, 16)
    with pytest.raises(unmix.UnmixError, match=r"must end in \.csv"):
        plots.save(tmp_path / "plots.gpkg")


def test_the_areas_go_into_a_table_that_replaces_only_its_own_kind(run, tmp_path):
    found = unmix.validate(run, filled(unmix.sample(run, 60)))
    for _ in range(2):
        table, _ = found.save(tmp_path / "areas.csv")
    with table.open() as file:
        rows = {row["class"]: float(row["high_m2"]) for row in csv.DictReader(file)}
    assert rows == pytest.approx({name: agreement.high_m2 for name, agreement in found.classes.items()})
    table.write_text(table.read_text() + "my own row\n")
    with pytest.raises(unmix.UnmixError, match="not replaced"):
        found.save(table)
