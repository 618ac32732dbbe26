"""How often a hint is right, wrong or absent, on spectra whose material is known from their names.

python scripts/benchmark_hints.py            the figures
python scripts/benchmark_hints.py --flat     how they change with each constant
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from unittest.mock import patch

import numpy as np
from measuring import print_table, real_data

import unmix
from unmix.endmembers.naming.hints import hints_for

Rows = Iterator[list[object]]

# The first pattern that a spectrum's name fits gives its kind. A spectrum that fits none is left out.
KINDS_IN_SCENES = {
    r"dry|^dirt|^soil|^bare soil|^sand|^NPV|^SOIL": "bare",
    r"^water": "water",
    r"tree|^grass|^meadow|^vegetation|^PV|^Grass|sunflower|corn|sorghum|sugarbeet|potatoes": "vegetation",
    r"": "other",
}
KINDS_IN_USGS = {
    r"NIC4|TRAN|Flower|Lichen|yellow|Oct97|Sep97|stem|grbrn|Leaves-1|dried|Needles-[23]|\+": None,
    r"^(Grass|Cheatgrass|Tumbleweed|[DJPS]\.\w+).*(NPV|Dry|ANP)": "bare",
    r"^Seawater": "water",
    r"^(Aspen|Blue_Spruce|Chamise|Engelmann|Gray-Pine|Hyacinth|Juniper|Lawn_Grass|LeafySpurge|Lodgepole|Manzanita"
    r"|Maple|Oak|Pinon|Toyon|Walnut|Yerba)": "vegetation",
    r"^(Asphalt|Brick|Cinder_Block|Concrete|Fiberglass|Galvanized|Melting_snow|Nylon|Painted|Plastic|Polyester"
    r"|Sheet_Metal|Tar_Paper|Terrycloth)": "other",
}
LIBRARIES = {
    "truth/berlin/library.csv": KINDS_IN_SCENES,
    "libraries/s07_AV95_envi.sli": KINDS_IN_USGS,
    "libraries/basic_endmember_library.csv": KINDS_IN_SCENES,
    "jasper/bundles_80.csv": KINDS_IN_SCENES,
    "jasper/endmembers.csv": KINDS_IN_SCENES,
    "moffett/endmembers.csv": KINDS_IN_SCENES,
    "blind/pavia/endmembers.csv": KINDS_IN_SCENES,
    "hysu/DLR_HySU_HS_library.hdr": KINDS_IN_SCENES,
}
RIGHT_HINTS = {"vegetation": {"vegetation"}, "water": {"water"}, "bare": {"soil", "dry plants"}, "other": set()}

WINDOWS_NM = [(470, 1320), (1520, 1770), (2050, 2400)]
SENSORS = {  # the centres of the bands, and their width
    "Hyperspectral": (np.concatenate([np.arange(*window, 10) for window in WINDOWS_NM]), 10),
    "Hyperspectral, to 850 nm": (np.arange(470, 851, 10), 10),
    "Sentinel-2": ([492, 560, 665, 704, 740, 783, 833, 865, 1614, 2202], 30),
    "Landsat": ([482, 561, 655, 865, 1609, 2201], 40),
    "Four bands": ([490, 560, 660, 830], 40),
    "Three bands": ([560, 660, 830], 40),
}
CONSTANTS = {
    "hints.WIDEST_DEGREES": (6, 7, 10),
    "hints.MOST_HAZE": (0.1, 0.5),
    "rivals.MAJORITY": (0.55, 0.75),
    "rivals.RIVAL_RATIO": (1.4, 1.6),
}


def kind_of(name: str, kinds: dict[str, str | None]) -> str | None:
    """Return the kind of the first pattern that fits a name."""
    return next((kind for pattern, kind in kinds.items() if re.search(pattern, name)), None)


@cache
def labelled_spectra(sensor: str) -> list[tuple[unmix.Library, list[str]]]:
    """Return each library that covers a sensor's bands, on those bands, with the kind of each spectrum."""
    centres, width = SENSORS[sensor]
    bands = unmix.Bands(len(centres), np.array(centres, float), np.full(len(centres), float(width)))
    labelled = []
    for path, patterns in LIBRARIES.items():
        library = unmix.read_library(real_data(path))
        library = library.take([row for row, name in enumerate(library.names) if kind_of(name, patterns)])
        library = library.resample(bands)
        complete_rows = np.flatnonzero(np.isfinite(library.spectra).all(axis=1))
        if len(complete_rows):
            library = library.take(complete_rows)
            labelled.append((library, [kind_of(name, patterns) for name in library.names]))
    return labelled


def figures(sensor: str) -> list[str]:
    """Count the right hints of each kind, and the wrong hints of all kinds."""
    totals = Counter()
    right = Counter()
    wrong = 0
    for library, kinds in labelled_spectra(sensor):
        for hint, kind in zip(hints_for(library), kinds, strict=True):
            totals[kind] += 1
            if hint in RIGHT_HINTS[kind]:
                right[kind] += 1
            elif hint is not None:
                wrong += 1
    cells = [f"{right[kind]} of {totals[kind]}" for kind in ("vegetation", "water", "bare")]
    return [*cells, f"{wrong} of {totals.total()}"]


def flatness_rows() -> Rows:
    """Yield the right hints of vegetation and the wrong hints, with other values of each constant."""
    for constant, values in CONSTANTS.items():
        for value in values:
            with patch(f"unmix.endmembers.{constant}", value):
                rows = [figures(sensor) for sensor in SENSORS]
            yield [f"`{constant}` {value}", *(f"{row[0].split()[0]} / {row[-1].split()[0]}" for row in rows)]


if __name__ == "__main__":
    if "--flat" in sys.argv:
        print_table(["Change: right vegetation / wrong", *SENSORS], flatness_rows())
    else:
        header = ["Bands", "Vegetation", "Water", "Soil or dry plants", "Wrong hints"]
        print_table(header, ([sensor, *figures(sensor)] for sensor in SENSORS))
