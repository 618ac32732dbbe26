import numpy as np
import pytest

from unmix import Bands
from unmix.data.band_names import band_key, other_layers


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("B2", ["B2", "b02", "SR_B2", "sr_band2", "B02_10m", "B2_median", "B2 ( 482 Nanometers)", "LC08_T1_SR_B2.TIF"]),
        ("B8A", ["B8A", "B8a", "Band 8A", "T33UUU_20220101T100000_B8A_20m"]),
        ("rededge", ["Red edge", "RedEdge", "red_edge", "RE", "Red Edge (717 nm)", "Band 4 - Red Edge"]),
        ("nir", ["NIR", "Near-IR", "near infrared", "nir_mean"]),
        ("", ["", "Band 1", "band_12", "Layer 3", "channel_0", "7", "450.5", "450 nm", "Resize (Band 1:scene.img)"]),
    ],
)
def test_spellings_of_a_band(key, names):
    assert [band_key(name) for name in names] == [key] * len(names)


def test_layers_that_are_no_reflectance():
    others = ["Thermal IR", "LWIR", "ST_B10", "B6_VCID_1", "QA_PIXEL", "QA60", "SCL", "AOT", "MSK_CLDPRB", "Alpha"]
    others += ["Panchro", "NDVI", "mndwi", "EVI", "SR_QA_AEROSOL", "TCI_R"]
    bands = ["B2", "Coastal aerosol", "NIR", "Band 1", "Mask (Band 2:cloud_free.img)", "cloud_free_B4"]
    assert other_layers(others + bands) == [True] * len(others) + [False] * len(bands)
    assert other_layers(["LWIR 1", "LWIR 2"]) == [False, False]


@pytest.mark.parametrize(
    ("centres", "widths", "expected"),
    [
        ([1.12, 2.2, 4.0, 216.0], [0.0005, 0.002, 0.006, 18], ([1120, 2200, 4000, 216000], [0.5, 2, 6, 18000])),
        ([0.48, 0.56, 2.2], [60, 57, 187], ([480, 560, 2200], [60, 57, 187])),
        ([480, 560, 2200], [0.06, 0.057, 0.187], ([480, 560, 2200], [60, 57, 187])),
        ([0, 0, 0, 480, 560], [0, 0, 0, 60, 57], ([0, 0, 0, 480, 560], [0, 0, 0, 60, 57])),
        ([800, 800.1, 800.2], [0.2] * 3, ([800, 800.1, 800.2], [0.2] * 3)),
    ],
)
def test_values_tell_the_unit(centres, widths, expected):
    bands = Bands.from_file(len(centres), centres, widths)
    np.testing.assert_allclose([bands.wavelengths, bands.fwhm], expected)


def test_same_bands():
    named = Bands(3, names=("B2", "B3", "B4"))
    assert named.same_as(Bands(3, names=("B02", "B03", "B04")))
    assert named.same_as(Bands(3, names=("Band 1", "Band 2", "Band 3")))
    assert named.same_as(Bands(3))
    assert not named.same_as(Bands(3, names=("B4", "B3", "B2")))
    assert not named.same_as(Bands(3, names=("B5", "B6", "B7")))
    assert not Bands(2, [480, 560], names=("B1", "B2")).same_as(Bands(2, [440, 480], names=("B1", "B2")))
