"""Find a scene's scale and offset: what the user or the file declares, and then what a recognised sensor implies.

Brightness alone never settles a unit here. What stays in doubt goes on to `resolver`, which has the evidence of a
library.
"""

from dataclasses import dataclass, replace

import numpy as np

from unmix.data.bands import MOST_MULTISPECTRAL_BANDS
from unmix.data.cube import Cube, Encoding
from unmix.data.sensor_table import DRONE, SENTINEL2, ProductEncoding, Sensor
from unmix.data.sensors import SENSORS
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.units.values import BRIGHTEST, DARKEST, peak_of
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.settings import Reading

LEAST_REFLECTANCE_OFFSET = -2  # an offset below this is in stored units
PROBE_VALUES = 50_000  # pixels times bands

# A band's floor is the value of its darkest pixels. The limits below are in reflectance.
FLOOR_QUANTILE = 0.005
LEAST_FLOOR = -0.015  # products overshoot zero a little
LEAST_FLOOR_OVER_WATER = -0.06  # and over water by more
DARK_FLOOR = 0.06
BRIGHTEST_FLOOR = 0.6
RED_NM = 640

# An offset was taken off twice if, in this share of the pixels, the median of a dark region lies in this range.
# Values that are lower still are no reflectance.
NEGATIVE_SHARE = 0.05
NEGATIVE_REFLECTANCE = (-0.25, -0.04)
NEGATIVE_PROBE_PIXELS = 2000
DARK_REGIONS_NM = ((430, 700), (1500, 2400))  # where leaves and water are darkest


@dataclass(frozen=True)
class Conversion:
    """One reading of a cube's values: the way from a survey's physical values to reflectance."""

    product: ProductEncoding
    """How the product that the cube is taken for stores reflectance."""
    gain: float
    offset: float
    """The gain and offset that are still to be applied. The survey may have applied part of the product's."""

    def apply(self, values: Floats) -> Floats:
        """Convert a survey's physical values to reflectance."""
        return values * self.gain + self.offset

    @property
    def note(self) -> str:
        """The sentence that tells the user of this reading."""
        product = self.product
        divisor = 1 / product.gain
        formula = f"value × {product.gain:g}"
        if abs(divisor - round(divisor)) < 1e-6:
            formula = f"value ÷ {divisor:.0f}"
        if product.offset:
            formula += f" − {-product.offset:g}"
        return f"The values are read as {product.label} stores them: reflectance = {formula}."


@dataclass(frozen=True)
class UnitEvidence:
    """What a scene itself says about its unit, before it is compared with a library."""

    is_declared: bool = False
    """Whether the user, the file or the sensor says that the values are reflectance."""
    alternatives: tuple[Conversion, ...] = ()
    """Other readings of the values, which a library may show to be right."""
    is_doubtful: bool = False
    """Whether one of those is as likely as the present reading."""
    notes: tuple[str, ...] = ()
    """Sentences that tell the user how the values were read."""


# What the user gives


def with_given_scale(cube: Cube, settings: Reading) -> Cube:
    """Put the user's ``scale`` and ``offset`` in place of what the file declares."""
    gain = cube.encoding.gain
    if settings.scale is not None:
        multiplier = settings.scale
        if settings.scale > 1:  # such as 10000, which the values are divided by
            multiplier = 1 / settings.scale
        gain = np.full(cube.bands.count, multiplier)

    if settings.offset is None or _offset_awaits_scale(cube, settings):
        offset = cube.encoding.offset
    elif settings.offset < LEAST_REFLECTANCE_OFFSET:
        offset = settings.offset * gain
    else:
        offset = np.full(cube.bands.count, settings.offset)
    return replace(cube, encoding=Encoding(gain, offset, cube.encoding.nodata))


def _offset_awaits_scale(cube: Cube, settings: Reading) -> bool:
    """Tell whether the user's offset is in reflectance, and must wait until the values are known to be reflectance."""
    if settings.offset is None or settings.offset < LEAST_REFLECTANCE_OFFSET:
        return False
    return settings.scale is None and bool((cube.encoding.gain == 1).all())


# What the sensor implies


def with_sensor_encoding(
    cube: Cube, survey: ScreenedSample, sensor: Sensor | None, settings: Reading
) -> tuple[ScreenedSample, UnitEvidence]:
    """Convert a survey as its sensor's products need. Return it with what remains to be said about the unit."""
    if survey.is_transformed:
        return survey, UnitEvidence(notes=("The bands are taken for components, such as those of MNF.",))

    has_gain = bool((survey.screen.encoding.gain != 1).any())
    has_scale = has_gain or settings.scale is not None or settings.white is not None
    pending_offset = settings.offset if _offset_awaits_scale(cube, settings) else None

    pixels = survey.pixels(PROBE_VALUES // survey.screen.used.sum() + 1)
    if not len(pixels) or (cube.product.is_settled and not pending_offset):
        return survey, UnitEvidence(is_declared=has_scale)
    if not has_scale and peak_of(pixels) <= BRIGHTEST:  # the values are reflectance as they stand
        if pending_offset:
            survey = survey.converted(gain=1, offset=pending_offset)
        return survey, UnitEvidence()

    floors = np.quantile(pixels, FLOOR_QUANTILE, axis=0)
    wavelengths = cube.bands.wavelengths_of(survey.screen.used)
    readings = _possible_readings(survey, pixels, floors, sensor, settings, has_scale)
    with_visible_offset = [reading for reading in readings if _shows_offset(reading, floors, wavelengths)]

    # Only the products of satellites are sure to be stored in one of their sensor's ways.
    is_satellite = sensor is not None and DRONE not in (sensor, sensor.family)
    if is_satellite and readings:
        chosen, evidence = _choose_reading(cube, readings, with_visible_offset, floors)
        return survey.converted(chosen.gain, chosen.offset), evidence

    if pending_offset:
        raise InputError("An `offset` in reflectance needs a `scale`, since the cube declares none.")
    alternatives = with_visible_offset if sensor is None else readings
    is_doubtful = bool(with_visible_offset)
    return survey, UnitEvidence(is_declared=has_scale, alternatives=tuple(alternatives), is_doubtful=is_doubtful)


def _possible_readings(
    survey: ScreenedSample, pixels: Floats, floors: Floats, sensor: Sensor | None, settings: Reading, has_scale: bool
) -> list[Conversion]:
    """List the ways of storing reflectance that agree with what is declared, and that give plausible values."""
    gains = survey.screen.encoding.gain[survey.screen.used]
    has_offset = bool(survey.screen.encoding.offset[survey.screen.used].any())
    if pixels.shape[1] > MOST_MULTISPECTRAL_BANDS or np.ptp(gains) or (has_scale and has_offset):
        return []

    readings = []
    for product in _candidate_products(sensor, settings, has_offset):
        if has_scale and not np.isclose(gains[0], product.gain):
            continue
        remaining_gain = 1.0 if has_scale else product.gain
        reading = Conversion(product, remaining_gain, product.offset)
        lowest_floor = reading.apply(floors.min())
        is_in_range = DARKEST <= peak_of(reading.apply(pixels)) <= BRIGHTEST and lowest_floor <= BRIGHTEST_FLOOR
        is_offset_allowed = not product.offset or settings.offset is not None or lowest_floor >= LEAST_FLOOR_OVER_WATER
        if is_in_range and is_offset_allowed:
            readings.append(reading)
    return readings


def _candidate_products(sensor: Sensor | None, settings: Reading, has_offset: bool) -> list[ProductEncoding]:
    """List the sensor's ways of storing, or all known ones. Keep only those with the user's offset, if there is one."""
    products = [*SENTINEL2.encodings, *SENSORS["landsat8"].encodings]
    if sensor is not None:
        products = list(sensor.encodings)
    if settings.offset is None:
        return products
    remaining_offset = 0.0 if has_offset else settings.offset  # an offset in stored units has been added already
    return [
        ProductEncoding(product.label, product.gain, remaining_offset)
        for product in products
        if product.offset == remaining_offset
    ]


def _shows_offset(reading: Conversion, floors: Floats, wavelengths: Floats | None) -> bool:
    """Tell whether a reading has an offset that the values bear out.

    Its darkest pixels must lie just above zero, as water, shade and leaves do, and not only in the blue.
    """
    if not reading.offset:
        return False
    floors = reading.apply(floors)
    is_dark = floors <= DARK_FLOOR
    is_dark_beyond_blue = wavelengths is None or (is_dark & (wavelengths > RED_NM)).any()
    return bool(floors.min() >= LEAST_FLOOR and is_dark.sum() >= 2 and is_dark_beyond_blue)


def _choose_reading(
    cube: Cube, readings: list[Conversion], with_visible_offset: list[Conversion], floors: Floats
) -> tuple[Conversion, UnitEvidence]:
    """Choose one of a satellite's readings, by the product's metadata or else by the values."""
    by_values, is_doubtful = _reading_by_values(readings, with_visible_offset, floors)
    chosen = _reading_by_metadata(cube, readings, floors)
    if chosen is None:
        chosen = by_values
    else:
        is_doubtful = False

    alternatives = tuple(_conversion_between(chosen, reading) for reading in readings if reading is not chosen)
    notes = []
    if chosen.gain != 1 or chosen.offset != 0:
        notes.append(chosen.note)
    if is_doubtful or chosen is not by_values:
        notes.append(f"The values could also be those of {alternatives[0].product.label}; `offset` settles that.")
    evidence = UnitEvidence(is_declared=True, alternatives=alternatives, is_doubtful=is_doubtful, notes=tuple(notes))
    return chosen, evidence


def _reading_by_values(
    readings: list[Conversion], with_visible_offset: list[Conversion], floors: Floats
) -> tuple[Conversion, bool]:
    """Return the reading that the darkest pixels suggest, and whether another is as likely."""
    without_offset = [reading for reading in readings if not reading.offset]
    with_offset = [reading for reading in readings if reading.offset]
    if not without_offset or not with_offset:
        return readings[0], False
    if with_offset[0] in with_visible_offset:
        return with_offset[0], False

    # The scene could still have the offset, if it is a desert with nothing dark, or water corrected to below zero.
    shifted_floors = with_offset[0].apply(floors)
    may_be_desert = shifted_floors.min() >= LEAST_FLOOR
    may_be_water = shifted_floors.max() <= DARK_FLOOR
    return without_offset[0], bool(may_be_desert or may_be_water)


def _reading_by_metadata(cube: Cube, readings: list[Conversion], floors: Floats) -> Conversion | None:
    """Return the Sentinel-2 reading that the product's baseline or date implies, unless the values rule it out."""
    implied_offset = cube.product.offset
    if cube.flags is not None and cube.flags.layer == "Fmask":  # the layer of HLS, which has no offset
        implied_offset = 0.0
    for reading in readings:
        if reading.product not in SENTINEL2.encodings or reading.offset != implied_offset:
            continue
        # Catalogues take the offset off and keep the baseline and the date. The darkest values are then too low.
        if not reading.offset or reading.apply(floors.min()) >= LEAST_FLOOR:
            return reading
    return None


def _conversion_between(applied: Conversion, wanted: Conversion) -> Conversion:
    """Return the conversion that leads to the ``wanted`` reading from values to which another has been applied."""
    gain = wanted.gain / applied.gain
    return Conversion(wanted.product, gain, offset=wanted.product.offset - applied.product.offset * gain)


# An offset that was taken off twice


def refuse_negative(cube: Cube, survey: ScreenedSample, settings: Reading) -> None:
    """Refuse reflectance that lies far below zero, in most bands of a region and in many pixels.

    Atmospheric correction leaves water only a little below zero.
    """
    wavelengths = cube.bands.wavelengths_of(survey.screen.used)
    if wavelengths is None or not len(survey.sample) or settings.offset == 0 or survey.is_transformed:
        return
    pixels = survey.pixels(NEGATIVE_PROBE_PIXELS)
    unit = 1 if peak_of(pixels) <= BRIGHTEST else 1e4
    dark_level = _dark_level(pixels, wavelengths) / unit
    if not NEGATIVE_REFLECTANCE[0] < dark_level < NEGATIVE_REFLECTANCE[1]:
        return

    applied_offset = float(survey.screen.encoding.offset[survey.screen.used].min()) / unit
    if applied_offset < 0:
        advice = f"Give `offset=0` in place of the {applied_offset:.2g} that was applied."
    else:
        advice = "Add it again, as with `offset=0.1` for Sentinel-2, or give `offset=0` if the values are right."
    raise InputError(
        f"The cube's reflectance is far below zero: {dark_level:.2f} or less in {NEGATIVE_SHARE:.0%} of the pixels. "
        f"An offset seems to have been taken off twice. {advice}"
    )


def _dark_level(pixels: Floats, wavelengths: Floats) -> float:
    """Return the value that the darkest pixels have in the darkest of `DARK_REGIONS_NM`, or 0 without such bands."""
    levels = []
    for start, end in DARK_REGIONS_NM:
        in_region = (wavelengths > start) & (wavelengths < end)
        if in_region.any():
            medians = np.median(pixels[:, in_region], axis=1)
            levels.append(float(np.quantile(medians, NEGATIVE_SHARE)))
    return min(levels, default=0.0)
