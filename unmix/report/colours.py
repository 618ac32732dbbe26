"""One colour for each material, the same in every figure and style."""

import re
from collections.abc import Sequence

# Okabe and Ito's palette, then Paul Tol's muted one. Both stay distinct under colour blindness.
PALETTE = (
    "#CC79A7", "#009E73", "#E69F00", "#0072B2", "#D55E00", "#56B4E9", "#C9BC20",
    "#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677", "#88CCEE",
)  # fmt: skip
EXPECTED = {
    r"\b(water|lake|sea|river)\b": "#0072B2",
    r"\b(trees?|grass|leaf|pv|gv)\b|(?<!dry )(?<!synthetic )\bvegetation": "#009E73",
    r"\b(soil|dirt|sand)\b": "#E69F00",
}
SHADE, UNMODELLED, NO_DATA = "#4A3B6B", "#000000", "#d4d4d4"


def to_rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def material_colours(names: Sequence[str]) -> list[str]:
    """Water is blue and vegetation green where a name says so. Past the palette, its colours return darker."""
    chosen = {index: SHADE for index, name in enumerate(names) if name.startswith("shade")}
    for pattern, colour in EXPECTED.items():
        named = [i for i, name in enumerate(names) if i not in chosen and re.search(pattern, name.lower())]
        chosen |= dict.fromkeys(named[:1], colour)
    spare = [colour for colour in PALETTE if colour not in chosen.values()]
    for darkness in range(1, len(names) // len(PALETTE) + 1):
        spare += ["#" + bytes(int(part * 0.6**darkness) for part in to_rgb(colour)).hex() for colour in PALETTE]
    return [chosen.get(index) or spare.pop(0) for index in range(len(names))]


def dominant_legend(classes: Sequence[str], with_unmodelled: bool) -> list[tuple[int, str, str]]:
    """The value, label and colour of each category in the map of dominant materials."""
    legend = list(zip(range(1, len(classes) + 1), classes, material_colours(classes), strict=True))
    return legend + [(len(classes) + 1, "unmodelled", UNMODELLED)] * with_unmodelled
