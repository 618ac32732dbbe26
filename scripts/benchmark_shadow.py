"""Shadows and water under many skies, on several sensors: how much water each gets, and whether the bars hold it.

python scripts/benchmark_shadow.py [flat]
"""

import sys
from collections.abc import Iterator
from itertools import product
from unittest import mock

import numpy as np
from measuring import print_table, real_data

import unmix
from unmix.models.shade import skylight
from unmix.prepare.water_spectra import water_reflectances
from unmix.read.libraries.builtin import read_earthlib

SENSORS = {
    "Hyperspectral": np.r_[430:1330:20, 1470:1780:20, 1990:2400:20].astype(float),
    "Landsat": np.array([482.0, 561, 655, 865, 1609, 2201]),
    "No blue": np.array([560.0, 665, 865, 1614]),
    "No shortwave": np.array([485.0, 560, 660, 830]),
}
USGS = "libraries/s07_AV95_envi.sli"
USGS_ROWS = {"forest": 2177, "sand": 1466, "snow": 1498, "sea": 1515}
PATCHES = 40  # of each kind of ground or water
SIDE = 4  # of a patch. Patches lie twice that apart, in lit land.
NOISE = 0.001
CONSTANTS = {
    "LEAST_TOLERANCE": (0.0005, 0.002),
    "RELATIVE_TOLERANCE": (0.03, 0.08),
    "CLEAR_RATIO": (1.5, 3),
    "MOST_STRAY_LIGHT": (0.005, 0.02),
}


def on_bands(library: unmix.Library, rows: list[int], wavelengths: np.ndarray) -> np.ndarray:
    """Interpolate some of a library's spectra."""
    order = np.argsort(library.bands.wavelengths)
    known_nm = library.bands.wavelengths[order]
    spectra = library.spectra[rows][:, order]
    return np.array([np.interp(wavelengths, known_nm[np.isfinite(row)], row[np.isfinite(row)]) for row in spectra])


def shadows_and_waters(wavelengths: np.ndarray, usgs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Draw measured ground under random skies, and water that is clear, green, turbid, black, or the measured sea."""
    random = np.random.default_rng(0)
    earthlib = read_earthlib()
    classes = np.array(earthlib.column("class"))
    grounds = [np.tile(usgs["snow"], (PATCHES, 1))]
    for name in ("green", "soil", "built"):
        grounds.append(on_bands(earthlib, random.choice(np.flatnonzero(classes == name), PATCHES), wavelengths))
    floor, strength, exponent = random.uniform([0, 0.08, 1], [0.06, 0.35, 4], (4 * PATCHES, 3)).T[..., None]
    shadows = np.vstack(grounds) * (floor + strength * (wavelengths / 450) ** -exponent)

    drawn = water_reflectances(wavelengths)
    kinds = np.repeat([*drawn, 0.1 * drawn[1], usgs["sea"]], PATCHES // 4, axis=0)
    return shadows, kinds * random.uniform(0.6, 1.2, (len(kinds), 1))


def water_in_patches(patches: np.ndarray, land: np.ndarray, haze: np.ndarray, **options: object) -> np.ndarray:
    """Lay spectra out as patches in lit land, and return the water and its error bar, as (2, patches, pixels)."""
    random = np.random.default_rng(1)
    values = random.dirichlet([1, 1], (SIDE, len(patches), 3 * SIDE)) @ land
    values[:, :, :SIDE] = patches[:, None]
    values = values.reshape(SIDE, -1, len(haze)) + haze
    result = unmix.solve(values + random.normal(0, NOISE, values.shape), **options)
    layers = [result.abundances, result.uncertainty]
    if result.uncertainty is None:
        layers[1] = np.zeros_like(result.abundances)
    water = np.array(layers)[..., result.names.index("water")].reshape(2, SIDE, len(patches), -1)
    return water[..., :SIDE].transpose(0, 2, 1, 3).reshape(2, len(patches), -1)


def rows() -> Iterator[list[object]]:
    """Measure each sensor, at the ground and under haze, with the built-in library and with three spectra."""
    library = unmix.read_library(real_data(USGS))
    for (sensor, wavelengths), has_haze in product(SENSORS.items(), (False, True)):
        usgs = dict(zip(USGS_ROWS, on_bands(library, list(USGS_ROWS.values()), wavelengths), strict=True))
        haze = has_haze * 0.07 * (wavelengths / 480) ** -3.3
        land = np.array([usgs["forest"], usgs["sand"]])
        shadows, waters = shadows_and_waters(wavelengths, usgs)
        three = unmix.Library.of(np.vstack([land, usgs["sea"]]) + haze, ["forest", "sand", "water"], wavelengths)
        for name, endmembers in (("Built-in", "builtin:cover"), ("Three spectra", three)):
            patches = np.vstack([shadows, waters])
            water, bar = water_in_patches(patches, land, haze, endmembers=endmembers, wavelengths=wavelengths)
            is_shadow = np.arange(len(patches)) < len(shadows)
            is_misled = water > np.maximum(2 * bar, 0.3)
            shares = [water[is_shadow], is_misled[is_shadow], water[~is_shadow], bar[~is_shadow] > 0.45]
            yield [sensor, "yes" if has_haze else "no", name, *(round(100 * share.mean()) for share in shares)]


def flat_rows() -> Iterator[list[object]]:
    """Move each constant to either side, and average all rows."""
    for name, values in CONSTANTS.items():
        for value in values:
            with mock.patch.object(skylight, name, value):
                yield [name, value, *np.mean([row[3:] for row in rows()], axis=0).round(1)]


def main() -> None:
    """Print the table that was asked for."""
    measures = ["% water in shadows", "% of shadows misled", "% water in water", "% of water in doubt"]
    if "flat" in sys.argv:
        print_table(["Constant", "Value", *measures], flat_rows())
    else:
        print_table(["Bands", "Haze", "Library", *measures], rows())


if __name__ == "__main__":
    main()
