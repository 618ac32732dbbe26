"""The results for a table of spectra: a CSV for each output, with a row for each spectrum."""

from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array
from unmix.utils.cells import Row, decimal_sign, split_rows, to_number, write_csv
from unmix.utils.errors import InputError
from unmix.utils.files import read_text, reading
from unmix.utils.names import plain_name, some_of


def table_names(outputs: Sequence[Output]) -> list[str]:
    return [f"{output.name}.csv" for output in outputs if output.is_stored]


def labels_of(result: Maps) -> Sequence[str]:
    return result.labels or [f"spectrum {number}" for number in range(1, result.rmse.size + 1)]


def write_tables(folder: Path, result: Maps) -> None:
    count, labels = result.rmse.size, labels_of(result)
    for output in filter(lambda output: output.is_stored, result.outputs):
        values = result.layers[output.name].reshape(count, -1)
        rows = ([label, *row] for label, row in zip(labels, values, strict=True))
        write_csv(folder / f"{output.name}.csv", [["name", *output.band_names], *rows])


def read_table(path: Path, output: Output, labels: Sequence[str]) -> Array:
    """One output as (spectra, bands). Users sort and add to these tables, so rows and columns are found by name."""
    with reading(path):
        rows = split_rows(read_text(path))
        wanted = ["name", *output.band_names]
        start = next((i for i, row in enumerate(rows) if set(map(_key, wanted)) <= set(map(_key, row.cells))), None)
        if start is None:
            raise InputError(f"It no longer has the headings that unmix wrote: {some_of(wanted)}.")
        name, *columns = _positions(wanted, rows[start].cells, "column")
        body = [Row(row.line, [*row.cells, *[""] * len(rows[start].cells)]) for row in rows[start + 1 :]]
        body = [body[index] for index in _positions(labels, [row.cells[name] for row in body], "row")]
        decimal = decimal_sign(row.cells[column] for row in body for column in columns)
        values = np.array([[to_number(row.cells[column], decimal, row.line) for column in columns] for row in body])
    return np.where(np.isnan(values), output.nodata, values).astype(output.memory_type)


def _key(name: str) -> str:
    return plain_name(normalize("NFKC", name))


def _positions(wanted: Sequence[str], present: Sequence[str], kind: str) -> list[int]:
    """Where each name stands. Those that are alike are taken in turn."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for index, name in enumerate(present):
        places[_key(name)].append(index)
    found = []
    for name in wanted:
        if not places[_key(name)]:
            raise InputError(f"It no longer has the {kind} '{name}' that unmix wrote.")
        found.append(places[_key(name)].popleft())
    return found
