"""The results for a table of spectra: a CSV for each output, with a row for each spectrum."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.core.outputs import Output
from unmix.core.result import Result
from unmix.formats.cells import as_text_cell
from unmix.formats.files import read_text, reading


def table_names(outputs: Sequence[Output]) -> list[str]:
    return [f"{output.name}.csv" for output in outputs if output.is_stored]


def write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """UTF-8, with the mark that Excel needs only where there is more than ASCII."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    path.write_text(text.getvalue(), "utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace", newline="")


def write_tables(folder: Path, result: Result) -> None:
    count = result.rmse.size
    labels = result.labels or [f"spectrum {number}" for number in range(1, count + 1)]
    for output in filter(lambda output: output.is_stored, result.outputs):
        values = result.layers[output.name].reshape(count, -1)
        cells = np.where(np.isnan(values), "", values.astype(str))
        rows = ([as_text_cell(label), *row] for label, row in zip(labels, cells, strict=True))
        write_rows(folder / f"{output.name}.csv", [["name", *map(as_text_cell, output.band_names)], *rows])


def read_table(path: Path, output: Output) -> tuple[tuple[str, ...], Array]:
    """The spectra's names, and one output as (spectra, bands)."""
    with reading(path):
        try:
            header, *rows = filter(any, csv.reader(io.StringIO(read_text(path))))
            values = np.array([[float(cell or "nan") for cell in row[1:]] for row in rows])
            if [cell.removeprefix("'") for cell in header[1:]] != list(output.band_names):
                raise ValueError(f"its headings are {header[1:]}")
            values = values.reshape(len(rows), len(output.band_names)).astype(output.memory_type)
        except (ValueError, csv.Error) as error:
            raise InputError(f"It has been changed since unmix wrote it: {error}") from error
    return tuple(row[0].removeprefix("'") for row in rows), values
