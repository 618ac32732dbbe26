"""The .asc files of NASA's RELAB, which the ``spectral`` package reads."""

import re
from pathlib import Path

import numpy as np

from unmix.core.errors import InputError
from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.formats.libraries.refusals import check_band_count


def is_relab(path: Path, text: str) -> bool:
    """The first line has the number of rows, and each row a wavelength and a reflectance."""
    return path.suffix.lower() == ".asc" and bool(re.match(r" *\d+ *\n *\d+\.\d* +-?\d*\.\d+", text))


def read_relab(path: Path) -> Library:
    from spectral.database.relab import read_relab_file

    try:
        signature = read_relab_file(path)
    except (ValueError, IndexError) as error:
        raise InputError("This RELAB file is cut short, or has fewer rows than its first line says.") from error
    check_band_count(len(signature.x))
    return Library(
        np.array([signature.y], float),
        (path.stem,),
        Bands.from_file(len(signature.x), signature.x),
        {"sample": (signature.sample["relab_id"],), "description": (signature.sample["description"],)},
    )
