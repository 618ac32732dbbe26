"""Telling which band of a library is which band of a cube, where no resampling is needed."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from unmix.data.band_names import is_code, spectral_order, words_of
from unmix.data.bands import Bands
from unmix.data.sensor_table import Sensor
from unmix.data.sensors import (
    by_name,
    identify,
    keys_of,
    names_only_count,
    reflectance_bands,
    sensors_fitting_names,
)
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError

SAME_BAND_SHARE = 0.015  # of the wavelength: how far two tables may place one narrow band apart
NONE = -1


@dataclass(frozen=True, eq=False)
class BandPairing:
    sources: Ints
    """For each band of the cube, the library's band, or `NONE`."""
    by: str
    """What told: 'name', 'wavelength' or 'position'."""


def pair_bands(library: Bands, cube: Bands) -> BandPairing | None:
    """Pair the bands one to one, or return None if the library has to be resampled. Doubt is an error."""
    in_order = np.arange(cube.count)
    if library.wavelengths is not None and cube.wavelengths is not None:
        if library.same_as(cube):
            return BandPairing(in_order, "wavelength")
        return _of_similar_sensors(library, cube)
    if library.names is not None and library.names == cube.names:
        return BandPairing(in_order, "name")
    if (sources := _by_names(library, cube)) is not None:
        return BandPairing(sources, "name")
    if cube.wavelengths is not None and (sources := _names_to_centres(library, cube)) is not None:
        return BandPairing(sources, "wavelength")
    if library.wavelengths is not None:
        if library.is_multispectral and (targets := _names_to_centres(cube, library)) is not None:
            return BandPairing(_inverse(targets, cube.count), "wavelength")
        if not library.is_multispectral and identify(cube)[0].wavelengths is not None:
            return None
    return BandPairing(_by_position(library, cube), "position")


def pairs_in_order(library: Bands, cube: Bands) -> bool:
    """As `Bands.same_as`, but a sensor's table may also say which wavelength a name stands for."""
    if library.count != cube.count or (library.wavelengths is not None and cube.wavelengths is not None):
        return library.same_as(cube)
    try:
        pairing = pair_bands(library, cube)
    except InputError:
        return False
    return pairing is not None and np.array_equal(pairing.sources, np.arange(cube.count))


def _inverse(partners: Ints, count: int) -> Ints:
    inverse = np.full(count, NONE)
    paired = np.flatnonzero(partners != NONE)
    inverse[partners[paired]] = paired
    return inverse


def _of_similar_sensors(library: Bands, cube: Bands) -> BandPairing | None:
    """A line between two multispectral bands says nothing of what lies between them, so each keeps its value."""
    assert library.wavelengths is not None and cube.wavelengths is not None
    if not (library.is_multispectral and cube.is_multispectral):
        return None
    if cube.fwhm is not None and not cube.fwhm.any():  # points on a curve, as when libraries are joined
        return None
    steps = np.diff(library.centres)
    if len(steps) > 1 and steps.max() < 1.2 * steps.min():  # evenly spaced: a coarse spectrum
        return None
    sources = _nearest(library.wavelengths, _widths(library), cube.wavelengths, _widths(cube))
    if 2 * (sources != NONE).sum() < min(len(library.centres), len(cube.centres)):
        return None
    return BandPairing(sources, "wavelength")


def _widths(bands: Bands) -> Floats:
    widths = identify(bands)[0].fwhm
    return np.zeros(bands.count) if widths is None else widths


def _nearest(centres: Floats, widths: Floats, others: Floats, other_widths: Floats) -> Ints:
    """For each of the other bands, the band that is its nearest and has it for its own nearest, if they overlap."""
    distance = np.abs(others[:, None] - centres)
    distance[others <= 0] = distance[:, centres <= 0] = np.inf
    nearest = distance.argmin(axis=1)
    apart = distance.min(axis=1)
    mutual = apart == distance.min(axis=0)[nearest]
    reach = np.maximum(np.maximum(widths[nearest], other_widths) / 2, SAME_BAND_SHARE * others)
    return np.where(mutual & (apart <= reach), nearest, NONE)


def _names_to_centres(named: Bands, located: Bands) -> Ints | None:
    """For each band with a wavelength, the named band that a fitting sensor has there."""
    assert located.wavelengths is not None
    sensors, other_widths = sensors_fitting_names(named), _widths(located)
    readings = {}
    for sensor in sensors:
        bands = [band if band and band.is_reflectance else None for band in by_name(sensor, named)]
        centres, widths = np.array([(band.centre, band.width) if band else (0, 0) for band in bands], float).T
        partners = _nearest(centres, widths, located.wavelengths, other_widths)
        paired = (partners != NONE).sum()
        if paired and (len(sensors) == 1 or paired >= min((centres > 0).sum(), len(located.centres))):
            readings[sensor] = partners
    return _best_reading(readings, named)


def _best_reading(readings: dict[Sensor, Ints], named: Bands) -> Ints | None:
    """The pairing of the sensors that explain the most bands, which must agree."""
    most = max(((partners != NONE).sum() for partners in readings.values()), default=0)
    if not most:
        return None
    best = {sensor: partners for sensor, partners in readings.items() if (partners != NONE).sum() == most}
    if len({partners.tobytes() for partners in best.values()}) > 1:
        raise InputError(
            f"The band names {_listed(named)} fit several sensors ({_titles(list(best))}), whose bands differ. "
            "For a cube, give `sensor` or `wavelengths`. In a library, head the bands with their wavelengths."
        )
    return next(iter(best.values()))


def _by_names(library: Bands, cube: Bands) -> Ints | None:
    keys, cube_keys = keys_of(library), keys_of(cube)
    if not any(keys) or not any(cube_keys):
        return None
    if (names_only_count(library) or names_only_count(cube)) and not _numbers_are_names(library, cube):
        return None
    sensors, cube_sensors = sensors_fitting_names(library), sensors_fitting_names(cube)
    shared = [sensor for sensor in sensors if sensor in cube_sensors]
    coded, cube_coded = any(map(is_code, keys)), any(map(is_code, cube_keys))
    if coded and cube_coded and sensors and cube_sensors and not shared:
        raise InputError(
            f"The library's bands ({_listed(library)}) are named as those of {_titles(sensors)}, and the cube's as "
            f"those of {_titles(cube_sensors)}, where the same names mean other bands. Head the library's bands with "
            "their wavelengths, and give the cube's `sensor`."
        )
    if coded != cube_coded:  # B4 on one side is Red on the other
        readings = {
            sensor: _match(_own_names(sensor, library), _own_names(sensor, cube), library, cube) for sensor in shared
        }
        return _best_reading(readings, library if coded else cube)
    sources = _match(keys, cube_keys, library, cube)
    if coded and (sources == NONE).all():
        raise InputError(f"The library's bands ({_listed(library)}) are none of the cube's ({_listed(cube)}).")
    return sources if (sources != NONE).any() else None


def _own_names(sensor: Sensor, bands: Bands) -> list[str]:
    return [band.name if band else "" for band in by_name(sensor, bands)]


def _numbers_are_names(library: Bands, cube: Bands) -> bool:
    """Whether B1 to Bn on one side can be trusted to mean what the same names do on the other."""
    counting, other = (library, cube) if names_only_count(library) else (cube, library)
    numbers, codes = (set(filter(is_code, keys_of(side))) for side in (counting, other))
    if counting.wavelengths is not None and not names_only_count(other):
        return False
    if numbers == codes:
        return True
    if library.count == cube.count or names_only_count(other):
        return False
    # Landsat's usual stacks begin with B1 and skip nothing, so there both readings agree.
    return any(numbers == set(stack) for sensor in sensors_fitting_names(other) for stack in sensor.stacks)


def _match(keys: list[str], cube_keys: list[str], library: Bands, cube: Bands) -> Ints:
    assert library.names is not None and cube.names is not None
    keys, cube_keys = _without_bad_repeats(keys, library.good), _without_bad_repeats(cube_keys, cube.good)
    counts = Counter(keys) | Counter(cube_keys)
    if repeated := sorted(key for key in set(keys) & set(cube_keys) if key and counts[key] > 1):
        # As in a stack of several dates. Then only the whole names can tell.
        keys, cube_keys = ([words_of(name) for name in names] for names in (library.names, cube.names))
        counts = Counter(keys) | Counter(cube_keys)
        if max(counts.values()) > 1 or not (set(keys) <= set(cube_keys) or set(cube_keys) <= set(keys)):
            raise InputError(
                f"Several bands are named like '{repeated[0]}', so the library's bands cannot be paired with the "
                "cube's. Leave out the repeats with `exclude_bands`, or rename them."
            )
    position = {key: index for index, key in enumerate(keys) if key}
    return np.array([position.get(key, NONE) for key in cube_keys])


def _without_bad_repeats(keys: list[str], good: Bools) -> list[str]:
    counts = Counter(keys)
    return [key if kept or counts[key] == 1 else "" for key, kept in zip(keys, good, strict=True)]


def _by_position(library: Bands, cube: Bands) -> Ints:
    order, keys = np.arange(library.count), keys_of(library)
    by_colour = spectral_order(keys)
    if by_colour is not None and library.wavelengths is None:
        assert library.names is not None
        if names_only_count(library):
            order = np.array(by_colour)
        elif by_colour != order.tolist() and list(library.names) == sorted(library.names):
            raise InputError(
                f"The library's bands are in alphabetical order ({_listed(library)}), and nothing tells the order of "
                "the cube's. Give `sensor` or `wavelengths`."
            )
    usable = (library.good & reflectance_bands(library))[order]
    for places in (np.ones(cube.count, bool), cube.good, reflectance_bands(cube), cube.good & reflectance_bands(cube)):
        for held in (order, order[usable]):
            if len(held) == places.sum():
                sources = np.full(cube.count, NONE)
                sources[places] = held
                return sources
    # B1, B2, B5 may be a choice from all the bands of a cube without names.
    numbered = [f"B{number}" for number in range(1, cube.count + 1)]
    if not any(keys_of(cube)) and {numbered[0], numbered[-1]} <= set(keys) <= set(numbered):
        return _match(keys, numbered, library, replace(cube, names=tuple(numbered)))
    raise _unpaired(library, cube)


def _unpaired(library: Bands, cube: Bands) -> InputError:
    start = f"The library has {library.count} bands and the cube has {cube.count}. They cannot be paired, because"
    if cube.wavelengths is not None:
        return InputError(f"{start} the library has no wavelengths, and no band names that tell its sensor.")
    fitting = sensors_fitting_names(cube)
    doubt = f" Its band names fit several sensors ({_titles(fitting)})." if len(fitting) > 1 else ""
    if library.wavelengths is None:
        return InputError(
            f"{start} neither has wavelengths, and their band names do not tell. Give the library's bands the cube's "
            "names, or leave out the cube's other bands with `exclude_bands`."
        )
    return InputError(f"{start} the cube has no wavelengths.{doubt} Give `sensor` or `wavelengths`.")


def _listed(bands: Bands) -> str:
    names = bands.names or ()
    return ", ".join(names[:6]) + (", ..." if len(names) > 6 else "")


def _titles(sensors: list[Sensor]) -> str:
    return "; ".join(sensor.title for sensor in sensors)
