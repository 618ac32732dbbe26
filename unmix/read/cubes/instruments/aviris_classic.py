"""Open AVIRIS Classic scenes from before they had headers, with their ``.spc`` and ``.gain`` tables."""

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

# Every scene has this layout, interleaved by pixel. Only the number of lines varies.
COLUMN_COUNT = 614
BAND_COUNT = 224
DTYPE = np.dtype(">i2")
LINE_BYTES = COLUMN_COUNT * BAND_COUNT * DTYPE.itemsize

REFLECTANCE_SCALE = 10_000
MAX_TABLE_BYTES = 1 << 20
SPC_COLUMN_COUNT = 5
"""A .spc table has a band's centre and FWHM, the errors of those two, and the number of the channel."""


def recognises(path: Path) -> bool:
    """Tell whether a file has the size of a whole number of AVIRIS lines, and is not a TIFF."""
    size = path.stat().st_size
    return size > 0 and size % LINE_BYTES == 0 and not is_tiff(path)


def open_aviris_classic(path: Path) -> Cube:
    """Open a scene. It is radiance if a .gain table lies beside it and its name lacks "rfl", and else reflectance."""
    rows = path.stat().st_size // LINE_BYTES
    band_table = _find_table(path, ".spc")
    gain_table = None
    # A delivery holds radiance and reflectance side by side, and the gains are only for the radiance.
    if "rfl" not in path.name.lower():
        gain_table = _find_table(path, ".gain")

    if gain_table is None:
        quantity = "reflectance"
        encoding = Encoding.of(BAND_COUNT, 1 / REFLECTANCE_SCALE)
    else:
        quantity = "radiance"
        encoding = Encoding.of(BAND_COUNT, 1 / _read_gain_factors(gain_table))

    notes: tuple[str, ...] = ()
    if band_table is None:
        bands = Bands(BAND_COUNT)
        notes = ("There is no .spc file beside the cube, so the cube has no wavelengths.",)
    else:
        bands = read_band_table(band_table)

    return Cube(
        source=RawSource(path, (rows, COLUMN_COUNT, BAND_COUNT), DTYPE, "bip"),
        bands=bands,
        grid=Grid((rows, COLUMN_COUNT)),
        encoding=encoding,
        format=f"AVIRIS Classic {quantity}",
        files=tuple(file for file in (path, band_table, gain_table) if file is not None),
        notes=notes,
    )


def read_band_table(path: Path) -> Bands:
    """Read a .spc table. Channels that the table leaves out are bad, and get interpolated centres and widths."""
    with reading(path):
        table = _read_numbers(path, column_counts=(SPC_COLUMN_COUNT,))
        listed_centres, listed_widths, _, _, listed_channels = table.T
        all_channels = np.arange(1, BAND_COUNT + 1)
        are_ascending = (np.diff(listed_channels) > 0).all()
        if not np.isin(listed_channels, all_channels).all() or not are_ascending:
            raise InputError(f"The table's last column must number the channels upwards, within 1 to {BAND_COUNT}.")

        centres = np.interp(all_channels, listed_channels, listed_centres)
        widths = np.interp(all_channels, listed_channels, listed_widths)
        is_listed = np.isin(all_channels, listed_channels)
        return Bands.from_file(BAND_COUNT, centres, widths, is_listed)


def _read_gain_factors(path: Path) -> Floats:
    """Read the factor by which each band's radiance was multiplied, from the first column of a .gain table."""
    with reading(path):
        factors = _read_numbers(path, column_counts=(1, 2))[:, 0]
        if len(factors) != BAND_COUNT or not (factors > 0).all():
            raise InputError(f"The table must give {BAND_COUNT} positive factors, and has {len(factors)} rows.")
        return factors


def _find_table(scene: Path, suffix: str) -> Path | None:
    """Return the table beside a scene whose name is most like the scene's. A flight line's scenes share one table."""
    tables = [file for file in scene.parent.iterdir() if file.suffix.lower() == suffix]
    if not tables:
        return None
    similarity = {table: SequenceMatcher(None, table.stem, scene.stem).ratio() for table in tables}
    highest_similarity = max(similarity.values())
    best = [table for table in tables if similarity[table] == highest_similarity]
    if len(best) > 1:
        names = " or ".join(sorted(table.name for table in best))
        raise InputError(f"The scene's table could be {names}. Keep only the right one beside the scene.")
    return best[0]


def _read_numbers(path: Path, column_counts: tuple[int, ...]) -> Floats:
    """Read the rows of numbers below a table's title. Rows with a length not in ``column_counts`` are skipped."""
    rows: list[list[float]] = []
    for line_number, line in enumerate(read_text(path, MAX_TABLE_BYTES).split("\n"), start=1):
        try:
            row = [float(word) for word in line.split()]
        except ValueError:
            is_title_or_comment = not rows or line.lstrip().startswith("#")
            if is_title_or_comment:
                continue
            raise InputError(f"Line {line_number} is not a row of numbers: '{line.strip()[:60]}'.") from None
        if len(row) in column_counts:
            rows.append(row)

    row_lengths = {len(row) for row in rows}
    if len(row_lengths) != 1:
        raise InputError(f"The file is not a table with {column_counts[-1]} columns of numbers.")
    return np.array(rows)
