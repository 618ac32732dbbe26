"""The ECOSTRESS library, with a text file for each spectrum."""

import re

from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, one_spectrum
from unmix.utils.cells import Row, is_number, number_rows
from unmix.utils.errors import InputError

ECOSTRESS_COLUMNS = ("type", "class", "subclass")


def is_ecostress(text: str) -> bool:
    return bool(re.match(r"\s*name\s*:", text, re.IGNORECASE))


def read_ecostress(text: str) -> Library:
    """``Key: value`` lines, then wavelength and value on each line."""
    fields: dict[str, str] = {}
    rows: list[Row] = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split()
        if cells and (rows or (len(cells) == 2 and all(map(is_number, cells)))):
            if len(cells) != 2:
                raise InputError(f"Line {number} should hold a wavelength and a value: '{line.strip()[:60]}'.")
            rows.append(Row(number, cells))
        elif ":" in line:
            key, _, value = line.partition(":")
            fields.setdefault(key.strip().lower(), " ".join(value.split()))
    if not rows:
        raise NotASpectrumError("It describes a sample, but holds no spectrum.")
    wavelengths, values = number_rows(rows, 2).T
    if "percent" in fields.get("y units", "").lower():
        values = values / 100
    described = {column: fields[column] for column in ECOSTRESS_COLUMNS if fields.get(column)}
    return one_spectrum(fields.get("name") or "unnamed", wavelengths, values, fields.get("x units", ""), **described)
