"""Every way in gives one scene."""

import csv
import zipfile

import numpy as np
import pytest
import rioxarray
import xarray as xr
from building import (
    MAP_INFO,
    NAMES,
    PIXELS,
    SPECTRA,
    TRANSFORM,
    TRUTH,
    WAVELENGTHS,
    command,
    library,
    scene,
    write_csv,
    write_envi,
    write_tiff,
)

import unmix

UNITS = {
    "0 to 1": (1, "<f4", {}),
    "percent": (100, "<f4", {}),
    "times 1000": (1000, "<i2", {}),
    "times 10000": (10000, "<i2", {}),
    "declared": (10000, "<i2", {"reflectance_scale_factor": 10000}),
}
MODELS = ["linear", "scaled", "mesma", "bundles"]


def with_dropouts(seed, unit):
    """Stored values of a cube that is larger than the sample, and which pixels must be left out."""
    random = np.random.default_rng(seed)
    rows, cols = random.integers(150, 190, 2)
    pixels, truth = scene(rows, cols, 1e-3, seed)
    stored, lost = pixels * unit, np.zeros((rows, cols), bool)
    often, seldom, junk = random.choice(40, 3, replace=False)
    stored[..., junk] = random.uniform(0, unit, (rows, cols))
    stored[random.integers(12) :: 12, :, often] = -9999  # whole lines, which a sample of few lines could miss
    lost[random.integers(rows, size=30), random.integers(cols, size=30)] = True
    stored[lost, seldom] = -9999
    stored[:5, :60], lost[:5, :60] = 0, True
    return stored, truth, lost


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("model", MODELS)
def test_all_ways_in_give_the_same_fractions_and_masked_pixels(tmp_path, model, unit):
    factor, dtype, declared = UNITS[unit]
    stored, truth, lost = with_dropouts(MODELS.index(model) * 5 + list(UNITS).index(unit), factor)
    cube, spectra = write_envi(tmp_path, stored, dtype, **declared), write_csv(tmp_path / "spectra.csv")
    options = {"model": model} | ({"draws": 2} if model == "bundles" else {})
    expected = unmix.solve(cube, spectra, **options)
    np.testing.assert_array_equal(~expected.valid, lost)
    assert np.nanmean(np.abs(expected.abundances[..., :3] - truth)) < (0.2 if model == "mesma" else 0.01)

    lazy = rioxarray.open_rasterio(tmp_path / "cube.img", chunks={"y": 37})
    array = lazy.transpose("y", "x", "band").to_numpy()
    cubes = [write_envi(tmp_path, PIXELS * factor, dtype, name="other", **declared), cube]
    table = unmix.Library.of(array.reshape(-1, 40), wavelengths=WAVELENGTHS)
    ways = {
        "run": unmix.run(cube, spectra, tmp_path / "run", report=False, **options).read().abundances,
        "batch": unmix.run(cubes, spectra, tmp_path / "batch", report=False, **options).runs["cube"].read().abundances,
        "xarray": unmix.xr.solve(lazy, spectra, **options).abundances.transpose("y", "x", ...),
        "DataArray": unmix.solve(lazy, spectra, **options).abundances,
        "array": unmix.solve(array, library(), **options).abundances,
        "table": unmix.solve(table, spectra, **options).abundances.reshape(expected.abundances.shape),
    }
    for name, fractions in ways.items():
        np.testing.assert_allclose(fractions, expected.abundances, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("dims", [("band", "y", "x"), ("x", "wavelength", "y"), ("lat", "nu", "lon")])
def test_the_band_dimension_is_found_wherever_a_data_array_goes_in(dims):
    band = next(dim for dim in dims if dim in ("band", "wavelength", "nu"))
    rows, cols = ("lat", "lon") if "lat" in dims else ("y", "x")
    pixels, truth = scene(40, 40, 1e-4)
    data = xr.DataArray(pixels, {band: WAVELENGTHS}, (rows, cols, band)).transpose(*dims)
    found = unmix.extract_endmembers(data, 3)
    np.testing.assert_allclose(found.spectra, SPECTRA[[2, 0, 1]], atol=0.01)
    assert unmix.count_endmembers(data) == 3

    spectra = xr.DataArray(SPECTRA.T[::-1], {band: WAVELENGTHS[::-1], "kind": list(NAMES)}, (band, "kind"))
    mask = xr.DataArray(truth[..., 0] < 0.9, dims=(rows, cols)).transpose(cols, rows)
    spectra = spectra.rename({band: "band"})
    result = unmix.solve(data, spectra, mask=mask, uncertainty=xr.full_like(data, 1e-3))
    expected = np.where(truth[..., :1] < 0.9, truth, np.nan)
    assert result.names == NAMES
    np.testing.assert_allclose(
        result.abundances, expected.transpose(1, 0, 2) if dims[0] == "x" else expected, atol=2e-3
    )


def test_dimensions_that_leave_the_bands_in_doubt_are_refused():
    data = xr.DataArray(PIXELS[None], dims=("time", "y", "x", "nu"))
    with pytest.raises(unmix.UnmixError, match="`band_dim`"):
        unmix.solve(data, SPECTRA)
    np.testing.assert_allclose(unmix.solve(data, SPECTRA, band_dim="nu").abundances[0], TRUTH, atol=1e-9)


def test_a_data_array_keeps_its_place_in_a_run(tmp_path):
    data = rioxarray.open_rasterio(write_tiff(tmp_path / "a.tif")).isel(x=slice(2, None))
    result = unmix.run(data, SPECTRA, tmp_path / "out", report=False).read()
    assert (result.grid.crs.to_epsg(), result.grid.transform.c) == (32611, TRANSFORM.c + 30)
    np.testing.assert_allclose(result.abundances, TRUTH[:, 2:], atol=1e-5)


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_a_table_of_spectra_gives_a_table_of_fractions(tmp_path):
    names = ["=1+1", "plot 2, north", "土", *(f"s{number}" for number in range(9))]
    spectra = PIXELS[0].copy()
    spectra[4, 7] = np.nan
    samples = write_csv(tmp_path / "samples.csv", spectra[:, ::-1], names, WAVELENGTHS[::-1])
    out = tmp_path / "out"
    printed = command(samples, "-e", write_csv(tmp_path / "library.csv"), "--error-bars", "-o", out)
    assert "12 spectra × 40 bands" in printed
    assert "1 spectrum (8.3%)" in printed
    header, *rows = rows_of(out / "abundances.csv")
    assert (header, [row[0] for row in rows]) == (["name", *NAMES], ["'=1+1", *names[1:]])
    assert rows[4][1:] == rows_of(out / "uncertainty.csv")[5][1:] == [""] * 3
    assert not list(out.glob("*.tif"))
    result = unmix.read_result(out)
    assert (result.labels, result.uncertainty.shape) == (tuple(names), (12, 3))
    np.testing.assert_allclose(result.abundances, np.where(np.isnan(spectra[:, 7:8]), np.nan, TRUTH[0]), atol=1e-6)
    assert "How much does each spectrum hold?" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("count", "options"),
    [(1, {"model": "scaled"}), (9, {"model": "mesma", "levels": [4], "shade_range": (-1, 1)}), (1500, {})],
)
def test_tables_of_any_length_get_a_report(tmp_path, count, options):
    pixels, truth = scene(1, count, 1e-4)
    run = unmix.run(unmix.Library.of(pixels[0], wavelengths=WAVELENGTHS), library(), tmp_path / "out", **options)
    assert sorted(run.record["files"]) == sorted(path.name for path in run.folder.iterdir())
    np.testing.assert_allclose(run.read().abundances[:, :3], truth[0], atol=0.01)


def test_the_pure_spectra_of_a_small_table_are_its_endmembers():
    fractions = np.vstack([np.eye(3), [[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0, 0.4, 0.6]]])
    table = unmix.Library.of(fractions @ SPECTRA + np.random.default_rng(0).normal(0, 1e-3, (6, 40)))
    np.testing.assert_allclose(unmix.extract_endmembers(table, 3).spectra, SPECTRA[[2, 0, 1]], atol=0.005)


def test_what_needs_an_image_is_refused_for_a_table(tmp_path):
    samples = write_csv(tmp_path / "samples.csv")
    assert "--window needs one image" in command(samples, "-e", samples, "--window", 0, 0, 1, 2, status=2)
    assert "--north-up does not apply" in command(samples, "-e", samples, "--north-up", status=2)


def test_a_batch_may_mix_tables_and_images(tmp_path):
    sources = [write_csv(tmp_path / "samples.csv"), write_envi(tmp_path, map_info=MAP_INFO)]
    runs = unmix.run(sources, library(), tmp_path / "out", report=False).runs
    np.testing.assert_allclose(runs["samples"].read().abundances, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(runs["cube"].read().abundances, TRUTH, atol=1e-5)


def test_gdals_own_paths_go_through_a_run_and_a_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("scenes.zip", "w") as archive:
        for name in ("june.tif", "july.tif"):
            archive.write(write_tiff(tmp_path / name), name)
    names, spectra = (
        [f"/vsizip/{tmp_path}/scenes.zip/{month}.tif" for month in ("june", "july")],
        write_csv(tmp_path / "a.csv"),
    )
    assert "10 rows" in command("info", names[0])
    command(names[0], "-e", spectra, "--no-report")
    command(*names, "-e", spectra, "--no-report")
    for folder in ("scenes_june_unmix", "batch_unmix/scenes_july"):
        np.testing.assert_allclose(unmix.read_result(folder).abundances, TRUTH, atol=1e-5)


@pytest.mark.parametrize("form", ["lines", "table"])
def test_counts_become_reflectance_with_white_and_dark_references(tmp_path, form):
    lamp = (
        3000
        * np.exp(-(((WAVELENGTHS - 1200) / 900) ** 2))
        * (np.linspace(0.7, 1, 12)[:, None] if form == "lines" else 1)
    )
    cube = write_envi(tmp_path, PIXELS * lamp + 90, "<u2")
    if form == "lines":
        white, dark = (
            write_envi(tmp_path, np.tile(v, (5, 1, 1)), name=n) for n, v in [("w", lamp + 90), ("d", 0 * lamp + 90)]
        )
    else:
        white, dark = (
            write_csv(tmp_path / n, v[None], ["a"]) for n, v in [("w.csv", lamp + 90), ("d.csv", 0 * lamp + 90)]
        )
    command(
        cube,
        "-e",
        write_csv(tmp_path / "a.csv"),
        "--white",
        white,
        "--dark",
        dark,
        "-o",
        tmp_path / "out",
        "--no-report",
    )
    np.testing.assert_allclose(unmix.read_result(tmp_path / "out").abundances, TRUTH, atol=5e-3)
    assert "--dark needs a --white" in command(cube, "--dark", dark, status=2)
