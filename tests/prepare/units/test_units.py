"""A scale or an offset is declared, implied by the sensor or shown by the library; or else it is refused."""

import numpy as np
import pytest
import rasterio
from building import NAMES, SPECTRA, WAVELENGTHS, command, library, scene, write_csv, write_envi, write_tiff

import unmix

SENTINEL2 = {"B2": 492.4, "B3": 559.8, "B4": 664.6, "B8": 832.8, "B11": 1613.7, "B12": 2202.4}
LANDSAT8 = [f"SR_B{number}" for number in range(2, 8)]
DRONE = ["Blue", "Green", "Red", "Red edge", "NIR"]
COVER = np.array(
    [[0.03, 0.08, 0.04, 0.45, 0.22, 0.1], [0.12, 0.17, 0.24, 0.3, 0.42, 0.36], [0.05, 0.04, 0.02, 0.01, 0.004, 0.003]]
)
DESERT = np.array(
    [[0.15, 0.25, 0.4, 0.45, 0.6, 0.55], [0.3, 0.33, 0.36, 0.4, 0.38, 0.25], [0.13, 0.2, 0.24, 0.35, 0.33, 0.4]]
)
STORED = {
    "Sentinel-2 before 2022": (SENTINEL2, lambda r: r * 1e4),
    "Sentinel-2": (SENTINEL2, lambda r: r * 1e4 + 1000),
    "Landsat Collection 1": (LANDSAT8, lambda r: r * 1e4),
    "Landsat Collection 2": (LANDSAT8, lambda r: (r + 0.2) / 2.75e-5),
    "unnamed, with no offset": ((), lambda r: r * 1e4),
    "unnamed Sentinel-2": ((), lambda r: r * 1e4 + 1000),
    "unnamed Landsat": ((), lambda r: (r + 0.2) / 2.75e-5),
    "drone": (DRONE, lambda r: r * 32768),
    "drone in 10000ths": (DRONE, lambda r: r * 1e4),
}


def stack(path, names, store, spectra=COVER, seed=0):
    spectra = spectra[:, : len(names) or None]
    pixels, truth = scene(40, 40, 5e-4, seed, spectra)
    with rasterio.open(write_tiff(path, np.round(store(pixels)), "uint16"), "r+") as tiff:
        tiff.descriptions = tuple(names) or (None,) * 6
    return path, unmix.Library.of(spectra, NAMES), truth


@pytest.mark.parametrize("model", ["linear", "scaled", "bundles"])
@pytest.mark.parametrize("product", STORED)
def test_products_that_declare_nothing(tmp_path, product, model):
    cube, known, truth = stack(tmp_path / "a.tif", *STORED[product])
    assert np.abs(unmix.solve(cube, known, model=model).abundances - truth).mean() < 0.01


@pytest.mark.parametrize("product", list(STORED)[:4])
def test_a_recognised_sensor_gives_reflectance_with_no_library(tmp_path, product):
    cube, _, _ = stack(tmp_path / "a.tif", *STORED[product])
    np.testing.assert_allclose(unmix.extract_endmembers(cube, 3).spectra, COVER[[2, 0, 1]], atol=0.01)
    assert "The values are read as" in command("info", cube)


@pytest.mark.parametrize("product", ["Sentinel-2", "Landsat Collection 2", "unnamed Sentinel-2"])
def test_spectra_that_were_picked_from_the_stored_values(tmp_path, product):
    cube, _, truth = stack(tmp_path / "a.tif", *STORED[product])
    picked = unmix.Library.of(STORED[product][1](COVER), NAMES)
    assert np.abs(unmix.solve(cube, picked).abundances - truth).mean() < 0.01


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_desert_shows_its_offset_only_to_a_library_that_can_tell(tmp_path, offset):
    cube, known, truth = stack(tmp_path / "a.tif", SENTINEL2, lambda r: r * 1e4 + offset, DESERT)
    assert np.abs(unmix.solve(cube, known).abundances - truth).mean() < 0.01
    rich = unmix.Library.of(np.vstack([DESERT, DESERT + 0.2, DESERT - 0.12]), classes=NAMES * 3)
    with pytest.raises(unmix.UnmixError, match=r"may have the offset of Sentinel-2.*`offset=-0.1`"):
        unmix.solve(cube, rich, model="bundles")
    assert np.abs(unmix.solve(cube, known, offset=-offset / 1e4).abundances - truth).mean() < 0.01


@pytest.mark.parametrize(
    "options", [{"scale": 1e-4, "offset": -0.1}, {"scale": 10000, "offset": -1000}, {"offset": -1000}]
)
def test_scale_and_offset_as_users_give_them(tmp_path, options):
    pixels, truth = scene(30, 30, 5e-4)
    cube = write_envi(tmp_path, pixels * 1e4 + 1000, "<u2")
    assert np.abs(unmix.solve(cube, library(), **options).abundances - truth).mean() < 0.005


def test_offsets_that_are_ambiguous_are_refused(tmp_path):
    cube = write_envi(tmp_path, scene()[0] * 1e4 + 1000, "<u2")
    assert "--offset must be" in command(cube, "--offset", 1000, status=2)
    assert "needs a --scale" in command(cube, "--offset", -0.1, status=1)


@pytest.mark.parametrize("model", ["linear", "scaled", "mesma"])
@pytest.mark.parametrize("store", [lambda r: r * 1e4 + 1000, lambda r: r + 0.1, lambda r: r * 100 - 10])
def test_an_offset_that_nothing_explains_is_refused(tmp_path, store, model):
    with pytest.raises(unmix.UnmixError, match="an offset that it does not declare"):
        unmix.solve(write_envi(tmp_path, store(scene(30, 30, 5e-4)[0])), library(), model=model)


@pytest.mark.parametrize("library_unit", [1, 10000])
@pytest.mark.parametrize("unit", [255, 4095, 5000, 16384, 20000, 32768, 65535])
def test_a_scale_that_is_no_power_of_ten_is_refused_until_it_is_given(tmp_path, unit, library_unit):
    pixels, truth = scene(30, 30, 5e-4)
    cube, known = write_envi(tmp_path, pixels * unit, "<u2"), library().scaled(library_unit)
    with pytest.raises(unmix.UnmixError, match="`scale`"):
        unmix.solve(cube, known)
    assert np.abs(unmix.solve(cube, known, scale=unit).abundances - truth).mean() < 0.01


@pytest.mark.parametrize("unit", [100, 1000, 10000])
def test_mesmas_limits_are_in_reflectance_and_the_rmse_in_the_cubes_unit(tmp_path, unit):
    pixels = scene(30, 30, 0.024)[0]
    expected = unmix.solve(write_envi(tmp_path, pixels, name="plain"), library(), model="mesma")
    result = unmix.solve(write_envi(tmp_path, pixels * unit), library(), model="mesma")
    assert 0.1 < np.isnan(expected.rmse).mean() < 0.9
    np.testing.assert_allclose(result.rmse, expected.rmse * unit, rtol=1e-4)
    np.testing.assert_allclose(result.library.spectra, SPECTRA * unit)


def test_mesma_refuses_a_unit_that_nothing_settles(tmp_path):
    cube, known = write_envi(tmp_path, scene(noise=1e-3)[0] * 1000), library().scaled(1000)
    with pytest.raises(unmix.UnmixError, match=r"needs reflectance.*`scale`"):
        unmix.solve(cube, known, model="mesma")
    assert unmix.solve(cube, known, model="mesma", scale=0.001).record["cube"]["reflectance_unit"] == 1


def lake(darkening, seed=1):
    return SPECTRA[2] * darkening * np.random.default_rng(seed).normal(1, 0.02, (20, 20, 40))


@pytest.mark.parametrize("declared", [None, 10000])
@pytest.mark.parametrize("darkening", [0.5, 0.15])
def test_a_dark_lake_in_a_batch_is_not_rescaled(tmp_path, darkening, declared):
    cubes = [
        write_envi(tmp_path, values * 1e4, name=name, reflectance_scale_factor=declared)
        for name, values in [("land", scene(30, 30, 5e-4)[0]), ("lake", lake(darkening))]
    ]
    for order in (cubes, cubes[::-1]):
        batch = unmix.run(order, 3, tmp_path / "out", report=False, overwrite=True)
        assert set(batch.record["unit_factors"].values()) == {1}
        assert batch.runs["lake"].read().abundances[..., 0].mean() > 0.9


def test_a_dark_lake_that_declares_its_unit_needs_no_bright_pixel(tmp_path):
    cube = write_envi(tmp_path, lake(0.1) * 1e4, reflectance_scale_factor=10000)
    assert unmix.solve(cube, write_csv(tmp_path / "spectra.csv"))["lake"].min() > 0.99


def test_a_batch_refuses_a_cube_whose_unit_is_in_doubt(tmp_path):
    cubes = [write_envi(tmp_path, scene(30, 30, 5e-4)[0] * unit, name=f"c{unit}") for unit in (10000, 1000, 100)]
    with pytest.raises(unmix.BatchError, match=r"c1000\.hdr: The cube's values are 0\.1 times") as caught:
        unmix.run(cubes, 3, tmp_path / "out", report=False)
    assert caught.value.batch.record["unit_factors"] == {"c10000": 1, "c100": 0.01}


def test_a_batch_spans_the_change_of_sentinel_2s_offset(tmp_path):
    old, _, truth = stack(tmp_path / "old.tif", *STORED["Sentinel-2 before 2022"])
    new, _, _ = stack(tmp_path / "new.tif", *STORED["Sentinel-2"])
    for run in unmix.run([old, new], 3, tmp_path / "out", report=False).runs.values():
        assert np.abs(run.read().abundances - truth[..., [2, 0, 1]]).mean() < 0.01
    unnamed = [
        stack(tmp_path / f"{n}.tif", *STORED[k])[0]
        for n, k in enumerate(["unnamed, with no offset", "unnamed Sentinel-2"])
    ]
    with pytest.raises(unmix.BatchError, match="may have an offset"):
        unmix.run(unnamed, 3, tmp_path / "other", report=False)


def test_a_stated_uncertainty_is_scaled_with_its_cube(tmp_path):
    pixels = scene(noise=1e-4)[0]
    expected = unmix.solve(
        unmix.Library.of(pixels[0], None, WAVELENGTHS), library(), uncertainty=np.full((12, 40), 0.01)
    )
    cube, stated = write_envi(tmp_path, pixels * 32768), np.full(pixels.shape, 327.68)
    np.testing.assert_allclose(
        unmix.solve(cube, library(), scale=32768, uncertainty=stated).uncertainty[0], expected.uncertainty, atol=1e-4
    )
