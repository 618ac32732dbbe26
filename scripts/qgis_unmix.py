"""A QGIS Processing script that runs the installed ``unmix`` command; docs/qgis.md says how to add it.

It imports nothing from unmix, so QGIS's own Python needs none of unmix's dependencies.
"""

import os
import queue
import re
import shutil
import subprocess
import threading
from pathlib import Path
from typing import IO, Any

from qgis.core import (
    QgsLayerDefinition,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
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
        for parameter in [
            QgsProcessingParameterFile("CUBE", "Cube"),
            QgsProcessingParameterString("ENDMEMBERS", "Number of materials, or auto", "auto"),
            QgsProcessingParameterFile("LIBRARY", "Or a spectral library", optional=True),
            QgsProcessingParameterEnum("MODEL", "Model", MODELS, defaultValue=MODELS.index("auto")),
            QgsProcessingParameterFile("MASK", "Mask of the pixels to keep", optional=True),
            QgsProcessingParameterBoolean("NORTH_UP", "Turn rotated flight lines north-up", True),
            QgsProcessingParameterBoolean("OVERWRITE", "Replace earlier results", False),
            QgsProcessingParameterFile("COMMAND", "The unmix command", defaultValue=command, optional=True),
            QgsProcessingParameterFolderDestination("OUTPUT", "Folder for the results"),
        ]:
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputRasterLayer("ABUNDANCES", "Abundances"))
        self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))

    def processAlgorithm(self, parameters: dict, context: Any, feedback: Any) -> dict:
        def text(name: str) -> str:
            return self.parameterAsString(parameters, name, context)

        self.folder = None
        command, folder = shutil.which(text("COMMAND") or "unmix"), Path(text("OUTPUT"))
        if not command:
            raise QgsProcessingException("The unmix command was not found. Install unmix, and give its path.")
        arguments = [f"--endmembers={text('LIBRARY') or text('ENDMEMBERS') or 'auto'}", f"--output={folder}"]
        arguments += [
            f"--model={MODELS[self.parameterAsEnum(parameters, 'MODEL', context)]}",
            "--progress-lines",
        ]
        arguments += [f"--mask={text('MASK')}"] if text("MASK") else []
        for name, flag in [("NORTH_UP", "--north-up"), ("OVERWRITE", "--overwrite")]:
            arguments += [flag] if self.parameterAsBoolean(parameters, name, context) else []
        if not run_command([command, *arguments, "--", text("CUBE")], feedback):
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
