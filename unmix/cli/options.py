"""The command's options, in the groups that ``--help`` shows. Each is a field of `Settings`."""

from typing import Any

import click

from unmix.core.settings import CHOICES, Settings


def _option(declarations: str, text: str, metavar: str | None = None, kind: Any = str, count: int = 1) -> click.Option:
    """An option that is None when absent, so that defaults live in `Settings` alone."""
    name = declarations.split()[-1].lstrip("-").replace("-", "_")
    default = getattr(Settings, name, None)
    if kind is bool:
        return click.Option(declarations.split(), is_flag=True, default=None, help=text)
    if name in CHOICES:
        kind, metavar = click.Choice(CHOICES[name], case_sensitive=False), "NAME"
    if default not in (None, ()):
        shown = (" " if count > 1 else ",").join(map(str, default)) if isinstance(default, tuple) else default
        text += f" [default: {shown}]"
    return click.Option(declarations.split(), type=kind, nargs=count, metavar=metavar, default=None, help=text)


def screening_options() -> list[click.Option]:
    return [
        _option("--window", "Only these pixels, counted from 0.", "ROW COL HEIGHT WIDTH", int, 4),
        _option(
            "--mask",
            "Keep only a raster's non-zero pixels, the inside of GeoJSON polygons, or EMIT's unflagged pixels.",
            "FILE",
        ),
        _option("--invert-mask", "Leave those pixels out, and keep the rest.", kind=bool),
        _option("--exclude", "Leave out wavelengths in nm, such as 1340-1450,1800-1950.", "RANGES"),
        _option("--exclude-bands", "Leave out bands, counted from 1.", "RANGES"),
        _option("--keep-bands", "Use these bands whatever screening says.", "RANGES"),
        _option("--keep", "Do not screen out: declared, constant or junk bands, or undeclared fill.", "KIND,..."),
        _option("--nodata", "The ignore value, in place of the file's; nan for none.", "VALUE", float),
    ]


def main_options() -> dict[str, list[click.Option]]:
    return {
        "Main options": [
            _option(
                "-e --endmembers",
                "How many materials to find, or a library of their spectra. [default: auto]",
                "N|auto|FILE",
            ),
            _option("-o --output", "The folder for the results. [default: <cube name>_unmix]", "DIR"),
            _option("--overwrite", "Replace earlier results there.", kind=bool),
            _option("--model", "linear; scaled, where brightness varies; mesma or bundles, for whole libraries."),
            _option("--error-bars", "Also write uncertainty.tif. Bundles always do.", kind=bool),
            _option("--north-up", "Warp the maps of a rotated flight line.", kind=bool),
            _option("--no-report", "Skip report.html and quicklook.png.", kind=bool),
            _option("-q --quiet", "Print only errors.", kind=bool),
        ],
        "Finding endmembers": [
            _option("--extractor", "refined, vca, nfindr, atgp, or minvol where no pixel is pure."),
            _option("--counter", "How auto counts: elbow or hysime."),
            _option("--match", "Name the endmembers from this library.", "LIBRARY"),
            _option("--seed", "For random starts and draws.", "N", int),
        ],
        "Libraries": [
            _option("--select", "Use only these spectra or classes; * is a wildcard.", "NAME,..."),
            _option("--class-column", "The column that groups spectra into classes.", "NAME"),
            _option("--prune", "Keep the K most representative spectra of each class.", "K", int),
            _option(
                "--library-scale",
                "Multiply the library by this, and do not check its units.",
                "FACTOR",
                float,
            ),
        ],
        "Pixels and bands": screening_options(),
        "Linear, scaled and bundles models": [
            _option("--iterations", "Run only so many multiplicative steps, as the paper does.", "N", int),
            _option(
                "--fractions",
                "Shares of area, of signal (as EMIT's product), or for spectra at peak 1: area, signal, peak.",
            ),
            _option("--uncertainty", "A cube with each value's standard deviation.", "CUBE"),
            _option("--draws", "Random draws from the bundles.", "N", int),
            _option("--draw-size", "Spectra in each draw.", "N", int),
            _option("--combine", "The mean of the draws, or the best."),
        ],
        "MESMA": [
            _option("--levels", "Spectra in a model, counting shade: 2, 3 or 4.", "N,..."),
            _option("--fraction-range", "Limits of each fraction.", "MIN MAX", float, 2),
            _option("--shade-range", "Limits of the shade.", "MIN MAX", float, 2),
            _option("--max-rmse", "Limit of the RMSE, in reflectance.", "VALUE", float),
            _option(
                "--residual-run",
                "Reject so large a residual in so many bands in a row, such as 0.025 7.",
                "VALUE BANDS",
                float,
                2,
            ),
            _option("--fusion", "The RMSE that a higher level must gain.", "VALUE", float),
            _option("--shade", "A library spectrum or a file to use as shade, in place of zeros.", "NAME|FILE"),
            _option("--normalise-shade", "Divide the shade out, so that the classes sum to one.", kind=bool),
        ],
        "Execution": [
            _option("--threads", "[default: all cores]", "N", int),
            _option("--scheduler", "Run on this Dask cluster, which shares the files.", "ADDRESS"),
            _option("--block-pixels", "Pixels read at a time. It changes no result.", "N", int),
            _option("--progress-lines", "Print progress as lines of text, for other programs.", kind=bool),
        ],
    }
