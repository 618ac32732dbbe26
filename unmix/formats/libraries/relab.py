"""The .asc files of NASA's RELAB, which the ``spectral`` package reads."""

import re
from pathlib import Path

from unmix.core.errors import InputError
from unmix.data.library import Library
from unmix.formats.libraries.building import one_spectrum


def is_relab(path: Path, text: str) -> bool:
    """The first line has the number of rows, and each row a wavelength and a reflectance."""
    return path.suffix.lower() == ".asc" and bool(re.match(r" *\d+ *\n *\d+\.\d* +-?\d*\.\d+", text))


def read_relab(path: Path) -> Library:
    from spectral.database.relab import read_relab_file

    try:
        signature = read_relab_file(path)
    except (ValueError, IndexError) as error:
        raise InputError("This RELAB file is cut short, or has fewer rows than its first line says.") from error
    sample, description = signature.sample["relab_id"], signature.sample["description"]
    return one_spectrum(path.stem, signature.x, signature.y, sample=sample, description=description)
