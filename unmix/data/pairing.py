"""Tell which band of a library is which band of a cube, where no resampling is needed.

Throughout, ``library`` and ``cube`` are the bands of each, and ``sources`` is a (cube bands,) array that gives the
library's band for each band of the cube. data/band_names.py explains the terms *code*, *colour* and *key*.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unmix.data.band_names import is_code, spectral_order, words_of
from unmix.data.bands import Bands
from unmix.data.sensor_table import Sensor
from unmix.data.sensors import (
    assign_by_name,
    centres_and_widths,
    codes_of,
    completed_bands,
    keys_of,
    names_only_count,
    reflectance_bands,
    sensors_fitting_names,
)
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError

SAME_BAND_SHARE = 0.015  # of the wavelength: how far two tables may place one narrow band apart
UNPAIRED = -1  # stands for the partner of a band that has none
MOST_LISTED_NAMES = 6


@dataclass(frozen=True, eq=False)
class BandPairing:
    """A library's bands, paired one to one with a cube's."""

    sources: Ints
    """For each band of the cube, the library's band, or `UNPAIRED`."""
    by: Literal["name", "wavelength", "position"]
    """What the bands were paired by."""


def pair_bands(library: Bands, cube: Bands) -> BandPairing | None:
    """Pair the bands one to one, or return None if the library has to be resampled. Raise an error if in doubt."""
    in_order = np.arange(cube.count)
    if library.wavelengths is not None and cube.wavelengths is not None:
        if library.same_as(cube):
            return BandPairing(in_order, "wavelength")
        return _pair_similar_sensors(library, cube)

    if library.names is not None and library.names == cube.names:
        return BandPairing(in_order, "name")
    sources = _pair_by_names(library, cube)
    if sources is not None:
        return BandPairing(sources, "name")

    # At most one side has wavelengths. A sensor's table may tell which of them the other side's names stand for.
    if cube.wavelengths is not None:
        sources = _pair_names_with_centres(named=library, with_centres=cube)
        if sources is not None:
            return BandPairing(sources, "wavelength")
    elif library.is_multispectral:
        targets = _pair_names_with_centres(named=cube, with_centres=library)
        if targets is not None:
            return BandPairing(_invert(targets, cube.count), "wavelength")
    elif library.wavelengths is not None and completed_bands(cube).wavelengths is not None:
        return None
    return BandPairing(_pair_by_position(library, cube), "position")


def pairs_in_order(library: Bands, cube: Bands) -> bool:
    """Tell whether each band pairs with the one at the same position.

    This is `Bands.same_as`, except that a sensor's table may also say which wavelength a name stands for.
    """
    both_have_wavelengths = library.wavelengths is not None and cube.wavelengths is not None
    if library.count != cube.count or both_have_wavelengths:
        return library.same_as(cube)
    try:
        pairing = pair_bands(library, cube)
    except InputError:
        return False
    return pairing is not None and np.array_equal(pairing.sources, np.arange(cube.count))


def _invert(partners: Ints, count: int) -> Ints:
    """Turn the partners of one side's bands into the partners of the other side's ``count`` bands."""
    inverse = np.full(count, UNPAIRED)
    paired = np.flatnonzero(partners != UNPAIRED)
    inverse[partners[paired]] = paired
    return inverse


def _count_pairs(partners: Ints) -> int:
    """Count the bands that have a partner."""
    return int((partners != UNPAIRED).sum())


# Pairing by wavelength


def _pair_similar_sensors(library: Bands, cube: Bands) -> BandPairing | None:
    """Pair the bands of two multispectral sensors, if at least half of them overlap.

    A line between two multispectral bands says nothing of what lies between them, so each band keeps its value.
    """
    assert library.wavelengths is not None and cube.wavelengths is not None
    if not (library.is_multispectral and cube.is_multispectral):
        return None
    if cube.fwhm is not None and not cube.fwhm.any():  # points on a curve, as when libraries are joined
        return None
    steps = np.diff(library.centres)
    if len(steps) > 1 and steps.max() < 1.2 * steps.min():  # evenly spaced: a coarse spectrum
        return None
    sources = _mutual_nearest(library.wavelengths, _known_widths(library), cube.wavelengths, _known_widths(cube))
    if 2 * _count_pairs(sources) < min(len(library.centres), len(cube.centres)):
        return None
    return BandPairing(sources, "wavelength")


def _known_widths(bands: Bands) -> Floats:
    """Return the widths that the bands declare or their sensor has, or else zeros."""
    widths = completed_bands(bands).fwhm
    if widths is None:
        return np.zeros(bands.count)
    return widths


def _mutual_nearest(centres: Floats, widths: Floats, target_centres: Floats, target_widths: Floats) -> Ints:
    """Find each target band's partner: the band that is nearest to it, has no nearer target band, and overlaps it."""
    distances = np.abs(target_centres[:, None] - centres)  # (target bands, bands)
    distances[target_centres <= 0] = np.inf
    distances[:, centres <= 0] = np.inf
    nearest = distances.argmin(axis=1)
    least_distance = distances.min(axis=1)
    is_mutual = least_distance == distances.min(axis=0)[nearest]
    half_width = np.maximum(widths[nearest], target_widths) / 2
    reach = np.maximum(half_width, SAME_BAND_SHARE * target_centres)
    return np.where(is_mutual & (least_distance <= reach), nearest, UNPAIRED)


def _pair_names_with_centres(named: Bands, with_centres: Bands) -> Ints | None:
    """Find, for each band that has a wavelength, the named band that a fitting sensor has there."""
    assert with_centres.wavelengths is not None
    sensors = sensors_fitting_names(named)
    target_widths = _known_widths(with_centres)
    partners_by_sensor = {}
    for sensor in sensors:
        centres, widths = centres_and_widths(assign_by_name(sensor, named))
        partners = _mutual_nearest(centres, widths, with_centres.wavelengths, target_widths)
        pair_count = _count_pairs(partners)
        # Where the names fit several sensors, only one that pairs all the bands of either side counts.
        pairs_all = pair_count >= min((centres > 0).sum(), len(with_centres.centres))
        if pair_count and (len(sensors) == 1 or pairs_all):
            partners_by_sensor[sensor] = partners
    return _best_pairing(partners_by_sensor, named)


def _best_pairing(partners_by_sensor: dict[Sensor, Ints], named: Bands) -> Ints | None:
    """Return the pairing of the sensors that explain the most bands. Those sensors must agree on it."""
    most_pairs = max(map(_count_pairs, partners_by_sensor.values()), default=0)
    if not most_pairs:
        return None
    best_sensors = [sensor for sensor, partners in partners_by_sensor.items() if _count_pairs(partners) == most_pairs]
    best_partners = partners_by_sensor[best_sensors[0]]
    if not all(np.array_equal(partners_by_sensor[sensor], best_partners) for sensor in best_sensors):
        raise InputError(
            f"The band names {_list_names(named)} fit several sensors ({_list_titles(best_sensors)}), whose bands "
            "differ. For a cube, give `sensor` or `wavelengths`. In a library, head the bands with their wavelengths."
        )
    return best_partners


# Pairing by name


def _pair_by_names(library: Bands, cube: Bands) -> Ints | None:
    """Return the sources that the bands' names give, or None if the names do not tell."""
    library_keys = keys_of(library)
    cube_keys = keys_of(cube)
    if not any(library_keys) or not any(cube_keys):
        return None
    if (names_only_count(library) or names_only_count(cube)) and not _counting_names_are_codes(library, cube):
        return None

    library_sensors = sensors_fitting_names(library)
    cube_sensors = sensors_fitting_names(cube)
    shared_sensors = [sensor for sensor in library_sensors if sensor in cube_sensors]
    library_has_codes = any(map(is_code, library_keys))
    cube_has_codes = any(map(is_code, cube_keys))
    if library_has_codes != cube_has_codes:
        coded = library if library_has_codes else cube
        return _best_pairing(_pair_codes_with_colours(library, cube, shared_sensors), coded)

    if library_has_codes and library_sensors and cube_sensors and not shared_sensors:
        raise InputError(
            f"The library's bands ({_list_names(library)}) are named as those of {_list_titles(library_sensors)}, and "
            f"the cube's as those of {_list_titles(cube_sensors)}, where the same names mean other bands. Head the "
            "library's bands with their wavelengths, and give the cube's `sensor`."
        )
    sources = _match_keys(library_keys, cube_keys, library, cube)
    if _count_pairs(sources):
        return sources
    if library_has_codes:
        raise InputError(f"The library's bands ({_list_names(library)}) are none of the cube's ({_list_names(cube)}).")
    return None


def _counting_names_are_codes(library: Bands, cube: Bands) -> bool:
    """Tell whether B1 to Bn on one side can be trusted to mean what the same names do on the opposite side."""
    if names_only_count(library):
        counting = library
        opposite = cube
    else:
        counting = cube
        opposite = library
    if counting.wavelengths is not None and not names_only_count(opposite):
        return False
    counting_codes = codes_of(counting)
    if counting_codes == codes_of(opposite):
        return True
    if library.count == cube.count or names_only_count(opposite):
        return False
    # Landsat's usual stacks begin with B1 and skip nothing, so there both readings agree.
    for sensor in sensors_fitting_names(opposite):
        if any(counting_codes == set(stack) for stack in sensor.stacks):
            return True
    return False


def _pair_codes_with_colours(library: Bands, cube: Bands, sensors: list[Sensor]) -> dict[Sensor, Ints]:
    """Return the sources that each sensor gives, where B4 on one side is Red on the other."""
    sources_by_sensor = {}
    for sensor in sensors:
        library_keys = _names_in_sensor(sensor, library)
        cube_keys = _names_in_sensor(sensor, cube)
        sources_by_sensor[sensor] = _match_keys(library_keys, cube_keys, library, cube)
    return sources_by_sensor


def _names_in_sensor(sensor: Sensor, bands: Bands) -> list[str]:
    """Return what a sensor calls each of some bands, or an empty string where it has no such band."""
    return ["" if band is None else band.name for band in assign_by_name(sensor, bands)]


def _match_keys(library_keys: list[str], cube_keys: list[str], library: Bands, cube: Bands) -> Ints:
    """Return the sources that pair the bands of the same key."""
    assert library.names is not None and cube.names is not None
    library_keys = _without_bad_repeats(library_keys, library.good)
    cube_keys = _without_bad_repeats(cube_keys, cube.good)
    shared_keys = (set(library_keys) & set(cube_keys)) - {""}
    repeated_keys = shared_keys & (_repeats(library_keys) | _repeats(cube_keys))
    if repeated_keys:  # as in a stack of several dates, where only the whole names can tell
        library_keys = [words_of(name) for name in library.names]
        cube_keys = [words_of(name) for name in cube.names]
        one_holds_the_other = set(library_keys) <= set(cube_keys) or set(cube_keys) <= set(library_keys)
        if _repeats(library_keys) or _repeats(cube_keys) or not one_holds_the_other:
            raise InputError(
                f"Several bands are named like '{min(repeated_keys)}', so the library's bands cannot be paired with "
                "the cube's. Leave out the repeats with `exclude_bands`, or rename them."
            )
    position_by_key = {key: position for position, key in enumerate(library_keys) if key}
    return np.array([position_by_key.get(key, UNPAIRED) for key in cube_keys])


def _repeats(keys: list[str]) -> set[str]:
    """Return the keys that occur more than once."""
    return {key for key, count in Counter(keys).items() if count > 1}


def _without_bad_repeats(keys: list[str], good: Bools) -> list[str]:
    """Empty the key of each bad band that shares it with another band."""
    repeats = _repeats(keys)
    return ["" if key in repeats and not is_good else key for key, is_good in zip(keys, good, strict=True)]


# Pairing by position


def _pair_by_position(library: Bands, cube: Bands) -> Ints:
    """Pair the bands in order. Bad bands, or layers that are no reflectance, are skipped if the counts then agree."""
    library_order = _order_for_pairing(library)
    is_usable = library.good & reflectance_bands(library)
    library_choices = (library_order, library_order[is_usable[library_order]])

    is_reflectance = reflectance_bands(cube)
    cube_choices = (np.ones(cube.count, bool), cube.good, is_reflectance, cube.good & is_reflectance)
    for is_paired in cube_choices:
        for library_positions in library_choices:
            if len(library_positions) == is_paired.sum():
                sources = np.full(cube.count, UNPAIRED)
                sources[is_paired] = library_positions
                return sources

    # B1, B2, B5 may be a choice from all the bands of a cube without names, if it has the first and the last.
    library_keys = keys_of(library)
    counting_keys = [f"B{number}" for number in range(1, cube.count + 1)]
    if not any(keys_of(cube)) and {counting_keys[0], counting_keys[-1]} <= set(library_keys) <= set(counting_keys):
        return _match_keys(library_keys, counting_keys, library, replace(cube, names=tuple(counting_keys)))
    raise InputError(_why_unpaired(library, cube))


def _order_for_pairing(library: Bands) -> Ints:
    """Return the positions of a library's bands in the order in which a cube would hold them."""
    file_order = np.arange(library.count)
    order_by_name = spectral_order(keys_of(library))
    if order_by_name is None or library.wavelengths is not None:
        return file_order
    assert library.names is not None
    if names_only_count(library):
        return np.array(order_by_name)
    if order_by_name != file_order.tolist() and list(library.names) == sorted(library.names):
        raise InputError(
            f"The library's bands are in alphabetical order ({_list_names(library)}), and nothing tells the order of "
            "the cube's. Give `sensor` or `wavelengths`."
        )
    return file_order


# Messages


def _why_unpaired(library: Bands, cube: Bands) -> str:
    """Explain why the bands cannot be paired, and what the user can do."""
    start = f"The library has {library.count} bands and the cube has {cube.count}. They cannot be paired, because"
    if cube.wavelengths is not None:
        return f"{start} the library has no wavelengths, and no band names that tell its sensor."
    if library.wavelengths is None:
        return (
            f"{start} neither has wavelengths, and their band names do not tell. Give the library's bands the cube's "
            "names, or leave out the cube's other bands with `exclude_bands`."
        )
    sentences = [f"{start} the cube has no wavelengths."]
    fitting = sensors_fitting_names(cube)
    if len(fitting) > 1:
        sentences.append(f"The cube's band names fit several sensors ({_list_titles(fitting)}).")
    sentences.append("Give `sensor` or `wavelengths`.")
    return " ".join(sentences)


def _list_names(bands: Bands) -> str:
    """List the first few names of some bands."""
    names = list(bands.names or ())
    if len(names) > MOST_LISTED_NAMES:
        names = [*names[:MOST_LISTED_NAMES], "..."]
    return ", ".join(names)


def _list_titles(sensors: list[Sensor]) -> str:
    """List the titles of some sensors, which may have commas in them."""
    return "; ".join(sensor.title for sensor in sensors)
