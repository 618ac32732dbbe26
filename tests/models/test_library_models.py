import itertools
from dataclasses import replace

import numpy as np
import pytest
from building import (
    MAP_INFO,
    NAMES,
    SPECTRA,
    WAVELENGTHS,
    bundles,
    command,
    library,
    read_map,
    read_record,
    scene,
    write_envi,
)
from known_scenes import coverage, held_out_mixtures, mixtures, paired, rmse
from scipy.optimize import nnls

import unmix
from unmix.validation.simulation import invented_spectra


def mesma_by_the_book(pixel, spectra, levels, shade, run):
    chosen, below = None, np.inf
    for level in levels:
        valid = []
        for rows in itertools.combinations(range(len(spectra)), level - 1):
            if len({row % 3 for row in rows}) < len(rows):
                continue
            columns = (spectra[list(rows)] - shade).T
            fractions = np.linalg.lstsq(columns, pixel - shade)[0]
            residual = pixel - shade - columns @ fractions
            error = np.sqrt(np.mean(residual**2))
            in_a_run = run and "1" * run[1] in "".join(str(int(abs(value) >= run[0])) for value in residual)
            in_range = fractions.min() >= -0.05 and fractions.max() <= 1.05 and 0 <= 1 - fractions.sum() <= 0.8
            valid += [(error, rows, fractions)] * bool(in_range and error <= 0.025 and not in_a_run)
        best = min(valid, key=lambda model: model[0], default=None)
        if best and best[0] + 0.007 <= below:
            chosen = best
        below = best[0] if best else np.inf
    return chosen


@pytest.mark.parametrize(
    ("levels", "shade", "run"), [((2, 3), 0, None), ((2, 3, 4), 0, None), ((4,), 0.01, None), ((2, 3), 0, (0.01, 7))]
)
def test_mesma_agrees_with_a_plain_search(levels, shade, run):
    gains = np.array([[1], [1], [2]])  # the book has no rule for water that is as dark as shade
    known = replace(bundles(3), spectra=bundles(3).spectra * np.tile(gains, (3, 1)))
    pixels = scene(1, 150, noise=0.002, spectra=bundles(1, seed=5).spectra * gains)[0][0]
    pixels *= np.linspace(0.1, 1.1, 150)[:, None]
    options = {"levels": levels, "residual_run": run, "shade": np.full(40, shade) if shade else None}
    result = unmix.solve(pixels, known, model="mesma", **options)
    assert 0.02 < np.isnan(result.rmse).mean() < 0.9
    for index, pixel in enumerate(pixels):
        error, rows, fractions = mesma_by_the_book(pixel, known.spectra, levels, shade, run) or (np.nan, (), ())
        models, expected = np.full(3, -1), np.zeros(4) if rows else np.full(4, np.nan)
        for row, fraction in zip(rows, fractions, strict=True):
            models[row % 3], expected[row % 3], expected[3] = row, fraction, 1 - sum(fractions)
        np.testing.assert_array_equal(result.models[index], models)
        np.testing.assert_allclose([*result.abundances[index], result.rmse[index]], [*expected, error], atol=1e-8)


@pytest.mark.parametrize("unit", [1, 1e4])
def test_mesma_files_tell_unmodelled_from_nodata(tmp_path, unit):
    known = bundles(4)
    pixels = np.tile(0.7 * known.spectra[7], (4, 5, 1)) + np.random.default_rng(0).normal(0, 1e-3, (4, 5, 40))
    pixels[0, 0], pixels[0, 1] = np.nan, 0.5 + 0.3 * np.sin(np.arange(40))
    cube, options = write_envi(tmp_path, pixels * unit), {"model": "mesma", "select": "soil,lake", "keep": "junk"}
    record = unmix.run(cube, known, tmp_path / "a", report=False, **options).record
    assert read_map(tmp_path / "a/models.tif")[0, :3].tolist() == [[-2, -2], [-1, -1], [7, -1]]
    assert read_map(tmp_path / "a/dominant.tif")[0, :3, 0].tolist() == [0, 3, 1]
    np.testing.assert_allclose(read_map(tmp_path / "a/abundances.tif")[1, 1], [0.7, 0, 0.3], atol=0.01)
    assert record["pixels"]["unmodelled"] == 1
    again = unmix.solve(cube, tmp_path / "a/endmembers.csv", model="mesma", normalise_shade=True, keep="junk")
    assert again.names == ("soil", "lake")
    np.testing.assert_allclose([*again.abundances[1, 1], again.scale[1, 1]], [1, 0, 0.7], atol=0.01)


@pytest.mark.parametrize("before", [1, 100])
def test_a_shade_spectrum_is_converted_once_with_its_library(tmp_path, before):
    shade = np.full(40, 0.01)
    known = unmix.Library.of([*SPECTRA, shade], [*NAMES, "dark"], WAVELENGTHS).scaled(before)
    cube = write_envi(tmp_path, 1e4 * (0.6 * scene(spectra=SPECTRA[:2])[0] + 0.4 * shade))
    result = unmix.solve(cube, known, model="mesma", shade="dark", fusion=0)
    np.testing.assert_allclose(result["shade"], 0.4, atol=1e-5)


def test_a_scene_that_no_model_fits_still_gets_its_report(tmp_path):
    cube = write_envi(tmp_path, scene(noise=0.01)[0], map_info=MAP_INFO)
    record = unmix.run(cube, library(), tmp_path / "a", model="mesma", max_rmse=1e-4).record
    assert (record["pixels"]["unmodelled"], record["fit"]["mean_rmse"]) == (120, None)


def test_an_absurd_search_is_refused_and_pruning_mends_it():
    with pytest.raises(unmix.UnmixError, match=r"8,120,600 models.*`prune=20`"):
        unmix.solve(SPECTRA, bundles(200), model="mesma", levels="2,3,4")
    assert "215 models" in unmix.solve(SPECTRA, bundles(200), model="mesma", levels="2,3,4", prune=5).notes[-1]


def test_libraries_past_the_stated_limits_are_refused():
    many = bundles(1700)
    with pytest.raises(unmix.UnmixError, match="limit for MESMA is 5,000"):
        unmix.solve(SPECTRA, many, model="mesma", levels=2)
    with pytest.raises(unmix.UnmixError, match=r"limit for bundles is 100.*`class_column`"):
        unmix.solve(SPECTRA, many, model="bundles", class_column="name")


def test_pruning_keeps_one_of_each_kind():
    random = np.random.default_rng(0)
    spectra = np.repeat(SPECTRA, [12, 5, 3], axis=0) + random.normal(0, 1e-3, (20, 40))
    kept = unmix.solve(SPECTRA, unmix.Library.of(spectra, classes=["all"] * 20), model="mesma", prune=3).library
    assert np.searchsorted([12, 17], kept.rows, side="right").tolist() == [0, 1, 2]


@pytest.mark.parametrize("fractions", ["area", "signal"])
def test_bundles_that_fit_in_one_draw_are_plain_nnls(fractions):
    known, pixels = bundles(4), scene(1, 50, noise=0.003)[0][0]
    spectra = known.spectra / (np.linalg.norm(known.spectra, axis=1, keepdims=True) if fractions == "signal" else 1)
    expected = np.array([nnls(spectra.T, pixel)[0].reshape(4, 3).sum(axis=0) for pixel in pixels])
    result = unmix.solve(pixels, known, model="bundles", fractions=fractions, draws=3)
    np.testing.assert_allclose(result.abundances, expected / expected.sum(axis=1, keepdims=True), atol=1e-7)


def test_bundles_are_seeded_and_the_best_draw_fits_best():
    known, pixels = bundles(30), scene(noise=0.003)[0]
    options = {"model": "bundles", "draws": 5, "draw_size": 9}
    first = unmix.solve(pixels, known, **options)
    np.testing.assert_array_equal(unmix.solve(pixels, known, block_pixels=7, **options).uncertainty, first.uncertainty)
    assert not np.allclose(unmix.solve(pixels, known, seed=1, **options).abundances, first.abundances)
    assert (unmix.solve(pixels, known, combine="best", **options).rmse < first.rmse).all()


def test_the_error_bars_of_bundles_hold():
    pixels, truth, half, _ = held_out_mixtures(bundles(60), "class", seed=0)
    assert 0.85 < coverage(unmix.solve(pixels, half, model="bundles"), truth) < 0.995


@pytest.mark.parametrize("model", ["linear", "scaled"])
@pytest.mark.parametrize(
    ("count", "kind", "snr"), [(3, "nearly pure", 20), (8, "well mixed", 35), (14, "nearly pure", 30)]
)
def test_error_bars_hold_on_simulated_scenes(model, count, kind, snr):
    spectra = invented_spectra(count, 100, np.random.default_rng(0)).spectra
    pixels, _, truth = mixtures(spectra, kind, snr, 0, 1500)
    assert 0.9 < coverage(unmix.solve(pixels, spectra, model=model, error_bars=True), truth) < 0.99


def test_error_bars_follow_uneven_noise():
    pixels, truth = scene(40, 40)
    pixels += np.random.default_rng(1).normal(0, 1, pixels.shape) * np.where(np.arange(40) < 6, 0.02, 0.002)
    assert 0.9 < coverage(unmix.solve(pixels, SPECTRA, error_bars=True), truth) < 0.99


def test_error_bars_include_the_variation_of_extracted_endmembers():
    known, random = bundles(200), np.random.default_rng(0)
    truth = random.dirichlet(np.full(3, 0.15), 3000)
    pixels = sum(truth[:, [i]] * random.choice(known.spectra[i::3], 3000) for i in range(3)) + random.normal(
        0, 1e-3, (3000, 40)
    )
    found = unmix.extract_endmembers(pixels, 3)
    truth = truth[:, np.argsort(paired(found.spectra, SPECTRA)[1])]
    without_doubt = replace(found, origins=tuple(replace(origin, doubt=0.0) for origin in found.origins))
    by_variation = coverage(unmix.solve(pixels, without_doubt, error_bars=True), truth)
    assert 0.85 < by_variation < 0.995
    assert coverage(unmix.solve(pixels, found, error_bars=True), truth) >= by_variation


@pytest.mark.parametrize("model", ["linear", "bundles"])
def test_stated_uncertainty_widens_the_bars_where_it_is_large(tmp_path, model):
    cube, stated = write_envi(tmp_path, scene(noise=1e-4)[0]), np.full((10, 12, 40), 1e-4)
    stated[5:] = 0.02
    options = {"model": model, "uncertainty": write_envi(tmp_path, stated, name="sd"), "window": (2, 0, 6, 12)}
    bars = unmix.solve(cube, library(), **options).uncertainty
    assert bars[3:].mean() > 10 * bars[:3].mean()
    with pytest.raises(unmix.UnmixError, match="shape"):
        unmix.solve(cube, library(), model=model, uncertainty=stated[1:])


def test_mesma_matches_the_mesma_package_on_jasper(data):
    result = unmix.solve(data("jasper/cube.hdr"), data("jasper/bundles_80.csv"), model="mesma")
    theirs = np.load(data("jasper/mesma_80.npz"))
    same = (result.models == theirs["models"]).all(axis=2) & ~(np.abs(result.rmse - theirs["rmse"]) > 1e-5)
    assert same.mean() >= 0.995


def test_bundles_on_jasper(data):
    pixels, truth, half, means = held_out_mixtures(unmix.read_library(data("jasper/bundles.csv")), "class", seed=0)
    result = unmix.solve(pixels, half, model="bundles")
    assert rmse(result.abundances, truth) <= 0.75 * rmse(unmix.solve(pixels, means).abundances, truth)
    assert 0.85 < coverage(result, truth) < 0.995


def test_emit_fractional_cover_in_one_command(data, tmp_path):
    cube, known = data("instruments/emit20250324t221005_jpl_unmix_ex"), data("libraries/basic_endmember_library.csv")
    command(cube, "--endmembers", known, "--model", "bundles", "-o", tmp_path, "--no-report")
    cover = {material["name"]: material["mean_abundance"] for material in read_record(tmp_path)["materials"]}
    assert list(cover) == ["SOIL", "PV", "NPV"]
    assert cover["SOIL"] > cover["PV"] > 0.05
