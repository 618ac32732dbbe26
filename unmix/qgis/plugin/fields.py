"""The fields of a dialog: each kind as one of QGIS's parameters, and its value as the command's words."""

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
LAYER_KINDS = ("raster", "rasters", "layer", "shapes")


def as_parameter(field: Field) -> Any:
    kind, named = field["kind"], (field["name"], field["label"])
    usual = {"defaultValue": field["default"], "optional": not field["is_required"]}
    if kind == "flag":
        parameter = QgsProcessingParameterBoolean(*named, defaultValue=bool(field["default"]))
    elif kind == "choice":
        usual["optional"] = field["default"] is None
        parameter = QgsProcessingParameterEnum(*named, field["choices"], usesStaticStrings=True, **usual)
    elif kind == "whole":
        parameter = QgsProcessingParameterNumber(*named, QgsProcessingParameterNumber.Type.Integer, **usual)
    elif kind == "file":  # QGIS's own filter, *.*, refuses a name without a dot
        parameter = QgsProcessingParameterFile(*named, fileFilter="All files (*)", **usual)
    elif kind == "rasters":
        parameter = QgsProcessingParameterMultipleLayers(*named, QgsProcessing.SourceType.TypeRaster, **usual)
    elif kind == "shapes":
        shapes = [QgsProcessing.SourceType.TypeVectorPoint, QgsProcessing.SourceType.TypeVectorPolygon]
        parameter = QgsProcessingParameterFeatureSource(*named, shapes, **usual)
    elif kind == "new table":
        parameter = QgsProcessingParameterFileDestination(*named, "CSV files (*.csv)")
    else:
        parameter = {
            "text": QgsProcessingParameterString,
            "raster": QgsProcessingParameterRasterLayer,
            "layer": QgsProcessingParameterMapLayer,
            "new folder": QgsProcessingParameterFolderDestination,
            "new layer": QgsProcessingParameterVectorDestination,
        }[kind](*named, **usual)
    parameter.setHelp(field["help"])
    if field["is_advanced"]:
        parameter.setFlags(parameter.flags() | parameter.Flag.FlagAdvanced)
    return parameter


def is_path(value: Any) -> bool:
    """A file or folder goes to unmix as it is, since unmix reads much that QGIS cannot."""
    if isinstance(value, list):
        return bool(value) and all(map(is_path, value))
    return isinstance(value, str) and (os.path.exists(value) or "*" in value)  # noqa: PTH110 (never raises)


def values_of(field: Field, algorithm: Any, parameters: dict[str, Any], context: Any, feedback: Any) -> list[str]:
    """The texts that a field stands for. There are none if it is empty, or at its default."""
    kind, given = field["kind"], parameters.get(field["name"])
    asked = (parameters, field["name"], context)
    if kind == "flag":
        return ["yes"] if algorithm.parameterAsBoolean(*asked) else []
    if kind.startswith("new "):
        return [algorithm.parameterAsFileOutput(*asked)]
    if kind not in LAYER_KINDS:
        text = algorithm.parameterAsString(*asked).strip()
        return [] if text in ("", str(field["default"])) else [text]
    if not given:
        return []
    if kind == "rasters":
        layers = given if isinstance(given, list) else [given]
        return [own if is_path(own) else _file_of(_as_layer(own, context)) for own in layers]
    in_project = QgsProcessingUtils.mapLayerFromString(given, context, False) if isinstance(given, str) else None
    if is_path(given) and not (isinstance(in_project, QgsVectorLayer) and in_project.isModified()):
        return [given]
    layer = None if kind == "shapes" else algorithm.parameterAsLayer(*asked)
    if layer is not None and not isinstance(layer, QgsVectorLayer):
        return [_file_of(layer)]
    # A copy has the selection, the filter and the unsaved edits, whatever the layer is stored in.
    ending = "csv" if layer is not None and not layer.isSpatial() else "gpkg"
    return [algorithm.parameterAsCompatibleSourceLayerPath(*asked, [], ending, feedback)]


def _as_layer(value: Any, context: Any) -> Any:
    return QgsProcessingUtils.mapLayerFromString(value, context) if isinstance(value, str) else value


def _file_of(layer: Any) -> str:
    """A subdataset keeps GDAL's name for it."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    is_plain = parts.get("path") and not (parts.get("layerName") or parts.get("vsiPrefix"))
    return str(parts["path"] if is_plain else layer.source())


def folder_of_results(path: str) -> str:
    """A map of fractions, or a record, stands for the folder that it lies in."""
    file = Path(path)
    is_ours = any((file.parent / record).is_file() for record in ("run.json", "batch.json"))
    return str(file.parent) if is_ours and file.is_file() else path
