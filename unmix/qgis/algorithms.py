"""List the plugin's algorithms, with the inputs and outputs that each dialog has beyond the command's options."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class DialogField(NamedTuple):
    """One field of an algorithm's dialog. The plugin reads these attributes from ``commands.json``."""

    name: str
    kind: str
    """What the field holds, such as "raster" or "text". plugin/fields.py has a QGIS parameter for each kind."""
    label: str
    help: str
    option: str = ""
    """The command's option for the value. It is empty for a positional argument."""
    is_required: bool = False
    takes_results: bool = False
    """Whether a file in a folder of results stands for that folder."""
    default: Any = None
    is_advanced: bool = False
    argument_count: int = 1
    """The number of arguments that follow the option."""
    choices: tuple[str, ...] = ()


class OutputFile(NamedTuple):
    """A file that a command writes, which QGIS offers as an output of the algorithm."""

    label: str
    file: str


class Algorithm(NamedTuple):
    """The dialog of one command, apart from the fields that are derived from the command's options."""

    title: str
    inputs: list[DialogField]
    destination: DialogField
    outputs: Mapping[str, OutputFile] = {}
    loaded: tuple[str, ...] = ()
    """Names of outputs. The first whose file exists is added to the project."""


def _destination(kind: str, label: str) -> DialogField:
    """Return the field for a command's ``--output``."""
    return DialogField("OUTPUT", kind, label, "Where the results are written.", option="--output", is_required=True)


RESULTS_FOLDER = _destination("new folder", "Folder for the results")
RESULTS = DialogField(
    "RESULTS",
    "raster",
    "Results",
    "Any map of the results. For a series, choose the file batch.json.",
    is_required=True,
    takes_results=True,
)
RESULTS_OR_CHANGE = RESULTS._replace(
    label="Results, or a change", help="Any map of the results or of the change. For a series, choose batch.json."
)
CUBE_INPUTS = [
    DialogField(
        "INPUT",
        "raster",
        "Cube",
        "A layer, or any file that unmix reads, such as a product's archive.",
        is_required=True,
    ),
    DialogField("MORE", "rasters", "Further cubes", "The other scenes of a batch, or the other bands of the scene."),
    DialogField(
        "ENDMEMBERS",
        "text",
        "Materials",
        "The number of materials to find, auto, or builtin:cover.",
        option="-e",
        default="auto",
    ),
    DialogField(
        "LIBRARY",
        "file",
        "Or a library",
        "The file of a spectral library, or the model.npz of earlier results.",
        option="-e",
        takes_results=True,
    ),
    DialogField(
        "PICKS", "shapes", "Or places of the materials", "Points or polygons, with a column of classes.", option="-e"
    ),
    DialogField("AREA", "shapes", "Area", "Keep only the pixels of these polygons or points.", option="--mask"),
]

REPORT = {"REPORT": OutputFile("Report", "report.html")}
MAPS = {
    "ABUNDANCES": OutputFile("Fractions", "abundances.tif"),
    "DOMINANT": OutputFile("Largest material", "dominant.tif"),
    "UNCERTAINTY": OutputFile("Error bars", "uncertainty.tif"),
    "RMSE": OutputFile("RMSE", "rmse.tif"),
}
CHANGE_MAPS = {
    "CHANGE": OutputFile("Change", "change.tif"),
    "SIGNIFICANT": OutputFile("Significant change", "significant.tif"),
    "SEASONAL": OutputFile("Change that may be seasonal", "seasonal.tif"),
    "WHEN": OutputFile("Year of the change", "when.tif"),
    "DURATION": OutputFile("Duration of the change", "duration.tif"),
    "RECOVERY": OutputFile("Recovery", "recovery.tif"),
}

ALGORITHMS = {
    "unmix": Algorithm(
        title="Unmix",
        inputs=CUBE_INPUTS,
        destination=RESULTS_FOLDER,
        outputs=MAPS | REPORT,
        loaded=("DOMINANT", "ABUNDANCES"),
    ),
    "zones": Algorithm(
        title="Fractions in polygons",
        inputs=[RESULTS, DialogField("POLYGONS", "shapes", "Polygons", "In any coordinate system.", is_required=True)],
        destination=_destination("new layer", "Zones"),
    ),
    "validate": Algorithm(
        title="Validate against a reference",
        inputs=[
            RESULTS_OR_CHANGE,
            DialogField(
                "REFERENCE",
                "layer",
                "Reference",
                "Plots, a table, or a raster. For a change, plots that say lost, gained or none for each material.",
                is_required=True,
            ),
        ],
        destination=_destination("new table", "Errors and areas"),
        outputs={
            "TABLE": OutputFile("Errors and areas", "numbers.csv"),
            "PLOT": OutputFile("Figure", "numbers.png"),
        },
        loaded=("TABLE",),
    ),
    "sample": Algorithm(
        title="Place plots at random",
        inputs=[RESULTS_OR_CHANGE],
        destination=_destination("new layer", "Plots"),
    ),
    "composite": Algorithm(
        title="Composite of a period",
        inputs=[
            RESULTS,
            DialogField("MORE", "rasters", "Further results", "A map of each date or tile.", takes_results=True),
        ],
        destination=RESULTS_FOLDER,
        outputs=MAPS | REPORT,
        loaded=("DOMINANT",),
    ),
    "change": Algorithm(
        title="Change",
        inputs=[
            RESULTS._replace(name="BEFORE", label="Before, or a series"),
            DialogField(
                "AFTER",
                "raster",
                "After",
                "Any map of the later results. Leave this empty for a series.",
                takes_results=True,
            ),
        ],
        destination=RESULTS_FOLDER,
        outputs=CHANGE_MAPS | REPORT,
        loaded=("SIGNIFICANT",),
    ),
}
