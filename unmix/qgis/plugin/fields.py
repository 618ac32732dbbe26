"""Turn each field of a dialog into a QGIS parameter, and the field's value into texts for the command."""

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorLayer,
)

Field = dict[str, Any]
"""An entry of ``commands.json``, with the attributes of `unmix.qgis.algorithms.DialogField`."""

LAYER_KINDS = ("raster", "rasters", "layer", "shapes")
RECORD_FILES = ("run.json", "batch.json")
PARAMETERS_WITHOUT_SETTINGS = {
    "text": QgsProcessingParameterString,
    "raster": QgsProcessingParameterRasterLayer,
    "layer": QgsProcessingParameterMapLayer,
    "new folder": QgsProcessingParameterFolderDestination,
    "new layer": QgsProcessingParameterVectorDestination,
}


def as_parameter(field: Field) -> Any:
    """Return the QGIS parameter that shows a field."""
    parameter = _parameter_of_kind(field)
    parameter.setHelp(field["help"])
    if field["is_advanced"]:
        parameter.setFlags(parameter.flags() | parameter.Flag.FlagAdvanced)
    return parameter


def _parameter_of_kind(field: Field) -> Any:
    """Make a parameter of the class that suits a field's kind."""
    kind = field["kind"]
    name = field["name"]
    label = field["label"]
    default = field["default"]
    common = {"defaultValue": default, "optional": not field["is_required"]}

    if kind == "flag":
        return QgsProcessingParameterBoolean(name, label, defaultValue=bool(default))
    if kind == "choice":
        return QgsProcessingParameterEnum(
            name, label, field["choices"], usesStaticStrings=True, defaultValue=default, optional=default is None
        )
    if kind == "whole":
        return QgsProcessingParameterNumber(name, label, QgsProcessingParameterNumber.Type.Integer, **common)
    if kind == "file":  # QGIS's default filter, *.*, refuses a name without a dot
        return QgsProcessingParameterFile(name, label, fileFilter="All files (*)", **common)
    if kind == "rasters":
        return QgsProcessingParameterMultipleLayers(name, label, QgsProcessing.SourceType.TypeRaster, **common)
    if kind == "shapes":
        shapes = [QgsProcessing.SourceType.TypeVectorPoint, QgsProcessing.SourceType.TypeVectorPolygon]
        return QgsProcessingParameterFeatureSource(name, label, shapes, **common)
    if kind == "new table":
        return QgsProcessingParameterFileDestination(name, label, "CSV files (*.csv)")
    return PARAMETERS_WITHOUT_SETTINGS[kind](name, label, **common)


def values_of(field: Field, algorithm: Any, parameters: dict[str, Any], context: Any, feedback: Any) -> list[str]:
    """Return the texts that a field's value stands for. There are none if the field is empty or at its default."""
    kind = field["kind"]
    name = field["name"]
    if kind == "flag":
        is_set = algorithm.parameterAsBoolean(parameters, name, context)
        return ["yes"] if is_set else []
    if kind.startswith("new "):
        return [algorithm.parameterAsFileOutput(parameters, name, context)]
    if kind not in LAYER_KINDS:
        text = algorithm.parameterAsString(parameters, name, context).strip()
        return [] if text in ("", str(field["default"])) else [text]

    value = parameters.get(name)
    if not value:
        return []
    if kind == "rasters":
        rasters = value if isinstance(value, list) else [value]
        return [_path_of_raster(raster, context) for raster in rasters]
    return [_path_of_single_layer(field, algorithm, parameters, context, feedback)]


def _path_of_raster(raster: Any, context: Any) -> str:
    """Return the path of a raster that is given as a path, as a layer's name or identifier, or as a layer."""
    if is_path(raster):
        return str(raster)
    if isinstance(raster, str):
        raster = QgsProcessingUtils.mapLayerFromString(raster, context)
    return _source_of(raster)


def _path_of_single_layer(field: Field, algorithm: Any, parameters: dict[str, Any], context: Any, feedback: Any) -> str:
    """Return a path at which unmix can read a field's raster or vector layer."""
    name = field["name"]
    value = parameters[name]
    if is_path(value) and not _has_unsaved_edits(value, context):
        return str(value)

    extension = "gpkg"
    layer = None if field["kind"] == "shapes" else algorithm.parameterAsLayer(parameters, name, context)
    if layer is not None:
        if not isinstance(layer, QgsVectorLayer):
            return _source_of(layer)
        if not layer.isSpatial():
            extension = "csv"
    # With no compatible format, QGIS always makes a copy. The copy has the selection, the filter and the unsaved
    # edits, whatever the layer is stored in.
    compatible_formats: list[str] = []
    copy = algorithm.parameterAsCompatibleSourceLayerPath(
        parameters, name, context, compatible_formats, extension, feedback
    )
    return str(copy)


def _has_unsaved_edits(path: Any, context: Any) -> bool:
    """Tell whether a file is open in the project as a vector layer that has been edited."""
    if not isinstance(path, str):
        return False
    layer = QgsProcessingUtils.mapLayerFromString(path, context, allowLoadingNewLayers=False)
    return isinstance(layer, QgsVectorLayer) and layer.isModified()


def _source_of(layer: Any) -> str:
    """Return the path of a raster layer's file. A subdataset, or a file in an archive, keeps GDAL's name for it."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    if parts.get("path") and not parts.get("layerName") and not parts.get("vsiPrefix"):
        return str(parts["path"])
    return str(layer.source())


def is_path(value: Any) -> bool:
    """Tell whether a value is a path, a wildcard or a list of those.

    Such a value goes to unmix as it is, since unmix reads much that QGIS cannot.
    """
    if isinstance(value, list):
        return len(value) > 0 and all(map(is_path, value))
    return isinstance(value, str) and (os.path.exists(value) or "*" in value)  # noqa: PTH110 (never raises)


def folder_of_results(path: str) -> str:
    """Return the folder of results that holds a map or a record. Any other path is returned as it is."""
    file = Path(path)
    is_among_results = any((file.parent / record).is_file() for record in RECORD_FILES)
    if is_among_results and file.is_file():
        return str(file.parent)
    return path
