"""The commands ``composite`` and ``change``."""

from collections.abc import Callable
from typing import Any

import click

import unmix
from unmix.cli.console import Command, progress_display

OPTIONS = (
    click.option("--from", "start", metavar="DATE", help="The first day, month or year, as in 2018-06-01."),
    click.option("--to", "end", metavar="DATE", help="The last one."),
    click.option("-o", "--output", metavar="DIR", help="The folder to write. By default it lies beside the results."),
    click.option("--overwrite", is_flag=True, help="Replace earlier results there."),
    click.option("--threads", type=int, metavar="N", help="How many threads work at once."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers see the same files."),
    click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors."),
    click.option("--progress-lines", is_flag=True, help="Print the progress as lines, for another program."),
)


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@click.command(cls=Command)
@click.argument("results", nargs=-1, required=True)
@_with_options
def composite(results: tuple[str, ...], quiet: bool, progress_lines: bool, **options: Any) -> None:
    """Write the typical fractions of a period, as an ordinary folder of results. With no dates, it joins tiles.

    RESULTS is a batch, or several folders of results.
    """
    from unmix.series.pages import composite_lead, composite_table

    with progress_display(quiet, progress_lines) as progress:
        run = unmix.composite(list(results), progress=progress, **options)
    if not quiet:
        verdict = run.record.get("verdict")
        lines = [composite_lead(run.record), verdict and f"The verdict is {verdict['grade']}. {verdict['cause']}"]
        _print("Composite", lines, composite_table(run.record), run)


@click.command(cls=Command)
@click.argument("before", metavar="SERIES|BEFORE")
@click.argument("after", required=False)
@_with_options
def change(before: str, after: str | None, quiet: bool, progress_lines: bool, **options: Any) -> None:
    """Map each material's change and where it is significant, with the areas gained and lost.

    Give two dates or composites. Or give a series, for each pixel's largest lasting change and its date.
    """
    from unmix.series.pages import change_lead, change_table

    with progress_display(quiet, progress_lines) as progress:
        found = unmix.change(before, after, progress=progress, **options)
    if not quiet:
        _print("Change", change_lead(found.record), change_table(found.record), found)


def _print(label: str, lines: list[Any], table: list[list[str]], written: Any) -> None:
    from unmix.cli.summary import aligned, in_sections

    wrote = f"{written.folder}; start with {written.folder / 'report.html'}"
    sections = {label: lines, "Materials": aligned([[*row, ""] for row in table]), "Wrote": [wrote]}
    click.echo(in_sections(sections), err=True)
