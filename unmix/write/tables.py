"""Write the results for a table of spectra: a CSV for each output, with a row for each spectrum."""

from collections.abc import Sequence
from pathlib import Path

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.read.places.layout import labels_or_numbers
from unmix.utils.cells import write_csv


def write_tables(folder: Path, result: Maps) -> None:
    """Write each stored output as a table, with the spectrum's name and then a column for each band."""
    names = spectrum_names(result)
    for output in result.outputs:
        if not output.is_stored:
            continue
        values = result.layers[output.name].reshape(result.rmse.size, -1)
        headings = ["name", *output.band_names]
        rows = [[name, *row] for name, row in zip(names, values, strict=True)]
        write_csv(folder / f"{output.name}.csv", [headings, *rows])


def table_names(outputs: Sequence[Output]) -> list[str]:
    """Return the names of the files that `write_tables` writes."""
    return [f"{output.name}.csv" for output in outputs if output.is_stored]


def spectrum_names(result: Maps) -> Sequence[str]:
    """Return the name of each spectrum of a table. Unnamed spectra are numbered from 1."""
    return labels_or_numbers(result.labels, result.rmse.size)
