"""Read the .asc files of NASA's RELAB.

The ``spectral`` package reads them rightly only from version 0.25, which has no wheel.
"""

import re
from pathlib import Path

import numpy as np

from unmix.data.library import Library
from unmix.read.libraries.building import one_spectrum
from unmix.utils.errors import InputError

# The first line has the number of rows, and each row has a wavelength and a reflectance.
FIRST_TWO_LINES = re.compile(r" *\d+ *\n *\d+\.\d* +-?\d*\.\d+")


def is_relab(path: Path, text: str) -> bool:
    """Tell whether a file is named and starts as RELAB's are."""
    return path.suffix.lower() == ".asc" and bool(FIRST_TWO_LINES.match(text))


def read_relab(path: Path, text: str) -> Library:
    """Read one spectrum.

    After its rows come the file's name, the sample's name, and comments that end with the angles and the date.
    """
    first_line, *lines = text.splitlines()
    try:
        row_count = int(first_line)
        rows = [line.split()[:2] for line in lines[:row_count]]
        wavelengths, values = np.array(rows, float).T
        closing_lines = [line.strip() for line in lines[row_count:] if line.strip()]
        _, sample, *comments = closing_lines
    except ValueError as error:
        raise InputError("This RELAB file is cut short, or has fewer rows than its first line says.") from error

    remarks = [comment for comment in comments if not comment.startswith(("Source Ang", "Date:"))]
    description = " ".join([sample, *remarks])
    order = np.argsort(wavelengths, kind="stable")
    return one_spectrum(path.stem, wavelengths[order], values[order], sample=sample, description=description)
