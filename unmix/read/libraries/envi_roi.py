"""ENVI's export of regions of interest as text or CSV, with a row for each pixel."""

import re

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count
from unmix.utils.cells import Row, number_rows
from unmix.utils.errors import InputError


def is_roi_export(text: str) -> bool:
    return bool(re.search(r'^"?;\s*ROI npts:', text[:5000], re.IGNORECASE | re.MULTILINE))


def read_roi_export(text: str) -> Library:
    """Each ROI's name and number of pixels in comments, then their positions and bands B1 to Bn, ROI after ROI."""
    names: list[str] = []
    counts: list[int] = []
    rows: list[Row] = []
    bands, delimiter = 0, None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip(' \t,"')  # a spreadsheet pads and quotes the comments
        if found := re.match(r";\s*ROI name:(.*)", line, re.IGNORECASE):
            names.append(found[1].strip())
        elif found := re.match(r";\s*ROI npts:\s*(\d{1,9})", line, re.IGNORECASE):
            counts.append(int(found[1]))
        elif re.match(r";?\s*(ID|X|(File|Map)[ _]?X|Lat|B1)\b", line):
            bands, delimiter = len(re.findall(r"\bB\d+\b", line)), "," if "," in line else None
        elif line and not line.startswith(";"):
            rows.append(Row(number, [cell.strip() for cell in line.split(delimiter)]))
    if not bands:
        raise NotASpectrumError("This export of ENVI's ROIs holds their positions only. Export their band values too.")
    check_band_count(bands)
    if len(names) != len(counts) or sum(counts) != len(rows) or not rows:
        raise InputError(f"Its {len(names)} ROIs declare {sum(counts)} pixels, but it has {len(rows)} rows.")
    table = number_rows(rows, max(bands, int(np.median([len(row.cells) for row in rows]))))
    classes = tuple(name for name, count in zip(names, counts, strict=True) for _ in range(count))
    # B1 to Bn only count the columns, so they are not kept as the bands' names.
    return Library(table[:, -bands:].copy(), classes, Bands(bands), {"class": classes})
