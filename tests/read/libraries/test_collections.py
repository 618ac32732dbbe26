"""Field spectrometers' files, and the libraries that others publish."""

import csv
import json
import pickle
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pyogrio.raw
import pytest
import scipy.io
from building import NAMES, SPECTRA, WAVELENGTHS, braces, write_envi

import unmix
from unmix.read.libraries.opening import is_library

LIGHT, REFLECTANCE = np.array([200.0, 400, 800]), np.array([0.25, 0.5, 0.125])


def asd(version=b"as7", kind=1, has_reference=True, description=b"panel"):
    header = bytearray(version.ljust(484, b"\0"))
    header[186] = kind
    struct.pack_into("<ffB", header, 191, 350, 1.5, 0 if version == b"ASD" else 2)
    struct.pack_into("<H", header, 204, 3)
    if version == b"ASD":
        return bytes(header) + REFLECTANCE.astype("<f4").tobytes()
    second = struct.pack("<hddH", -has_reference, 0, 0, len(description)) + description
    return bytes(header) + (LIGHT * REFLECTANCE).tobytes() + second + (LIGHT * has_reference).tobytes()


def lines_of(*columns):
    return "".join("\t".join(map(str, row)) + "\n" for row in zip([350.0, 351.5, 353.0], *columns, strict=True))


def sed(headings, *columns):
    return f"Comment: \nVersion: 2.2\nData:\nWvl\t{headings}\n{lines_of(*columns)}".encode()


def sig(reference=LIGHT):
    return f"/*** Spectra Vista SIG Data ***/\ndata= \n{lines_of(reference, LIGHT * REFLECTANCE, 100 * REFLECTANCE)}"


FILES = {
    "version 1.000": asd(b"ASD"),
    "version 6.asd": asd(b"as6", kind=0),
    "version 8.ASD": asd(b"as8", description=b""),
    "english.sig": sig().encode(),
    "german.sig": sig().replace(".", ",").encode(),
    "percent.sed": sed("Reflect. %", 100 * REFLECTANCE),
    "fraction.sed": sed("Reflect. [1.0]", REFLECTANCE),
    "counts.sed": sed("Norm. DN (Ref.)\tNorm. DN (Target)", LIGHT, LIGHT * REFLECTANCE),
}


def test_spectrometers_files_singly_as_a_folder_and_as_an_archive(tmp_path):
    (folder := tmp_path / "field").mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
        assert is_library(folder / name)
    (folder / "version 6.asd.txt").write_text("Wavelength;version 6.asd\n" + lines_of(REFLECTANCE).replace("\t", ";"))
    (folder / "sites.csv").write_text("site,lat,lon\na,52.1,13.2\nb,52.3,13.1\n")
    archive = tmp_path / "field.zip"
    shutil.make_archive(tmp_path / "field", "zip", tmp_path, "field")
    assert is_library(archive)
    for found in map(unmix.read_library, [folder, archive]):
        assert found.names[:6] == ("counts", "english", "fraction", "german", "percent", "version 1.000")
        assert found.notes == ("There are no spectra in 'sites.csv'.",)
        np.testing.assert_allclose(found.spectra, [REFLECTANCE] * len(FILES))
        np.testing.assert_array_equal(found.bands.wavelengths, [350, 351.5, 353])
    (folder / "scene.tif").write_bytes(b"II*\0")
    shutil.make_archive(tmp_path / "field", "zip", tmp_path, "field")
    assert not is_library(archive)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.asd", asd(kind=2, has_reference=False), "no measurement of a white reference"),
        ("a.asd", asd(b"ASD", kind=0), "no measurement of a white reference"),
        ("a.sig", sig(np.ones(3)).encode(), "no measurement of a white reference"),
        ("a.sed", sed("Rad. (Target)", LIGHT), "no measurement of a white reference"),
        ("a.asd", asd()[:-1], "cut short"),
        ("a.asd", asd(b"as9"), "version 1 to 8"),
        ("a.sig", sig()[:40].encode(), "ends before"),
        ("a.asc", b"  3\n 320.0 0.1\n 330.0 0.2\n", "cut short"),
        ("a.zip", b"PK\3\4", "cannot be unpacked"),
        ("a.mat", b"words", "cannot be read as a MATLAB file"),
        ("a.gpkg", b"words", "cannot be read as a vector file"),
        ("a.geojson", b'{"type": "Point", "coordinates": [1.5, 2.5]}', "vector file without spectra"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.read_library(tmp_path / name)


def test_overlapping_detectors_meet_halfway(tmp_path):
    rows = [(nm, 0.1) for nm in (960, 980, 1000, 1010)] + [(nm, 0.2) for nm in (970, 985, 995, 1020)]
    (tmp_path / "a.sig").write_text("data=\n" + "".join(f"{nm} 50 {50 * r} {100 * r}\n" for nm, r in rows))
    found = unmix.read_library(tmp_path / "a.sig")
    assert (found.bands.wavelengths.tolist(), found.spectra.tolist()) == ([960, 980, 995, 1020], [[0.1, 0.1, 0.2, 0.2]])


def write_usgs(folder, collection, title, values):
    folder.mkdir(exist_ok=True)
    path = folder / f"{collection}_{title.replace(' ', '_')}.txt"
    path.write_text(f" {collection} Record=1: {title}\n" + "".join(f"{value:.7e}\n" for value in values))


@pytest.mark.parametrize(
    ("collection", "wavelengths", "bandpass", "centres"),
    [
        ("splib07a", "Wavelengths NIC4 Nicolet 1.12-216microns", "Bandpass (FWHM) NIC4 Nicolet", [1.12, 2.2, 216]),
        ("s07_HY14", "HyMap2 Alaska2014 wavelengths 126ch", "HyMap2 Alaska2014 bandpass (FWHM) 126ch", [0.4, 0.5, 0.6]),
        ("s07_VIMS", "VIMS Waves microns", "VIMS Resolution microns", [0.4, 0.5, 0.6]),
        (
            "S07LSAT8",
            "Wavelengths Landsat8 (7 bands) microns",
            "Bandpass (FWHM) Landsat8 um",
            [0.4, 0.5, 0.6],
        ),
    ],
)
def test_the_sets_of_usgs(tmp_path, collection, wavelengths, bandpass, centres):
    records = {
        wavelengths: centres,
        bandpass: [0.01] * 3,
        "SRF Band 3 Landsat8 Green": [0, 1, 0],
        "Wavenumber NIC4 Nicolet": [8900, 4500, 46],
    }
    for title, values in records.items():
        write_usgs(tmp_path, collection, title, values)
    write_usgs(tmp_path, "s07_AV95", "Wavelengths in microns", [1, 2, 3.5])
    names = ("Ocean_waves 1 BECKa AREF", "Wavellite HS1 NIC4aaa RREF")
    for name in names:
        write_usgs(tmp_path / "Chapter", collection, name, REFLECTANCE)
    found = unmix.read_library(tmp_path)
    assert (found.names, found.notes) == (names, ())
    np.testing.assert_allclose([found.bands.wavelengths / 1000, found.bands.fwhm], [centres, [10] * 3])

    stored = np.array([*records.values(), REFLECTANCE, REFLECTANCE])[..., None]
    header = write_envi(tmp_path / "envi", stored, spectra_names=braces([*records, *names]), wavelength=braces(centres))
    assert unmix.read_library(header).names == names


def write_profiles(path, profiles, names):
    columns = [np.array(cells, object) for cells in (names, profiles)]
    pyogrio.raw.write(path, None, columns, ["name", "profiles"], geometry_type=None)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_enmapbox_libraries(tmp_path, name):
    shared = {"x": (WAVELENGTHS / 1000).tolist(), "xUnit": "Micrometers", "bbl": [0] + [1] * 39}
    profiles = [json.dumps(shared | {"y": values}) for values in SPECTRA.tolist()]
    write_profiles(tmp_path / name, [None, *profiles], ["empty", *NAMES])
    found = unmix.read_library(tmp_path / name)
    assert is_library(tmp_path / name)
    assert (found.names, found.covered.sum()) == (NAMES, 39)
    np.testing.assert_allclose(found.spectra[:, 1:], SPECTRA[:, 1:])
    np.testing.assert_allclose(found.bands.wavelengths, WAVELENGTHS)


def test_pickled_profiles_are_not_loaded(tmp_path):
    write_profiles(tmp_path / "a.gpkg", ["x"], ["a"])
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database, database:
        database.execute("ALTER TABLE a ADD COLUMN old BLOB")
        database.execute("UPDATE a SET old = ?", [pickle.dumps({"y": [1, 2]})])
    with pytest.raises(unmix.UnmixError, match="old EnMAP-Box"):
        unmix.read_library(tmp_path / "a.gpkg")


def test_matlab_references(tmp_path):
    names = np.array([[f"#{number} {name}"] for number, name in enumerate(NAMES, 1)], object)
    variables = {"M": SPECTRA.T, "A": np.ones((3, 900)), "cood": names, "waveLength": WAVELENGTHS / 1000}
    scipy.io.savemat(tmp_path / "a.mat", variables)
    found = unmix.read_library(tmp_path / "a.mat")
    assert is_library(tmp_path / "a.mat")
    assert found.names == NAMES
    np.testing.assert_allclose([*found.spectra, found.bands.wavelengths], [*SPECTRA, WAVELENGTHS])
    for image in [variables | {"Y": np.ones((40, 900))}, {"M": np.ones((40, 9000))}, {"scene": np.ones((9, 9, 40))}]:
        scipy.io.savemat(tmp_path / "a.mat", image)
        assert not is_library(tmp_path / "a.mat")


def test_real_matlab_files(data):
    found = unmix.read_library(data("originals/Jasper_GT.mat"))
    assert found.names == ("tree", "water", "dirt", "road")
    np.testing.assert_allclose(found.spectra / 2, unmix.read_library(data("jasper/endmembers.csv")).spectra, atol=1e-5)
    kinds = {path.name for path in data("originals").glob("*.mat") if is_library(path)}
    assert kinds == {"Jasper_GT.mat", "Samson_GT.mat"}


def test_every_real_field_file_opens(data):
    paths = [path for path in data("field").rglob("*.*") if path.parent.name != "gdal_tags"]
    paths = [path for path in paths if path.name != "Manifest.txt" and "ancillary" not in path.name]
    assert len(paths) >= 15
    for path in paths:
        assert is_library(path)
        assert 300 < unmix.read_library(path).bands.wavelengths.min() < 500, path
    counts = {"asd": 2, "ecostress_download": 2, "relab": 1, "sed": 1, "svc": 3}
    assert {name: len(unmix.read_library(data(f"field/{name}"))) for name in counts} == counts


@pytest.mark.parametrize(
    ("name", "export", "options", "to_nm", "to_reflectance"),
    [
        ("asd/ribb00001.asd", "asd/ribb00001.asd.txt", {"skiprows": 1, "delimiter": ";"}, 1, 1),
        ("asd/ribb00003.asd", "asd/ribb00003.asd.txt", {"skiprows": 1, "delimiter": ";"}, 1, 1),
        ("relab/bkr1mm074ws.asc", "relab/bkr1mm074ws.txt", {"skiprows": 2}, 1000, 1),
        ("sed/darwin.sed", "sed/darwin.sed", {"skiprows": 27}, 1, 0.01),
        ("svc/250527_0942_R001_T002-de.sig", "svc/250527_0942_R001_T002-en.sig", {"skiprows": 28}, 1, 0.01),
    ],
)
def test_real_files_have_their_makers_values(data, name, export, options, to_nm, to_reflectance):
    found, table = unmix.read_library(data(f"field/{name}")), np.loadtxt(data(f"field/{export}"), **options)
    np.testing.assert_allclose(found.bands.wavelengths, table[:, 0] * to_nm)
    np.testing.assert_allclose(found.spectra[0], table[:, -1] * to_reflectance, atol=1e-12)


def test_real_enmapbox_library_equals_its_envi_edition(data):
    found = unmix.read_library(data("field/enmapbox/library_berlin.gpkg"))
    envi = unmix.read_library(data("libraries/library_berlin.sli"))
    assert (found.names, found.bands.same_as(envi.bands)) == (envi.names, True)
    np.testing.assert_allclose(found.spectra / found.spectra.max(), envi.spectra / envi.spectra.max(), atol=1e-6)


def test_real_ecosis_table(data):
    with data("field/ecosis.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    found = unmix.read_library(data("field/ecosis.csv"))
    assert found.column("NDVI680800") == tuple(row["NDVI680800"] for row in rows)
    np.testing.assert_array_equal(found.spectra, [[float(row[str(nm)]) for nm in range(330, 1131)] for row in rows])


def test_each_spectrum_of_a_mixed_folder_is_resampled_as_it_is_alone(data):
    folder, bands = data("libraries/splib07"), unmix.open_cube(data("moffett/cube.hdr")).bands
    mixed = unmix.read_library(folder)
    for file in folder.glob("*_AREF.txt"):
        alone = unmix.read_library(file)
        found = mixed.select(alone.names).scaled(2).resample(bands)
        np.testing.assert_allclose(found.spectra, 2 * alone.resample(bands).spectra, atol=1e-5)


def test_a_folder_keeps_the_widths_of_each_instrument(tmp_path):
    for name, step, width in [("BECK", 5, 20), ("ASDFR", 2, 2)]:
        microns = np.arange(2000, 2400, step) / 1000
        write_usgs(tmp_path, "splib07a", f"Wavelengths {name} microns", microns)
        write_usgs(tmp_path, "splib07a", f"Bandpass (FWHM) {name}", np.full(len(microns), width / 1000))
        write_usgs(tmp_path, "splib07a", f"Clay {name}a AREF", 0.6 - 0.3 * np.exp(-(((microns - 2.2) / 0.02) ** 2)))
    fine, coarse = unmix.read_library(tmp_path).resample(unmix.Bands(3, [2180, 2200, 2220], [20] * 3)).spectra[:, 1]
    # A Gaussian dip of variance 200, blurred by one of (20² - 2²) / 2.355²; the coarse one is as wide already.
    np.testing.assert_allclose([fine, coarse], [0.6 - 0.3 * np.sqrt(200 / (200 + 71.4)), 0.3], atol=1e-3)
