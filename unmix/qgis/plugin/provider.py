"""A Processing provider with an algorithm for each command in ``commands.json``."""

import json
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Algorithm


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "unmix"

    def name(self) -> str:
        return "unmix"

    def loadAlgorithms(self) -> None:
        installed = json.loads(Path(__file__).with_name("commands.json").read_text(encoding="utf-8"))
        for command in installed["commands"]:
            self.addAlgorithm(Algorithm(command, installed["program"]))

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "csv"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False


class Plugin:
    def initProcessing(self) -> None:
        """qgis_process calls this, and the desktop calls `initGui` after it."""
        if not QgsApplication.processingRegistry().providerById("unmix"):
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    initGui = initProcessing

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider("unmix")
