"""Offer one of unmix's commands as a Processing algorithm, and add its results to the project."""

import html
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsLayerDefinition,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
)

from .fields import LAYER_KINDS, RECORD_FILES, Field, as_parameter, folder_of_results, is_path, values_of
from .process import run_command

OUTPUT_CLASSES = {
    ".tif": QgsProcessingOutputRasterLayer,
    ".html": QgsProcessingOutputHtml,
    ".csv": QgsProcessingOutputVectorLayer,
    ".png": QgsProcessingOutputFile,
}
# As the value of an option, only these files stand for their folder of results. Any other may be a library.
FILES_THAT_STAND_FOR_RESULTS = ("abundances.tif", "abundances.vrt", "dominant.tif", *RECORD_FILES)


class Algorithm(QgsProcessingAlgorithm):
    """One command. ``command`` and ``program`` are its entry in ``commands.json``, and the way to start unmix."""

    def __init__(self, command: dict[str, Any], program: dict[str, Any]) -> None:
        super().__init__()
        self.command = command
        self.program = program

    def createInstance(self) -> "Algorithm":
        """Return a new copy, which QGIS needs for each run."""
        return Algorithm(self.command, self.program)

    def name(self) -> str:
        """Return the algorithm's identifier."""
        return str(self.command["name"])

    def displayName(self) -> str:
        """Return the name that the toolbox shows."""
        return str(self.command["title"])

    def shortHelpString(self) -> str:
        """Return the help beside the dialog: the command's purpose, and the fields that are not advanced."""
        lines = [html.escape(self.command["help"])]
        for field in self.command["fields"]:
            if not field["is_advanced"]:
                lines.append(f"<b>{html.escape(field['label'])}.</b> {html.escape(field['help'])}")
        return "\n".join(lines)

    def initAlgorithm(self, config: Any = None) -> None:
        """Declare the parameters and the outputs."""
        for field in self.command["fields"]:
            self.addParameter(as_parameter(field))
        for name, (label, file) in self.command["outputs"].items():
            output_class = OUTPUT_CLASSES[Path(file).suffix]
            self.addOutput(output_class(name, label))
        if self.command["outputs"]:
            load = QgsProcessingParameterBoolean("LOAD", "Add the results to the project", defaultValue=True)
            self.addParameter(load)

    def checkParameterValues(self, parameters: dict[str, Any], context: Any) -> tuple[bool, str]:
        """Check the values as QGIS does, but leave it to unmix to judge a path."""
        for field in self.command["fields"]:
            value = parameters.get(field["name"])
            if field["kind"] in LAYER_KINDS and is_path(value):
                continue
            if not self.parameterDefinition(field["name"]).checkValueIsAcceptable(value, context):
                return False, f"{field['name']} ({field['label']}) is missing, or cannot be {value!r}."
        return True, ""

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, str]:
        """Run the command, and return the paths of its outputs by their names."""
        # Each field is read once, since QGIS makes up another temporary name each time that it is asked.
        values = {}
        for field in self.command["fields"]:
            values[field["name"]] = values_of(field, self, parameters, context, feedback)
        if not run_command(self.program, self._command_words(values), feedback):
            return {}

        destination = Path(values["OUTPUT"][0])
        paths = {name: _path_of_output(destination, file) for name, (_, file) in self.command["outputs"].items()}
        loadable = [name for name in self.command["loaded"] if paths[name].is_file()]
        if loadable and self.parameterAsBoolean(parameters, "LOAD", context):
            self._load_on_completion(loadable[0], paths[loadable[0]], context)
        written = {name: str(path) for name, path in paths.items() if path.exists()}
        return {"OUTPUT": str(destination), **written}

    def _command_words(self, values: dict[str, list[str]]) -> list[str]:
        """Return the command's arguments for the values of all fields."""
        options = []
        positional = []
        for field in self.command["fields"]:
            for value in values[field["name"]]:
                if _may_stand_for_results(field, value):
                    value = folder_of_results(value)
                if field["option"]:
                    options += _option_words(field, value)
                else:
                    positional.append(value)
        return [*self.command["words"], *options, "--", *positional]

    def _load_on_completion(self, name: str, path: Path, context: Any) -> None:
        """Ask QGIS to add one output to the project, with its style, when the run has ended."""
        label, _ = self.command["outputs"][name]
        details = QgsProcessingContext.LayerDetails(label, context.project(), name)
        details.forceName = True
        styling = Styling()
        STYLINGS.append(styling)
        details.setPostProcessor(styling)
        context.addLayerToLoadOnCompletion(str(path), details)


def _may_stand_for_results(field: Field, value: str) -> bool:
    """Tell whether a field's value means the folder of results that it lies in, if there is one."""
    if not field["takes_results"]:
        return False
    return not field["option"] or Path(value).name in FILES_THAT_STAND_FOR_RESULTS


def _option_words(field: Field, value: str) -> list[str]:
    """Return an option with its arguments."""
    if field["kind"] == "flag":
        return [field["option"]]
    if field["argument_count"] > 1:
        return [field["option"], *value.replace(",", " ").split()]
    return [field["option"], value]


def _path_of_output(destination: Path, file: str) -> Path:
    """Return where a command has written one of its outputs. The path may not exist."""
    if not destination.is_dir():
        return destination.with_suffix(Path(file).suffix)

    usual_path = destination / file
    if file == "abundances.tif":
        # A batch's fractions are its mosaic. Without one, the folder stands in, which the other algorithms accept.
        for path in (usual_path, destination / "abundances.vrt", destination / "abundances.csv", destination):
            if path.exists():
                return path
    return usual_path


class Styling(QgsProcessingLayerPostProcessorInterface):
    """The step that styles a layer, which Processing loads without its style.

    It runs in the main thread, where a project may be changed.
    """

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        """Apply the style beside a layer's file, and add the group that has a layer for each material."""
        path = Path(layer.source())
        style = path.with_suffix(".qml")
        if not style.exists():
            return
        layer.loadNamedStyle(str(style))
        group_file = "changes.qlr" if path.stem == "significant" else "materials.qlr"
        _add_group_on_top(path.with_name(group_file), context.project())


def _add_group_on_top(file: Path, project: Any) -> None:
    """Load a group of layers, and move it up from the bottom of the project, where the cube would hide it."""
    root = project.layerTreeRoot()
    is_loaded, _ = QgsLayerDefinition.loadLayerDefinition(str(file), project, root)
    if is_loaded:
        group = root.children()[-1]
        root.insertChildNode(0, group.clone())
        root.removeChildNode(group)


# QGIS deletes each Styling after its run, but does not keep the Python object alive until then.
STYLINGS: list[Styling] = []
