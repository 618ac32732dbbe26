"""The commands that read results: ``validate``, ``sample``, ``zones`` and ``inspect``."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import unmix
from unmix.cli.console import Command

if TYPE_CHECKING:
    from unmix.results.inspection import Pixel

MOST_LISTED = 12


def _output_path(output: str | None, results: str, ending: str) -> Path:
    """By default beside the folder. Inside it, the file would remain when the results are replaced."""
    if output is not None:
        return Path(output).expanduser()
    folder = Path(os.path.abspath(Path(results).expanduser()))  # noqa: PTH100 (resolve would follow links)
    return folder.parent / f"{folder.name[:50]}_{ending}"


@click.command(cls=Command)
@click.argument("results")
@click.argument("reference")
@click.option(
    "-o", "--output", metavar="FILE", help="A .json or .csv for the numbers. The scatter plot goes beside it."
)
@click.option(
    "--rename",
    metavar="OLD=NEW,...",
    help='Name or merge classes and materials, as in "roof=impervious,pavement=impervious" or "6=water".',
)
@click.option("--class-column", metavar="NAME", help="The column of class labels, if the wrong one is chosen.")
def validate(results: str, reference: str, output: str | None, rename: str | None, class_column: str) -> None:
    """Compare a folder of results with a reference: each class's error, bias and coverage by the error bars.

    REFERENCE is a table, points, polygons, a raster of fractions, or a raster of classes.
    """
    from unmix.cli.validation import validation_summary
    from unmix.read.places.vectors import LAYER_MARK
    from unmix.write.marked_files import VALIDATED, files_for

    if output is not None:
        files_for(output, VALIDATED, has_numbers=True)  # refuse before the work is done
    found = unmix.validate(results, reference, rename=rename, class_column=class_column)
    click.echo(validation_summary(found))
    name = Path(reference.partition(LAYER_MARK)[0]).stem[:50] or "reference"
    written = found.save(_output_path(output, results, f"vs_{name}.png"))
    click.echo(f"Wrote {' and '.join(map(click.format_filename, written))}", err=True)


@click.command(cls=Command)
@click.argument("results")
@click.option("-n", "count", default=100, show_default=True, help="How many plots.")
@click.option("-o", "--output", metavar="FILE", help="A .csv, or a .gpkg of points. [default: <results>_plots.csv]")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same plots.")
@click.option("--overwrite", is_flag=True, help="Replace that file, or a GeoPackage's layer 'plots'.")
def sample(results: str, count: int, output: str | None, seed: int, overwrite: bool) -> None:
    """Place plots at random in a folder of results, with an empty column for each material.

    Fill those in, and give the file to unmix validate or as --calibrate.
    """
    path = _output_path(output, results, "plots.csv")
    plots = unmix.sample(results, count, path, seed=seed, overwrite=overwrite)
    click.echo(f"Wrote {click.format_filename(path)}: {len(plots):,} plots. Fill in their fractions.", err=True)


@click.command(cls=Command)
@click.argument("results")
@click.argument("polygons")
@click.option(
    "-o", "--output", metavar="FILE", help="A .csv, or a .gpkg with the polygons. [default: <results>_zones.csv]"
)
@click.option("--overwrite", is_flag=True, help="Replace that file, or a GeoPackage's layer 'zones'.")
def zones(results: str, polygons: str, output: str | None, overwrite: bool) -> None:
    """Write each material's mean and area in each polygon, for a folder of results or a batch."""
    from unmix.read.places.vectors import LAYER_MARK
    from unmix.results.zone_files import require_writable

    path = _output_path(output, results, "zones.csv")
    require_writable(path, (Path(polygons.partition(LAYER_MARK)[0]).expanduser(),), (), overwrite)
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

    ROW and COL count from 0 in the whole cube. For a table, give a spectrum's name, or its number from 1. For a
    series or a composite, it draws the fractions through time.
    """
    from unmix.write.marked_files import INSPECTED, save_marked

    if len(place) > 2 or any(word.startswith("--") for word in place):
        raise click.UsageError(f"Expected a row and a column, not {' '.join(place)}.")
    numbers: Any = place
    with suppress(ValueError):
        numbers = tuple(map(int, place)) if len(place) == 2 else place
    pixel = unmix.inspect(results, *numbers, **where)
    click.echo(_summary(pixel))
    name = f"{pixel.row}_{pixel.col}.png" if pixel.name is None else f"{pixel.col + 1}.png"
    (path,) = save_marked(_output_path(output, results, name), INSPECTED, pixel.figure())
    click.echo(f"Wrote {click.format_filename(path)}", err=True)


def _summary(pixel: "Pixel") -> str:
    from unmix.cli.summary import aligned, in_sections
    from unmix.write.report.phrases import percent, shortened

    place = pixel.title + ("" if pixel.position is None else "; x {:.10g}, y {:.10g}".format(*pixel.position))
    known = {name: value for name, value in pixel.fractions.items() if not math.isnan(value)}
    names = list(known) if len(known) <= MOST_LISTED else sorted(known, key=lambda name: -known[name])[:MOST_LISTED]
    bars = {name: f"± {percent(value)}" for name, value in (pixel.uncertainty or {}).items()}
    fractions = aligned([[shortened(name), percent(known[name]), bars.get(name, "")] for name in names])
    sections = {"Pixel" if pixel.name is None else "Spectrum": [place], "Fractions": fractions}
    for name, value in pixel.outputs.items():
        if not math.isnan(value):
            sections[name.capitalize().replace("Rmse", "RMSE")] = [f"{value:.3g}"]
    return in_sections({**sections, "Note": pixel.notes})
