"""AVIRIS Classic scenes from before they had headers, with their ``.spc`` and ``.gain`` tables."""

from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.read.cubes.raw import RawSource
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.files import is_tiff, read_text, reading

COLUMNS, BANDS, DTYPE = 614, 224, np.dtype(">i2")
LINE_BYTES = COLUMNS * BANDS * DTYPE.itemsize
REFLECTANCE_SCALE = 10_000


def recognises(path: Path) -> bool:
    size = path.stat().st_size
    return size > 0 and size % LINE_BYTES == 0 and not is_tiff(path)


def open_aviris_classic(path: Path) -> Cube:
    rows = path.stat().st_size // LINE_BYTES
    band_file = _companion(path, ".spc")
    # A delivery holds radiance and reflectance side by side, and the gains are for the radiance.
    gain_file = None if "rfl" in path.name.lower() else _companion(path, ".gain")
    gain: Floats | float = 1 / REFLECTANCE_SCALE
    if gain_file:
        with reading(gain_file):
            factors = _table(gain_file, (1, 2))[:, 0]
            if len(factors) != BANDS or not (factors > 0).all():
                raise InputError(f"It must give {BANDS} positive factors, and has {len(factors)} rows.")
        gain = 1 / factors
    return Cube(
        RawSource(path, (rows, COLUMNS, BANDS), DTYPE, "bip"),
        read_band_table(band_file) if band_file else Bands(BANDS),
        Grid((rows, COLUMNS)),
        Encoding.of(BANDS, gain),
        "AVIRIS Classic " + ("radiance" if gain_file else "reflectance"),
        tuple(file for file in (path, band_file, gain_file) if file),
        () if band_file else ("There is no .spc file beside it, so it has no wavelengths.",),
    )


def _companion(path: Path, suffix: str) -> Path | None:
    """A flight line's scenes share one table, so take the one whose name is most alike."""
    found = [other for other in path.parent.iterdir() if other.suffix.lower() == suffix]
    likeness = {other: SequenceMatcher(None, other.stem, path.stem).ratio() for other in found}
    best = [other for other in found if likeness[other] == max(likeness.values())]
    if len(best) > 1:
        raise InputError(f"Its table could be {' or '.join(sorted(other.name for other in best))}.")
    return best[0] if best else None


def _table(path: Path, widths: tuple[int, ...]) -> Floats:
    """The rows of numbers below a table's title."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(path, 1 << 20).split("\n"), 1):
        try:
            row = [float(word) for word in line.split()]
        except ValueError:
            if rows and not line.lstrip().startswith("#"):
                raise InputError(f"Line {number} is not a row of numbers: '{line.strip()[:60]}'.") from None
            continue
        if len(row) in widths:
            rows.append(row)
    if not rows or len({len(row) for row in rows}) > 1:
        raise InputError(f"It is not a table with {widths[-1]} columns of numbers.")
    return np.array(rows)


def read_band_table(path: Path) -> Bands:
    """Centre, width, their two errors and the channel. Channels that the table leaves out are bad."""
    with reading(path):
        table = _table(path, (5,))
        channels, every = table[:, 4], np.arange(1, BANDS + 1)
        if not (np.isin(channels, every).all() and (np.diff(channels) > 0).all()):
            raise InputError(f"Its last column must number the channels upwards, within 1 to {BANDS}.")
        centres, widths = (np.interp(every, channels, table[:, column]) for column in (0, 1))
        return Bands.from_file(BANDS, centres, widths, np.isin(every, channels))
