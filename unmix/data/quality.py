"""Describe the quality layers of satellite products: how each is named, and what its values mean.

A new kind of layer is an entry in `LAYERS`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unmix.data.band_names import words_of
from unmix.data.bands import Bands
from unmix.utils.arrays import Array, Bools
from unmix.utils.errors import InputError

REASONS = {
    "no_data": ("fill",),
    "defective": ("defective", "spacecraft"),
    "cloud": ("cloud", "spectf-cloud"),
    "cirrus": ("cirrus",),
    "shadow": ("shadow",),
    "near_cloud": ("dilated-cloud", "spectf-buffer"),
    "haze": ("haze", "aerosol"),
    "snow": ("snow",),
    "water": ("water",),
    "flagged": ("aggregate", "dark", "unclassified"),
}
"""Why a pixel is left out, and the flags that count as that. The first reason that applies is the one reported."""
USUAL_FLAGS = ("defective", "cloud", "cirrus", "shadow", "dilated-cloud", "haze")
FLAG_SPELLINGS = {"clouds": "cloud", "cloud-shadow": "shadow", "shadows": "shadow", "spectf": "spectf-cloud"}
HIGH_AEROSOL = 0.5  # optical depth at 550 nm, as EMIT's aggregate flag has it


class Flag(NamedTuple):
    """One thing that a quality layer says about pixels, such as that they are cloud."""

    test: Callable[..., Any]
    """Takes an array of values for each of its bands, and marks the pixels that have the flag."""
    bands: tuple[str, ...] = ()
    """The bands whose values the test takes, by the words of their names. By default, the layer's only band."""


class Layer(NamedTuple):
    """A kind of quality layer."""

    pattern: str
    """A pattern in the words of the name of its band, or of its file."""
    flags: dict[str, Flag]
    usual: tuple[str, ...] = USUAL_FLAGS
    """The flags that leave a pixel out, unless the user chooses others."""


def _bit(position: int) -> Flag:
    """Make a flag that is one bit of a value, counted from the lowest."""
    return Flag(partial(_has_bits, first_bit=position, bit_count=1, wanted=(1,)))


def _two_bits(first_bit: int, wanted: tuple[int, ...] = (3,)) -> Flag:
    """Make a flag from the number that two bits form. By default both are set, which stands for high confidence."""
    return Flag(partial(_has_bits, first_bit=first_bit, bit_count=2, wanted=wanted))


def _has_bits(values: Array, first_bit: int, bit_count: int, wanted: tuple[int, ...]) -> Bools:
    """Mark the values in which some bits form one of the wanted numbers."""
    if values.dtype.kind == "f":  # a layer that was scaled or interpolated has lost its bits
        is_intact = (values == values.round()) & (np.abs(values) < 1 << 16)
        values = np.where(is_intact, values, 0)
    bit_mask = (1 << bit_count) - 1
    numbers = (values.astype(np.int32) >> first_bit) & bit_mask
    return np.asarray(np.logical_or.reduce([numbers == number for number in wanted]))


def _classes(*codes: int) -> Flag:
    """Make a flag from some classes of a layer that gives each pixel one class."""
    return Flag(lambda values: np.isin(values, codes))


def _set_in(*bands: str) -> Flag:
    """Make a flag that is set where any of some bands is 1."""
    return Flag(_any_is_set, bands)


def _any_is_set(*planes: Array) -> Bools:
    """Mark the pixels that are 1 in any of some bands."""
    return np.asarray(np.any([plane == 1 for plane in planes], axis=0))


def _is_udm2_fill(clear: Array, *causes: Array) -> Bools:
    """Mark the pixels that Planet's layer calls neither clear nor anything else."""
    return np.asarray((clear == 0) & ~_any_is_set(*causes))


def _has_emit_aerosol(optical_depth: Array, aggregate: Array, *other_causes: Array) -> Bools:
    """Mark the pixels that have EMIT's aggregate flag because of aerosol, which has no flag of its own."""
    is_due_to_aerosol = ~_any_is_set(*other_causes) | (optical_depth > HIGH_AEROSOL)
    return np.asarray((aggregate == 1) & is_due_to_aerosol)


UDM2_CLASSES = ("clear", "snow", "shadow", "haze light", "haze heavy", "cloud")
UDM2_BANDS = (*UDM2_CLASSES, "confidence", "udm1")

EMIT_CAUSES = ("cloud flag", "cirrus flag", "water flag", "spacecraft flag", "dilated cloud flag")
EMIT_FLAGS = {
    "cloud": _set_in("cloud flag"),
    "cirrus": _set_in("cirrus flag"),
    "water": _set_in("water flag"),
    "spacecraft": _set_in("spacecraft flag"),
    "dilated-cloud": _set_in("dilated cloud flag"),
    "aggregate": _set_in("aggregate flag"),
    "aerosol": Flag(_has_emit_aerosol, ("aod550", "aggregate flag", *EMIT_CAUSES)),
    "spectf-cloud": _set_in("spectf cloud flag"),
    # The distance is 0 in the cloud. Beyond the buffer it is -1, or 0 in early files.
    "spectf-buffer": Flag(lambda distance: distance > 0, ("spectf buffer distance",)),
}

# Where a stack has several, the first one counts.
LAYERS = {
    # Landsat
    "QA_PIXEL": Layer(r"qa pixel", {
        "fill": _bit(0), "dilated-cloud": _bit(1), "cirrus": _bit(2), "cloud": _bit(3), "shadow": _bit(4),
        "snow": _bit(5), "water": _bit(7),
    }),
    "pixel_qa": Layer(r"pixel ?qa", {
        "fill": _bit(0), "water": _bit(2), "shadow": _bit(3), "snow": _bit(4), "cloud": _bit(5), "cirrus": _two_bits(8),
    }),
    "BQA from before the collections": Layer(r"l[co]8\d{13}[a-z]{3}\d\d bqa", {
        "fill": _bit(0), "defective": _bit(1), "snow": _two_bits(10), "cirrus": _two_bits(12), "cloud": _two_bits(14),
    }),
    "BQA": Layer(r"bqa", {
        "fill": _bit(0), "defective": _bit(1), "cloud": _bit(4), "shadow": _two_bits(7), "snow": _two_bits(9),
        "cirrus": _two_bits(11),
    }),
    # Sentinel-2
    "SCL": Layer(r"scl", {
        "fill": _classes(0), "defective": _classes(1), "dark": _classes(2), "shadow": _classes(3), "water": _classes(6),
        "unclassified": _classes(7), "cloud": _classes(8, 9), "cirrus": _classes(10), "snow": _classes(11),
    }),
    "MSK_CLASSI": Layer(r"msk classi opaque", {
        "cloud": _set_in("msk classi opaque"), "cirrus": _set_in("msk classi cirrus"),
        "snow": _set_in("msk classi snow ice"),
    }),
    "QA60": Layer(r"qa60", {"cloud": _bit(10), "cirrus": _bit(11)}),
    # Other multispectral products
    "oa_fmask": Layer(r"oa fmask", {
        "fill": _classes(0), "cloud": _classes(2), "shadow": _classes(3), "snow": _classes(4), "water": _classes(5),
    }),
    "Fmask": Layer(r"fmask", {
        "fill": _classes(255), "cirrus": _bit(0), "cloud": _bit(1), "dilated-cloud": _bit(2), "shadow": _bit(3),
        "snow": _bit(4), "water": _bit(5), "aerosol": _two_bits(6),
    }),
    "MODIS's state": Layer(r"state (1km|500m)", {
        "cloud": _two_bits(0, wanted=(1, 2)), "shadow": _bit(2), "cirrus": _two_bits(8, wanted=(2, 3)),
        "snow": _bit(12), "dilated-cloud": _bit(13),
    }),
    "UDM2": Layer(r"haze light", {
        "fill": Flag(_is_udm2_fill, UDM2_CLASSES), "snow": _set_in("snow"), "shadow": _set_in("shadow"),
        "haze": _set_in("haze light", "haze heavy"), "cloud": _set_in("cloud"),
    }),
    # Imaging spectrometers
    "Tanager's masks": Layer(r"beta c\w+ mask", {
        "cloud": _set_in("beta cloud mask"), "cirrus": _set_in("beta cirrus mask"),
    }),
    # The older cloud flag is a test of brightness, which also fires on desert and snow.
    "EMIT's SpecTf mask": Layer(r"spectf cloud flag", EMIT_FLAGS, usual=(
        "spectf-cloud", "spectf-buffer", "cirrus", "spacecraft", "aerosol",
    )),
    "EMIT's mask": Layer(r"(cloud|cirrus|aggregate) flag", EMIT_FLAGS, usual=(*USUAL_FLAGS, "spacecraft", "aerosol")),
}  # fmt: skip
BAND_NAMES_BY_FILE_WORDS = {
    "udm2": UDM2_BANDS,
    "msk classi": ("MSK_CLASSI_OPAQUE", "MSK_CLASSI_CIRRUS", "MSK_CLASSI_SNOW_ICE"),
}
"""For words in the name of a layer's file, the names of its bands, which the file need not hold."""


@dataclass(frozen=True)
class Flags:
    """Some flags of a quality layer, and where their bands are. It is plain data, so it can be pickled."""

    layer: str
    """The layer's key in `LAYERS`."""
    bands: dict[str, tuple[int, ...]]
    """For each flag, the positions of the bands that it needs."""

    @classmethod
    def among(cls, names: Sequence[str] | None) -> "Flags | None":
        """Find the quality layer among bands of these names, with all the flags that they hold."""
        band_words = [words_of(name) for name in names or ()]
        for title, layer in LAYERS.items():
            positions_by_flag = _find_bands_of_flags(layer, band_words)
            if positions_by_flag:
                return cls(title, positions_by_flag)
        return None

    def chosen(self, wanted: Sequence[str]) -> "Flags":
        """Keep only the wanted flags, and the flag for fill, since fill is never data."""
        kept_flags = ("fill", *wanted)
        return Flags(self.layer, {flag: positions for flag, positions in self.bands.items() if flag in kept_flags})

    def each(self, stored: Array) -> dict[str, Bools]:
        """Mark, for each flag, the pixels that have it. ``stored`` is (..., bands), and each result is (...)."""
        pixels_by_flag = {}
        for flag, positions in self.bands.items():
            planes = [stored[..., position] for position in positions]
            pixels_by_flag[flag] = LAYERS[self.layer].flags[flag].test(*planes)
        return pixels_by_flag

    def reasons(self, stored: Array) -> dict[str, Bools]:
        """Mark, for each of the `REASONS` in their order, the pixels that have it. The shapes are as for `each`."""
        pixels_by_flag = self.each(stored)
        pixels_by_reason = {}
        for reason, flags in REASONS.items():
            flagged = [pixels_by_flag[flag] for flag in flags if flag in pixels_by_flag]
            if flagged:
                pixels_by_reason[reason] = np.any(flagged, axis=0)
        return pixels_by_reason


def _find_bands_of_flags(layer: Layer, band_words: list[str]) -> dict[str, tuple[int, ...]]:
    """Return the positions of the bands that each flag of a layer needs, for the flags whose bands are all there."""
    matching_bands = [words for words in band_words if re.search(rf"\b(?:{layer.pattern})\b", words)]
    if not matching_bands:
        return {}
    positions_by_flag = {}
    for name, flag in layer.flags.items():
        needed_bands = flag.bands
        if not needed_bands:
            needed_bands = (matching_bands[0],)
        if set(needed_bands) <= set(band_words):
            positions_by_flag[name] = tuple(band_words.index(words) for words in needed_bands)
    return positions_by_flag


def flags_named(names: Sequence[str], layers: Sequence[Flags]) -> list[str]:
    """Return the flags that a user asks for, in their one spelling. One of the scene's layers must have each."""
    wanted_flags = [_flag_spelling(name) for name in names]
    choices = []
    for layer in layers:
        choices += [flag for flag in layer.bands if flag not in choices]
    choices.append("none")

    unknown_flags = [flag for flag in wanted_flags if flag not in choices]
    if not wanted_flags:
        unknown_flags = [""]
    if not unknown_flags:
        return wanted_flags
    if not layers:
        raise InputError(
            "`mask_flags` chooses among the flags of a quality layer, and neither the cube nor `mask` has one."
        )
    raise InputError(
        f"The quality layer has no flag '{unknown_flags[0]}'. Choose `mask_flags` from {', '.join(choices)}."
    )


def _flag_spelling(name: str) -> str:
    """Spell the name of a flag as `LAYERS` does."""
    words = words_of(name).removesuffix(" flag").split()
    spelling = "-".join(words)
    return FLAG_SPELLINGS.get(spelling, spelling)


def with_layer_names(bands: Bands, file_name: str) -> Bands:
    """Name the bands of a quality layer's file, which often says what it is only by its own name."""
    names = _band_names_by_file(file_name)
    if names is None:
        names = (file_name,)
    if len(names) == bands.count and Flags.among(bands.names) is None and Flags.among(names) is not None:
        return Bands(bands.count, names=names)
    return bands


def is_layer_name(name: str) -> bool:
    """Tell whether a file or a variable of this name is a quality layer."""
    return Flags.among([name]) is not None or _band_names_by_file(name) is not None


def _band_names_by_file(file_name: str) -> tuple[str, ...] | None:
    """Return the names of the bands, if a file's name is that of a quality layer with several bands."""
    file_words = words_of(file_name)
    for words, band_names in BAND_NAMES_BY_FILE_WORDS.items():
        if words in file_words:
            return band_names
    return None
