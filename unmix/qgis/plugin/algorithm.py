"""One of unmix's commands as a Processing algorithm."""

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

from .fields import LAYER_KINDS, as_parameter, folder_of_results, is_path, values_of
from .process import run_command

OUTPUT_TYPES = {
    ".tif": QgsProcessingOutputRasterLayer,
    ".html": QgsProcessingOutputHtml,
    ".csv": QgsProcessingOutputVectorLayer,
    ".png": QgsProcessingOutputFile,
}
MODEL_FILES = ("abundances.tif", "abundances.vrt", "dominant.tif", "run.json", "batch.json")


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, command: dict[str, Any], program: dict[str, Any]) -> None:
        super().__init__()
        self.command, self.program = command, program

    def createInstance(self) -> "Algorithm":
        return Algorithm(self.command, self.program)

    def name(self) -> str:
        return str(self.command["name"])

    def displayName(self) -> str:
        return str(self.command["title"])

    def shortHelpString(self) -> str:
        entries = [(own["label"], own["help"]) for own in self.command["fields"] if not own["is_advanced"]]
        texts = [f"<b>{html.escape(label)}.</b> {html.escape(text)}" for label, text in entries]
        return "\n".join([html.escape(self.command["help"]), *texts])

    def initAlgorithm(self, config: Any = None) -> None:
        for field in self.command["fields"]:
            self.addParameter(as_parameter(field))
        for name, (label, file) in self.command["outputs"].items():
            self.addOutput(OUTPUT_TYPES[Path(file).suffix](name, label))
        if self.command["outputs"]:
            self.addParameter(QgsProcessingParameterBoolean("LOAD", "Add the results to the project", True))

    def checkParameterValues(self, parameters: dict[str, Any], context: Any) -> tuple[bool, str]:
        for field in self.command["fields"]:
            value, definition = parameters.get(field["name"]), self.parameterDefinition(field["name"])
            is_for_unmix = field["kind"] in LAYER_KINDS and is_path(value)
            if not (is_for_unmix or definition.checkValueIsAcceptable(value, context)):
                return False, f"{field['name']} ({field['label']}) is missing, or cannot be {value!r}."
        return True, ""

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, str]:
        options: list[str] = []
        arguments: list[str] = []
        for field in self.command["fields"]:
            for value in values_of(field, self, parameters, context, feedback):
                if field["name"] == "OUTPUT":  # QGIS makes up another temporary name each time that it is asked
                    output = Path(value)
                if field["takes_results"] and (not field["option"] or Path(value).name in MODEL_FILES):
                    value = folder_of_results(value)
                (options if field["option"] else arguments).extend(_words(field, value))
        if not run_command(self.program, [*self.command["words"], *options, "--", *arguments], feedback):
            return {}

        outputs = {name: _written(output, file) for name, (_, file) in self.command["outputs"].items()}
        results = {name: str(path) for name, path in outputs.items() if path.exists()}
        loaded = next((name for name in self.command["loaded"] if outputs[name].is_file()), None)
        if loaded and self.parameterAsBoolean(parameters, "LOAD", context):
            details = QgsProcessingContext.LayerDetails(self.command["outputs"][loaded][0], context.project(), loaded)
            details.forceName = True
            STYLINGS.append(styling := Styling())
            details.setPostProcessor(styling)
            context.addLayerToLoadOnCompletion(results[loaded], details)
        return {"OUTPUT": str(output), **results}


def _words(field: dict[str, Any], value: str) -> list[str]:
    if not field["option"]:
        return [value]
    if field["kind"] == "flag":
        return [field["option"]]
    return [field["option"], *(value.replace(",", " ").split() if field["count"] > 1 else [value])]


def _written(output: Path, file: str) -> Path:
    """A batch's fractions are its mosaic. Where it has none, its folder stands in, which the others take too."""
    if not output.is_dir():
        return output.with_suffix(Path(file).suffix)
    others = [output / "abundances.vrt", output / "abundances.csv", output] if file == "abundances.tif" else []
    return next((path for path in (output / file, *others) if path.exists()), output / file)


class Styling(QgsProcessingLayerPostProcessorInterface):
    """Processing loads a layer without its style. This runs in the main thread, where a project may be changed."""

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        path, project = Path(layer.source()), context.project()
        if path.with_suffix(".qml").exists():
            layer.loadNamedStyle(str(path.with_suffix(".qml")))
            file = path.with_name("changes.qlr" if path.stem == "significant" else "materials.qlr")
            root = project.layerTreeRoot()
            if QgsLayerDefinition.loadLayerDefinition(str(file), project, root)[0]:
                group = root.children()[-1]  # where the cube would hide it
                root.insertChildNode(0, group.clone())
                root.removeChildNode(group)


STYLINGS: list[Styling] = []  # QGIS deletes each after its run, but does not keep its Python half alive until then
