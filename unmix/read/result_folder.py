"""Recognise a folder that unmix wrote, and read its record and its tables. `results.Results` reads its maps."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, cast
from unicodedata import normalize

import numpy as np

from unmix.data.outputs import Output
from unmix.data.record import BATCH_RECORD, RUN_RECORD, BatchRecord, RunRecord
from unmix.utils.arrays import Array
from unmix.utils.cells import Row, decimal_sign, split_rows, to_number
from unmix.utils.errors import InputError
from unmix.utils.files import read_text, reading
from unmix.utils.names import plain_name, quote_names
from unmix.utils.shell import split_command_line

RESTORE_TABLE = "Restore the table, or run unmix again."


def stored_record(path: Path) -> dict[str, Any] | None:
    """Read a record of any kind that unmix wrote. Any other file, or a missing one, gives None."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict):
        return None
    if record.get("program") != "unmix" or not isinstance(record.get("files"), list):
        return None
    return record


def run_record_in(folder: Path) -> RunRecord | None:
    """Read a folder's ``run.json``, if it has one from unmix."""
    return cast(RunRecord | None, stored_record(folder / RUN_RECORD))


def batch_record_in(folder: Path) -> BatchRecord | None:
    """Read a folder's ``batch.json``, if it has one from unmix."""
    return cast(BatchRecord | None, stored_record(folder / BATCH_RECORD))


def inputs_of(record: RunRecord) -> tuple[Path, ...]:
    """List the files that a run read, beginning with the cube's."""
    paths = [stamp["path"] for stamp in record.get("inputs", [])]
    # Only the command names the files that all scenes of a batch share.
    command = record.get("command_again")
    if command:
        paths += filter(os.path.isfile, _words_of_command(command))
    return tuple(map(Path, paths))


@lru_cache(1)
def _words_of_command(command: str) -> Sequence[str]:
    """Split a command line. That is slow, and all scenes of a batch have the same command."""
    return split_command_line(command)


def read_table(path: Path, output: Output, labels: Sequence[str]) -> Array:
    """Read one output for a table of spectra, as (spectra, bands).

    Users sort these tables and add to them, so rows and columns are found by name.
    """
    headings = ["name", *output.band_names]
    with reading(path):
        rows = split_rows(read_text(path))
        heading_index = _find_headings(rows, headings)
        heading_cells = rows[heading_index].cells
        name_column, *value_columns = _positions(headings, heading_cells, "column")

        padding = [""] * len(heading_cells)
        body = [Row(row.line, [*row.cells, *padding]) for row in rows[heading_index + 1 :]]
        row_names = [row.cells[name_column] for row in body]
        body = [body[index] for index in _positions(labels, row_names, "row")]

        decimal = decimal_sign(row.cells[column] for row in body for column in value_columns)
        values = np.empty((len(body), len(value_columns)))
        for index, row in enumerate(body):
            values[index] = [to_number(row.cells[column], decimal, row.line) for column in value_columns]
    return np.where(np.isnan(values), output.nodata, values).astype(output.memory_type)


def _find_headings(rows: Sequence[Row], headings: Sequence[str]) -> int:
    """Return the index of the first row that has all the headings."""
    wanted = set(map(_comparable, headings))
    for index, row in enumerate(rows):
        if wanted <= set(map(_comparable, row.cells)):
            return index
    raise InputError(f"The table no longer has the headings that unmix wrote: {quote_names(headings)}. {RESTORE_TABLE}")


def _positions(wanted: Sequence[str], present: Sequence[str], kind: str) -> list[int]:
    """Find each wanted name among those of the rows or columns. Names that are alike are taken in turn."""
    indices_of: dict[str, deque[int]] = defaultdict(deque)
    for index, name in enumerate(present):
        indices_of[_comparable(name)].append(index)
    positions = []
    for name in wanted:
        indices = indices_of[_comparable(name)]
        if not indices:
            raise InputError(f"The table no longer has the {kind} '{name}' that unmix wrote. {RESTORE_TABLE}")
        positions.append(indices.popleft())
    return positions


def _comparable(name: str) -> str:
    """Reduce a name to what a spreadsheet leaves unchanged."""
    return plain_name(normalize("NFKC", name))
