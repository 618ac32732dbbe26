import numpy as np
import pytest

import unmix
from unmix.read.libraries.builtin import read_earthlib

SENSORS = {
    "hyperspectral": np.r_[430:1330:20, 1470:1780:20, 1990:2400:20].astype(float),
    "landsat": np.array([482.0, 561, 655, 865, 1609, 2201]),
    "no blue": np.array([560.0, 665, 865, 1614]),
    "no shortwave": np.array([485.0, 560, 660, 830]),
}
NM = (430, 480, 560, 660, 710, 860, 1200, 1610, 2200)
SNOW = (0.95, 0.95, 0.94, 0.93, 0.92, 0.84, 0.5, 0.08, 0.06)
WATERS = {
    "clear": (0.04, 0.035, 0.02, 0.008, 0.006, 0.004, 0.003, 0.003, 0.002),
    "black": (0.003, 0.003, 0.003, 0.002, 0.001, 0.001, 0, 0, 0),
    "green": (0.025, 0.03, 0.06, 0.03, 0.025, 0.008, 0.004, 0.004, 0.003),
    "turbid": (0.04, 0.06, 0.11, 0.11, 0.09, 0.04, 0.008, 0.006, 0.005),
}
# The white part of the light, the blue part at 450 nm, and the exponent of that.
SKIES = ((0.03, 0.25, 4), (0, 0.15, 4), (0.02, 0.12, 3), (0.01, 0.3, 2), (0.05, 0.1, 1))
SIDE = 3


def median_spectrum(name, wavelengths):
    library = read_earthlib()
    rows = np.array(library.column("class")) == name
    spectrum = np.median(library.spectra[rows][:, library.covered], axis=0)
    return np.interp(wavelengths, library.bands.wavelengths[library.covered], spectrum)


def land_on(wavelengths):
    return np.array([median_spectrum(name, wavelengths) for name in ("green", "soil")])


def shadows_on(wavelengths):
    grounds = [*land_on(wavelengths), median_spectrum("built", wavelengths), np.interp(wavelengths, NM, SNOW)]
    skies = [white + blue * (wavelengths / 450) ** -exponent for white, blue, exponent in SKIES]
    return np.array([ground * sky for ground in grounds for sky in skies])


def waters_on(wavelengths):
    return np.array([np.interp(wavelengths, NM, water) for water in WATERS.values()])


def scene_with(patches, wavelengths, haze=0):
    """Lit land, with a square of each spectrum on every fourth place."""
    random = np.random.default_rng(0)
    values = random.dirichlet([1, 1], (SIDE, len(patches), 4 * SIDE)) @ land_on(wavelengths)
    values[:, :, :SIDE] = patches[:, None]
    values = values.reshape(SIDE, -1, len(wavelengths)) + haze
    return values + random.normal(0, 5e-4, values.shape)


def three_spectra(wavelengths, water=0, haze=0):
    spectra = np.vstack([land_on(wavelengths), waters_on(wavelengths)[water]]) + haze
    return unmix.Library.of(spectra, ["plants", "soil", "water"], wavelengths)


def water_and_bars(result):
    """The means of each square."""
    layers = np.array([result.abundances, result.uncertainty])[..., result.names.index("water")]
    return layers.reshape(2, SIDE, -1, 4 * SIDE)[..., :SIDE].mean(axis=(1, 3))


@pytest.mark.parametrize("top_of_atmosphere", [False, True])
@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("is_builtin", [False, True])
def test_no_shadow_is_surely_water_and_water_stays_water(is_builtin, sensor, top_of_atmosphere):
    wavelengths = SENSORS[sensor]
    haze = top_of_atmosphere * 0.05 * (wavelengths / 480) ** -3.5
    values = scene_with(np.vstack([waters_on(wavelengths), shadows_on(wavelengths)]), wavelengths, haze)
    library = "builtin:cover" if is_builtin else three_spectra(wavelengths, haze=haze)
    water, bars = water_and_bars(unmix.solve(values, library, wavelengths=wavelengths))
    count = len(WATERS)
    assert water[:count].min() > 0.8
    assert (water[count:] <= np.maximum(2 * bars[count:] + 0.01, 0.3)).all()


def test_water_with_a_colour_that_no_shadow_has_keeps_narrow_bars():
    wavelengths = SENSORS["landsat"]
    values = scene_with(waters_on(wavelengths)[2:], wavelengths)
    water, bars = water_and_bars(unmix.solve(values, "builtin:cover", wavelengths=wavelengths))
    assert water.min() > 0.99
    assert bars.max() < 0.05


def test_the_linear_model_gives_error_bars_unasked_only_if_water_may_be_shadow():
    wavelengths = SENSORS["hyperspectral"]
    library = three_spectra(wavelengths, water=2)
    dim_land = 0.5 * land_on(wavelengths)
    lake = unmix.solve(scene_with(np.vstack([library.spectra[2], dim_land]), wavelengths), library)
    assert lake.uncertainty is None
    shadows = unmix.solve(scene_with(shadows_on(wavelengths), wavelengths), library)
    assert shadows.uncertainty is not None
    assert any("could be ground in a shadow" in note for note in shadows.notes)


def test_snow_in_a_shadow_is_land():
    wavelengths = SENSORS["no blue"]
    shaded_snow = [0.104, 0.093, 0.103, 0.014]  # a wooded slope in December, from Sentinel-2
    values = scene_with(np.array([shaded_snow, waters_on(wavelengths)[3]]), wavelengths)
    water, _ = water_and_bars(unmix.solve(values, "builtin:cover", wavelengths=wavelengths))
    np.testing.assert_allclose(water, [0, 1], atol=0.01)


@pytest.mark.parametrize("is_builtin", [False, True])
def test_shadows_beside_water_do_not_depend_on_the_blocks(is_builtin):
    wavelengths = SENSORS["hyperspectral"]
    kinds = np.vstack([shadows_on(wavelengths), np.repeat([*waters_on(wavelengths), *land_on(wavelengths)], 4, axis=0)])
    random = np.random.default_rng(0)
    values = random.choice(kinds, (30, 30)) + random.normal(0, 5e-4, (30, 30, len(wavelengths)))
    library = "builtin:cover" if is_builtin else three_spectra(wavelengths)
    options = {"wavelengths": wavelengths, "library_scale": 1, "error_bars": True}
    whole = unmix.solve(values, library, **options)
    blocks = unmix.solve(values, library, block_pixels=50, **options)
    for name, layer in whole.layers.items():
        np.testing.assert_array_equal(blocks.layers[name], layer)


@pytest.mark.parametrize("sensor", ["hyperspectral", "landsat"])
@pytest.mark.parametrize("kind", [2, 3])
def test_green_or_turbid_water_in_the_library_does_not_take_the_shadows(kind, sensor):
    wavelengths = SENSORS[sensor]
    values = scene_with(shadows_on(wavelengths), wavelengths)
    water, bars = water_and_bars(unmix.solve(values, three_spectra(wavelengths, kind), error_bars=True))
    assert (water <= np.maximum(2 * bars + 0.01, 0.3)).all()


@pytest.mark.parametrize("model", ["regression", "bundles"])
def test_water_that_is_a_class_like_any_other_is_doubted_in_a_shadow_too(model):
    wavelengths = SENSORS["hyperspectral"]
    means = three_spectra(wavelengths, water=3)
    gains = 1 + 0.03 * np.random.default_rng(0).normal(size=(15, 1)) * np.cos(wavelengths / 200)
    library = unmix.Library.of(np.tile(means.spectra, (5, 1)) * gains, None, wavelengths, classes=means.names * 5)
    values = scene_with(np.vstack([means.spectra[2], shadows_on(wavelengths)]), wavelengths)
    result = unmix.solve(values, library, model=model, error_bars=True)
    assert not any("looks like shade" in note for note in result.notes)
    water, bars = water_and_bars(result)
    assert water[0] > 0.8
    assert bars[0] < 0.3
    assert (water[1:] <= np.maximum(2 * bars[1:] + 0.01, 0.3)).all()
