"""The .asc files of NASA's RELAB. The ``spectral`` package reads them rightly only from 0.25, which has no wheel."""

import re
from pathlib import Path

import numpy as np

from unmix.data.library import Library
from unmix.read.libraries.building import one_spectrum
from unmix.utils.errors import InputError


def is_relab(path: Path, text: str) -> bool:
    """The first line has the number of rows, and each row a wavelength and a reflectance."""
    return path.suffix.lower() == ".asc" and bool(re.match(r" *\d+ *\n *\d+\.\d* +-?\d*\.\d+", text))


def read_relab(path: Path, text: str) -> Library:
    """After the rows come the file's name, the sample's, and comments that end with the angles and the date."""
    count, *lines = text.splitlines()
    try:
        wavelengths, values = np.array([line.split()[:2] for line in lines[: int(count)]], float).T
        _, sample, *comments = filter(None, map(str.strip, lines[int(count) :]))
    except ValueError as error:
        raise InputError("This RELAB file is cut short, or has fewer rows than its first line says.") from error
    description = " ".join([sample, *(line for line in comments if not line.startswith(("Source Ang", "Date:")))])
    order = np.argsort(wavelengths, kind="stable")
    return one_spectrum(path.stem, wavelengths[order], values[order], sample=sample, description=description)
