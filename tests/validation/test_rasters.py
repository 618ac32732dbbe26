"""Results for an image, against rasters of fractions and of classes."""

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from building import NAMES, TRANSFORM, TRUTH, library, minerals, read_map, scene, write_envi, write_tiff
from pyogrio import raw
from rasterio.warp import transform

import unmix
from unmix.data import surface
from unmix.read import regridding
from unmix.validation import comparison

CODES = np.random.default_rng(2).integers(1, 4, (30, 36, 1))
THIRDS = Affine(5, 0, 500000, 0, -5, 4100000)
NUMBERED = "1=leaf,2=soil,3=lake"


def write_fractions(path, values, names=NAMES, **options):
    with rasterio.open(write_tiff(path, values, **options), "r+") as raster:
        raster.descriptions = names
    return path


def block_means(values, size):
    return values.reshape(len(values) // size, size, -1, size, values.shape[-1]).mean(axis=(1, 3))


@pytest.fixture(params=["whole", "in parts"])
def blocks(request, monkeypatch):
    if request.param == "in parts":
        for module in (surface, regridding):
            monkeypatch.setattr(module, "BLOCK_VALUES", 300)


def test_a_simulated_scene_against_its_truth(tmp_path, assert_agrees):
    cube = unmix.simulate(tmp_path / "scene", rows=30, cols=40, bands=50, snr=30)
    run = unmix.run(
        cube, cube.parent / "endmembers.csv", tmp_path / "maps", model="linear", error_bars=True, report=False
    )
    result, truth = run.read(), read_map(cube.parent / "abundances.tif")
    for reference in (cube.parent / "abundances.tif", cube.parent):
        assert_agrees(unmix.validate(run, reference), result.abundances, truth, names=result.names)
    assert unmix.validate(run, reference).mean.covered > 0.9


def test_fractions_as_they_are_stored(tmp_path, image, assert_agrees):
    percent = np.round(100 * TRUTH)
    percent[0], percent[1, 1] = 255, [100, 255, 255]
    expected = np.where(percent == 255, np.nan, percent / 100)
    expected[1, 1] = 1, 0, 0
    path = write_fractions(tmp_path / "a.tif", percent[..., ::-1], NAMES[::-1], dtype="uint8", nodata=255)
    found, estimate = unmix.validate(image, path), image.read().abundances
    assert_agrees(found, estimate, expected, image.read().uncertainty)
    assert found.skipped == {"with no reference": 12}
    np.save(tmp_path / "truth.npy", TRUTH)
    for unnamed in (tmp_path / "truth.npy", write_envi(tmp_path, TRUTH), TRUTH.transpose(2, 0, 1)):
        assert_agrees(unmix.validate(image, unnamed), estimate, TRUTH)
    one = write_tiff(tmp_path / "soil_cover.tif", percent[..., 1:2], "uint8", nodata=255)
    assert unmix.validate(image, one).classes["soil"].samples == 107


def test_a_shifted_grid_is_weighed_by_overlap(tmp_path, image, assert_agrees, blocks):
    values = np.random.default_rng(0).random((18, 21, 3))
    # Pixels of 10 m, stored from south to north, that begin 5 m to the west and end 10 m north of the results.
    path = write_fractions(tmp_path / "a.tif", values[::-1], transform=Affine(10, 0, 499995, 0, 10, 4100010 - 180))
    expected = block_means(values.repeat(2, axis=0).repeat(2, axis=1)[2:32, 1:37], 3)
    assert_agrees(unmix.validate(image, path), image.read().abundances, expected)


def test_the_results_are_averaged_within_a_coarser_grid(tmp_path, image, assert_agrees, blocks):
    coarse = np.random.default_rng(0).random((5, 6, 3))
    path = write_fractions(tmp_path / "a.tif", coarse, transform=Affine(30, 0, 500000, 0, -30, 4100000))
    result = image.read()
    assert_agrees(
        unmix.validate(image, path), block_means(result.abundances, 2), coarse, block_means(result.uncertainty, 2)
    )


def test_finer_classes_become_fractions(tmp_path, image, assert_agrees, blocks):
    path = write_tiff(tmp_path / "a.tif", CODES[3:, :30], "uint8", Affine(5, 0, 500000, 0, -5, 4100000 - 15))
    found = unmix.validate(image, path, rename=NUMBERED)
    assert_agrees(found, image.read().abundances[1:, :10], block_means(CODES == [1, 2, 3], 3)[1:, :10])
    assert found.skipped == {"with no reference": 30}


@pytest.mark.parametrize("nodata", [0, None])
def test_a_pixel_must_be_nearly_all_labelled(tmp_path, image, nodata):
    codes = np.zeros((40, 48, 1))
    codes[:4, :12] = 2
    codes[0, :2, 0], codes[:2, 4], codes[0, 8] = [0, 1], 0, 7
    path = write_tiff(tmp_path / "a.tif", codes, "uint8", Affine(3.75, 0, 500000, 0, -3.75, 4100000), nodata=nodata)
    found = unmix.validate(image, path, rename=NUMBERED)
    np.testing.assert_allclose(found.points["soil"][:, 0], [14 / 15, 15 / 16])
    assert found.skipped == {"with no reference": 117, "with a reference for less than 90% of the pixel": 1}
    assert (found.unpaired_classes, found.unpaired_materials) == (("7",), ("lake",))


def test_in_a_mask_zero_is_any_other_cover(tmp_path, image, assert_agrees):
    path = write_tiff(tmp_path / "mask.tif", CODES == 3, "uint8", THIRDS)
    found = unmix.validate(image, path, rename="1=lake")
    assert_agrees(found, image.read().abundances[..., 2:], block_means(CODES == 3, 3), names=["lake"])


@pytest.mark.parametrize("crs", ["EPSG:32611", "EPSG:4326"])
def test_a_turned_image_against_classes_in_any_system(tmp_path, crs, blocks):
    """The classes meet at a straight line through the results, so each pixel's share is plain geometry."""
    t = Affine(12, 9, 500000, 9, -12, 4100000)
    result = unmix.solve(write_tiff(tmp_path / "cube.tif", scene(2, 3)[0], transform=t), library(), model="linear")
    (west, east), (south, north) = transform("EPSG:32611", crs, [499990, 500070], [4099960, 4100040])
    place = Affine((east - west) / 120, 0, west, 0, (south - north) / 120, north)
    rows, cols = np.mgrid[:120, :120].reshape(2, -1) + 0.5
    x, y = np.array(transform(crs, "EPSG:32611", west + place.a * cols, north + place.e * rows))
    across = (12 * (x - 500000) + 9 * (y - 4100000)) / 225
    path = write_tiff(tmp_path / "a.tif", 1 + (across > 1.3).reshape(120, 120, 1), "uint8", place, crs)
    found = unmix.validate(result, path, rename=NUMBERED)
    np.testing.assert_allclose(found.points["leaf"], np.c_[[1, 0.3, 0] * 2, result["leaf"].ravel()], atol=0.01)


def with_categories(path):
    names = "".join(f"<Category>{name}</Category>" for name in ("", *NAMES))
    band = f'<PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand>'
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def with_attribute_table(path):
    fields = [("Code", 0, 5), ("Group", 2, 0), ("Cover", 2, 2)]
    table = "".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>'
        for index, (name, kind, usage) in enumerate(fields)
    )
    table += "".join(f'<Row index="{i}"><F>{i + 1}</F><F>any</F><F>{name}</F></Row>' for i, name in enumerate(NAMES))
    band = f'<PAMRasterBand band="1"><GDALRasterAttributeTable>{table}</GDALRasterAttributeTable></PAMRasterBand>'
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def with_dbase_table(path):
    columns = [np.array([3, 2, 1]), np.array(NAMES[::-1], object)]
    raw.write(path.with_suffix(".tif.vat.dbf"), None, columns, ["VALUE", "NAME"], driver="ESRI Shapefile")


def with_style(path):
    entries = "".join(f'<paletteEntry value="{i}" label="{i} - {name.title()}"/>' for i, name in enumerate(NAMES, 1))
    path.with_suffix(".qml").write_text(f"<qgis><pipe><colorPalette>{entries}</colorPalette></pipe></qgis>")


def as_envi(path):
    names = "{Unclassified, leaf, soil, lake}"
    return write_envi(path.parent, CODES, "<u1", file_type="ENVI Classification", classes=4, class_names=names)


@pytest.mark.parametrize("naming", [with_categories, with_attribute_table, with_dbase_table, with_style, as_envi])
def test_classes_bring_their_names(tmp_path, image, assert_agrees, naming):
    path = write_tiff(tmp_path / "classes.tif", CODES, "uint8", THIRDS)
    found = unmix.validate(image, naming(path) or path)
    assert_agrees(found, image.read().abundances, block_means(CODES == [1, 2, 3], 3))


def test_the_plot_holds_some_samples_and_the_numbers_all(monkeypatch, image, assert_agrees, blocks):
    monkeypatch.setattr(comparison, "MAX_PLOTTED", 50)
    found = unmix.validate(image, TRUTH)
    assert_agrees(found, image.read().abundances, TRUTH)
    assert found.points["soil"].shape == (50, 2)
    assert np.isin(found.points["soil"][:, 1], image.read()["soil"]).all()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (TRUTH, {"transform": Affine(15, 0, 0, 0, -15, 0)}, "lies elsewhere"),
        (TRUTH[:7], {"transform": None, "crs": None}, "7 rows and 12 columns, and the results 10 and 12"),
        (TRUTH * 10000, {}, "neither fractions nor percent"),
        (TRUTH * np.nan, {}, "no data where the results lie"),
        (TRUTH[..., :2], {}, "2 bands have no names"),
        (CODES, {"transform": THIRDS}, "the values '1', '2', '3'; the results have 'leaf', 'soil', 'lake'"),
    ],
)
def test_a_bad_raster_gets_its_cause(tmp_path, image, values, options, message):
    with pytest.raises(unmix.UnmixError, match=f"a.tif: .*{message}"):
        unmix.validate(image, write_tiff(tmp_path / "a.tif", values, **{"transform": TRANSFORM} | options))


@pytest.mark.parametrize("in_files", [False, True])
def test_a_material_that_was_not_chosen_is_an_estimate_of_zero(tmp_path, assert_agrees, in_files):
    known = unmix.Library.of(minerals(30).spectra, [f"kind {chr(97 + n // 5)}{chr(97 + n % 5)}" for n in range(30)])
    pixels, truth = scene(20, 30, 1e-4, spectra=known.spectra[:2])
    pixels[0] = np.nan
    run = unmix.run(write_tiff(tmp_path / "a.tif", pixels), known, tmp_path / "out", model="sparse", report=False)
    result, names = run.read(), [known.names[0], known.names[7]]
    found = unmix.validate(run if in_files else result, dict(zip(names, truth.transpose(2, 0, 1), strict=True)))
    assert_agrees(found, np.stack([result[names[0]], 0 * result.rmse], axis=-1), truth, names=names)
    assert (found.unpaired_classes, found.unpaired_materials) == ((), (known.names[1],))


@pytest.mark.parametrize("place", ["pole", "antimeridian"])
def test_a_reference_in_degrees_covers_a_scene_on_the_seams_of_the_globe(tmp_path, place):
    crs, west, north, top = {
        "pole": ("EPSG:3031", -52_300, 48_700, -88),
        "antimeridian": ("EPSG:32660", 660_300, 5_050_000, 46),
    }[place]
    soil = np.broadcast_to(library().spectra[1], (10, 12, 40)) * np.random.default_rng(0).normal(1, 1e-4, (10, 12, 40))
    cube = write_tiff(tmp_path / "cube.tif", soil, transform=Affine(10_000, 0, west, 0, -10_000, north), crs=crs)
    known = np.ones((200, 7200, 1))
    if place == "antimeridian":
        known[:, 100:-100] = 0.5  # far from the scene
    degrees = Affine(0.05, 0, -180, 0, -0.01, top)
    reference = write_tiff(tmp_path / "soil.tif", known, transform=degrees, crs="EPSG:4326")
    found = unmix.validate(unmix.solve(cube, library(), model="linear"), reference)
    assert (found.samples, found.skipped) == (120, {})
    assert found.classes["soil"].mae < 1e-3


def test_a_variable_for_each_class_in_percent(image, noisy, tmp_path, assert_agrees):
    x, y = 500000 + 15 * (np.arange(12) + 0.5), 4100000 - 15 * (np.arange(10) + 0.5)
    layers = {name: (("y", "x"), 100 * noisy[1][..., index]) for index, name in enumerate(NAMES)}
    known = xarray.Dataset(layers | {"error": layers["leaf"], "crs": 0}, {"x": x, "y": y})
    known.sortby("y").to_netcdf(tmp_path / "known.nc", engine="scipy")
    for reference in (known, tmp_path / "known.nc"):
        assert_agrees(unmix.validate(image, reference), image.read().abundances, noisy[1])


def test_real_fractional_cover_pairs_by_its_abbreviations(data):
    result = unmix.solve(data("products/dea_reflectance.nc"), "builtin:cover", sensor="landsat8")
    found = unmix.validate(result, data("products/dea_cover.nc"))
    assert list(found.classes) == ["green", "dry", "soil"]
    assert found.mean.mae < 0.2
