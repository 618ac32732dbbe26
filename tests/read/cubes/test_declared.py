"""What files and their sidecars declare: scales, no-data, transparency and bands."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from building import PIXELS, TRANSFORM, TRUTH, WAVELENGTHS, assert_unmixes, braces, write_envi, write_tiff
from rasterio.enums import ColorInterp

import unmix
from unmix.read.cubes.views import stored_dtype

COUNTS = np.random.default_rng(0).integers(8000, 20000, (10, 12, 3))
TOP_ROWS = np.mgrid[:10, :12][0] < 2


def write_aux_xml(image, *bands):
    entries = "".join(f'<PAMRasterBand band="{n}">{band}</PAMRasterBand>' for n, band in enumerate(bands, 1))
    image.with_name(image.name + ".aux.xml").write_text(f"<PAMDataset>{entries}</PAMDataset>")


def write_named(path, names, values=COUNTS, dtype="uint16", **options):
    with rasterio.open(write_tiff(path, values, dtype, **options), "r+") as tiff:
        tiff.descriptions = names
    return path


@pytest.mark.parametrize("name", ["cube.img", "a.tif"])
def test_aux_xml_gives_what_gdal_reads(tmp_path, name):
    write_envi(tmp_path, COUNTS, "<u2", data_gain_values=braces([2, 2, 2]))
    write_tiff(tmp_path / "a.tif", COUNTS, "uint16")
    band = (
        "<Description>B{}</Description><Scale>{}</Scale><Offset>-0.2</Offset><NoDataValue>{}</NoDataValue>"
        '<Metadata domain="ENVI"><MDI key="wavelength">{}</MDI></Metadata>'
    )
    write_aux_xml(tmp_path / name, *(band.format(n, (n + 1) * 1e-5, COUNTS[n, 0, n], 500 + n) for n in range(3)))
    cube = unmix.open_cube(tmp_path / name)
    with rasterio.open(tmp_path / name) as image:
        expected = image.read(masked=True).transpose(1, 2, 0) * np.array(image.scales) + image.offsets
    assert expected.mask.sum() == 3
    np.testing.assert_allclose(cube.read(), expected.filled(np.nan), atol=1e-7)
    assert (cube.bands.names, cube.bands.wavelengths.tolist()) == (("B0", "B1", "B2"), [500, 501, 502])
    assert tmp_path / f"{name}.aux.xml" in cube.files


@pytest.mark.parametrize("kind", ["marked", "named", "ENVI", "ENVI with a short list", "TIFF with a header"])
def test_an_alpha_band_masks_and_is_bad(tmp_path, kind):
    stored = np.dstack([np.where(TOP_ROWS[..., None], PIXELS[::-1], PIXELS) * 1e4, ~TOP_ROWS * 255]).round()
    names, listed = [f"Band {number}" for number in range(1, 41)] + ["Alpha"], [*WAVELENGTHS, 0]
    if kind in ("marked", "named"):
        path = write_named(tmp_path / "a.tif", names if kind == "named" else [""] * 41, stored)
        with rasterio.open(path, "r+") as tiff:
            if kind == "marked":
                tiff.colorinterp = [ColorInterp.gray] * 40 + [ColorInterp.alpha]
            for band, nm in enumerate(WAVELENGTHS, 1):
                tiff.update_tags(band, wavelength=nm)
    else:
        listed = listed[:40] if "short" in kind else listed
        path = write_envi(tmp_path, stored, "<u2", band_names=braces(names), wavelength=braces(listed))
        if "TIFF" in kind:
            (tmp_path / "cube.img").unlink()
            write_tiff(tmp_path / "cube.tif", stored, "uint16")
    cube = unmix.open_cube(path)
    assert (cube.bands.good.tolist(), stored_dtype(cube.source)) == ([True] * 40 + [False], np.uint16)
    np.testing.assert_array_equal(cube.read(), np.where(TOP_ROWS[..., None], np.nan, stored))
    np.testing.assert_allclose(cube.bands.wavelengths[:40], WAVELENGTHS)


def test_near_infrared_that_gdal_marked_as_alpha_is_data(tmp_path):
    stored = np.dstack([COUNTS // 100, ~TOP_ROWS * 99])
    cube = unmix.open_cube(write_named(tmp_path / "a.tif", ["Red", "Green", "Blue", "NIR"], stored, "uint8"))
    np.testing.assert_array_equal(cube.read(), stored)
    assert cube.bands.good.all()
    assert np.isnan(unmix.open_cube(write_tiff(tmp_path / "b.tif", stored, "uint8")).read()[TOP_ROWS]).all()


def test_gdals_mask_beside_an_envi_file(tmp_path):
    with rasterio.open(write_envi(tmp_path).with_suffix(".img"), "r+") as image:
        image.write_mask(~TOP_ROWS)
    assert_unmixes(tmp_path / "cube.hdr", np.where(TOP_ROWS[..., None], np.nan, TRUTH))


@pytest.mark.parametrize(
    "where", ["band", "band in ENVI", "wavelengths", "IMAGERY", "file", "file in ENVI", "STAC", "left by a subset"]
)
def test_band_lists_wherever_they_are_put(tmp_path, where):
    lists = {"wavelength": [490, 842, 2190], "fwhm": [20, 15, 18], "bbl": [1, 0, 1]}
    path, each = write_tiff(tmp_path / "a.tif", COUNTS), list(zip(*lists.values(), strict=True))
    with rasterio.open(path, "r+") as tiff:
        for band, (nm, fwhm, good) in enumerate(each, 1):
            if where.startswith("band"):
                tiff.update_tags(band, ns="ENVI" if "ENVI" in where else None, wavelength=nm, fwhm=fwhm, bbl=good)
            elif where == "wavelengths":
                tiff.update_tags(band, wavelengths=nm / 1000, FWHM=fwhm / 1000, BBL=good)
            elif where == "IMAGERY":
                tiff.update_tags(band, wavelength=nm, bbl=good)
                tiff.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=round(nm / 1000, 1), FWHM_UM=fwhm / 1000)
            elif where == "left by a subset":
                tiff.update_tags(band, wavelength=nm)
        if where.startswith("file"):
            tiff.update_tags(ns="ENVI" if "ENVI" in where else None, **{k: braces(v) for k, v in lists.items()})
        if where == "left by a subset":
            tiff.update_tags(ns="ENVI", **{key: braces([1, *values]) for key, values in lists.items()})
    if where == "STAC":
        keys = ("center_wavelength", "full_width_half_max", "enmapbox:bad_band_multiplier")
        bands = [dict(zip(keys, (nm / 1000, fwhm / 1000, good), strict=True)) for nm, fwhm, good in each]
        (tmp_path / "a.tif.stac.json").write_text(json.dumps({"properties": {"eo:bands": bands}}))
    bands = unmix.open_cube(path).bands
    np.testing.assert_allclose([bands.wavelengths, bands.fwhm, bands.good], list(lists.values()))


def test_real_tags(data):
    def bands(name):
        return unmix.open_cube(data(f"field/gdal_tags/{name}.tif")).bands

    for name in ("gdal_wl_only", "gdal_wl_fwhm", "enmapbox_envidomain_dslevel"):
        assert bands(name).wavelengths.tolist() == [400, 500]
    assert bands("gdal_wl_fwhm").fwhm.tolist() == [10, 20]
    assert bands("enmapbox_envidomain_dslevel").good.tolist() == [False, True]
    assert bands("hymap").names == ("Red", "Green", "Blue")


SCENE = "LC08_L2SP_041034_20220101_20220106_02_T1"


def write_mtl(folder, west=-118, ending="txt"):
    corners = {"CORNER_UL_LON_PRODUCT": west, "CORNER_UL_LAT_PRODUCT": 38}
    corners |= {"CORNER_LR_LON_PRODUCT": west + 2, "CORNER_LR_LAT_PRODUCT": 36}
    groups = {"PRODUCT_CONTENTS": {"LANDSAT_PRODUCT_ID": SCENE}, "PROJECTION_ATTRIBUTES": corners}
    for group, gain, offset in [
        ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", 2.75e-5, -0.2),
        ("LEVEL1_RESCALING", 2e-5, -0.1),
    ]:
        pairs = [("MULT", gain), ("ADD", offset)]
        groups[group] = {f"REFLECTANCE_{kind}_BAND_{band}": value for kind, value in pairs for band in range(1, 8)}
    item, group = (
        ("<{0}>{1}</{0}>", "<{0}>{1}</{0}>") if ending == "xml" else ("{} = {}\n", "GROUP = {0}\n{1}END_GROUP = {0}\n")
    )
    text = "".join(
        group.format(name, "".join(item.format(*pair) for pair in keys.items())) for name, keys in groups.items()
    )
    (folder / f"{SCENE}_MTL.{ending}").write_text(json.dumps(groups, indent=1) if ending == "json" else text)


LANDSAT_NAMES, THIRTY_METRES = ["SR_B2", "SR_B3", "SR_B4"], Affine(30, 0, 500000, 0, -30, 4100000)


@pytest.mark.parametrize("ending", ["txt", "xml", "json"])
def test_landsat_metadata_that_belongs_to_a_stack(tmp_path, ending):
    write_mtl(tmp_path, ending=ending)
    for path in [
        write_tiff(tmp_path / f"{SCENE}_stack.tif", COUNTS, "uint16"),
        write_named(tmp_path / "named.tif", LANDSAT_NAMES),
        write_tiff(tmp_path / "in_the_scene.tif", COUNTS, "uint16", THIRTY_METRES),
    ]:
        cube = unmix.open_cube(path)
        np.testing.assert_allclose(cube.read(), COUNTS * 2.75e-5 - 0.2, atol=1e-6)
        assert (cube.encoding.nodata, cube.files[-1].name) == (0, f"{SCENE}_MTL.{ending}")
    thermal = unmix.open_cube(write_named(tmp_path / "thermal.tif", ["SR_B2", "SR_B3", "ST_B6"]))
    assert thermal.bands.good.tolist() == [True, True, False]


def test_landsat_metadata_that_does_not_belong(tmp_path):
    write_mtl(tmp_path)
    far_away = Affine(30, 0, 500000, 0, -30, 1000000)
    for path in [
        write_named(tmp_path / "drone.tif", ["Band 1", "Band 2", "Band 3"]),
        write_named(tmp_path / "converted.tif", LANDSAT_NAMES, dtype="float32"),
        write_named(tmp_path / "elsewhere.tif", LANDSAT_NAMES, transform=far_away),
        write_named(tmp_path / f"{SCENE.replace('20220101', '20230505')}.tif", LANDSAT_NAMES),
    ]:
        np.testing.assert_array_equal(unmix.open_cube(path).read(), COUNTS)


def write_vrt(path, sources):
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}"><SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for name, band, kind in sources
    )
    path.write_text(f'<VRTDataset rasterXSize="12" rasterYSize="10">{bands}</VRTDataset>')
    return path


@pytest.mark.parametrize("offset", [0, -1000])
def test_sentinel2_metadata_for_a_vrt_of_its_band_files(tmp_path, offset):
    (folder := tmp_path / "S2A.SAFE/GRANULE").mkdir(parents=True)
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{band}">{offset}</BOA_ADD_OFFSET>' for band in range(13) if offset)
    (folder.parent / "MTD_MSIL2A.xml").write_text(
        '<n1:Product xmlns:n1="urn:a"><PRODUCT_URI>S2A_MSIL2A_20240830T100559_N0511_R022_T11SNB_2024.SAFE</PRODUCT_URI>'
        f"<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{offsets}</n1:Product>"
    )
    files = [folder / f"T11SNB_20240830T100559_{name}_20m.tif" for name in ("B02", "B8A", "B11")]
    for band, file in enumerate(files):
        write_tiff(file, COUNTS[..., [band]], "uint16")
    cube = unmix.open_cube(write_vrt(tmp_path / "a.vrt", [(file.relative_to(tmp_path), 1, "UInt16") for file in files]))
    np.testing.assert_allclose(cube.read(), (COUNTS + offset) / 1e4, atol=1e-6)
    assert cube.bands.names == ("B02", "B8A", "B11")


def test_a_vrt_beside_a_header_keeps_what_the_header_says(tmp_path):
    lists = {"fwhm": braces(range(1, 41)), "bbl": braces([0] + [1] * 39), "reflectance_scale_factor": 1e4}
    write_envi(tmp_path, PIXELS * 1e4, "<i2", **lists)
    cube = unmix.open_cube(write_vrt(tmp_path / "cube.vrt", [("cube.img", 5, "Int16"), ("cube.img", 1, "Float32")]))
    np.testing.assert_allclose(cube.read(), PIXELS[..., [4, 0]], atol=1e-4)
    assert [cube.bands.wavelengths.tolist(), cube.bands.fwhm.tolist()] == [[620.5, 420.5], [5, 1]]
    assert cube.bands.good.tolist() == [True, False]


@pytest.mark.parametrize("layout", ["BIL", "BIP", "BSQ"])
def test_an_esri_header_with_wavelengths(tmp_path, layout):
    write_envi(tmp_path, PIXELS * 1e4, ">u2", layout)
    keys = f"BYTEORDER M\nLAYOUT {layout}\nnrows 10\nNCOLS  12\nNBANDS 40\nNBITS 16\nWAVELENGTHS\n"
    (tmp_path / "cube.hdr").write_text(keys + "\n".join(map(str, WAVELENGTHS)) + "\nWAVELENGTHS_END\n")
    for name in ("cube.hdr", "cube.img"):
        np.testing.assert_allclose(unmix.open_cube(tmp_path / name).read(), PIXELS * 1e4, atol=0.51)
    np.testing.assert_allclose(unmix.open_cube(tmp_path / "cube.img").bands.wavelengths, WAVELENGTHS)
    (tmp_path / "cube.img").write_bytes(bytes(99))
    with pytest.raises(unmix.UnmixError, match="shorter"):
        unmix.open_cube(tmp_path / "cube.img")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float32"])
def test_an_esri_raster_as_gdal_writes_it(tmp_path, dtype):
    stored = COUNTS // 200
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif", stored, dtype, nodata=50), tmp_path / "b.bil", driver="EHdr")
    cube = unmix.open_cube(tmp_path / "b.bil")
    np.testing.assert_array_equal(cube.read(), np.where(stored == 50, np.nan, stored))
    assert (cube.grid.transform, cube.grid.crs.to_epsg()) == (TRANSFORM, 32611)
