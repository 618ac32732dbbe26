"""The main job, ``info``, ``simulate`` and ``qgis-plugin``."""

import atexit
import gc
import io
import os
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

import unmix
from unmix.cli.console import Command, messages, progress_display
from unmix.cli.options import as_options, option_groups
from unmix.cli.queries import inspect, sample, validate, zones
from unmix.cli.through_time import change, composite
from unmix.models import MODELS
from unmix.utils.errors import BatchError
from unmix.utils.parameters import describe_parameters, either
from unmix.utils.settings import Reading

PURPOSE = "Find the materials in hyperspectral data, and each one's fraction of every pixel."
BRIEF_HELP = """\
Usage: unmix DATA... [OPTIONS]
Find the materials in a cube or a table of spectra, and their fractions.

  -e, --endmembers N|FILE  How many to find, a library, or picked places; or
                           results or a model.npz, to apply that model as it is.
  -o, --output DIR         The folder for the results. [default: <name>_unmix]
  --overwrite              Replace earlier results there.
  --model NAME             {models}.
  --error-bars             Also give a standard deviation for each fraction.
  --select NAME,...        Use only these spectra, as in asphalt,water.
  --calibrate KNOWN        Learn from plots or samples with known fractions.
  --mask FILE              Keep only the pixels of a raster or polygons.
  --help-all               Show every option.

Examples:
  unmix cube.hdr                        count the materials, find and map them
  unmix cube.hdr --known target.csv     one known material among the others
  unmix landsat.tar -e builtin:cover    green, dry and soil, with no library
  unmix samples.csv -e library.csv      a row of fractions for each spectrum
  unmix june.hdr july.hdr -e 4          one set of endmembers for both

Other commands, each with its own --help: info, validate, sample, zones,
inspect, composite, change, simulate and qgis-plugin."""


def _reduce_startup_time() -> None:
    """Idle BLAS threads, and garbage collection during imports, would be a fifth of a small run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


class MainCommand(Command):
    """Takes data where a group of commands would take a command's name.

    Its options come from the models' classes, so they are loaded only when they are needed.
    """

    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> click.Context:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # an old console lacks some signs, and some names' letters
        if args and (other := OTHERS.get(args[0])):
            with other.make_context(f"{info_name} {args[0]}", args[1:], **extra) as context:
                other.invoke(context)
                context.exit()
        options = args[: args.index("--")] if "--" in args else args
        if not args or {"-h", "--help"} & set(options):
            models = textwrap.fill(either(list(MODELS)), 52).replace("\n", "\n" + " " * 27)
            click.echo(BRIEF_HELP.format(models=models), err=not args)
            raise click.exceptions.Exit(0 if args else 2)
        if "--version" in options:
            click.echo(f"unmix {unmix.__version__}")
            raise click.exceptions.Exit
        _reduce_startup_time()
        return super().make_context(info_name, args, parent, **extra)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *(option for group in option_groups().values() for option in group)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in option_groups().items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])


@click.command("unmix", cls=MainCommand, help=PURPOSE, context_settings={"help_option_names": ["--help-all"]})
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
def main(data: tuple[str, ...], endmembers: tuple[str, ...], progress_lines: bool, **options: Any) -> None:
    from unmix.cli.summary import batch_summary, run_summary

    quiet, cubes = bool(options["quiet"]), list(data) if len(data) > 1 else data[0]
    request = list(endmembers) if len(endmembers) > 1 else next(iter(endmembers), "auto")
    with messages(quiet) as printed, progress_display(quiet, progress_lines) as progress:
        try:
            outcome = unmix.run(cubes, request, progress=progress, **options)
        except BatchError as error:
            if error.batch and not quiet:
                click.echo(batch_summary(error.batch), err=True)
            raise
    if not quiet:
        summary = batch_summary(outcome) if isinstance(outcome, unmix.Batch) else run_summary(outcome, printed)
        click.echo(summary, err=True)


@click.command(params=[*as_options(describe_parameters(Reading))], cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def info(files: tuple[str, ...], **options: Any) -> None:
    """Say what a cube or library holds, and which bands and pixels a run would leave out."""
    from unmix.cli.info import describe
    from unmix.cli.summary import labelled

    with messages(quiet=False):
        facts = describe(list(files) if len(files) > 1 else files[0], **options)
        click.echo(labelled([*(("File", click.format_filename(file)) for file in files), *facts]))


@click.command(cls=Command, context_settings={"show_default": True})
@click.argument("folder", metavar="DIR")
@click.option("--rows", default=200, help="The scene's height.")
@click.option("--cols", default=200, help="Its width.")
@click.option("--bands", default=200, help="Bands from 400 to 2500 nm, unless a library gives them.")
@click.option("--materials", default="3", metavar="N|FILE", help="How many spectra to invent, or a library.")
@click.option("--snr", default=40.0, help="Signal-to-noise ratio in dB; inf for no noise.")
@click.option("--purity", default=1.0, help="The largest fraction in any pixel, from 0.5 to 1.")
@click.option("--seed", default=0, help="For the spectra, the patches and the noise.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier scene in DIR.")
def simulate(folder: str, **recipe: Any) -> None:
    """Write a georeferenced ENVI cube, with its true endmembers.csv and abundances.tif."""
    header = unmix.simulate(folder, **recipe)
    click.echo(f"Wrote {header}, with the true endmembers.csv and abundances.tif beside it.", err=True)


@click.command("qgis-plugin", cls=Command)
@click.option("-o", "--output", default="unmix.zip", show_default=True, metavar="FILE.zip", help="The file to write.")
def qgis_plugin(output: str) -> None:
    """Write a plugin for QGIS, which runs this installation of unmix from the Processing Toolbox."""
    from unmix.qgis.packing import write_plugin

    write_plugin(Path(output).expanduser(), {"unmix": main, **OTHERS})
    where = "Plugins, Manage and Install Plugins, Install from ZIP"
    click.echo(f"Wrote {click.format_filename(output)}. In QGIS, choose {where}.", err=True)


OTHERS: dict[str, click.Command] = {
    str(own.name): own for own in (info, validate, sample, zones, inspect, composite, change, simulate, qgis_plugin)
}
