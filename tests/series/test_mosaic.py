import numpy as np
import pytest
import rasterio
from affine import Affine
from building import FINE_WAVELENGTHS, NAMES, SPECTRA, TRANSFORM, command, library, minerals, scene, write_tiff

import unmix

PIXELS, TRUTH = scene(20, 30)


def test_scenes_lie_in_their_places_with_the_first_on_top(tmp_path):
    first = PIXELS.copy()
    first[-1, -1] = np.nan
    cubes = [
        write_tiff(tmp_path / "a & b.tif", first),
        write_tiff(tmp_path / "c.tif", PIXELS, transform=TRANSFORM * Affine.translation(25, 15)),
    ]
    names = ["<leaf>", *NAMES[1:]]
    batch = unmix.run(cubes, unmix.Library.of(SPECTRA, names), tmp_path / "out", report=False)
    expected = np.full((35, 55, 3), np.nan)
    expected[15:, 25:] = TRUTH
    expected[:20, :30], expected[19, 29] = TRUTH, TRUTH[4, 4]
    with rasterio.open(batch.folder.rename(tmp_path / "moved") / batch.mosaic.name) as mosaic:
        assert (mosaic.descriptions, mosaic.transform, mosaic.crs) == (tuple(names), TRANSFORM, "EPSG:32611")
        np.testing.assert_allclose(mosaic.read().transpose(1, 2, 0), expected, atol=1e-5)


def test_a_rotated_scene_is_turned(tmp_path):
    turned = TRANSFORM * Affine.translation(60, 0) * Affine.rotation(30)
    blocks = np.repeat(np.repeat(PIXELS[:4, :6], 5, axis=0), 5, axis=1)
    cubes = [write_tiff(tmp_path / "a.tif", PIXELS), write_tiff(tmp_path / "b.tif", blocks, transform=turned)]
    folder = unmix.run(cubes, library(), tmp_path / "out", report=False).folder.rename(tmp_path / "moved")
    with rasterio.open(folder / "abundances.vrt") as mosaic:
        found = list(mosaic.sample([turned * (12.5, 7.5), TRANSFORM * (3.5, 2.5), TRANSFORM * (40, 2)]))
    np.testing.assert_allclose(found, [TRUTH[1, 2], TRUTH[2, 3], [np.nan] * 3], atol=1e-5)


def test_a_material_that_was_not_chosen_for_a_scene_is_zero_there(tmp_path):
    known, cubes = minerals(30), []
    for number, rows in enumerate(([0, 1], [0, 2])):
        pixels = scene(20, 30, 1e-4, spectra=known.spectra[rows])[0]
        pixels[0, 0] = np.nan
        cubes.append(
            write_tiff(tmp_path / f"{number}.tif", pixels, transform=TRANSFORM * Affine.translation(30 * number, 0))
        )
    with rasterio.open(
        unmix.run(cubes, known, tmp_path / "out", report=False, wavelengths=FINE_WAVELENGTHS).mosaic
    ) as mosaic:
        maps = mosaic.read()
        assert (maps[mosaic.descriptions.index("Acite"), 1:, :30] == 0).all()
    assert np.isnan(maps[:, 0, [0, 30]]).all()
    np.testing.assert_allclose(maps[:, 1:].sum(axis=0), 1, atol=1e-6)


def test_scenes_in_different_systems_get_no_mosaic_and_an_old_one_goes(tmp_path):
    spectra, first = library().save(tmp_path / "library.csv"), write_tiff(tmp_path / "a.tif")
    options = ("-e", spectra, "-o", tmp_path / "out", "--no-report", "--overwrite")
    assert "abundances.vrt" in command(first, write_tiff(tmp_path / "b.tif"), *options)
    assert "share no coordinate system" in command(first, write_tiff(tmp_path / "b.tif", crs="EPSG:32612"), *options)
    assert not list((tmp_path / "out").glob("abundances.*"))


@pytest.mark.parametrize("name", ["simulated", "potsdam/cube.tif", "jasper/cube.hdr"])
def test_a_date_that_is_only_darker_does_not_look_like_change(request, tmp_path, name):
    path = (
        unmix.simulate(tmp_path, 4, rows=60, cols=60) if name == "simulated" else request.getfixturevalue("data")(name)
    )
    pixels = np.nan_to_num(unmix.open_cube(path).read())
    cubes = [write_tiff(tmp_path / f"{date}.tif", pixels * light) for date, light in (("june", 1), ("july", 0.85))]
    june, july = (
        run.read().abundances for run in unmix.run(cubes, output=tmp_path / "out", report=False).runs.values()
    )
    assert np.abs(np.nanmean(july - june, axis=(0, 1))).max() < 0.01
