"""Recognising a multispectral sensor from its bands, and filling in what a file does not declare."""

import re
from dataclasses import replace

import numpy as np

from unmix.data.band_names import band_key, is_band_name, is_code, only_count, other_layers, words_of
from unmix.data.bands import Bands, describe_bands
from unmix.data.quality import UDM2_BANDS
from unmix.data.sensor_table import (
    DISTINCT_SENSORS,
    MODIS,
    NAMED_SENSORS,
    OLI,
    PLANETSCOPE,
    SENTINEL2,
    TM_OR_ETM,
    Sensor,
    SensorBand,
)
from unmix.utils.arrays import Bools
from unmix.utils.errors import InputError, UsageError

__all__ = ["SENSORS", "Sensor", "identify"]

SENSORS = {sensor.name: sensor for sensor in NAMED_SENSORS}
# Patterns for what users call each sensor, in lower case and without punctuation.
SPELLINGS = {
    "sentinel2": r"(sentinel|s)2[ac]?(msi)?(l1c|l2a)?|msi",
    "sentinel2b": r"(sentinel|s)2b(msi)?(l1c|l2a)?",
    "landsat4": r"(landsat|lt?)0?4(tm)?",
    "landsat5": r"(landsat|lt?)0?5(tm)?|(landsat)?tm",
    "landsat7": r"(landsat|le?)0?7(etm)?|(landsat)?etm",
    "landsat8": r"(landsat|lc?)0?8(oli)?|(landsat)?oli",
    "landsat9": r"(landsat|lc?)0?9(oli2?)?",
    "mss1-3": r"mss13",
    "mss4-5": r"mss45",
    "hls-l30": r"(hls)?l30",
    "hls-s30": r"(hls)?s30",
    "modis": r"modis|m[oyc]d(09|43)\w*",
    "planetscope": r"planet(scope)?|superdove|psbsd",
    "dove": r"dove(classic)?|ps2",
    "rededge": r"(micasense)?rededge(mx?|p|3)?",
    "altum": r"(micasense)?altum(pt)?",
    "rededge-dual": r"(micasense)?(rededge(mx|p)?)?dual(camera)?",
    "sequoia": r"(parrot)?sequoia",
    "p4m": r"(dji)?(p|phantom)4m(ultispectral)?",
    "mavic3m": r"(dji)?(m|mavic)3m(ultispectral)?",
}
# Words in band names that only some sensors' products use.
SIGNS = {
    r"\b(scl|msk|wvp|qa60)\b": (SENTINEL2,),
    r"\b(sr b(and)? ?\d|qa pixel|pixel qa|qa radsat|bqa)": (TM_OR_ETM, OLI),
    r"\b(st b6|vcid|atmos opacity)\b": (TM_OR_ETM,),
    r"\b(st b10|sr b(and)? ?6|qa aerosol)\b": (OLI,),
    r"\b(sur refl|nadir reflectance|m[oyc]d(09|43))": (MODIS,),
    r"\bgreen i\b": (PLANETSCOPE,),
}
AIR_COLOURS = ("nir09", "cirrus")  # water vapour absorbs their light before it reaches the ground
MAIN_COLOURS = {"blue", "green", "red", "nir", "swir1", "swir2"}
FEWEST_NAMES, FEWEST_CENTRES = 3, 4
SHORTEST_THERMAL_NM = 5000.0

Assignment = list[SensorBand | None]
"""For each band of a file, the sensor's band that it is."""


def identify(bands: Bands, sensor: str | None = None) -> tuple[Bands, Sensor | None, tuple[str, ...]]:
    """Recognise the sensor, or take the named one, and complete the bands from what is known of it.

    Declared wavelengths and widths are kept. Bands that are no reflectance are marked as not good, and get a
    wavelength of 0 where the others' are filled in. Names that fit several sensors give no wavelengths.

    Returns the bands, the sensor or its family if either is known, and notes for the user.

    >>> bands, sensor, _ = identify(Bands(4, names=("B04", "B8A", "B11", "SCL")))
    >>> sensor.title, bands.wavelengths, bands.good
    ('Sentinel-2', array([ 664.6,  864.7, 1613.7,    0. ]), array([ True,  True,  True, False]))
    """
    found: Sensor | None
    notes: list[str] = []
    if sensor is not None:
        found = _hls_of(bands) if words_of(str(sensor)) == "hls" else sensor_named(sensor)
        assignment, notes = _assign_to(found, bands)
    else:
        found, assignment = _recognise(bands)
    completed = replace(bands, declared_good=bands.good & reflectance_bands(bands))
    if found is not None and assignment:
        completed = _completed(completed, assignment)
        if bands.wavelengths is None:
            notes.append(f"The bands have the wavelengths and widths of {found.title}.")
        elif bands.fwhm is None:
            notes.append(f"The bands declare no widths, so they have those of {found.title}.")
    if not (left_out := np.flatnonzero(bands.good & ~completed.good)).size:
        return replace(completed, declared_good=bands.declared_good), found, tuple(notes)
    names = f" ({', '.join(bands.names[index] or 'unnamed' for index in left_out)})" if bands.names else ""
    notes.append(f"There is no reflectance to unmix in {describe_bands(left_out + 1)}{names}.")
    return completed, found, tuple(notes)


def sensor_named(name: str) -> Sensor:
    """The sensor that a user names, in any letter case and punctuation."""
    plain = words_of(str(name)).replace(" ", "")
    for key, pattern in SPELLINGS.items():
        if re.fullmatch(pattern, plain):
            return SENSORS[key]
    raise UsageError(
        f"`sensor` must be one of {', '.join(SENSORS)}, not '{name}'. For another sensor, give `wavelengths`."
    )


def _hls_of(bands: Bands) -> Sensor:
    """The two products number their bands differently, but are adjusted to agree in those that they share."""
    codes = set(filter(is_code, keys_of(bands)))
    if codes & {"B8", "B8A", "B12"} or (not codes and bands.count >= len(SENTINEL2.stacks[-2])):
        return SENSORS["hls-s30"]
    if codes - {"B1", "B2", "B3", "B4"}:
        raise UsageError("The bands' numbers fit both products of HLS. Give `sensor='hls-l30'` or `sensor='hls-s30'`.")
    return SENSORS["hls-l30"]


def sees_only_air(bands: Bands) -> Bools:
    """A satellite's bands for cirrus and water vapour."""
    assignment = _recognise(bands)[1] or [None] * bands.count
    colours = [band.colour if band else key for band, key in zip(assignment, keys_of(bands), strict=True)]
    return np.isin(colours, AIR_COLOURS)


def reflectance_bands(bands: Bands) -> Bools:
    """The bands whose names do not say that they hold something else."""
    if bands.names is None:
        return np.ones(bands.count, bool)
    is_udm2 = set(UDM2_BANDS[:-2]) <= set(words := list(map(words_of, bands.names)))
    return np.logical_not(other_layers(bands.names)) & ~(is_udm2 & np.isin(words, UDM2_BANDS))


def keys_of(bands: Bands) -> list[str]:
    """Each band's name in its one spelling. It is empty where the name tells nothing, or is not of reflectance."""
    if bands.names is None:
        return [""] * bands.count
    return [band_key(name) if kept else "" for name, kept in zip(bands.names, reflectance_bands(bands), strict=True)]


def names_only_count(bands: Bands) -> bool:
    """Whether the names are B1 to Bn, with no sign that they are a sensor's own."""
    if bands.names is None or not only_count(bands.names) or _allowed_by_signs(bands) != list(DISTINCT_SENSORS):
        return False
    sensor = _closest_by_centres(bands) if bands.is_multispectral else None
    return sensor is None or not _fits_names(sensor, bands)


def by_name(sensor: Sensor, bands: Bands) -> Assignment:
    known = {key: band for band in sensor.bands for key in (band.colour, band.name)}
    if "nir" in known:  # catalogues call Landsat's only near-infrared band by the name of Sentinel-2's narrow one
        known.setdefault("nir08", known["nir"])
    keys = keys_of(bands)
    coded = any(map(is_code, keys))
    return [known.get(key) if is_code(key) == coded else None for key in keys]


def sensors_fitting_names(bands: Bands) -> list[Sensor]:
    """The sensors that have bands of these names, at these wavelengths if there are any."""
    keys = keys_of(bands)
    if names_only_count(bands) or not any(keys):
        return []
    allowed = _allowed_by_signs(bands)
    fitting = [sensor for sensor in allowed if _fits_names(sensor, bands)]
    if len(allowed) > 1 and not any(map(is_code, keys)):  # their own products' names have a sign
        return [sensor for sensor in fitting if sensor not in (MODIS, PLANETSCOPE)]
    # Landsat's users skip band 6, which is thermal. So do those of MODIS, whose numbers have a leading zero.
    is_padded = any(re.search(r"\bb0", words_of(name)) for name in bands.names or ())
    if TM_OR_ETM in fitting and set(filter(is_code, keys)) == set(TM_OR_ETM.stacks[0]) and not is_padded:
        return [TM_OR_ETM]
    return fitting


def _allowed_by_signs(bands: Bands) -> list[Sensor]:
    words = " | ".join(map(words_of, bands.names or ()))
    limits = [sensors for sign, sensors in SIGNS.items() if re.search(sign, words)]
    return [sensor for sensor in DISTINCT_SENSORS if all(sensor in sensors for sensors in limits)]


def _telling(bands: Bands) -> list[int]:
    """The bands that a sensor must have. Among codes such as B2, other names are layers that a user added."""
    keys = keys_of(bands)
    coded = [index for index, key in enumerate(keys) if is_code(key)]
    return coded or np.flatnonzero(reflectance_bands(bands) & (bands.good | np.array(keys, bool))).tolist()


def _fits_names(sensor: Sensor, bands: Bands) -> bool:
    assignment, telling = by_name(sensor, bands), _telling(bands)
    found = {index: band for index in telling if (band := assignment[index])}
    if not found or len(found) < len(telling):
        return False
    # Nobody stacks a thermal or panchromatic band before the main ones: B2, B3, B4, B8 is not Landsat.
    colours = {band.colour for band in found.values()}
    if not all(band.is_reflectance for band in found.values()) and not colours >= MAIN_COLOURS:
        return False
    if bands.wavelengths is None:
        return True
    return all(
        abs(bands.wavelengths[index] - band.centre) <= _tolerance(band, exact=not is_code(band.name))
        for index, band in found.items()
        if bands.wavelengths[index] > 0
    )


def _tolerance(band: SensorBand, exact: bool) -> float:
    """Tables of one sensor differ a little, since some give its design and others its measured response."""
    return max(3.5, band.width / 10) if exact else max(10, band.width / 2)


def _by_centre(sensor: Sensor, bands: Bands, exact: bool) -> Assignment:
    assert bands.wavelengths is not None
    assignment: Assignment = []
    for centre in bands.wavelengths:
        near = [band for band in sensor.bands if abs(band.centre - centre) <= _tolerance(band, exact)]
        near = [band for band in near if band.colour != "panchromatic" or abs(band.centre - centre) <= 3.5]
        assignment.append(min(near, key=lambda band: abs(band.centre - centre), default=None))
    return assignment


def _recognise(bands: Bands) -> tuple[Sensor | None, Assignment]:
    if bands.wavelengths is not None and not bands.is_multispectral:
        return None, []
    fitting = sensors_fitting_names(bands) if len(_telling(bands)) >= FEWEST_NAMES else []
    if len(fitting) == 1 and (bands.wavelengths is None or any(map(is_code, keys_of(bands)))):
        return fitting[0], by_name(fitting[0], bands)
    if bands.wavelengths is not None and (closest := _closest_by_centres(bands)):
        return closest, _by_centre(closest, bands, exact=True)
    families = {sensor.family for sensor in fitting}
    return (families.pop() if len(families) == 1 else None), []


def _closest_by_centres(bands: Bands) -> Sensor | None:
    assert bands.wavelengths is not None
    needed = bands.good & reflectance_bands(bands) & (bands.wavelengths > 0) & (bands.wavelengths < SHORTEST_THERMAL_NM)
    distances = {}
    for sensor in _allowed_by_signs(bands):
        assignment = _by_centre(sensor, bands, exact=True)
        found = [band for index in np.flatnonzero(needed) if (band := assignment[index])]
        if len(set(found)) == needed.sum() >= FEWEST_CENTRES:
            distances[sensor] = np.abs(bands.wavelengths[needed] - [band.centre for band in found]).sum()
    return min(distances, key=lambda sensor: distances[sensor], default=None)


def _assign_to(sensor: Sensor, bands: Bands) -> tuple[Assignment, list[str]]:
    """Tell which of a named sensor's bands a file holds: by wavelength, by name, or by their number."""
    if bands.wavelengths is not None:
        assignment = _by_centre(sensor, bands, exact=False)
        if not bands.is_multispectral or 2 * sum(band is not None for band in assignment) <= bands.good.sum():
            raise InputError(
                f"Its wavelengths are not those of {sensor.title}. Leave out `sensor`, or give `wavelengths`."
            )
        return assignment, []
    assignment, keys = by_name(sensor, bands), keys_of(bands)
    if names_only_count(bands) or not (any(assignment) or any(map(is_code, keys))):
        return _usual_order(sensor, bands)
    if unknown := [index for index in _telling(bands) if assignment[index] is None]:
        assert bands.names is not None
        raise InputError(
            f"{sensor.title} has no band named '{bands.names[unknown[0]]}'. Check `sensor`, or give `wavelengths`."
        )
    return assignment, []


def _usual_order(sensor: Sensor, bands: Bands) -> tuple[Assignment, list[str]]:
    known = {band.name: band for band in sensor.bands}
    stacks = {len(stack): stack for stack in sensor.stacks}
    positions = np.flatnonzero(reflectance_bands(bands)).tolist()
    if names_only_count(bands):
        keys = keys_of(bands)
        positions = sorted((i for i in positions if is_code(keys[i])), key=lambda index: int(keys[index][1:]))
    # A bad band may be one of the sensor's, or an extra one such as alpha.
    good = [index for index in positions if bands.good[index]]
    readings = [dict(zip(held, stacks[len(held)], strict=True)) for held in (positions, good) if len(held) in stacks]
    if len({tuple(reading[index] for index in good) for reading in readings}) != 1:
        raise InputError(
            f"Its {len(positions)} bands have no names that tell which bands of {sensor.title} they are. A usual stack "
            f"has {' or '.join(map(str, stacks))} bands, none of them bad. Name the bands, or give `wavelengths`."
        )
    order = readings[0]
    note = f"The bands are taken to be in the usual order of {sensor.title}: {', '.join(order.values())}."
    return [known[order[index]] if index in order else None for index in range(bands.count)], [note]


def _completed(bands: Bands, assignment: Assignment) -> Bands:
    centres = np.array([band.centre if band and band.is_reflectance else 0 for band in assignment], float)
    widths = np.array([band.width if band and band.is_reflectance else 0 for band in assignment], float)
    if bands.wavelengths is not None:
        other = [band is not None and not band.is_reflectance for band in assignment]
        good = bands.good & ~np.array(other) & (bands.wavelengths < SHORTEST_THERMAL_NM)
        return replace(bands, fwhm=widths if bands.fwhm is None else bands.fwhm, declared_good=good)
    names = bands.names or ("",) * bands.count
    if names_only_count(bands) or not any(map(is_band_name, names)):  # so that a library can be paired by name
        names = tuple(band.name if band else name for band, name in zip(assignment, names, strict=True))
    return Bands(bands.count, centres, widths if bands.fwhm is None else bands.fwhm, bands.good & (centres > 0), names)
