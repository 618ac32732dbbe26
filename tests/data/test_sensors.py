import numpy as np
import pytest

from unmix import Bands, UnmixError
from unmix.data.sensors import SENSORS, identify


def named(text, **more):
    names = text.split(",")
    return Bands(len(names), names=names, **more)


@pytest.mark.parametrize(
    ("names", "sensor", "centres"),
    [
        ("B2,B3,B4,B8", "sentinel2", [492, 560, 665, 833]),
        ("B12,B8A,B04,SCL,elevation", "sentinel2", [2202, 865, 665, 0, 0]),
        ("blue,green,red,rededge1,nir,swir16", "sentinel2", [492, 560, 665, 704, 833, 1614]),
        ("SR_B4,SR_B5,SR_B6,ST_B10,QA_PIXEL", "landsat8", [655, 865, 1609, 0, 0]),
        ("B1,B2,B3,B4,B5,B6,B7,B10,sr_aerosol,pixel_qa", "landsat8", [443, 482, 561, 655, 865, 1609, 2201, 0, 0, 0]),
        ("SR_B3,SR_B4,SR_B5,ST_B6", "landsat5", [660, 830, 1650, 0]),
        ("B1,B2,B3,B4,B5,B7", "landsat5", [485, 560, 660, 830, 1650, 2215]),
        ("Blue-444,Blue,Red edge-705,NIR", "rededge-dual", [444, 475, 705, 842]),
        ("SR_B2,SR_B3,SR_B4", "landsat", None),
        ("Blue,Green,Red,Red edge,NIR,Alpha", "drone", None),
        ("Blue,Green,Red,NIR", None, None),
        ("B2,B3,B4,B5,B6,B7", None, None),
        ("B1,B2,B3,B4,B5,B6,B7,B8,B9,B10,B11,B12", None, None),
        ("B01,B02,B3N,B04", None, None),
        ("Band 1,Band 2,Band 3,Band 4", None, None),
    ],
)
def test_what_names_tell(names, sensor, centres):
    bands, found, _ = identify(named(names))
    assert (found and found.name) == sensor
    if centres is None:
        assert bands.wavelengths is None
    else:
        np.testing.assert_allclose(bands.wavelengths, centres, atol=0.6)
        np.testing.assert_array_equal(bands.good, np.array(centres) > 0)


@pytest.mark.parametrize(
    ("centres", "sensor"),
    [
        ([490, 560, 665, 842], "sentinel2"),
        ([480, 560, 655, 865, 1610, 2200], "landsat8"),
        ([485, 560, 660, 835, 1650, 11450, 2220], "landsat5"),
        ([475, 560, 668, 840, 717], "rededge"),
        ([550, 660, 735, 790], "sequoia"),
        ([490, 565, 665, 865], "planetscope"),
        ([645, 858, 469, 555], "modis"),
        ([510, 575, 680, 900], None),
    ],
)
def test_centres_tell_the_sensor_and_are_kept(centres, sensor):
    bands, found, _ = identify(Bands(len(centres), centres))
    assert (found and found.name) == sensor
    np.testing.assert_array_equal(bands.wavelengths, centres)
    np.testing.assert_array_equal(bands.good, np.array(centres) < 3000)
    assert (bands.fwhm is None) == (sensor is None)


def test_declared_widths_are_kept_and_completing_twice_changes_nothing():
    bands = identify(named("B2,B3,B4,B8", wavelengths=[490, 560, 665, 842], fwhm=[1, 2, 3, 4]))[0]
    np.testing.assert_array_equal(bands.fwhm, [1, 2, 3, 4])
    once = identify(named("B2,B3,B4,B8,NDVI"))[0]
    twice, sensor, notes = identify(once)
    assert (twice.same_as(once), sensor.name, notes) == (True, "sentinel2", ())


def test_other_layers_are_left_out_whatever_the_sensor():
    bands, _, notes = identify(named("Blue,Green,Red,NIR,Thermal IR,NDVI"))
    assert bands.good.tolist() == [True] * 4 + [False] * 2
    assert notes == ("There is no reflectance to unmix in bands 5-6 (Thermal IR, NDVI).",)


@pytest.mark.parametrize(
    ("bands", "sensor", "centres"),
    [
        (Bands(4), "Sentinel-2A", [492, 560, 665, 833]),
        (Bands(6), "L8", [482, 561, 655, 865, 1609, 2201]),
        (named("b1,b2,b3,b4,b5,b6"), "Landsat 9", [482, 561, 655, 865, 1609, 2201]),
        (Bands(7), "landsat_7", [485, 560, 660, 835, 1650, 0, 2220]),
        (named("SR_B4,SR_B3"), "LT05", [830, 660]),
        (named("NIR,Red,Green,Alpha"), "Mavic 3M", [860, 650, 560, 0]),
        (Bands(6), "MicaSense Altum", [475, 560, 668, 717, 842, 0]),
        (Bands(5, declared_good=[1, 1, 1, 1, 0]), "sequoia", [550, 660, 735, 790, 0]),
    ],
)
def test_a_named_sensor(bands, sensor, centres):
    completed = identify(bands, sensor)[0]
    np.testing.assert_allclose(completed.wavelengths, centres, atol=0.6)
    np.testing.assert_array_equal(completed.good, np.array(centres) > 0)


@pytest.mark.parametrize(
    ("bands", "sensor", "message"),
    [
        (Bands(6), "aster", "must be one of sentinel2"),
        (Bands(5), "landsat8", "usual stack has 6 or 7 or 11 bands"),
        (Bands(7, declared_good=[1] * 6 + [0]), "landsat8", "no names that tell"),
        (named("B4,B8A,B11"), "landsat8", "no band named 'B8A'"),
        (Bands(50, np.linspace(400, 2400, 50)), "sentinel2", "not those of Sentinel-2"),
    ],
)
def test_a_named_sensor_that_does_not_fit(bands, sensor, message):
    with pytest.raises(UnmixError, match=message):
        identify(bands, sensor)


@pytest.mark.parametrize("name", SENSORS)
def test_every_sensor_takes_its_usual_stacks(name):
    for stack in SENSORS[name].stacks:
        bands, sensor, _ = identify(Bands(len(stack)), name)
        assert (bands.names, sensor.name) == (stack, name)


def test_encodings():
    def reflectances(name, stored):
        return [round(way.gain * stored + way.offset, 4) for way in SENSORS[name].encodings]

    assert reflectances("sentinel2", 3000) == [0.3, 0.2]
    assert reflectances("landsat8", 10000) == [0.075, 1]
    assert reflectances("p4m", 16384) == [0.5]
