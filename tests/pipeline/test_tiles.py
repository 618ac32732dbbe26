"""A model from outside the package, with new outputs and a halo, through every way in."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from building import MAP_INFO, NAMES, SPECTRA, WAVELENGTHS, library, read_map, scene, write_envi, write_tiff
from outside_model import Blurred, FittedBlurred

import unmix

PIXELS, TRUTH = scene(37, 29)
PIXELS[:3, :5], PIXELS[20, 11], TRUTH[:3, :5], TRUTH[20, 11] = (np.nan,) * 4


def by_hand(truth):
    expected = {name: np.full(truth.shape[:2], np.nan) for name in ("contrast", "neighbours")}
    expected["abundances"], expected["neighbours"][:] = truth.copy(), 255
    for row, col in np.argwhere(np.isfinite(truth[..., 0])):
        around = truth[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2].reshape(-1, 3)
        change = np.nanmean(around, axis=0) - truth[row, col]
        expected["abundances"][row, col] += change / 2
        expected["contrast"][row, col] = np.abs(change).max()
        expected["neighbours"][row, col] = np.isfinite(around[:, 0]).sum() - 1
    return expected


def assert_right(layers, truth=TRUTH):
    for name, values in by_hand(truth).items():
        np.testing.assert_allclose(layers[name], values, atol=1e-5)


@pytest.mark.parametrize("form", ["bil", "bsq", "bip", "tiles"])
def test_solve_gives_the_same_bits_for_any_blocks_and_threads(tmp_path, form):
    if form == "tiles":
        cube = write_tiff(tmp_path / "a.tif", PIXELS, tiled=True, blockxsize=16, blockysize=16, compress="lzw")
    else:
        cube = write_envi(tmp_path, PIXELS, interleave=form)
    whole = unmix.solve(cube, library(), model=Blurred(), threads=1)
    assert_right(whole.layers)
    for block_pixels in (1, 40, 300):
        parts = unmix.solve(cube, library(), model=Blurred(), block_pixels=block_pixels, threads=3)
        for name, values in whole.layers.items():
            np.testing.assert_array_equal(parts.layers[name], values)


def test_tiles_within_one_block_see_each_other():
    class SmallTiles(Blurred):
        def fit(self, problem):
            fitted = super().fit(problem)
            fitted.tile_pixels = 30
            return fitted

    assert_right(unmix.solve(PIXELS, SPECTRA, model=SmallTiles()).layers)


def test_masked_pixels_are_no_neighbours_and_those_around_a_window_are(tmp_path):
    kept = np.random.default_rng(0).random(TRUTH.shape[:2]) > 0.2
    options = {"mask": kept, "window": (2, 3, 30, 20), "block_pixels": 50}
    result = unmix.solve(write_envi(tmp_path, PIXELS), library(), model=Blurred(), **options)
    whole = unmix.solve(write_envi(tmp_path, PIXELS), library(), model=Blurred(), mask=kept)
    assert_right(whole.layers, np.where(kept[..., None], TRUTH, np.nan))
    for name, layer in result.layers.items():
        np.testing.assert_array_equal(layer, whole.layers[name][2:32, 3:23])


def test_run_writes_styles_reports_and_reads_back_the_new_outputs(tmp_path):
    cube = write_envi(tmp_path, PIXELS, map_info=MAP_INFO)
    run = unmix.run(cube, library(), tmp_path / "a", model=Blurred())
    other = unmix.run(cube, library(), tmp_path / "b", model=Blurred(), block_pixels=33, report=False)
    assert_right(run.read().layers)
    assert run.read().outputs[2].description.startswith("How far")
    for name in ("abundances.tif", "contrast.tif", "neighbours.tif", "contrast.qml"):
        assert (run.folder / name).read_bytes() == (other.folder / name).read_bytes()
    with rasterio.open(run.folder / "neighbours.tif") as written:
        assert (written.dtypes, written.nodata) == (("uint8",), 255)
    assert run.record["outputs"][2]["mean"] == pytest.approx([np.nanmean(by_hand(TRUTH)["contrast"])], abs=1e-5)
    assert run.record["model"]["parameters"] == {"strength": 0.5}
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ["Blurred", '"name":"contrast"', '"name":"neighbours', "How far a pixel"])


@pytest.mark.parametrize("chunks", [None, {"y": 1, "x": 7}, {"y": 10, "time": 1, "band": 9}])
def test_xarray_keeps_neighbours_within_each_image_of_a_stack(chunks):
    data = xr.DataArray([PIXELS, PIXELS[::-1]], {"band": WAVELENGTHS}, ("time", "y", "x", "band"))
    data = data.transpose("x", "band", "time", "y")
    data = data.chunk(chunks) if chunks else data
    result = unmix.xr.solve(data, library(), model=Blurred()).transpose("time", "y", "x", ...).compute()
    assert (result.neighbours.dtype, tuple(result.material)) == (np.uint8, NAMES)
    assert_right(result.isel(time=0))
    assert_right(result.isel(time=1), TRUTH[::-1])
    in_memory = unmix.solve(data.compute(), library(), model=Blurred(), block_pixels=100)
    np.testing.assert_allclose(in_memory["contrast"].transpose(1, 2, 0), result.contrast, atol=1e-12)


def test_a_cluster_gives_the_same_files(tmp_path, cluster):
    cubes = [write_envi(tmp_path, PIXELS, name=name) for name in "ab"]
    options = {"model": Blurred(), "report": False}
    local = unmix.run(cubes[0], library(), tmp_path / "local", **options).folder
    blocks = unmix.run(cubes[0], library(), tmp_path / "blocks", scheduler=cluster[0], block_pixels=90, **options)
    batch = unmix.run(cubes, library(), tmp_path / "batch", scheduler=cluster[0], **options)
    for run in (blocks, batch.runs["b"]):
        for name in ("abundances.tif", "contrast.tif"):
            np.testing.assert_array_equal(read_map(run.folder / name), read_map(local / name))
    with pytest.raises(unmix.UnmixError, match="other settings"):
        unmix.run(cubes, library(), tmp_path / "batch", model=Blurred(strength=0.1), report=False)


def test_a_table_has_no_neighbours():
    with pytest.raises(unmix.UnmixError, match="neighbours"):
        unmix.solve(unmix.Library.of(PIXELS[5], wavelengths=WAVELENGTHS), library(), model=Blurred())


def test_a_model_that_breaks_its_declaration_is_told_so(monkeypatch):
    monkeypatch.setattr(FittedBlurred, "apply", lambda self, pixels: {"abundances": np.ones((pixels.count, 3))})
    with pytest.raises(unmix.UnmixError, match=r"'abundances' as \(bands, pixels\)"):
        unmix.solve(PIXELS, SPECTRA, model=Blurred())
    for arguments in [("../up",), ("dominant",), ("count", (), "int16"), ("wide", (), "float64")]:
        with pytest.raises(unmix.UnmixError, match="output"):
            unmix.Output(*arguments)
