"""Make data/indian_pines.* from the copies that the tensorly and spectral packages ship.

pip install tensorly
python scripts/make_sample.py
"""

from importlib.resources import files
from pathlib import Path

import numpy as np

from unmix.data.library_files import write_header

ROWS, COLUMNS = slice(45, 130), slice(15, 100)
# The rows of the band table, counted from 1, that the publishers removed for water absorption.
REMOVED = [*range(104, 109), *range(150, 164), 220]


def main() -> None:
    cube = np.load(str(files("tensorly") / "datasets/data/Indian_pines_corrected.npy"))[ROWS, COLUMNS]
    # tensorly's own wavelengths are wrong from index 103.
    table = np.loadtxt(str(files("spectral") / "tests/data/92AV3C.spc"), skiprows=2)
    table = np.delete(table, np.array(REMOVED) - 1, axis=0)
    folder = Path(__file__).resolve().parent.parent / "data"
    cube.transpose(0, 2, 1).astype("<i2").tofile(folder / "indian_pines.img")
    write_header(
        folder / "indian_pines.hdr",
        {
            "description": "{AVIRIS Indian Pines, 12 June 1992, radiance. Baumgardner, Biehl and Landgrebe "
            "2015, doi:10.4231/R7RX991C, CC BY 3.0. Cropped.}",
            "samples": cube.shape[1],
            "lines": cube.shape[0],
            "bands": cube.shape[2],
            "header offset": 0,
            "file type": "ENVI Standard",
            "data type": 2,
            "interleave": "bil",
            "byte order": 0,
            "wavelength units": "Nanometers",
            "wavelength": table[:, 0].round(2),
            "fwhm": table[:, 1].round(2),
        },
    )


if __name__ == "__main__":
    main()
