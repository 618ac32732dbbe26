"""The commands ``zones`` and ``inspect``."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import unmix
from unmix.cli.console import Command, exit_statuses

if TYPE_CHECKING:
    from unmix.pipeline.pixel import Pixel

MOST_LISTED = 12


def _default_output(results: str, ending: str) -> Path:
    """Beside the folder. Inside it, the file would remain when the results are replaced."""
    folder = Path(os.path.abspath(Path(results).expanduser()))  # noqa: PTH100 (resolve would follow links)
    return folder.parent / f"{folder.name[:50]}_{ending}"


@click.command(cls=Command)
@click.argument("results")
@click.argument("polygons")
@click.option(
    "-o", "--output", metavar="FILE", help="A .csv, or a .gpkg with the polygons. [default: <results>_zones.csv]"
)
@click.option("--overwrite", is_flag=True, help="Replace that file.")
def zones(results: str, polygons: str, output: str | None, overwrite: bool) -> None:
    """Write each material's mean and area in each polygon, for a folder of results or a batch."""
    from unmix.assess.zone_files import require_writable
    from unmix.formats.vectors import LAYER_MARK

    path = _default_output(results, "zones.csv") if output is None else Path(output).expanduser()
    with exit_statuses():
        require_writable(path, (Path(polygons.partition(LAYER_MARK)[0]).expanduser(),), overwrite)
        table = unmix.zones(results, polygons)
        table.save(path, overwrite=overwrite)
    empty = sum(map(math.isnan, table[table.materials[0]]))
    without = f", of which {empty:,} have no pixel with a result" if empty else ""
    click.echo(f"Wrote {click.format_filename(path)}: {len(table):,} rows{without}.", err=True)


@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@click.argument("results")
@click.argument("place", nargs=-1, metavar="[ROW COL]")
@click.option("--xy", nargs=2, type=float, metavar="X Y", help="Coordinates in the cube's own system.")
@click.option("--lonlat", nargs=2, type=float, metavar="LON LAT", help="A longitude and a latitude.")
@click.option("--cube", metavar="FILE", help="The cube, if it has moved since the run.")
@click.option("-o", "--output", metavar="FILE.png", help="The figure. [default: <results>_<row>_<col>.png]")
def inspect(results: str, place: tuple[str, ...], output: str | None, **where: Any) -> None:
    """Print one pixel's fractions, and draw its spectrum, the model's fit and the residual.

    ROW and COL count from 0 in the whole cube. For a table, give a spectrum's name, or its number from 1.
    """
    from unmix.formats.marked_files import save_figure

    if len(place) > 2 or any(word.startswith("--") for word in place):
        raise click.UsageError(f"Expected a row and a column, not {' '.join(place)}.")
    numbers: Any = place
    with suppress(ValueError):
        numbers = tuple(map(int, place)) if len(place) == 2 else place
    with exit_statuses():
        pixel = unmix.inspect(results, *numbers, **where)
        click.echo(_summary(pixel))
        name = f"{pixel.row}_{pixel.col}.png" if pixel.name is None else f"{pixel.col + 1}.png"
        path = save_figure(
            pixel.figure(), _default_output(results, name) if output is None else Path(output).expanduser()
        )
    click.echo(f"Wrote {click.format_filename(path)}", err=True)


def _summary(pixel: "Pixel") -> str:
    from unmix.cli.summary import aligned, labelled
    from unmix.report.phrases import percent, shortened

    place = pixel.title + ("" if pixel.position is None else "; x {:.10g}, y {:.10g}".format(*pixel.position))
    known = {name: value for name, value in pixel.fractions.items() if not math.isnan(value)}
    names = list(known) if len(known) <= MOST_LISTED else sorted(known, key=lambda name: -known[name])[:MOST_LISTED]
    bars = {name: f"± {percent(value)}" for name, value in (pixel.uncertainty or {}).items()}
    facts = [("Pixel" if pixel.name is None else "Spectrum", place)]
    facts += [
        ("Fractions", line)
        for line in aligned([[shortened(name), percent(known[name]), bars.get(name, "")] for name in names])
    ]
    facts += [
        (name.replace("rmse", "RMSE"), f"{value:.3g}") for name, value in pixel.outputs.items() if not math.isnan(value)
    ]
    return labelled(
        [*((label[0].upper() + label[1:], text) for label, text in facts), *(("Note", own) for own in pixel.notes)]
    )
