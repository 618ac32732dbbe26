import json

import numpy as np
import pytest
from building import MAP_INFO, SPECTRA, WAVELENGTHS, command, library, scene, write_envi
from known_scenes import KINDS, mean_angle, mixtures, paired, rmse
from rasterio.warp import transform

import unmix
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.vca import estimate_snr
from unmix.validation.simulation import invented_spectra


def invented(count, seed=0):
    return invented_spectra(count + 3, 100, np.random.default_rng(seed)).spectra[3:]


@pytest.mark.parametrize("extractor", ["refined", "faces", "vca", "nfindr", "atgp", "smacc", "minvol"])
def test_pure_pixels_are_found_exactly_without_noise(extractor):
    spectra = invented(4)
    pixels = np.vstack([np.random.default_rng(0).dirichlet(np.ones(4), 3000), np.eye(4)]) @ spectra
    found = unmix.extract_endmembers(pixels, 4, extractor=extractor)
    assert paired(found.spectra, spectra)[0].max() < (0.3 if extractor == "minvol" else 0.01)
    assert sorted(origin.pixels[0, 1] for origin in found.origins) == [3000, 3001, 3002, 3003]
    assert (np.diff(found.spectra.mean(axis=1)) > 0).all()


@pytest.mark.parametrize("snr", [12, 30])
def test_vca_estimates_the_snr_and_works_in_both_projections(snr):
    spectra = invented(3)
    pixels = mixtures(spectra, "nearly pure", snr, 0, 3000)[0]
    assert estimate_snr(Cloud(pixels), 3) == pytest.approx(snr, abs=0.3)
    assert mean_angle(pixels, spectra, extractor="vca") < (6 if snr == 12 else 1)


@pytest.mark.parametrize("snr", [20, 30, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_the_default_beats_plain_vca(kind, snr):
    spectra = invented(5, snr)
    pixels, unspiked, _ = mixtures(spectra, kind, snr, snr, 6000)
    plain = np.median([mean_angle(unspiked, spectra, extractor="vca", seed=seed) for seed in range(3)])
    assert mean_angle(pixels, spectra) < plain


def test_faces_that_pixels_lie_on_are_not_pushed_outwards(tmp_path):
    cube = unmix.simulate(tmp_path, 8, rows=120, cols=120, bands=100, snr=25)
    truth = unmix.read_library(tmp_path / "endmembers.csv").spectra
    assert mean_angle(cube, truth) < mean_angle(cube, truth, extractor="vca") / 2


def test_slopes_and_shadows_are_not_materials():
    spectra = invented(4)
    pixels = mixtures(spectra, "nearly pure", 35, 0, 4000)[0] * np.random.default_rng(0).uniform(0.6, 1.2, (4000, 1))
    found = unmix.extract_endmembers(pixels)
    assert len(found) == 4
    assert paired(found.spectra, spectra)[0].max() < 0.5


@pytest.mark.parametrize("extractor", ["refined", "vca"])
def test_a_large_cube_keeps_a_material_that_the_sample_misses(extractor):
    rare = 0.3 + 0.1 * np.sin(WAVELENGTHS / 150)
    pixels = scene(900, 300, noise=1e-3)[0].astype("f4")
    pixels[451, 7:10] = rare + np.random.default_rng(0).normal(0, 1e-3, (3, 40))
    found = unmix.extract_endmembers(pixels, 4, extractor=extractor)
    angles, order = paired(found.spectra, np.vstack([SPECTRA, rare]))
    assert angles[3] < 0.5
    assert found.origins[order[3]].pixels[0, 0] == 451
    np.testing.assert_array_equal(
        unmix.extract_endmembers(pixels, 4, extractor=extractor, threads=1).spectra, found.spectra
    )


@pytest.mark.parametrize("count", range(3, 9))
def test_auto_counts_simulated_materials(count):
    for kind in KINDS:
        assert unmix.count_endmembers(mixtures(invented(count, count), kind, 30, count, 5000)[0]) == count, kind
    assert unmix.count_endmembers(mixtures(invented(count), "well mixed", 30, 0, 5000)[0], "hysime") == count


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 3), (7, 9)])
def test_tiny_scenes(shape):
    pixels = scene(*shape, noise=1e-3)[0]
    assert np.isfinite(unmix.solve(pixels, unmix.extract_endmembers(pixels)).abundances).all()


def test_impossible_counts():
    for count, message in [(42, "40 usable bands"), (5, "mixture of 3"), (0, "from 1 up"), (2.5, "whole number")]:
        with pytest.raises(unmix.UnmixError, match=message):
            unmix.extract_endmembers(scene()[0], count)


def test_more_bands_than_the_stated_limit_are_refused():
    with pytest.raises(unmix.UnmixError, match="limit for finding endmembers is 3,000"):
        unmix.extract_endmembers(np.random.default_rng(0).uniform(0.1, 0.5, (10, 3001)), 2)


def test_source_pixels_and_the_count_are_recorded(tmp_path):
    pixels, truth = scene(40, 40, noise=1e-3)
    record = unmix.run(write_envi(tmp_path, pixels, map_info=MAP_INFO), output=tmp_path / "out", report=False).record
    assert record["count"]["endmembers"] == 3
    errors = [step["rmse"] for step in record["count"]["curve"]]
    assert errors[0] > errors[1] > 5 * errors[2] > 4 * errors[4]
    points = json.loads((tmp_path / "out/endmember_pixels.geojson").read_text())["features"]
    assert {point["properties"]["endmember"] for point in points} == {m["name"] for m in record["materials"]}
    for point in points:
        row, col, x, y = (point["properties"][key] for key in ("row", "column", "x", "y"))
        assert truth[row, col].max() > 0.97
        assert (x, y) == (500007.5 + 15 * col, 4099992.5 - 15 * row)
        np.testing.assert_allclose(
            point["geometry"]["coordinates"], np.ravel(transform("EPSG:32611", "EPSG:4326", [x], [y]))
        )


def test_matching_names_only_what_is_close(tmp_path):
    cube = write_envi(tmp_path, scene(40, 40, noise=1e-3)[0])
    known = unmix.Library.of([50 * SPECTRA[1], SPECTRA[1] + 0.05, SPECTRA[0]], ["sand", "loam", "oak"], WAVELENGTHS)
    found = unmix.extract_endmembers(cube, 3, match=known)
    assert found.names == ("endmember 1 (water?)", "oak", "sand")
    assert [match.name for match in found.origins[2].matches] == ["sand", "loam", "oak"]
    assert found.origins[2].matches[0].angle < 0.2


def test_dark_water_is_not_named_after_a_bright_material_of_its_shape(tmp_path):
    spectra = SPECTRA * [[1], [1], [0.4]]
    cube = write_envi(tmp_path, scene(40, 40, noise=1e-4, spectra=spectra)[0])
    known = unmix.Library.of([15 * spectra[2], spectra[1]], ["blue paint", "sand"], WAVELENGTHS)
    assert unmix.extract_endmembers(cube, 3, match=known).names[::2] == ("endmember 1 (water?)", "sand")
    normalised = unmix.Library.of(spectra / spectra.max(axis=1, keepdims=True), ["oak", "sand", "lake"], WAVELENGTHS)
    assert unmix.extract_endmembers(cube, 3, match=normalised).names == ("lake", "oak", "sand")


def test_hints_are_given_only_for_reflectance(tmp_path):
    cube = unmix.simulate(tmp_path, 4, rows=40, cols=40)
    hints = [origin.hint for origin in unmix.extract_endmembers(cube, 4).origins]
    assert (hints[0], hints.count("vegetation"), hints.count(None)) == ("water", 1, 2)
    sample = unmix.__path__[0] + "/../data/indian_pines.hdr"
    assert not any(origin.hint for origin in unmix.extract_endmembers(sample, 3).origins)


def test_a_missing_material_is_reported_with_its_place(tmp_path):
    pixels, _ = scene(60, 60, noise=1e-3)
    assert (
        unmix.run(write_envi(tmp_path, pixels), library(), tmp_path / "a", report=False).record["fit"]["poor"] is None
    )
    pixels[42:48, 11:19] = 0.3 + 0.1 * np.sin(WAVELENGTHS / 150)
    printed = command(
        write_envi(tmp_path, pixels), "-e", tmp_path / "a/endmembers.csv", "-o", tmp_path / "b", "--no-report"
    )
    assert "poor in 1.3% of the pixels" in printed
    assert "rows 40-49, columns 10-19" in printed


@pytest.mark.parametrize(
    ("cube", "reference", "limit"),
    [
        ("samson/cube.hdr", "samson/endmembers.csv", 1.5),
        ("jasper/cube.hdr", "jasper/endmembers.csv", 3.0),
        ("hysu/DLR_HySU_HS_all_targets.hdr", "hysu/DLR_HySU_HS_library.lib", 2.5),
    ],
)
def test_real_scenes_for_any_seed_and_in_one_order(data, cube, reference, limit):
    truth = unmix.read_library(data(reference)).spectra
    outcomes = [paired(unmix.extract_endmembers(data(cube), len(truth), seed=seed).spectra, truth) for seed in range(4)]
    assert max(angles.mean() for angles, _ in outcomes) < limit
    assert len({tuple(order) for _, order in outcomes}) == 1


def test_the_answer_does_not_hang_on_a_few_pixels(data):
    pixels = unmix.open_cube(data("jasper/cube.hdr")).read().reshape(10_000, -1)
    truth, random = unmix.read_library(data("jasper/endmembers.csv")).spectra, np.random.default_rng(0)
    assert max(mean_angle(random.permutation(pixels)[:4000], truth) for _ in range(5)) < 3.5


@pytest.mark.parametrize(("name", "limit"), [("moffett", 0.06), ("samson", 0.02), ("jasper", 0.04)])
def test_real_scenes_with_no_options(data, name, limit):
    cube, found = data(f"{name}/cube.hdr"), unmix.extract_endmembers(data(f"{name}/cube.hdr"))
    order = paired(found.spectra, unmix.read_library(data(f"{name}/endmembers.csv")).spectra)[1]
    options = {"model": "linear"} if name == "moffett" else {"model": "scaled", "fractions": "peak"}
    assert (
        rmse(unmix.solve(cube, found, **options).abundances[..., order], np.load(data(f"{name}/abundances.npy")))
        < limit
    )
    hints = [origin.hint for origin in found.origins]
    assert hints[:2] == ["water", "vegetation"]
    assert set(hints[2:]) <= {"soil", "dry plants", "soil or dry plants", None}
