"""A scene's scale and offset: what the user or the file declares, and then what a recognised sensor implies.

Brightness alone never settles a unit here. What stays in doubt goes on to `unmix.prepare.units.resolver`, which has the
evidence of a library.
"""

from dataclasses import dataclass, replace

import numpy as np

from unmix.data.bands import MOST_MULTISPECTRAL_BANDS
from unmix.data.cube import Cube, Encoding
from unmix.data.sensor_table import DRONE, SENTINEL2, ProductEncoding
from unmix.data.sensors import SENSORS, Sensor
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.units.values import BRIGHTEST, DARKEST, peak_of
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.settings import Reading

LEAST_REFLECTANCE_OFFSET = -2  # an offset below this is in stored units
PROBE_VALUES, FLOOR_QUANTILE = 50_000, 0.005
# The reflectance of each band's darkest pixels. Products overshoot zero a little, or over water by more.
LEAST_FLOOR, LEAST_FLOOR_OVER_WATER, DARK_FLOOR, BRIGHTEST_FLOOR = -0.015, -0.06, 0.06, 0.6
RED_NM = 640
DARK_REGIONS_NM = ((430, 700), (1500, 2400))  # where leaves and water are darkest
# In so many of the pixels, a median between these shows an offset. Values that are lower still are no reflectance.
PROBE_PIXELS, NEGATIVE_SHARE, NEGATIVE_REFLECTANCE = 2000, 0.05, (-0.25, -0.04)


@dataclass(frozen=True)
class Conversion:
    """A way to go on from a survey's physical values to reflectance."""

    product: ProductEncoding
    gain: float
    offset: float

    def apply(self, values: Floats) -> Floats:
        return values * self.gain + self.offset

    @property
    def note(self) -> str:
        shift = f" − {-self.product.offset:g}" if self.product.offset else ""
        gain = self.product.gain
        scale = f"÷ {1 / gain:.0f}" if abs(1 / gain - round(1 / gain)) < 1e-6 else f"× {gain:g}"
        return f"The values are read as {self.product.label} stores them: reflectance = value {scale}{shift}."


@dataclass(frozen=True)
class UnitEvidence:
    """What a scene itself says of its unit."""

    is_declared: bool = False
    """Whether the user, the file or the sensor says that the values are reflectance."""
    alternatives: tuple[Conversion, ...] = ()
    """Other readings, which a library may show to be right."""
    is_doubtful: bool = False
    """Whether one of those is as likely as the present reading."""
    notes: tuple[str, ...] = ()


def with_given_scale(cube: Cube, settings: Reading) -> Cube:
    """Put ``scale`` and ``offset`` in place of what the file declares."""
    own, scale, offset = cube.encoding, settings.scale, settings.offset
    gain = own.gain if scale is None else np.full(cube.bands.count, 1 / scale if scale > 1 else scale)
    if offset is None or _awaits_scale(cube, settings):
        return replace(cube, encoding=Encoding(gain, own.offset, own.nodata))
    shift = offset * gain if offset < LEAST_REFLECTANCE_OFFSET else np.full(len(gain), offset)
    return replace(cube, encoding=Encoding(gain, shift, own.nodata))


def _awaits_scale(cube: Cube, settings: Reading) -> bool:
    """An offset in reflectance can be added only once the values are reflectance."""
    in_reflectance = settings.offset is not None and settings.offset >= LEAST_REFLECTANCE_OFFSET
    return in_reflectance and settings.scale is None and bool((cube.encoding.gain == 1).all())


def with_sensor_encoding(
    cube: Cube, survey: ScreenedSample, sensor: Sensor | None, settings: Reading
) -> tuple[ScreenedSample, UnitEvidence]:
    """The survey with whatever conversion its sensor implies, and what remains to be said of the unit."""
    encoding = survey.screen.encoding
    pixels = survey.pixels(PROBE_VALUES // survey.screen.used.sum() + 1)
    has_scale = settings.scale is not None or settings.white is not None or bool((encoding.gain != 1).any())
    if survey.is_transformed:
        return survey, UnitEvidence(notes=("The bands are taken for components, such as those of MNF.",))
    awaited = (settings.offset or 0.0) if _awaits_scale(cube, settings) else 0.0
    if not len(pixels) or (cube.product.is_settled and not awaited):
        return survey, UnitEvidence(has_scale)
    if not has_scale and peak_of(pixels) <= BRIGHTEST:
        return survey.converted(1, awaited) if awaited else survey, UnitEvidence()

    floors = np.quantile(pixels, FLOOR_QUANTILE, axis=0)
    readings = _readings(survey, pixels, floors, sensor, settings, has_scale)
    wavelengths = cube.bands.wavelengths_of(survey.screen.used)
    shifted = [reading for reading in readings if _shows_offset(floors * reading.gain + reading.offset, wavelengths)]
    # Only the satellites' products are sure to be stored in one of their sensor's ways.
    if sensor is None or DRONE in (sensor, sensor.family) or not readings:
        if awaited:
            raise InputError("An `offset` in reflectance needs a `scale`, since the cube declares none.")
        doubts = [reading for reading in shifted if reading.offset]
        return survey, UnitEvidence(has_scale, tuple(doubts if sensor is None else readings), bool(doubts))

    by_values, is_doubtful = _likeliest(readings, shifted, floors)
    # Catalogues take the offset off and keep the baseline and the date. Then the darkest values are too low for it.
    stated = 0.0 if cube.flags and cube.flags.layer == "Fmask" else cube.product.offset  # HLS has none
    implied = [own for own in readings if own.product in SENTINEL2.encodings and own.offset == stated]
    implied = [own for own in implied if floors.min() * own.gain + own.offset >= LEAST_FLOOR or not own.offset]
    chosen, is_doubtful = (implied[0], False) if implied else (by_values, is_doubtful)
    others = [Conversion(other.product, other.gain / chosen.gain, 0) for other in readings if other is not chosen]
    others = [replace(other, offset=other.product.offset - chosen.product.offset * other.gain) for other in others]
    notes = [] if (chosen.gain, chosen.offset) == (1, 0) else [chosen.note]
    if is_doubtful or chosen is not by_values:
        notes.append(f"The values could also be those of {others[0].product.label}; `offset` settles that.")
    return survey.converted(chosen.gain, chosen.offset), UnitEvidence(True, tuple(others), is_doubtful, tuple(notes))


def refuse_negative(cube: Cube, survey: ScreenedSample, settings: Reading) -> None:
    """Correction leaves water a little below zero, but not far, in most bands of a region, and in many pixels."""
    wavelengths, pixels = cube.bands.wavelengths_of(survey.screen.used), survey.pixels(PROBE_PIXELS)
    if wavelengths is None or not len(pixels) or settings.offset == 0 or survey.is_transformed:
        return
    unit = 1 if peak_of(pixels) <= BRIGHTEST else 1e4
    regions = [own for start, end in DARK_REGIONS_NM if (own := (wavelengths > start) & (wavelengths < end)).any()]
    level = min((np.quantile(np.median(pixels[:, own], axis=1), NEGATIVE_SHARE) for own in regions), default=0) / unit
    if NEGATIVE_REFLECTANCE[0] < level < NEGATIVE_REFLECTANCE[1]:
        applied = float(survey.screen.encoding.offset[survey.screen.used].min()) / unit
        advice = "Add it again, as with `offset=0.1` for Sentinel-2, or give `offset=0` if the values are right."
        raise InputError(
            f"Its reflectance is far below zero: {level:.2f} or less in {NEGATIVE_SHARE:.0%} of the pixels. An "
            "offset seems to have been taken off twice. "
            + (f"Give `offset=0` in place of the {applied:.2g} that was applied." if applied < 0 else advice)
        )


def _readings(
    survey: ScreenedSample, pixels: Floats, floors: Floats, sensor: Sensor | None, settings: Reading, has_scale: bool
) -> list[Conversion]:
    """The sensor's ways of storing, or all known ones, that agree with what is declared and give reflectance."""
    gain, offset = (
        values[survey.screen.used] for values in (survey.screen.encoding.gain, survey.screen.encoding.offset)
    )
    if pixels.shape[1] > MOST_MULTISPECTRAL_BANDS or np.ptp(gain) or (has_scale and offset.any()):
        return []
    products = sensor.encodings if sensor else (*SENTINEL2.encodings, *SENSORS["landsat8"].encodings)
    if settings.offset is not None:
        wanted = 0.0 if offset.any() else settings.offset  # one in stored units has been added already
        products = tuple(ProductEncoding(p.label, p.gain, wanted) for p in products if p.offset == wanted)
    readings = []
    for product in products:
        reading = Conversion(product, 1.0 if has_scale else product.gain, product.offset)
        lowest = floors.min() * reading.gain + reading.offset
        in_range = DARKEST <= peak_of(pixels * reading.gain + reading.offset) <= BRIGHTEST
        above_zero = not product.offset or lowest >= LEAST_FLOOR_OVER_WATER or settings.offset is not None
        if (
            in_range
            and above_zero
            and lowest <= BRIGHTEST_FLOOR
            and (not has_scale or np.isclose(gain[0], product.gain))
        ):
            readings.append(reading)
    return readings


def _shows_offset(floors: Floats, wavelengths: Floats | None) -> bool:
    """Whether the darkest pixels lie just above zero, as water, shade and leaves do, and not only in the blue."""
    dark = floors <= DARK_FLOOR
    beyond_blue = wavelengths is None or (dark & (wavelengths > RED_NM)).any()
    return bool(floors.min() >= LEAST_FLOOR and dark.sum() >= 2 and beyond_blue)


def _likeliest(readings: list[Conversion], shifted: list[Conversion], floors: Floats) -> tuple[Conversion, bool]:
    """One of a sensor's readings, and whether another is as likely."""
    plain = [reading for reading in readings if not reading.offset]
    with_offset = [reading for reading in readings if reading.offset]
    if not plain or not with_offset:
        return readings[0], False
    if with_offset[0] in shifted:
        return with_offset[0], False
    # With the offset, this is either a desert that has nothing dark, or water that was corrected below zero.
    shifted_floors = floors * with_offset[0].gain + with_offset[0].offset
    return plain[0], bool(shifted_floors.min() >= LEAST_FLOOR or shifted_floors.max() <= DARK_FLOOR)
