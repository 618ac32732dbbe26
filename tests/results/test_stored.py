"""Results of every release open whole. The folders under tests/stored are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from building import NAMES, PIXELS, TRANSFORM, TRUTH, WAVELENGTHS, library, read_map

import unmix

STORED = Path(__file__).parents[1] / "stored"


def test_format_1():
    result = unmix.read_result(STORED / "format_1")
    assert (result.names, result.grid.transform) == (NAMES, TRANSFORM)
    np.testing.assert_allclose(result.abundances, TRUTH, atol=1e-5)
    np.testing.assert_allclose(unmix.solve(PIXELS, result.library).abundances, TRUTH, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "layers"),
    [("format_1_mesma", {"models"}), ("format_1_scaled", {"scale", "uncertainty"})],
)
def test_every_map_of_format_1_is_read_and_can_be_saved_again(tmp_path, name, layers):
    result = unmix.read_result(STORED / name)
    assert set(result.layers) == {"abundances", "rmse", *layers}
    again = unmix.read_result(result.save(tmp_path / "again"))
    for layer, values in result.layers.items():
        np.testing.assert_array_equal(np.atleast_3d(values), read_map(STORED / name / f"{layer}.tif"))
        np.testing.assert_array_equal(again.layers[layer], values)


def test_the_library_keeps_the_rows_that_models_refers_to():
    result = unmix.read_result(STORED / "format_1_mesma")
    assert (result.names, result.materials, result.library.rows) == (
        ("lake", "soil", "shade"),
        ("lake", "soil"),
        (2, 1),
    )
    assert set(np.unique(result.models)) == {-1, 1}


def test_folders_that_hold_something_else_say_so(tmp_path):
    cube = unmix.simulate(tmp_path / "scene", rows=20, cols=20, bands=20)
    unmix.run([cube], 3, tmp_path / "batch", report=False)
    later, broken = (shutil.copytree(STORED / "format_1", tmp_path / name) / "run.json" for name in ("later", "broken"))
    later.write_text(later.read_text().replace('"format": 1', '"format": 99'))
    broken.write_text(broken.read_text().replace('"materials"', '"gone"'))
    causes = {
        "scene": "simulated scene",
        "batch": "holds a batch",
        "later": "Upgrade",
        "broken": "damaged",
        "": "no run",
    }
    for name, cause in causes.items():
        with pytest.raises(unmix.UnmixError, match=cause):
            unmix.read_result(tmp_path / name)


def test_a_table_of_results_that_a_spreadsheet_has_sorted_and_added_to(tmp_path):
    samples = unmix.Library.of(PIXELS[0, :4], ["b", "a", "1", "a"], WAVELENGTHS)
    result = unmix.solve(samples, library())
    path = result.save(tmp_path / "out") / "abundances.csv"
    header, *rows = [line.split(",") for line in path.read_text().splitlines()]
    rows = [header, *sorted(rows, key=lambda row: row[0]), ["Total", "1", "1", "2"]]
    path.write_text("\r\n".join(";".join(["note", *row[::-1]]).replace(".", ",") for row in rows))
    np.testing.assert_array_equal(unmix.read_result(path.parent).abundances, result.abundances)
    path.write_text("\n".join(",".join(row) for row in rows[:-2]))
    with pytest.raises(unmix.UnmixError, match="no longer has the row 'b'"):
        unmix.read_result(path.parent)


def test_format_2():
    maps, table = (unmix.read_result(STORED / name) for name in ("format_2", "format_2_table"))
    assert (maps.grid.transform, table.labels[0], table.names) == (TRANSFORM, "first", NAMES)
    np.testing.assert_allclose(table.abundances, TRUTH[0, :2], atol=1e-5)
    np.testing.assert_allclose(maps.abundances, TRUTH[..., [2, 0, 1]], atol=0.02)
    assert maps.library.count.endmembers == len(maps.library.origins) == 3
    np.testing.assert_allclose(unmix.solve(PIXELS, maps.library).abundances, maps.abundances, atol=1e-5)
