"""How often a cube is read, and what is written."""

import numpy as np
import pytest
import rasterio
from building import NAMES, SPECTRA, WAVELENGTHS, bundles, read_map, scene, write_envi, write_tiff

import unmix
from unmix.data.library import spectral_angles
from unmix.prepare.pixel_sample import SAMPLE_PIXELS, spread_indices
from unmix.read.cubes.raster import RasterSource

SHAPE = (400, 150)
RARE = 0.3 + 0.2 * np.sin(WAVELENGTHS / 90)


def passes_of(cube, count, folder):
    stages = []
    run = unmix.run(cube, count, folder, report=False, progress=lambda stage, done, _: done or stages.append(stage))
    return [stage for stage in stages if stage != "Sampling"], run.read()


def test_a_blind_run_reads_the_cube_once(tmp_path):
    cube = write_envi(tmp_path, scene(*SHAPE, 0.002)[0])
    passes, result = passes_of(cube, 3, tmp_path / "out")
    assert passes == ["Unmixing"]
    np.testing.assert_allclose(unmix.fit(cube, 3).apply(cube).abundances, result.abundances, atol=1e-6)


@pytest.mark.parametrize("count", [4, "auto"])
def test_it_goes_back_for_a_material_that_the_sample_lacks(tmp_path, count):
    pixels = scene(*SHAPE, 0.002)[0]
    row = np.setdiff1d(np.arange(SHAPE[0]), spread_indices(SHAPE, SAMPLE_PIXELS) // SHAPE[1])[100]
    pixels[row, 20:32] = RARE + np.random.default_rng(0).normal(0, 0.002, (12, len(RARE)))
    cube = write_envi(tmp_path, pixels)
    passes, result = passes_of(cube, count, tmp_path / "out")
    assert passes == ["Unmixing", "Unmixing"]
    angles = spectral_angles(RARE[None], result.library.spectra)[0]
    assert angles.min() < 0.5
    assert result.abundances[row, 20:32, angles.argmin()].min() > 0.95
    assert not list(tmp_path.rglob(".*"))
    assert unmix.count_endmembers(cube) == 4
    for other in (unmix.solve(cube, count, threads=1), unmix.fit(cube, count).apply(cube)):
        np.testing.assert_allclose(other.abundances, result.abundances, atol=1e-6)


def test_a_halo_does_not_decompress_a_tile_again(tmp_path, monkeypatch):
    lake = unmix.Library.of(SPECTRA * [[1], [1], [0.001]], NAMES, WAVELENGTHS)
    pixels = scene(160, 160, 0.001, spectra=lake.spectra)[0] * np.linspace(0.6, 1, 160)[:, None]
    pixels[20:70, 25:100] = lake.spectra[2] + np.random.default_rng(0).normal(0, 0.001, (50, 75, len(WAVELENGTHS)))
    path = write_tiff(tmp_path / "tiled.tif", pixels, tiled=True, blockxsize=32, blockysize=32, compress="deflate")
    fitted, touched, read = unmix.fit(path, lake), [], RasterSource.read_bands
    assert fitted.model.halo

    def counting(source, window, bands):
        touched.append(np.prod([(stop - 1) // 32 - start // 32 + 1 for start, stop in window.ranges]))
        return read(source, window, bands)

    monkeypatch.setattr(RasterSource, "read_bands", counting)
    whole = fitted.apply(path, threads=1, block_pixels=160 * 160)
    besides, _ = sum(touched) - 25, touched.clear()
    in_tiles = fitted.apply(path, threads=1, block_pixels=32 * 32)
    assert sum(touched) - besides == 25
    np.testing.assert_array_equal(in_tiles.abundances, whole.abundances)


def test_the_maps_of_an_estimate_are_rounded_and_those_of_an_exact_model_are_not(tmp_path):
    cube = write_envi(tmp_path, scene(40, 50, 0.002)[0])
    for model, error in (("regression", 2**-17), ("scaled", 1e-7)):
        unmix.run(cube, bundles(5), tmp_path / model, model=model, report=False)
        written = read_map(tmp_path / model / "abundances.tif")
        np.testing.assert_allclose(written, unmix.solve(cube, bundles(5), model=model).abundances, rtol=0, atol=error)
    written = read_map(tmp_path / "regression/abundances.tif")
    assert (written * 2**17 % 1 == 0).all()
    assert (written >= 0).all()
    assert (written.sum(axis=2) == 1).all()
    with rasterio.open(tmp_path / "regression/abundances.tif") as maps:
        assert float(maps.tags(1)["STATISTICS_MEAN"]) == pytest.approx(written[..., 0].mean())
