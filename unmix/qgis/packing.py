"""``unmix qgis-plugin``: the code in plugin/, with a description of each command that is taken from its options."""

import json
import os
import sys
import zipfile
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import click

from unmix.cli.options import shown_default
from unmix.pipeline.options.keyword_table import all_keywords
from unmix.utils.errors import OutputExistsError
from unmix.utils.files import replacing
from unmix.utils.parameters import Parameter
from unmix.utils.version import __version__

METADATA = f"""\
[general]
name=unmix
version={__version__}
description=Spectral unmixing: each material's fraction of every pixel
about=Processing algorithms that run the unmix command, which is installed apart from QGIS.
author=unmix
qgisMinimumVersion=3.22
qgisMaximumVersion=4.99
supportsQt6=True
hasProcessingProvider=yes
"""
MARK = b"Written by unmix qgis-plugin"
# QGIS sets these for its own Python and GDAL, and they would break another. They get the values that they have now.
VARIABLES = ("PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB", "GEOTIFF_CSV")
LEFT_OUT = ("quiet", "progress_lines", "output", "endmembers")
MAIN_OPTIONS = ("model", "class_column", "calibrate", "error_bars", "north_up", "overwrite")
LAYER_OPTIONS = ("calibrate", "known", "mask", "uncertainty", "white", "dark")
ANY_MAP = "Any of their maps. For a series, choose the file batch.json."


class Input(NamedTuple):
    """A field that is more than an option of the command."""

    name: str
    kind: str
    label: str
    help: str
    option: str = ""
    is_required: bool = False
    takes_results: bool = False
    default: Any = None


class Algorithm(NamedTuple):
    title: str
    inputs: list[Input]
    output: tuple[str, str]
    """Its kind and its label."""
    outputs: Mapping[str, tuple[str, str]] = {}
    """The label and the file of each further one."""
    loaded: tuple[str, ...] = ()
    """The first of these that exists is added to the project."""


RESULTS = Input("RESULTS", "raster", "Results", ANY_MAP, is_required=True, takes_results=True)
FOLDER, REPORT = ("new folder", "Folder for the results"), {"REPORT": ("Report", "report.html")}
MAPS = {
    "ABUNDANCES": ("Fractions", "abundances.tif"),
    "DOMINANT": ("Largest material", "dominant.tif"),
    "UNCERTAINTY": ("Error bars", "uncertainty.tif"),
    "RMSE": ("RMSE", "rmse.tif"),
}
CHANGES = {
    "CHANGE": ("Change", "change.tif"),
    "SIGNIFICANT": ("Significant change", "significant.tif"),
    "WHEN": ("Year of the change", "when.tif"),
}
CUBE_INPUTS = [
    Input("INPUT", "raster", "Cube", "A layer, or any file that unmix reads, such as a product's archive.", "", True),
    Input("MORE", "rasters", "Further cubes", "The other scenes of a batch, or the other bands of the scene."),
    Input("ENDMEMBERS", "text", "Materials", "How many to find, auto, or builtin:cover.", "-e", default="auto"),
    Input("LIBRARY", "file", "Or a library", "Its file, or the model.npz of results.", "-e", takes_results=True),
    Input("PICKS", "shapes", "Or places of the materials", "Points or polygons, with a column of classes.", "-e"),
    Input("AREA", "shapes", "Area", "Keep only the pixels of these polygons or points.", "--mask"),
]
ALGORITHMS = {
    "unmix": Algorithm("Unmix", CUBE_INPUTS, FOLDER, MAPS | REPORT, ("DOMINANT", "ABUNDANCES")),
    "zones": Algorithm(
        "Fractions in polygons",
        [RESULTS, Input("POLYGONS", "shapes", "Polygons", "In any coordinate system.", is_required=True)],
        ("new layer", "Zones"),
    ),
    "validate": Algorithm(
        "Validate against a reference",
        [RESULTS, Input("REFERENCE", "layer", "Reference", "Plots, a table, or a raster.", is_required=True)],
        ("new table", "Errors and areas"),
        {"TABLE": ("Errors and areas", "numbers.csv"), "PLOT": ("Scatter plot", "numbers.png")},
        ("TABLE",),
    ),
    "sample": Algorithm("Place plots at random", [RESULTS], ("new layer", "Plots")),
    "composite": Algorithm(
        "Composite of a period",
        [RESULTS, Input("MORE", "rasters", "Further results", "A map of each date or tile.", takes_results=True)],
        FOLDER,
        MAPS | REPORT,
        ("DOMINANT",),
    ),
    "change": Algorithm(
        "Change",
        [
            RESULTS._replace(name="BEFORE", label="Before, or a series"),
            Input("AFTER", "raster", "After", "Any of its maps. Leave it empty for a series.", takes_results=True),
        ],
        FOLDER,
        CHANGES | REPORT,
        ("SIGNIFICANT",),
    ),
}


def write_plugin(path: Path, commands: Mapping[str, click.Command]) -> None:
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes().endswith(MARK)):
        raise OutputExistsError(f"{path} is no plugin of unmix, so it is not replaced. Choose another `output`.")
    program = {
        "words": [sys.executable, "-P", "-m", "unmix"],
        "variables": {name: os.environ.get(name) for name in VARIABLES} | {"PYTHONIOENCODING": "utf-8"},
    }
    described = [_described(name, algorithm, commands[name]) for name, algorithm in ALGORITHMS.items()]
    with replacing(path) as drafts, zipfile.ZipFile(drafts / path.name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = MARK
        archive.writestr("unmix_qgis/metadata.txt", METADATA)
        archive.writestr("unmix_qgis/commands.json", json.dumps({"program": program, "commands": described}, indent=1))
        for file in (files("unmix.qgis") / "plugin").iterdir():
            if file.name.endswith(".py"):
                archive.writestr(f"unmix_qgis/{file.name}", file.read_bytes())


def _described(name: str, algorithm: Algorithm, command: click.Command) -> dict[str, Any]:
    parameters = command.get_params(click.Context(command, **command.context_settings))
    options = [own for own in parameters if isinstance(own, click.Option)]
    output = Input("OUTPUT", *algorithm.output, "Where the results are written.", "--output", is_required=True)
    words = [] if name == "unmix" else [name]
    return {
        "name": name,
        "title": algorithm.title,
        "help": " ".join((command.help or "").partition("\n\n")[0].split()),
        "words": [*words, *(["--progress-lines"] if any(own.name == "progress_lines" for own in options) else [])],
        "fields": [*map(_field, algorithm.inputs), *_option_fields(options, name == "unmix"), _field(output)],
        "outputs": dict(algorithm.outputs),
        "loaded": algorithm.loaded,
    }


def _field(own: Input, **details: Any) -> dict[str, Any]:
    return own._asdict() | {"is_advanced": False, "count": 1} | details


def _option_fields(options: list[click.Option], is_main: bool) -> Iterator[dict[str, Any]]:
    for option in options:
        if option.name is None or option.name in LEFT_OUT or not option.expose_value:  # as --help does not
            continue
        keyword, flag = all_keywords()[option.name] if is_main else Parameter(None), option.opts[-1]
        words = flag.removeprefix("--") if flag.startswith("--") else option.name
        kind = "flag" if option.is_flag else "choice" if keyword.choices else "text"
        if option.name in LAYER_OPTIONS:
            kind = "layer"
        elif keyword.takes_a_file and "|" not in keyword.metavar:
            kind = "file"
        elif option.type is click.INT and option.nargs == 1:
            kind = "whole"
        default = option.default if isinstance(option.default, int) else shown_default(keyword) or None
        label = words.replace("-", " ").capitalize().replace("rmse", "RMSE")
        label += f" ({option.metavar})" if kind == "text" and option.metavar not in (None, "NAME", "VALUE") else ""
        own = Input(words.replace("-", "_").upper(), kind, label, option.help or "", flag, default=default)
        is_advanced = option.name not in MAIN_OPTIONS if is_main else option.name in ("threads", "scheduler")
        own = own._replace(takes_results=option.name == "calibrate")
        yield _field(own, is_advanced=is_advanced, count=option.nargs, choices=keyword.choices)
