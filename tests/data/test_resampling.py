import tracemalloc

import numpy as np
import pytest

from unmix import Bands, UnmixError
from unmix.data.resampling import resample, resampling_note
from unmix.data.sensors import identify
from unmix.read.wavelengths import with_wavelengths

LANDSAT8 = [482, 561, 655, 865, 1609, 2201]
FIELD = Bands(2151, np.arange(350.0, 2501))


def bands_of(given):
    if isinstance(given, str):
        return Bands(given.count(",") + 1, names=given.split(","))
    if isinstance(given, list):
        return Bands(len(given), given)
    return Bands(given) if isinstance(given, int) else given


def sources(library, cube):
    """Which of the library's bands each of the cube's gets, from 1, or 0 for none."""
    library = bands_of(library)
    return np.nan_to_num(resample(np.arange(1.0, library.count + 1)[None], library, cube)[0]).tolist()


@pytest.mark.parametrize(
    ("library", "cube", "expected"),
    [
        ("B11,B12,B2,B3,B4,B8", "B02,B03,B04,B08,B11,B12", [3, 4, 5, 6, 1, 2]),
        ("B2,B3,B4,B8A,B11", "B4,B8,B11,SCL", [3, 0, 5, 0]),
        ("B5,B4,B3", "SR_B3,SR_B4,SR_B5,SR_B6", [3, 2, 1, 0]),
        ("blue,nir,red,red_edge", "Blue,Red,Red edge,NIR,Thermal", [1, 3, 4, 2, 0]),
        ("blue,green,nir,red", "B2,B3,B4,B8", [1, 2, 4, 3]),
        ("blue,green,nir,red,swir1,swir2", "B2,B3,B4,B5,B6,B7", [1, 2, 4, 3, 5, 6]),
        ("first,second,third", "Third,Second", [3, 2]),
        ("1_B2,0_B2,0_B3,1_B3", "0_B2,0_B3,1_B2,1_B3", [2, 3, 1, 4]),
        # B1 to Bn
        ("B1,B2,B3,B4,B5,B6", "B2,B3,B4,B5,B6,B7", [1, 2, 3, 4, 5, 6]),
        ("B1,B2,B3,B4", "B2,B3,B4,B8,NDVI", [1, 2, 3, 4, 0]),
        ("B1,B2,B3,B4,B5,B6,B7", "SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7", [2, 3, 4, 5, 6, 7]),
        ("B1,B2,B3", "B3,B2,B1", [3, 2, 1]),
        ("B1,B10,B2,B3,B4,B5,B6,B7,B8,B9", 10, [1, 3, 4, 5, 6, 7, 8, 9, 10, 2]),
        ("B1,B2,B4", 4, [1, 2, 0, 3]),
        ("Band 1,Band 2,Band 3", "Band 2,Band 3,Band 4", [1, 2, 3]),
        ("B2,B3,B4", Bands(4, [443, 482, 561, 655], names=("B1", "B2", "B3", "B4")), [0, 1, 2, 3]),
        ("B2,B3,B4,B8", Bands(4, [490, 560, 665, 842], names=("B1", "B2", "B3", "B4")), [1, 2, 3, 4]),
        # Names on one side and wavelengths on the other
        ("B11,B2,B4,B8", [490, 560, 665, 842, 1610], [2, 0, 3, 4, 1]),
        ("B7,B6,B5,B4,B3,B2", LANDSAT8, [6, 5, 4, 3, 2, 1]),
        ([475, 560, 668, 717, 842], "Blue,Green,Red,NIR,Red edge", [1, 2, 3, 5, 4]),
        # Wavelengths decide over names, and a multispectral band keeps its value
        (Bands(4, [485, 560, 660, 830], names=("B1", "B2", "B3", "B4")), LANDSAT8, [1, 2, 3, 4, 0, 0]),
        (LANDSAT8, "B2,B3,B4,B5,B6,B8A,B11,B12", [1, 2, 3, 0, 0, 4, 5, 6]),
        # By position
        (3, Bands(5, declared_good=[1, 0, 1, 1, 0]), [1, 0, 2, 3, 0]),
        (3, Bands(3, declared_good=[1, 0, 1]), [1, 2, 3]),
        ("B2,B3,B4,ST_B10", 3, [1, 2, 3]),
    ],
)
def test_pairing(library, cube, expected):
    assert sources(library, identify(bands_of(cube))[0]) == expected
    assert sources(library, bands_of(cube)) == expected


@pytest.mark.parametrize(
    ("library", "cube", "message"),
    [
        ("SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B7", "SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7", "same names mean other bands"),
        ("SR_B2,SR_B5,SR_B6", identify(Bands(7), "landsat5")[0], "same names mean other bands"),
        ("B2,B3,B4,B8,B11", "SR_B2,SR_B3,SR_B4,SR_B5,SR_B6", "same names mean other bands"),
        ("B1,B2,B3,B4,B5,B6,B7,B8,B9,B10", "B2,B3,B4,B8", "10 bands and the cube has 4"),
        ("B11,B12,B2,B3,B4,B8", 6, "alphabetical order"),
        ("SR_B2,SR_B3,SR_B4", LANDSAT8, "fit several sensors"),
        ("B2,B3,B4", "0_B2,0_B3,1_B2,1_B3", "Several bands are named like 'B2'"),
        (FIELD, "SR_B2,SR_B3,SR_B4", "Landsat 8 or 9.*Give `sensor` or `wavelengths`"),
        (FIELD, "Blue,Green,Red,NIR", "Give `sensor` or `wavelengths`"),
    ],
)
def test_doubt_is_refused(library, cube, message):
    with pytest.raises(UnmixError, match=message):
        sources(library, identify(bands_of(cube))[0])


def test_a_known_sensor_averages_over_its_bands():
    spectrum = 0.3 + 0.2 * np.sin(FIELD.wavelengths / 30)
    widths = [60, 57, 37, 28, 85, 187]
    expected = [0.3 + 12 / w * np.sin(c / 30) * np.sin(w / 60) for c, w in zip(LANDSAT8, widths, strict=True)]
    np.testing.assert_allclose(resample(spectrum[None], FIELD, bands_of(LANDSAT8))[0], expected, atol=2e-4)
    assert "widths" not in resampling_note(FIELD, bands_of(LANDSAT8))


def test_an_unknown_sensor_is_sampled_at_its_centres():
    cube, spectrum = bands_of([500, 620, 900, 1500]), np.sin(FIELD.wavelengths / 30)
    np.testing.assert_allclose(resample(spectrum[None], FIELD, cube)[0], np.sin(cube.wavelengths / 30))
    assert "sampled at their centres" in resampling_note(FIELD, cube)


def test_memory_is_not_quadratic():
    source, target = (Bands(20000, np.linspace(*ends, 20000)) for ends in [(400, 2400), (410.03, 2390)])
    tracemalloc.start()
    values = resample(source.wavelengths[None], source, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    np.testing.assert_allclose(values[0], target.wavelengths, atol=0.06)


@pytest.mark.parametrize(
    ("name", "text", "fwhm"),
    [
        ("a.txt", "482\n561\n655\n", None),
        ("a.txt", "Wavelengths of the camera\n0.482\n0.561\n0.655\n", None),
        ("a.csv", "482,561,655\n", None),
        ("a.txt", "0.482 0.06\n0.561 0.057\n0.655 0.037\n", [60, 57, 37]),
        ("a.wvl", "1 482 60\n2 561 57\n3 655 37\n", [60, 57, 37]),
        ("a.csv", "band;FWHM (nm);Centre (nm)\nB2;60;482,0\nB3;57;561,0\nB4;37;655,0\n", [60, 57, 37]),
        ("a.csv", "wavelength,grass\n482,0.1\n561,0.2\n655,0.1\n", None),
        ("a.csv", "name,482,561,655\ngrass,0.1,0.2,0.1\nsoil,0.2,0.3,0.4\n", None),
        ("a.spc", "FILE x\n---\n482 60 0.1 0.1 2\n561 57 0.1 0.1 3\n655 37 0.1 0.1 4\n", [60, 57, 37]),
        ("a.hdr", "ENVI\nbands = 3\nwavelength = {0.482, 0.561, 0.655}\nfwhm = {0.06, 0.057, 0.037}\n", [60, 57, 37]),
    ],
)
def test_wavelengths_from_a_file(tmp_path, name, text, fwhm):
    (tmp_path / name).write_text(text)
    bands = with_wavelengths(Bands(3), str(tmp_path / name))
    np.testing.assert_allclose(bands.wavelengths, [482, 561, 655])
    assert (bands.fwhm if fwhm is None else bands.fwhm.round(6).tolist()) == fwhm


@pytest.mark.parametrize("given", ["482,561,655", "[482, 561, 655]", "0.482 0.561 0.655 µm", (482, 561, 655)])
def test_wavelengths_from_a_list_may_leave_out_other_layers(given):
    bands = with_wavelengths(bands_of("a,b,Alpha,c"), given)
    np.testing.assert_allclose(bands.wavelengths, [482, 561, 0, 655])
    assert (bands.good.tolist(), bands.names[0]) == ([True, True, False, True], "a")


@pytest.mark.parametrize(
    ("given", "message"), [("482,561", "gives 2 centres"), ("1,2,3", "must give"), ("nowhere.txt", "no such file")]
)
def test_wavelengths_that_do_not_fit(given, message):
    with pytest.raises(UnmixError, match=message):
        with_wavelengths(Bands(3), given)


def test_wavelengths_from_real_files(data):
    for count in (220, 224):
        bands = with_wavelengths(Bands(count), data("instruments/92AV3C.spc"))
        np.testing.assert_allclose([bands.wavelengths[bands.good][0], bands.fwhm[bands.good][0]], [400.02, 9.78], 1e-5)
    assert with_wavelengths(Bands(177), data("libraries/library_berlin.sli")).wavelengths[0] == 460
