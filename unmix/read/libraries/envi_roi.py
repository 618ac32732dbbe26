"""Read ENVI's export of regions of interest (ROIs) as text or CSV, which has a row for each pixel."""

import re
from typing import NamedTuple

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count
from unmix.utils.cells import Row, number_rows
from unmix.utils.errors import InputError

ROI_NAME = re.compile(r";\s*ROI name:(.*)", re.IGNORECASE)
ROI_PIXEL_COUNT = re.compile(r";\s*ROI npts:\s*(\d{1,9})", re.IGNORECASE)
HEADINGS = re.compile(r";?\s*(ID|X|(File|Map)[ _]?X|Lat|B1)\b")
BAND_HEADING = re.compile(r"\bB\d+\b")


class RoiExport(NamedTuple):
    """The parts of an export. Its comments give each ROI's name and number of pixels."""

    names: list[str]
    pixel_counts: list[int]
    band_count: int
    rows: list[Row]
    """For each pixel, ROI after ROI, its position and then its bands."""


def is_roi_export(text: str) -> bool:
    """Tell whether a text has the comments with which ENVI starts an export of ROIs."""
    return bool(re.search(r'^"?;\s*ROI npts:', text[:5000], re.IGNORECASE | re.MULTILINE))


def read_roi_export(text: str) -> Library:
    """Read each pixel as a spectrum, whose name and class is that of its ROI."""
    names, pixel_counts, band_count, rows = _split_export(text)
    if not band_count:
        raise NotASpectrumError("This export of ENVI's ROIs holds their positions only. Export their band values too.")
    check_band_count(band_count)
    if len(names) != len(pixel_counts) or sum(pixel_counts) != len(rows) or not rows:
        raise InputError(
            f"The file's {len(names)} ROIs declare {sum(pixel_counts)} pixels, but it has {len(rows)} rows."
        )

    usual_width = int(np.median([len(row.cells) for row in rows]))
    table = number_rows(rows, width=max(band_count, usual_width))
    classes = []
    for name, pixel_count in zip(names, pixel_counts, strict=True):
        classes += [name] * pixel_count
    # B1 to Bn only count the columns, so they are not kept as the bands' names.
    return Library(table[:, -band_count:].copy(), tuple(classes), Bands(band_count), {"class": tuple(classes)})


def _split_export(text: str) -> RoiExport:
    """Sort the lines of an export into its comments, its headings and its rows."""
    names = []
    pixel_counts = []
    band_count = 0
    rows = []
    delimiter = None  # any white space
    for line_number, line in enumerate(text.split("\n"), 1):
        line = line.strip(' \t,"')  # a spreadsheet pads and quotes the comments
        name = ROI_NAME.match(line)
        pixel_count = ROI_PIXEL_COUNT.match(line)
        if name:
            names.append(name[1].strip())
        elif pixel_count:
            pixel_counts.append(int(pixel_count[1]))
        elif HEADINGS.match(line):
            band_count = len(BAND_HEADING.findall(line))
            delimiter = "," if "," in line else None
        elif line and not line.startswith(";"):
            rows.append(Row(line_number, [cell.strip() for cell in line.split(delimiter)]))
    return RoiExport(names, pixel_counts, band_count, rows)
