"""The quality layers of satellite products: how each is named, and what its values mean. A new one is a table row."""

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
USUAL = ("defective", "cloud", "cirrus", "shadow", "dilated-cloud", "haze")
SPELLINGS = {"clouds": "cloud", "cloud-shadow": "shadow", "shadows": "shadow", "spectf": "spectf-cloud"}
HIGH_AEROSOL = 0.5  # optical depth at 550 nm, as EMIT's aggregate flag has it


class Flag(NamedTuple):
    test: Callable[..., Any]
    bands: tuple[str, ...] = ()
    """The bands whose values the test takes, by the words of their names. By default, the layer's only band."""


class Layer(NamedTuple):
    sign: str
    """A pattern in the words of the name of its band, or of its file."""
    flags: dict[str, Flag]
    usual: tuple[str, ...] = USUAL


def _has_bits(first: int, count: int, wanted: tuple[int, ...], values: Array) -> Bools:
    if values.dtype.kind == "f":  # a layer that was scaled or interpolated has lost its bits
        values = np.where((values == values.round()) & (np.abs(values) < 1 << 16), values, 0)
    field = (values.astype(np.int32) >> first) & ((1 << count) - 1)
    return np.asarray(np.logical_or.reduce([field == value for value in wanted]))


def _bit(number: int) -> Flag:
    return Flag(partial(_has_bits, number, 1, (1,)))


def _two_bits(first: int, *wanted: int) -> Flag:
    """By default both are set, which stands for high confidence."""
    return Flag(partial(_has_bits, first, 2, wanted or (3,)))


def _classes(*codes: int) -> Flag:
    return Flag(lambda values: np.isin(values, codes))


def _set_in(*bands: str) -> Flag:
    return Flag(lambda *planes: np.any([plane == 1 for plane in planes], axis=0), bands)


def _alone(aggregate: Array, *others: Array) -> Bools:
    return np.asarray((aggregate == 1) & ~np.any([plane == 1 for plane in others], axis=0))


_UDM2_CAUSES = ("snow", "shadow", "haze light", "haze heavy", "cloud")
UDM2_BANDS = ("clear", *_UDM2_CAUSES, "confidence", "udm1")
_EMIT_CAUSES = {
    name: f"{name.replace('-', ' ')} flag" for name in ("cloud", "cirrus", "water", "spacecraft", "dilated-cloud")
}
_EMIT = {name: _set_in(band) for name, band in _EMIT_CAUSES.items()} | {
    "aggregate": _set_in("aggregate flag"),
    "aerosol": Flag(
        lambda depth, aggregate, *others: _alone(aggregate, *others) | ((aggregate == 1) & (depth > HIGH_AEROSOL)),
        ("aod550", "aggregate flag", *_EMIT_CAUSES.values()),
    ),
    "spectf-cloud": _set_in("spectf cloud flag"),
    # The distance is 0 in the cloud. Beyond the buffer it is -1, or 0 in early files.
    "spectf-buffer": Flag(lambda distance: distance > 0, ("spectf buffer distance",)),
}

# Where a stack has several, the first one counts.
LAYERS = {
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
    "SCL": Layer(r"scl", {
        "fill": _classes(0), "defective": _classes(1), "dark": _classes(2), "shadow": _classes(3), "water": _classes(6),
        "unclassified": _classes(7), "cloud": _classes(8, 9), "cirrus": _classes(10), "snow": _classes(11),
    }),
    "MSK_CLASSI": Layer(r"msk classi opaque", {
        "cloud": _set_in("msk classi opaque"), "cirrus": _set_in("msk classi cirrus"),
        "snow": _set_in("msk classi snow ice"),
    }),
    "QA60": Layer(r"qa60", {"cloud": _bit(10), "cirrus": _bit(11)}),
    "oa_fmask": Layer(r"oa fmask", {
        "fill": _classes(0), "cloud": _classes(2), "shadow": _classes(3), "snow": _classes(4), "water": _classes(5),
    }),
    "Fmask": Layer(r"fmask", {
        "fill": _classes(255), "cirrus": _bit(0), "cloud": _bit(1), "dilated-cloud": _bit(2), "shadow": _bit(3),
        "snow": _bit(4), "water": _bit(5), "aerosol": _two_bits(6),
    }),
    "MODIS's state": Layer(r"state (1km|500m)", {
        "cloud": _two_bits(0, 1, 2), "shadow": _bit(2), "cirrus": _two_bits(8, 2, 3), "snow": _bit(12),
        "dilated-cloud": _bit(13),
    }),
    "UDM2": Layer(r"haze light", {
        "fill": Flag(lambda clear, *causes: _alone(clear == 0, *causes), ("clear", *_UDM2_CAUSES)),
        "snow": _set_in("snow"), "shadow": _set_in("shadow"), "haze": _set_in("haze light", "haze heavy"),
        "cloud": _set_in("cloud"),
    }),
    "Tanager's masks": Layer(r"beta c\w+ mask", {
        "cloud": _set_in("beta cloud mask"), "cirrus": _set_in("beta cirrus mask"),
    }),
    # The older cloud flag is a test of brightness, which also fires on desert and snow.
    "EMIT's SpecTf mask": Layer(r"spectf cloud flag", _EMIT, (
        "spectf-cloud", "spectf-buffer", "cirrus", "spacecraft", "aerosol",
    )),
    "EMIT's mask": Layer(r"(cloud|cirrus|aggregate) flag", _EMIT, (*USUAL, "spacecraft", "aerosol")),
}  # fmt: skip
BAND_NAMES = {
    "udm2": UDM2_BANDS,
    "msk classi": ("MSK_CLASSI_OPAQUE", "MSK_CLASSI_CIRRUS", "MSK_CLASSI_SNOW_ICE"),
}
"""For words in the name of a layer's file, the names of its bands, which the file need not hold."""


@dataclass(frozen=True)
class Flags:
    """Some flags of a quality layer, and where its bands are. It is plain data, so it can be pickled."""

    layer: str
    bands: dict[str, tuple[int, ...]]
    """For each flag, the positions of the bands that it needs."""

    @classmethod
    def among(cls, names: Sequence[str] | None) -> "Flags | None":
        """All the flags that bands of these names hold."""
        words = [words_of(name) for name in names or ()]
        for title, layer in LAYERS.items():
            found = [own for own in words if re.search(rf"\b(?:{layer.sign})\b", own)]
            needs = {name: flag.bands or found[:1] for name, flag in layer.flags.items() if found}
            if held := {name: tuple(map(words.index, own)) for name, own in needs.items() if set(own) <= set(words)}:
                return cls(title, held)
        return None

    def chosen(self, wanted: Sequence[str]) -> "Flags":
        """Those that it has of some flags. Fill is never data."""
        return Flags(self.layer, {name: own for name, own in self.bands.items() if name in ("fill", *wanted)})

    def each(self, stored: Array) -> dict[str, Bools]:
        """For each flag, the pixels of (..., bands) values that have it."""
        flags = LAYERS[self.layer].flags
        return {name: flags[name].test(*(stored[..., band] for band in own)) for name, own in self.bands.items()}

    def reasons(self, stored: Array) -> dict[str, Bools]:
        """The same for each reason, in their order."""
        each = self.each(stored)
        found = {reason: [each[name] for name in names if name in each] for reason, names in REASONS.items()}
        return {reason: np.any(pixels, axis=0) for reason, pixels in found.items() if pixels}


def flags_named(names: Sequence[str], layers: Sequence[Flags]) -> list[str]:
    """The flags that a user asks for, each of which one of the scene's layers must have."""
    typed = ("-".join(words_of(name).removesuffix(" flag").split()) for name in names)
    wanted = [SPELLINGS.get(name, name) for name in typed]
    known = dict.fromkeys([*(name for flags in layers for name in flags.bands), "none"])
    if unknown := [name for name in wanted or [""] if name not in known]:
        if not layers:
            raise InputError(
                "`mask_flags` chooses among the flags of a quality layer, and neither it nor `mask` has one."
            )
        raise InputError(f"Its quality layer has no flag '{unknown[0]}'. Choose `mask_flags` from {', '.join(known)}.")
    return wanted


def with_layer_names(bands: Bands, file_name: str) -> Bands:
    """The bands of a quality layer's file, which often says what it is only by its own name."""
    listed = next((names for sign, names in BAND_NAMES.items() if sign in words_of(file_name)), (file_name,))
    is_nameless = len(listed) == bands.count and Flags.among(bands.names) is None
    return Bands(bands.count, names=listed) if is_nameless and Flags.among(listed) else bands


def is_layer_name(name: str) -> bool:
    """Whether a file or a variable of this name is a quality layer."""
    return Flags.among([name]) is not None or any(sign in words_of(name) for sign in BAND_NAMES)
