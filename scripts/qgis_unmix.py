"""A QGIS Processing script that runs the installed ``unmix`` command; docs/qgis.md says how to add it.

It imports nothing from unmix, so QGIS's own Python needs none of unmix's dependencies.
"""

import os
import queue
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path
from typing import IO, Any

from qgis.core import (
    QgsLayerDefinition,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsSettings,
)

MODELS = ["linear", "scaled", "mesma", "bundles", "regression", "auto", "sparse", "hapke"]
COMMAND_SETTING = "unmix/command"
STAGE_SPANS = {
    "Sampling": (0, 10),
    "Finding pure pixels": (10, 40),
    "Finding rare materials": (10, 40),
    "Unmixing": (40, 90),
}
# QGIS sets these for its own Python and GDAL, and they would break another.
OWN_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB")
EITHER_OR = {("LAYER", "CUBE"): "the cube", ("PICKS", "LIBRARY"): "the materials", ("AREA", "MASK"): "the mask"}


def any_file(name: str, label: str, default: str | None = None) -> QgsProcessingParameterFile:
    """QGIS's own filter, ``*.*``, refuses a name without a dot."""
    return QgsProcessingParameterFile(name, label, defaultValue=default, optional=True, fileFilter="All files (*)")


class Unmix(QgsProcessingAlgorithm):
    def createInstance(self) -> "Unmix":
        return Unmix()

    def name(self) -> str:
        return "unmix"

    def displayName(self) -> str:
        return "Unmix a hyperspectral cube"

    def shortHelpString(self) -> str:
        return (
            "Finds the materials in a cube, or takes them from a library, and maps each one's fraction of "
            "every pixel. It runs the unmix command, which must be installed apart from QGIS."
        )

    def initAlgorithm(self, config: Any = None) -> None:
        command = QgsSettings().value(COMMAND_SETTING) or shutil.which("unmix")
        shapes = [QgsProcessing.TypeVectorPoint, QgsProcessing.TypeVectorPolygon]
        for parameter in [
            QgsProcessingParameterRasterLayer("LAYER", "Cube, as a raster layer", optional=True),
            any_file("CUBE", "Or the cube's file"),
            QgsProcessingParameterString("ENDMEMBERS", "Number of materials, auto or builtin:cover", "auto"),
            any_file("LIBRARY", "Or a spectral library"),
            QgsProcessingParameterFeatureSource("PICKS", "Or points or polygons on the materials", shapes, None, True),
            QgsProcessingParameterField("CLASS", "Their field of classes", None, "PICKS", optional=True),
            QgsProcessingParameterBoolean("KNOWN", "Find other materials beside the library's or the layer's", False),
            QgsProcessingParameterEnum("MODEL", "Model", MODELS, defaultValue=MODELS.index("auto")),
            QgsProcessingParameterFeatureSource("AREA", "Keep only the pixels of this layer", shapes, None, True),
            any_file("MASK", "Or of a mask's file"),
            QgsProcessingParameterBoolean("NORTH_UP", "Turn rotated flight lines north-up", True),
            QgsProcessingParameterBoolean("OVERWRITE", "Replace earlier results", False),
            QgsProcessingParameterString("OPTIONS", "Further options, such as --smooth", optional=True),
            any_file("COMMAND", "The unmix command", command),
            QgsProcessingParameterFolderDestination("OUTPUT", "Folder for the results"),
        ]:
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputRasterLayer("ABUNDANCES", "Abundances"))
        self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))

    def checkParameterValues(self, parameters: dict, context: Any) -> tuple[bool, str]:
        given = {name for name, value in parameters.items() if value}
        if not given & {"LAYER", "CUBE"}:
            return False, "Choose the cube, as a raster layer or as a file."
        for pair, what in EITHER_OR.items():
            if given.issuperset(pair):
                return False, f"Give {what} as a layer or as a file, but not both."
        if self.parameterAsBoolean(parameters, "KNOWN", context) and not given & {"PICKS", "LIBRARY"}:
            return False, "To find other materials beside them, choose a library or a layer of points or polygons."
        return super().checkParameterValues(parameters, context)

    def arguments(self, parameters: dict, context: Any, feedback: Any) -> list[str]:
        def text(name: str) -> str:
            return self.parameterAsString(parameters, name, context)

        def ticked(name: str) -> bool:
            return self.parameterAsBoolean(parameters, name, context)

        def exported(name: str) -> str:
            """A copy has the selection, the filter and the unsaved edits, whatever the layer is stored in."""
            if not parameters.get(name):
                return ""
            return self.parameterAsCompatibleSourceLayerPath(parameters, name, context, [], "gpkg", feedback)

        materials = exported("PICKS") or text("LIBRARY")
        options = {
            "endmembers": materials if materials and not ticked("KNOWN") else text("ENDMEMBERS"),
            "known": materials if ticked("KNOWN") else "",
            "class-column": text("CLASS"),
            "model": MODELS[self.parameterAsEnum(parameters, "MODEL", context)],
            "mask": exported("AREA") or text("MASK"),
            "output": text("OUTPUT"),
        }
        words = [f"--{name}={value}" for name, value in options.items() if value]
        words += [flag for name, flag in [("NORTH_UP", "--north-up"), ("OVERWRITE", "--overwrite")] if ticked(name)]
        try:
            words += shlex.split(text("OPTIONS").replace("\\", "\\\\"))  # a backslash is part of a path
        except ValueError as error:
            raise QgsProcessingException(f"The further options cannot be read: {error}.") from error
        cube = text("CUBE") or self.parameterAsRasterLayer(parameters, "LAYER", context).source()
        return [*words, "--progress-lines", "--", cube]

    def processAlgorithm(self, parameters: dict, context: Any, feedback: Any) -> dict:
        self.folder = None
        # QGIS makes up a new temporary folder each time that it is asked.
        folder = Path(self.parameterAsString(parameters, "OUTPUT", context))
        command = shutil.which(self.parameterAsString(parameters, "COMMAND", context) or "unmix")
        if not command:
            raise QgsProcessingException("The unmix command was not found. Install unmix, and give its path.")
        arguments = self.arguments({**parameters, "OUTPUT": str(folder)}, context, feedback)
        if not run_command([command, *arguments], feedback):
            return {}

        QgsSettings().setValue(COMMAND_SETTING, command)
        self.folder = folder
        details = QgsProcessingContext.LayerDetails("Dominant material", context.project(), "DOMINANT")
        details.forceName = True
        context.addLayerToLoadOnCompletion(str(folder / "dominant.tif"), details)
        feedback.setProgress(100)
        return {
            "OUTPUT": str(folder),
            "ABUNDANCES": str(folder / "abundances.tif"),
            "REPORT": str(folder / "report.html"),
        }

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict:
        """This runs in the main thread, where alone a project may be changed."""
        if self.folder and (project := context.project()):
            QgsLayerDefinition.loadLayerDefinition(str(self.folder / "materials.qlr"), project, project.layerTreeRoot())
        return {}


def run_command(command: list[str], feedback: Any) -> bool:
    """Pass the command's progress and messages on. Returns False if the user cancelled it."""
    environment = {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}
    lines: queue.Queue[str | None] = queue.Queue()
    last = ""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=environment | {"PYTHONIOENCODING": "utf-8"},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as process:
        # A thread reads, so that Cancel works while the command is silent too.
        reader = threading.Thread(target=_forward, args=(process.stdout, lines))
        reader.start()
        while not feedback.isCanceled():
            try:
                if (line := lines.get(timeout=0.1)) is None:
                    break
            except queue.Empty:
                continue
            if progress := re.fullmatch(r"progress: (.*) (\d+)%", line):
                start, end = STAGE_SPANS.get(progress[1], (0, 10))
                feedback.setProgress(start + (end - start) * int(progress[2]) / 100)
            else:
                feedback.pushConsoleInfo(last := line)
        else:
            process.terminate()
        reader.join()
    if process.returncode and not feedback.isCanceled():
        raise QgsProcessingException(last or f"unmix ended with status {process.returncode}.")
    return not feedback.isCanceled()


def _forward(stream: IO[str], lines: "queue.Queue[str | None]") -> None:
    for line in stream:
        lines.put(line.rstrip())
    lines.put(None)
