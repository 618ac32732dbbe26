import gzip
import json
import re
import tracemalloc

import numpy as np
import pytest
import rasterio
import rasterio.warp
import spectral
from building import (
    ENVI_TYPES,
    MAP_INFO,
    PIXELS,
    TRANSFORM,
    TRUTH,
    WAVELENGTHS,
    assert_unmixes,
    braces,
    command,
    read_map,
    write_envi,
    write_tiff,
)

import unmix


@pytest.mark.parametrize("interleave", ["bsq", "Bil", "BIP"])
@pytest.mark.parametrize("dtype", [order + kind for kind in ENVI_TYPES for order in "<>"])
def test_every_type_and_interleave(tmp_path, dtype, interleave):
    stored = np.round(PIXELS * 250)
    cube = unmix.open_cube(write_envi(tmp_path, stored, dtype, interleave, reflectance_scale_factor=250))
    np.testing.assert_allclose(cube.read(), stored / 250, rtol=1e-6)
    np.testing.assert_allclose(cube.read((2, 3, 4, 5)), stored[2:6, 3:8] / 250, rtol=1e-6)


EDITS = {
    "mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac lines": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "upper case": lambda text: text.upper().encode(),
    "tight": lambda text: text.replace(" = ", "=").replace(", ", ",").encode(),
    "loose": lambda text: text.replace(" = ", "\t =  ").replace("data type", " data  type").encode(),
    "comments": lambda text: text.replace(", 920.5", ",\n; a = {b\n920.5").replace("= bil", "= bil ; why").encode(),
    "trailing comma": lambda text: text.replace("}", ",}").encode(),
    "brace on the next line": lambda text: text.replace("= {", "=\n{").encode(),
    "keys in a description": lambda text: (text + "description = {\nbands = 3 {nested}\n}").encode(),
    "long line": lambda text: text.replace("ENVI\n", "ENVI\nhistory = " + "step; " * 5000 + "\n").encode(),
    "Latin-1": lambda text: (text + "sensor type = µ-Spec 20°\n").encode("latin-1"),
    "a key repeated": lambda text: (text + "bands = 40\n").encode(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_headers_as_people_save_them(tmp_path, edit):
    header = write_envi(tmp_path)
    header.write_bytes(EDITS[edit](header.read_text()))
    np.testing.assert_allclose(assert_unmixes(header).library.bands.wavelengths, WAVELENGTHS)


@pytest.mark.parametrize(
    "fields",
    [
        {"wavelength": braces(WAVELENGTHS / 1000), "wavelength_units": unit, "fwhm": braces([width] * 40)}
        for unit, width in [("µm", 0.05), ("Unknown", 0.05), ("Nanometers", 0.05), ("Micrometers", 50)]
    ]
    + [
        {
            "wavelength": None,
            "band_names": braces(f"Band 1 ({nm} Nanometers)" for nm in WAVELENGTHS),
            "fwhm": braces([50] * 40),
        }
    ],
)
def test_wavelengths_end_up_in_nanometres(tmp_path, fields):
    bands = unmix.open_cube(write_envi(tmp_path, **fields)).bands
    np.testing.assert_allclose(bands.wavelengths, WAVELENGTHS)
    np.testing.assert_allclose(bands.fwhm, 50)


def test_descending_bands(tmp_path):
    assert_unmixes(write_envi(tmp_path, PIXELS[..., ::-1], wavelength=braces(WAVELENGTHS[::-1])), tolerance=1e-6)


def test_gains_offsets_and_header_offset(tmp_path):
    gains = np.linspace(1e-4, 3e-4, 40)
    lists = {"data_gain_values": braces(gains), "data_offset_values": braces([0.3] * 40)}
    header = write_envi(tmp_path, (PIXELS - 0.3) / gains, "<i2", header_offset=37, **lists)
    (tmp_path / "cube.img").write_bytes(bytes(37) + (tmp_path / "cube.img").read_bytes())
    assert_unmixes(header)


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f4", ">f4"])
def test_a_missing_byte_order_is_told_from_the_values(tmp_path, dtype):
    result = assert_unmixes(write_envi(tmp_path, np.round(PIXELS * 1e4), dtype, byte_order=None))
    assert ("big" if dtype[0] == ">" else "little") + "-endian" in result.notes[0]


@pytest.mark.parametrize(
    ("header", "image"),
    [
        ("cube.hdr", "cube"),
        ("cube.img.hdr", "cube.img"),
        ("CUBE.HDR", "CUBE.BIL"),
        ("a.b.hdr", "a.b.xyz"),
        ("x[1].hdr", "x[1].rfl"),
    ],
)
def test_either_file_may_be_named(tmp_path, header, image):
    write_envi(tmp_path, name="old").rename(tmp_path / header)
    (tmp_path / "old.img").rename(tmp_path / image)
    assert_unmixes(tmp_path / header)
    assert_unmixes(tmp_path / image)


def test_two_possible_data_files_are_refused(tmp_path):
    header = write_envi(tmp_path)
    (tmp_path / "cube.dat").write_bytes(bytes(PIXELS.size * 4))
    with pytest.raises(unmix.UnmixError, match=r"cube\.img or cube\.dat"):
        unmix.open_cube(header)
    assert_unmixes(tmp_path / "cube.img")


def test_gzip(tmp_path):
    header, image = write_envi(tmp_path, interleave="bsq", file_compression=1), tmp_path / "cube.img"
    whole = image.read_bytes()
    image.write_bytes(gzip.compress(whole))
    assert_unmixes(header)
    for damaged, message in [(gzip.compress(whole[:-8]), "shorter"), (gzip.compress(whole)[:-99], "damaged")]:
        image.write_bytes(damaged)
        with pytest.raises(unmix.UnmixError, match=message):
            assert_unmixes(header)


def test_a_header_beside_a_tiff(tmp_path):
    header = write_envi(tmp_path, file_type="TIFF", reflectance_scale_factor=1e4)
    (tmp_path / "cube.img").unlink()
    for path in (write_tiff(tmp_path / "cube.tif", PIXELS * 1e4), header):
        cube = unmix.open_cube(path)
        np.testing.assert_allclose(cube.read(), PIXELS, rtol=1e-6)
        assert (cube.grid.transform, cube.bands.wavelengths[0]) == (TRANSFORM, 420.5)


def test_a_tiff_ignores_the_header_of_a_raw_file(tmp_path):
    write_envi(tmp_path, PIXELS * 1e4, "<i2", reflectance_scale_factor=1e4)
    np.testing.assert_allclose(unmix.open_cube(write_tiff(tmp_path / "cube.tif")).read(), PIXELS, rtol=1e-6)


COS, SIN = np.cos(np.radians(30)), 0.5


@pytest.mark.parametrize(
    ("map_info", "transform", "epsg"),
    [
        ("UTM, 1.5, 1.5, 100, 900, 10, 20, 33, S, WGS-84", (10, 0, 95, 0, -20, 910), 32733),
        ("utm,1,1,100,900,10,10,11,north", (10, 0, 100, 0, -10, 900), 32611),
        ("UTM, 1, 1, 100, 900, 10, 10, 15, T, WGS-84, units  meters, rotation  0.0", (10, 0, 100, 0, -10, 900), 32615),
        ("UTM, 1, 1, 100, 900, 10, 10, 11, North, North America 1983", (10, 0, 100, 0, -10, 900), 26911),
        ("UTM, 1, 1, 100, 900, 10, 10, 32, North, ETRS89", (10, 0, 100, 0, -10, 900), 25832),
        ("Geographic Lat/Lon, 1, 1, 10, 50, 0.5, 0.5, WGS-84, units=Degrees", (0.5, 0, 10, 0, -0.5, 50), 4326),
        (
            "UTM, 3, 1, 100, 900, 10, 20, 11, North, WGS-84, units=Meters, rotation = 30",
            (10 * COS, 20 * SIN, 100 - 20 * COS, 10 * SIN, -20 * COS, 900 - 20 * SIN),
            32611,
        ),
    ],
)
def test_map_info(tmp_path, map_info, transform, epsg):
    grid = unmix.open_cube(write_envi(tmp_path, map_info=f"{{{map_info}}}")).grid
    np.testing.assert_allclose(tuple(grid.transform)[:6], transform)
    assert grid.crs.to_epsg() == epsg


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lines": 11}, "shorter.*19200.*21120"),
        ({"data_type": 2}, "19200.*9600.*twice"),
        ({"data_type": 6}, "complex"),
        ({"samples": None}, "no 'samples'"),
        ({"samples": "12.5"}, "whole number"),
        ({"lines": 10**12}, "limit"),
        ({"bands": 10**6}, "limit"),
        ({"wavelength": braces(WAVELENGTHS[2:])}, "38 wavelengths for 40 bands"),
        ({"bbl": braces([1] * 39)}, "39 bad-band flags"),
        ({"data_gain_values": "{1, 2}"}, "2 gains"),
        ({"description": "{never closed"}, "never closed"),
        ({"Lines": 12}, "'lines' is given 2 times"),
        ({"Interleave": "bsq"}, "given 2 times"),
        ({"reflectance_scale_factor": "10000,5"}, "decimal point"),
        ({"map_info": "{UTM, 1, 1, 5, 5}"}, "map info"),
        ({"map_info": "{UTM, 1, 1, 5, 5, 1, 1, 99, North}"}, "UTM zone"),
        ({"history": "x" * (17 << 20)}, "limit"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, fields, message):
    with pytest.raises(unmix.UnmixError, match=r"cube\.hdr: .*" + message):
        unmix.open_cube(write_envi(tmp_path, **fields))


def test_a_header_alone(tmp_path):
    header = write_envi(tmp_path, map_info=MAP_INFO)
    (tmp_path / "cube.img").unlink()
    assert re.search(r"no data file.*cube\.img, cube\.dat", command(header, status=1))
    assert re.search(r"(?s)header only.*10 rows × 12 columns.*EPSG:32611.*420.5 to 2370.5", command("info", header))


@pytest.mark.parametrize("kind", ["file", "loaded", "part"])
def test_images_of_the_spectral_package(tmp_path, kind):
    stored, truth = PIXELS * 1e4, TRUTH.copy()
    stored[3, 4], truth[3, 4] = -9999, np.nan
    header = write_envi(
        tmp_path, stored, "<i2", reflectance_scale_factor=1e4, data_ignore_value=-9999, map_info=MAP_INFO
    )
    image, corner = spectral.open_image(str(header)), (500000, 4100000)
    if kind == "part":
        image, truth, corner = spectral.io.spyfile.SubImage(image, (2, 8), (1, 9)), truth[2:8, 1:9], (500015, 4099970)
    result = assert_unmixes(image.load() if kind == "loaded" else image, truth)
    assert (result.grid.transform.c, result.grid.transform.f) == corner
    assert result.library.factor == 1


def test_every_shared_case(data, tmp_path):
    cases = data("../cases")
    for name, case in json.loads((cases / "expected.json").read_text()).items():
        arguments = (cases / case["open"], "-e", cases / "endmembers.csv", "-o", tmp_path / name, "--no-report")
        if "error" in case:
            assert re.search("shorter|twice|38 wavelengths for 40|no data file|no valid", command(*arguments, status=1))
            continue
        command(*arguments)
        expected = np.load(cases / "abundances.npy")
        expected[: case.get("empty_rows", 0)] = np.nan
        np.testing.assert_allclose(read_map(tmp_path / name / "abundances.tif"), expected, atol=0.002, err_msg=name)
        if "epsg" in case:
            with rasterio.open(tmp_path / name / "abundances.tif") as written:
                np.testing.assert_allclose(tuple(written.transform)[:6], case["transform"], err_msg=name)
                assert written.crs.to_epsg() == case["epsg"]


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_a_window_of_a_wide_cube_reads_no_whole_rows(tmp_path, interleave):
    values = np.random.default_rng(0).random((4, 100_000, 3)).astype("f4")
    cube = unmix.open_cube(write_envi(tmp_path, values, interleave=interleave))
    tracemalloc.start()
    part = cube.read((1, 70_000, 2, 50))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(part, values[1:3, 70_000:70_050])
    assert peak < values[0].nbytes / 10


UTM_11 = rasterio.crs.CRS.from_epsg(32611).to_wkt(version="WKT1_ESRI")


@pytest.mark.parametrize(
    ("map_info", "wkt"),
    [
        ("UTM, 1, 1, 500000, 4100000, 30, 20, 11, North, WGS-84, rotation=180", None),
        ("UTM, 2.5, 3, 500000, 4100000, 30, 20, 11, North, WGS-84, rotation=-180.0", None),
        ("UTM, 1, 1, 500000, 4100000, 30, -20, 11, North, WGS-84", None),
        ("UTM, 1, 1, 500, 4100, 0.03, 0.03, 11, North, WGS-84, units=Km", None),
        ("UTM, 1, 1, 500, 4100, 0.03, 0.03, 11, North, WGS-84, units=Km", UTM_11),
        ("UTM, 1, 1, 1640000, 13450000, 90, 90, 11, North, North America 1983, units=Feet", None),
        ("UTM, 1, 1, 1640000, 13450000, 90, 90, 11, North, WGS-84, units=Feet", UTM_11),
        ("State Plane (NAD 83), 1, 1, 6500000, 1800000, 9, 9, 405, units=Feet", None),
        ("Geographic Lat/Lon, 1, 1, 36000, 180000, 3, 3, WGS-84, units=Seconds", None),
        ("Geographic Lat/Lon, 1, 1, 600, 3000, 1, 1, WGS-84, units=Minutes", None),
        ("Geographic Lat/Lon, 1, 1, 0.2, 0.8, 0.001, 0.001, WGS-84, units=Radians", None),
        ("Geographic Lat/Lon, 1, 1, -1, 52, 0.01, 0.01, Ordnance Survey of Great Britain '36", None),
        ("Geographic Lat/Lon, 1, 1, 140, -30, 0.01, 0.01, Geocentric Datum of Australia 1994", None),
        ("UTM, 1, 1, 500000, 7100000, 30, 30, 23, South, SAD-69/Brazil", None),
        ("UTM, 1, 1, 500000, 7100000, 30, 30, 54, South, Australian Geodetic 1984", None),
        ("UTM, 1, 1, 500000, 4100000, 30, 30, 11, North, GRS 80", None),
        ("UTM, 1, 1, 500000, 4100000, 30, 30, 11, North, Clark 1866", None),
    ],
)
def test_the_cube_lies_where_gdal_draws_it(tmp_path, map_info, wkt):
    header = write_envi(tmp_path, map_info=f"{{{map_info}}}", coordinate_system_string=wkt and f"{{{wkt}}}")
    grid = unmix.open_cube(header).grid
    with rasterio.open(tmp_path / "cube.img") as drawn:
        np.testing.assert_allclose(grid.transform[:6], drawn.transform[:6])
        corner = [grid.transform.c], [grid.transform.f]
        np.testing.assert_allclose(rasterio.warp.transform(grid.crs, drawn.crs, *corner), corner, rtol=1e-9)


@pytest.mark.parametrize(
    ("words", "encoding"),
    [("東京湾の反射率　マップ、倍率", "cp932"), ("本", "cp932"), ("高光谱数据", "gbk"), ("Ѓорче Петров", "cp1251")],
)
def test_a_description_in_another_encoding(tmp_path, words, encoding):
    header = write_envi(tmp_path)
    header.write_bytes(header.read_text().replace("ENVI\n", f"ENVI\ndescription = {{\n{words} }}\n").encode(encoding))
    assert_unmixes(header)
