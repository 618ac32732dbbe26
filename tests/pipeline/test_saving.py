"""What is saved comes back whole."""

from dataclasses import asdict

import numpy as np
import pytest
from building import MAP_INFO, NAMES, PIXELS, SPECTRA, TRANSFORM, WAVELENGTHS, library, scene, write_envi

import unmix


@pytest.fixture
def cube(tmp_path):
    """Materials vary in it, so that extracted endmembers have a spread."""
    pixels = scene(40, 40, 1e-3)[0]
    slopes = np.random.default_rng(1).normal(0, 0.03, (40, 40, 4)) @ np.cos(np.outer(range(4), np.linspace(0, 3, 40)))
    return write_envi(tmp_path, pixels * (1 + slopes), map_info=MAP_INFO)


def assert_same_library(first, second):
    def content(library):
        return {key: value for key, value in asdict(library).items() if key not in ("files", "notes")}

    assert type(first) is type(second)
    np.testing.assert_equal(content(first), content(second))


@pytest.mark.parametrize("name", ["found.csv", "found.sli"])
def test_endmembers_are_saved_without_loss(tmp_path, cube, name):
    found = unmix.extract_endmembers(cube, match=library(), exclude_bands="4-6")
    assert found.count.curve and found.origins[0].matches and found.deviations.any()
    assert_same_library(unmix.read_library(found.save(tmp_path / name)), found)
    with pytest.raises(FileExistsError, match="overwrite"):
        library().save(tmp_path / name)
    assert_same_library(unmix.read_library(library().save(tmp_path / name, overwrite=True)), library())


def test_a_library_keeps_what_a_table_would_lose(tmp_path):
    bands = unmix.Bands(3, [400.0, 500, 600], [5.0, 6, 7], [1, 0, 1])
    odd = unmix.Library(np.array([[0, -2000, 1.0], [0, 3, np.nan]]), ("fwhm", "a, {b}"), bands, {"id": ("1", "")})
    assert_same_library(unmix.read_library(odd.save(tmp_path / "odd.csv")), odd)


def test_saving_never_replaces_the_header_of_a_cube(tmp_path, cube):
    with pytest.raises(FileExistsError, match=r"cube\.hdr"):
        library().save(tmp_path / "cube.sli", overwrite=True)


def test_reused_endmembers_keep_their_error_bars_even_when_edited(tmp_path, cube):
    first = unmix.run(cube, 3, tmp_path / "a", model="linear", error_bars=True, report=False).read().uncertainty
    table = tmp_path / "a/endmembers.csv"

    def bars(spectra):
        return unmix.solve(cube, spectra, model="linear", error_bars=True).uncertainty

    np.testing.assert_allclose(bars(table), first, atol=1e-6)
    np.testing.assert_allclose(bars(tmp_path / "a/endmembers.sli"), first, atol=1e-6)
    assert bars(unmix.read_library(table).spectra).mean() != pytest.approx(first.mean(), rel=0.1)

    values = np.loadtxt(table, delimiter=",", skiprows=1)[:, [0, 3, 1, 2]]
    np.savetxt(table, values, "%.6g", ";", header="nm;soil;lake;leaf", comments="")
    assert unmix.read_library(table).names == ("soil", "lake", "leaf")
    np.testing.assert_allclose(bars(unmix.read_library(table).select("lake, leaf, soil")), first, atol=1e-4)
    np.savetxt(table, values * [1, 2, 2, 2], "%.6g", ";", header="nm;a;b;c", comments="")
    assert type(unmix.read_library(table)) is unmix.Library


def test_a_damaged_sidecar_is_named(tmp_path):
    path = library().save(tmp_path / "a.csv")
    (tmp_path / "a.unmix.npz").write_bytes((tmp_path / "a.unmix.npz").read_bytes()[:200])
    with pytest.raises(unmix.UnmixError, match=r"a\.unmix\.npz, beside it, is damaged"):
        unmix.read_library(path)


@pytest.mark.parametrize(
    "options", [{"model": "mesma", "select": "lake,soil"}, {"model": "scaled", "error_bars": True}]
)
def test_a_saved_result_is_what_a_run_writes(tmp_path, cube, options):
    result = unmix.solve(cube, library(), **options)
    saved, run = result.save(tmp_path / "saved"), unmix.run(cube, library(), tmp_path / "run", report=False, **options)
    again = unmix.read_result(saved)
    assert (again.names, again.library.rows, again.grid.transform) == (result.names, result.library.rows, TRANSFORM)
    assert again.record["files"] == run.record["files"]
    for name in (name for name in run.record["files"] if name.endswith((".tif", ".csv"))):
        assert (saved / name).read_bytes() == (run.folder / name).read_bytes(), name
    assert again.record["materials"] == [pytest.approx(material) for material in run.record["materials"]]
    with pytest.raises(FileExistsError):
        result.save(saved)
    again.rename({"soil": "sand"}).save(saved, overwrite=True)
    np.testing.assert_array_equal(unmix.read_result(saved)["sand"], again["soil"])


def test_a_list_of_spectra_is_saved_as_tables_and_a_stack_is_refused(tmp_path):
    result = unmix.solve(PIXELS[0], unmix.Library.of(SPECTRA, NAMES, WAVELENGTHS))
    np.testing.assert_array_equal(unmix.read_result(result.save(tmp_path / "a")).abundances, result.abundances)
    with pytest.raises(unmix.UnmixError, match="one whole image"):
        unmix.solve(PIXELS[None], SPECTRA).save(tmp_path / "b")
