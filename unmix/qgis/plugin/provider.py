"""Register a Processing provider that has an algorithm for each command in ``commands.json``."""

import json
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Algorithm

PROVIDER_ID = "unmix"


class Plugin:
    """The object through which QGIS loads and unloads the plugin."""

    def initProcessing(self) -> None:
        """Register the provider, once. qgis_process calls only this method, and the desktop calls `initGui` too."""
        registry = QgsApplication.processingRegistry()
        if not registry.providerById(PROVIDER_ID):
            self.provider = Provider()
            registry.addProvider(self.provider)

    def initGui(self) -> None:
        """Register the provider, which is all that the plugin shows."""
        self.initProcessing()

    def unload(self) -> None:
        """Remove the provider."""
        QgsApplication.processingRegistry().removeProvider(PROVIDER_ID)


class Provider(QgsProcessingProvider):
    """The group of unmix's algorithms in the Processing Toolbox."""

    def id(self) -> str:
        """Return the prefix of the algorithms' identifiers, as in ``unmix:zones``."""
        return PROVIDER_ID

    def name(self) -> str:
        """Return the name that the toolbox shows."""
        return "unmix"

    def loadAlgorithms(self) -> None:
        """Add an algorithm for each command."""
        file = Path(__file__).with_name("commands.json")
        description = json.loads(file.read_text(encoding="utf-8"))
        for command in description["commands"]:
            self.addAlgorithm(Algorithm(command, description["program"]))

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        """Return the vector formats that unmix writes."""
        return ["gpkg", "csv"]

    def supportsNonFileBasedOutput(self) -> bool:
        """Tell QGIS that unmix writes only files, and no layers in memory or in a database."""
        return False
