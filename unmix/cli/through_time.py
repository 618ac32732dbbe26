"""Define the commands ``composite`` and ``change``. The docstring of each is its help."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import unmix
from unmix.cli.console import Command, progress_display

SHARED_OPTIONS = (
    click.option("--from", "start", metavar="DATE", help="The first day, month or year, as in 2018-06-01."),
    click.option("--to", "end", metavar="DATE", help="The last day, month or year."),
    click.option("-o", "--output", metavar="DIR", help="The folder to write. By default it lies beside the results."),
    click.option("--overwrite", is_flag=True, help="Replace earlier results in that folder."),
    click.option("--threads", type=int, metavar="N", help="How many threads work at once."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers see the same files."),
    click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors."),
    click.option("--progress-lines", is_flag=True, help="Print the progress as lines, for another program."),
)


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command with the options that both commands have."""
    for option in reversed(SHARED_OPTIONS):  # decorators apply from the bottom up
        command = option(command)
    return command


@click.command(cls=Command)
@click.argument("results", nargs=-1, required=True)
@_with_shared_options
def composite(results: tuple[str, ...], quiet: bool, progress_lines: bool, **options: Any) -> None:
    """Write the typical fractions of a period, as an ordinary folder of results. Without dates, join tiles.

    RESULTS is a batch, or several folders of results.
    """
    from unmix.series.pages import composite_table, describe_composite

    with progress_display(quiet, progress_lines) as progress:
        run = unmix.composite(list(results), progress=progress, **options)
    if quiet:
        return
    sentences = [describe_composite(run.record)]
    verdict = run.record.get("verdict")
    if verdict:
        sentences.append(f"The verdict is {verdict['grade']}. {verdict['cause']}")
    _print_summary("Composite", sentences, composite_table(run.record), run.folder)


@click.command(cls=Command)
@click.argument("before", metavar="SERIES|BEFORE")
@click.argument("after", required=False)
@_with_shared_options
def change(before: str, after: str | None, quiet: bool, progress_lines: bool, **options: Any) -> None:
    """Map each material's change and where it is significant, with the areas gained and lost.

    Give two dates or composites. Or give a series, for each pixel's largest lasting change and its date.
    """
    from unmix.series.pages import POINTS_OF_CHANGE_EXPLAINED, change_table, describe_change

    with progress_display(quiet, progress_lines) as progress:
        outcome = unmix.change(before, after, progress=progress, **options)
    if quiet:
        return
    record = outcome.record
    _print_summary(
        "Change", describe_change(record), change_table(record), outcome.folder, footnote=POINTS_OF_CHANGE_EXPLAINED
    )


def _print_summary(label: str, sentences: list[str], table: list[list[str]], folder: Path, footnote: str = "") -> None:
    """Print some sentences beside a label, then a table of materials with any footnote, and then the folder."""
    from unmix.cli.layout import aligned, in_sections

    rows_without_remarks = [[*row, ""] for row in table]
    sections = {
        label: sentences,
        "Materials": [*aligned(rows_without_remarks), footnote],
        "Wrote": [f"{folder}; start with {folder / 'report.html'}"],
    }
    click.echo(in_sections(sections), err=True)
