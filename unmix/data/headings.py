"""What the headings of a table mean: which are bands, and which describe the spectra."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.band_names import band_key, is_band_name, is_code, other_layers
from unmix.utils.arrays import Floats
from unmix.utils.cells import is_missing, is_number


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


UNIT = r"nm|[uµμ]m|nanomet\w+|micromet\w+|microns?"
WAVELENGTH_LABEL = _pattern(
    rf"\W*((cent\w+[ _])?wave ?(length|number)(?![\W_]*\d{{3}}).*|(wl|wvl?|wave|lambda|λ|{UNIT})([\W_]*({UNIT}))?\W*)"
)
BAND_LABEL = _pattern(r"\W*(bands?|channel)([ _]?(number|no|id|index|names?))?\W*")
INDEX_LABEL = _pattern(r"\W*index\W*|unnamed: 0|")
NAME_LABEL = _pattern(r"\W*((spectr(a|um)|sample|material|endmember)[ _]?)?names?|material|endmember")
RECORD_LABEL = _pattern(
    r"\W*(system:index|[fo]?id|objectid|.*[\W_]id"
    r"|(spectr(a|um)|sample|plot|site|point|pixel|roi|scan|file|class|label|category|species)[ _]?(id|no|name)?)"
)
TIME_LABEL = _pattern(r"(.*[\W_])?(date|time|timestamp|datetime|year|day|doy)([\W_].*)?")
COORDINATE_LABEL = _pattern(r"((map|file|utm|point)[ _]?)?[xy]|lat(itude)?|lon(g|gitude)?|easting|northing|row|col")
FWHM_LABEL = _pattern(r"fwhm.*")
GOOD_LABEL = _pattern(r"bbl|good[ _]?(bands?|wavelengths?)")
TOTAL_LABEL = _pattern(r"total|sum")
UNIT_LABEL = _pattern(rf"\W*({UNIT}|units?|)\W*")
# Before a heading that would otherwise be taken for one of the above, or for a band.
ATTRIBUTE_MARK = "attribute: "

# 450, 450 nm, X450, R_450, Band 3.
NUMBERED_LABEL = _pattern(rf"([^\d]*?)[ _.(]?(\d[\d.,]*)(?:[ _]?\(?(?:{UNIT}))?\)?")
WORDED_LABEL = _pattern(rf"(.*?[^\W_])[\W_]+?(\d[\d.,]*)[ _]?\(?({UNIT})?\)?")
BAND_WORDS = _pattern(r"(band|channel|swir|nir)[ _]?\d*")
USUAL_PREFIX = _pattern(r"|x|r|w|wl|wvl|nm|refl?|rfl|reflectance|wavelength")
COUNTING_PREFIX = re.compile(r"(?i:b|band|channel|layer|rvalue)|SAMPLE")  # the last two are QGIS's
MALFORMED_NUMBER = _pattern(r"#.*|-?inf|[\dOlI.,]*\d[\dOlI.,]*|\d{3}[\W\d]*")
LARGEST_BAND_NUMBER_TO_START = 99
SHORTEST_NM = 200
YEARS, MAX_YEARS = range(1950, 2101), 10


@dataclass(frozen=True)
class BandHeadings:
    """The headings that are bands. They give either numbers or names."""

    positions: list[int]
    numbers: list[str] | None = None
    names: tuple[str, ...] | None = None
    prefix: str = ""

    @property
    def counted(self) -> bool:
        return bool(COUNTING_PREFIX.fullmatch(self.prefix))


def band_headings(labels: Sequence[str]) -> BandHeadings:
    """Find the largest set of headings that are written alike. NDVI705 or plot_2019 beside them is no band."""
    groups: dict[str, dict[int, str]] = {}
    for position, label in enumerate(labels):
        if is_number(label):
            groups.setdefault("", {})[position] = label
        elif (found := NUMBERED_LABEL.fullmatch(label)) and is_number(found[2]) and ATTRIBUTE_MARK not in label:
            groups.setdefault(found[1].rstrip(" _."), {})[position] = found[2]
    if "" in groups:
        groups[""] = _without_years(groups[""])
    usual = {
        key: group for key, group in groups.items() if USUAL_PREFIX.fullmatch(key) or COUNTING_PREFIX.fullmatch(key)
    }
    unusual = {key: group for key, group in groups.items() if key not in usual and _are_wavelengths(group)}
    if max(map(len, usual.values()), default=0) < 3 and unusual:
        sizes = sorted(map(len, unusual.values()))
        usual = unusual if len(sizes) == 1 or sizes[-1] > sizes[-2] else usual
    prefix, numbers = max(usual.items(), key=lambda item: len(item[1]), default=("", {}))
    worded = _with_worded(labels, numbers)
    if len(worded) > len(numbers) and (numbers or not all(_names_a_band(labels[position]) for position in worded)):
        return BandHeadings(list(worded), list(worded.values()), prefix=prefix if numbers else "nm")

    if 2 * len(numbers) > len(labels) and prefix.lower() != "b":
        return BandHeadings(list(numbers), list(numbers.values()), prefix=prefix)
    named = [position for position, label in enumerate(labels) if _names_a_band(label)]
    if coded := [position for position in named if is_code(band_key(labels[position]))]:
        named = coded if len(coded) > 1 else named
    starts_low = any(not is_code(key) or len(key) <= 3 for key in (band_key(labels[position]) for position in named))
    if len(named) >= max(len(numbers), 2) and starts_low:
        return BandHeadings(named, names=tuple(labels[position] for position in named))
    return BandHeadings(list(numbers), list(numbers.values()), prefix=prefix)


def _with_worded(labels: Sequence[str], numbers: dict[int, str]) -> dict[int, str]:
    """Add the headings that have words before their wavelength, as in 'Red edge 705', if they fit in with the rest.

    Such words are a colour, a band or a usual prefix. Others count only between two bands, or before a unit.
    """
    found, values = dict(numbers), [rough_value(number) for number in numbers.values()]
    if numbers and min(values) < SHORTEST_NM and all(value.is_integer() for value in values):
        return numbers  # they count the bands
    for position, label in enumerate(labels):
        if position in numbers or ATTRIBUTE_MARK in label or not (own := WORDED_LABEL.fullmatch(label)):
            continue
        before = [rough_value(numbers[other]) for other in (position - 1, position + 1) if other in numbers]
        is_between = len(before) == 2 and min(before) < rough_value(own[2]) < max(before)
        is_band = USUAL_PREFIX.fullmatch(own[1]) or BAND_WORDS.fullmatch(own[1]) or is_band_name(own[1])
        if not other_layers([own[1], ""])[0] and (is_band or is_between or (own[3] and before)):
            found[position] = own[2]
    if len(found) < 3 or len(found) == len(numbers):
        return numbers
    found = dict(sorted(found.items()))
    ordered = np.array([rough_value(number) for number in found.values()])
    added = np.flatnonzero([position not in numbers for position in found])
    steps = np.diff(ordered) * np.sign(ordered[-1] - ordered[0])
    fits = (steps[np.clip([added - 1, added], 0, len(steps) - 1)] > 0).all() and ordered.max() < 20 * ordered.min()
    has_wavelengths = ordered.min() >= SHORTEST_NM or (ordered != ordered.round()).any()
    return found if fits and has_wavelengths else numbers


def _names_a_band(label: str) -> bool:
    return len(label) > 1 and ATTRIBUTE_MARK not in label and is_band_name(label)


def _is_year(number: str) -> bool:
    return number.isdecimal() and len(number) == 4 and int(number) in YEARS


def rough_value(number: str) -> float:
    """Good enough to compare headings, before the table's decimal sign is known."""
    found = re.match(r"\d+([.,]\d+)?", number)
    return float(found[0].replace(",", ".")) if found else 0.0


def _are_wavelengths(group: dict[int, str]) -> bool:
    numbers = list(group.values())
    return len(numbers) >= 3 and min(map(rough_value, numbers)) >= SHORTEST_NM and not all(map(_is_year, numbers))


def _without_years(group: dict[int, str]) -> dict[int, str]:
    """Take years off either end of a run of wavelengths, where they do not continue it."""
    items = list(group.items())
    for _ in ("the start", "the end"):
        values = [rough_value(number) for _, number in items]
        leading = next((index for index, (_, number) in enumerate(items) if not _is_year(number)), 0)
        for count in range(1, min(leading, MAX_YEARS, len(items) - 3) + 1):
            usual = np.median(np.diff(values[count:]))
            jump = (values[count] - values[count - 1]) / usual if usual else 1
            if jump <= 0 or jump > 30:
                items = items[count:]
                break
        items.reverse()
    return dict(items)


def are_consecutive_years(values: Floats) -> bool:
    return bool(1 < len(values) < 50 and np.isin(values, YEARS).all() and (np.abs(np.diff(values)) == 1).all())


def is_malformed_number(label: str) -> bool:
    """Whether a heading over numbers was meant as a wavelength, as 5OO and #DIV/0! were."""
    return is_missing(label) or bool(MALFORMED_NUMBER.fullmatch(label))


def has_words(cells: Iterable[str]) -> bool:
    return any(not is_number(cell) and not is_missing(cell) for cell in cells)


def naming_field(fields: Mapping[str, Sequence[str]]) -> str | None:
    """The field that best names the spectra: one that says so, or else the first with words in it."""

    def rank(label: str) -> int:
        if NAME_LABEL.fullmatch(label):
            return 0
        if WAVELENGTH_LABEL.fullmatch(label) or BAND_LABEL.fullmatch(label):  # the row of column headings
            return 1
        if TIME_LABEL.fullmatch(label) or COORDINATE_LABEL.fullmatch(label):
            return 6
        if label != "system:index" and has_words(fields[label]):
            return 2
        if INDEX_LABEL.fullmatch(label) or RECORD_LABEL.fullmatch(label):
            return 3
        return 4 if all(cell.isdecimal() for cell in fields[label]) else 5

    return min(fields, key=rank, default=None)


def marked(label: str) -> str:
    """An attribute's heading, in a form that cannot be mistaken when the table is read."""
    patterns = (WAVELENGTH_LABEL, BAND_LABEL, NAME_LABEL, UNIT_LABEL, MALFORMED_NUMBER)
    if any(pattern.fullmatch(label) for pattern in patterns) or is_missing(label) or is_band_name(label):
        return ATTRIBUTE_MARK + label
    if re.search(r"\d", label) or not label[0].isalpha() or label.startswith(ATTRIBUTE_MARK):
        return ATTRIBUTE_MARK + label
    return label
