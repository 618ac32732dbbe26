"""The main job, ``info`` and ``simulate``."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import unmix
from unmix.cli.console import messages, progress_display
from unmix.cli.options import main_options, screening_options
from unmix.core.errors import BatchError, UnmixError, UsageError, as_flags

HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
GROUPS = main_options()
EXAMPLES = """\b
Examples:
  unmix cube.hdr                           count the materials, find them and map them
  unmix cube.hdr --endmembers 3 -o maps    find three
  unmix cube.hdr --endmembers field.sli --select 'asphalt,grass*,water'
  unmix emit.nc --endmembers cover.csv --model bundles --mask emit_mask.nc
  unmix june.hdr july.hdr --endmembers 4   one set of endmembers for both

\b
Other commands:
  unmix info FILE       what a cube or library holds, and what would be left out
  unmix simulate DIR    write a scene with known abundances
"""


@contextmanager
def exit_statuses() -> Iterator[None]:
    """1 for bad input and 2 for bad usage. Being terminated cleans up as Ctrl-C does."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main_thread else None
    try:
        yield
    except UsageError as error:
        raise click.UsageError(as_flags(str(error))) from error
    except UnmixError as error:
        raise click.ClickException(as_flags(str(error))) from error
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def _start_lightly() -> None:
    """Idle BLAS threads, and searches for garbage among the libraries, would be a fifth of a small run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


class MainCommand(click.Command):
    """Takes cubes where a group of commands would take a command's name."""

    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> click.Context:
        if args and (other := {"info": info, "simulate": simulate}.get(args[0])):
            with other.make_context(f"{info_name} {args[0]}", args[1:], **extra) as context:
                other.invoke(context)
                context.exit()
        return super().make_context(info_name, args, parent, **extra)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        grouped = [option for options in GROUPS.values() for option in options]
        groups: dict[str, Sequence[click.Parameter]] = {
            **GROUPS,
            "Other": [p for p in self.get_params(ctx) if p not in grouped and p.name != "cubes"],
        }
        for title, options in groups.items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])


@click.command(
    "unmix",
    cls=MainCommand,
    params=[option for options in GROUPS.values() for option in options],
    context_settings=HELP,
    epilog=EXAMPLES,
    no_args_is_help=True,
)
@click.argument("cubes", nargs=-1, required=True, metavar="CUBE...")
@click.version_option(unmix.__version__, message="unmix %(version)s")
def main(cubes: tuple[str, ...], endmembers: str | None, quiet: bool, progress_lines: bool, **options: Any) -> None:
    """Find the materials in hyperspectral cubes, and map each one's fraction of every pixel."""
    _start_lightly()
    from unmix.cli.summary import batch_summary, run_summary

    with exit_statuses(), messages(quiet), progress_display(quiet, progress_lines) as progress:
        try:
            outcome = unmix.run(list(cubes), "auto" if endmembers is None else endmembers, progress=progress, **options)
        except BatchError as error:
            if error.batch and not quiet:
                click.echo(batch_summary(error.batch), err=True)
            raise
    if not quiet:
        click.echo(run_summary(outcome) if isinstance(outcome, unmix.Run) else batch_summary(outcome), err=True)


@click.command(params=[*screening_options()], context_settings=HELP)
@click.argument("file")
def info(file: str, **options: Any) -> None:
    """Say what a cube or library holds, and which bands and pixels a run would leave out."""
    from unmix.cli.summary import labelled
    from unmix.pipeline.info import describe

    with exit_statuses(), messages(quiet=False):
        click.echo(labelled([("File", click.format_filename(file)), *describe(file, **options)]))


@click.command(context_settings=HELP | {"show_default": True})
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
    with exit_statuses():
        header = unmix.simulate(folder, **recipe)
    click.echo(f"Wrote {header}, with the true endmembers.csv and abundances.tif beside it.", err=True)
