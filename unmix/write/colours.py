"""One colour for each material and one scale for each output, the same in every figure and style."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from unmix.data.library import classes_of
from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array, Floats

# Okabe and Ito's palette, then Paul Tol's muted one. Both stay distinct under colour blindness.
PALETTE = (
    "#CC79A7", "#009E73", "#E69F00", "#0072B2", "#D55E00", "#56B4E9", "#C9BC20",
    "#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677", "#88CCEE",
)  # fmt: skip
TONES = ((0, 0.0), (255, 0.45), (0, 0.3))  # towards white or black, but never near the black of "unmodelled"
MOST_SHOWN, MOST_FURTHER = 36, 8  # materials, and bands of other outputs
MAGMA = ("#000004", "#51127c", "#b73779", "#fc8961", "#fcfdbf")
LOST_TO_GAINED = ("#8c510a", "#d8b365", "#f5f5f5", "#5ab4ac", "#01665e")
YEARS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
SHADE, UNMODELLED, NO_DATA = "#4A3B6B", "#000000", "#d4d4d4"
EXPECTED = {
    r"^shade": SHADE,
    r"\b(water|lake|sea|river)\b": "#0072B2",
    r"\b(trees?|grass|leaf|pv|gv)\b|^green$|(?<!dry )(?<!synthetic )\bvegetation": "#009E73",
    r"\b(dry plants|npv)\b|^dry$": "#C9BC20",
    r"\b(soil|dirt|sand)\b": "#E69F00",
}

Legend = list[tuple[int, str, str]]
"""The value, label and colour of each category in the map of dominant materials."""


def to_rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def material_colours(names: Sequence[str]) -> list[str]:
    """Water is blue and vegetation green where a name says so. No two materials have the same colour."""
    chosen: dict[int, str] = {}
    for pattern, colour in EXPECTED.items():
        named = [i for i, name in enumerate(names) if i not in chosen and re.search(pattern, name.lower())]
        chosen |= dict.fromkeys(named[:1], colour)
    unused = (colour for colour in _colours() if colour not in chosen.values())
    return [chosen.get(index) or next(unused) for index in range(len(names))]


def _colours() -> Iterator[str]:
    """The palette, then its lighter and darker tones, and then as many more as there are materials."""
    tones = [
        tuple(round(part + share * (towards - part)) for part in to_rgb(colour))
        for towards, share in TONES
        for colour in PALETTE
    ]
    # A step that shares no factor with their number meets each of the colours that are neither dark nor pale once.
    others = ((72 + step * 1_545_821 % 160**3 // 160**part % 160 for part in range(3)) for step in range(1, 160**3))
    for rgb in chain(tones, (own for own in map(tuple, others) if own not in tones)):
        yield "#" + bytes(rgb).hex().upper()


def spectrum_colours(result: Maps) -> list[str]:
    """For each spectrum of the library, its material's colour."""
    colours = dict(zip(result.names, material_colours(result.names), strict=True))
    return [colours.get(name, NO_DATA) for name in classes_of(result.library)]


def shown_materials(result: Maps) -> list[int]:
    """The positions of the most abundant materials, as many as figures and layers show."""
    pixels = result.abundances.reshape(-1, len(result.names))
    cover = np.nansum(pixels[:: 1 + len(pixels) // 250_000], axis=0)
    return sorted(np.argsort(-cover, kind="stable")[:MOST_SHOWN].tolist())


def legend_entries(result: Maps, names: Sequence[str], with_unmodelled: bool) -> list[tuple[str, str]]:
    """The name and colour of each material that is shown."""
    colours = material_colours(result.names)
    entries = [(names[index], colours[index]) for index in shown_materials(result) if index < len(names)]
    if with_unmodelled and (result.valid & np.isnan(result.rmse)).any():
        entries.append(("unmodelled", UNMODELLED))
    return entries


def dominant_legend(classes: Sequence[str], with_unmodelled: bool) -> Legend:
    legend = list(zip(range(1, len(classes) + 1), classes, material_colours(classes), strict=True))
    return [*legend, (len(classes) + 1, "unmodelled", UNMODELLED)] if with_unmodelled else legend


def display_limit(values: Array) -> float:
    """The top of a colour scale. A few extreme pixels should not darken the rest, nor even noise look bright."""
    finite = values[np.isfinite(values)]
    usual, high = np.quantile(finite, [0.5, 0.99]) if finite.size else (0, 0)
    return float(f"{max(high, 2.5 * usual):.2g}") or 1.0


def change_limit(changes: Array) -> float:
    """Both ends of a scale of change. Real change is rare, and noise should stay pale."""
    return max(float(f"{np.quantile(np.abs(np.nan_to_num(changes)), 0.999):.1g}"), 0.1)


def output_values(result: Maps, output: Output) -> Floats:
    """Any output as (..., bands), with NaN where it has no value."""
    values = result.layers[output.name].reshape(*result.rmse.shape, -1)
    return np.where(values == output.nodata, np.nan, values)


def display_range(output: Output, values: Floats) -> tuple[float, float]:
    """The ends of an output's colour scale. It begins at zero unless the values go below."""
    known = values[np.isfinite(values)]
    if not known.size:
        return 0.0, 1.0
    if output.role == "index":
        return float(known.min()), float(max(known.max(), known.min() + 1))
    least = float(f"{min(np.quantile(known, 0.01), 0):.2g}")
    return least, display_limit(known) if known.max() > 0 or not least else 0.0
