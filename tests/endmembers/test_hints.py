"""A hint, or a name from the built-in library, is given only where the spectrum singles it out."""

from dataclasses import replace

import numpy as np
import pytest
from building import scene

import unmix
from unmix.endmembers.naming.hints import hints_for
from unmix.endmembers.naming.rivals import class_that_stands_out
from unmix.read.libraries.builtin import read_earthlib

FINE = np.concatenate([np.arange(420, 1340, 10), np.arange(1480, 1780, 10), np.arange(2000, 2400, 10)]).astype(float)
BAND_SETS = {
    "hyperspectral": FINE,
    "near infrared": FINE[FINE < 950],
    "landsat": np.array([482.0, 561, 655, 865, 1609, 2201]),
    "four": np.array([490.0, 560, 660, 830]),
}
# Drawn shapes, as wavelengths in nm and reflectances in percent. They are not from the built-in library.
SHAPES = {
    "forest": ([400, 500, 550, 670, 700, 750, 900, 1100, 1200, 1300, 1480, 1650, 1780, 2000, 2200, 2400],
               [2, 2.5, 5, 2.5, 7, 30, 35, 36, 31, 32, 10, 17, 14, 4, 7, 4]),
    "lake": ([400, 560, 700, 800, 2400], [3, 5, 2, 0.8, 0.3]),
    "turf": ([400, 500, 550, 670, 720, 800, 1150, 1210, 1300, 1650, 1730, 1780, 2200, 2300, 2400],
             [5, 9, 12, 7, 12, 40, 48, 38, 52, 46, 18, 24, 28, 7, 7]),
}  # fmt: skip


def drawn(name, wavelengths):
    return np.interp(wavelengths, *SHAPES[name]) / 100


def hints(spectra, wavelengths):
    return hints_for(unmix.Library.of(spectra, None, wavelengths))


@pytest.mark.parametrize("bands", BAND_SETS)
@pytest.mark.parametrize("unit", [1, 1e4])
def test_plain_vegetation_and_water_keep_their_hints(bands, unit):
    wavelengths = BAND_SETS[bands]
    forest = drawn("forest", wavelengths)
    noisy = forest + np.random.default_rng(0).normal(0, 0.005, len(forest))
    spectra = unit * np.array([forest, noisy, 0.4 * forest, drawn("lake", wavelengths)])
    assert hints(spectra, wavelengths) == ["vegetation", "vegetation", "vegetation", "water"]


def test_vegetation_keeps_its_hint_in_haze():
    wavelengths = BAND_SETS["landsat"]
    assert hints([drawn("forest", wavelengths) + 0.06 * (wavelengths / 480) ** -4], wavelengths) == ["vegetation"]


@pytest.mark.parametrize("bands", ["hyperspectral", "landsat"])
def test_green_plastic_is_not_vegetation(bands):
    assert hints([drawn("turf", BAND_SETS[bands])], BAND_SETS[bands]) == [None]


def test_bare_ground_needs_the_shortwave():
    examples = read_earthlib().resample(unmix.Bands(len(FINE), FINE))
    soil = examples.select("soil").spectra.mean(axis=0)
    assert hints([soil], FINE) == ["soil"]
    assert hints([soil[FINE < 950]], FINE[FINE < 950]) == [None]


def test_a_class_gains_nothing_by_having_many_spectra():
    classes = ["soil"] * 20 + ["road"] * 2
    assert class_that_stands_out(np.array([0, 1, 2, 3, 4, 5, 6, 7, 20]), classes) is None
    assert class_that_stands_out(np.array([20, 0, 21]), classes) == "road"
    assert class_that_stands_out(np.array([0, 20, 21]), classes) is None


def test_the_built_in_library_does_not_name_a_road_after_soil():
    examples = read_earthlib().resample(unmix.Bands(len(FINE), FINE))
    by_type = replace(examples, attributes={"class": examples.column("type")})
    spectra = np.array([by_type.select("sidewalk").spectra.mean(axis=0), drawn("forest", FINE)])
    pixels = scene(30, 30, 2e-4, spectra=spectra)[0]
    assert unmix.extract_endmembers(pixels, 2, match="builtin:cover", wavelengths=FINE).names == (
        "green",
        "endmember 2",
    )


def test_real_turf_and_road(data):
    berlin = unmix.read_library(data("truth/berlin/library.csv"))
    by_name = dict(zip(berlin.names, hints_for(berlin), strict=True))
    assert {hint for name, hint in by_name.items() if "turf" in name or "asphalt" in name} == {None}
    assert {hint for name, hint in by_name.items() if "coniferous" in name or "sugarbeet" in name} == {"vegetation"}
    names = unmix.extract_endmembers(data("jasper/cube.hdr"), 4, match="builtin:cover").names
    assert names == ("endmember 1 (water?)", "green", "endmember 3", "dry")
