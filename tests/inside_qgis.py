"""Run by QGIS's own Python for the fixture `qgis`. It prints what QGIS makes of the results, as JSON."""

import json
import sys
from pathlib import Path


def look_at(layer, points):
    """A layer's properties, and its rendered colour at some map positions."""
    from qgis.core import QgsMapRendererSequentialJob, QgsMapSettings
    from qgis.PyQt.QtCore import QSize
    from qgis.PyQt.QtGui import QColor

    view = QgsMapSettings()
    view.setLayers([layer])
    view.setDestinationCrs(layer.crs())
    view.setExtent(layer.extent())
    view.setOutputSize(QSize(600, 600))
    view.setBackgroundColor(QColor(0, 0, 0, 0))
    job = QgsMapRendererSequentialJob(view)
    job.start()
    job.waitForFinished()
    image, places = job.renderedImage(), [view.mapToPixel().transform(x, y) for x, y in points]
    extent, renderer = layer.extent(), layer.renderer()
    return {
        "name": layer.name(),
        "crs": layer.crs().authid(),
        "extent": [extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()],
        "bands": [layer.bandName(band + 1) for band in range(layer.bandCount())],
        "renderer": renderer.type(),
        "labels": [entry.label for entry in renderer.classes()] if renderer.type() == "paletted" else [],
        "colours": [image.pixelColor(int(place.x()), int(place.y())).getRgb() for place in places],
    }


def open_results(folder, points):
    from qgis.core import QgsLayerDefinition, QgsProject, QgsRasterLayer

    rasters = [*Path(folder).glob("*.tif"), *Path(folder).glob("*.vrt")]
    seen = {path.stem: look_at(QgsRasterLayer(str(path)), points) for path in rasters}
    project = QgsProject.instance()
    QgsLayerDefinition.loadLayerDefinition(str(next(Path(folder).glob("*.qlr"))), project, project.layerTreeRoot())
    return seen | {"materials": [look_at(node.layer(), points) for node in project.layerTreeRoot().findLayers()]}


def zonal_means(raster, polygons):
    """For each band, the mean in each polygon."""
    from qgis.analysis import QgsZonalStatistics
    from qgis.core import QgsRasterLayer, QgsVectorLayer

    maps, zones = QgsRasterLayer(raster), QgsVectorLayer(polygons)
    sizes = maps.rasterUnitsPerPixelX(), maps.rasterUnitsPerPixelY()
    mean = QgsZonalStatistics.Mean

    def mean_in(feature, band):
        found = QgsZonalStatistics.calculateStatistics(maps.dataProvider(), feature.geometry(), *sizes, band, mean)
        return found[mean]

    return [[mean_in(feature, band + 1) for feature in zones.getFeatures()] for band in range(maps.bandCount())]


def run_plugin(folder, steps, cancel_at=None):
    """Run some algorithms as one model, and load its results as the desktop does.

    Each step is an algorithm's name and its parameters. A list of two names a step and one of its outputs.
    """
    from qgis import core

    sys.path[:0] = [folder, core.QgsApplication.pkgDataPath() + "/python/plugins"]
    import unmix_qgis
    from processing.core.ProcessingConfig import ProcessingConfig
    from processing.gui.Postprocessing import handleAlgorithmResults

    ProcessingConfig.initialize()
    (plugin := unmix_qgis.classFactory(None)).initGui()
    model, source = core.QgsProcessingModelAlgorithm("chain", "tests"), core.QgsProcessingModelChildParameterSource
    for name, (algorithm, parameters) in steps.items():
        child = core.QgsProcessingModelChildAlgorithm(f"unmix:{algorithm}")
        child.setChildId(name)
        for key, value in parameters.items():
            origin = source.fromChildOutput(*value) if isinstance(value, list) else source.fromStaticValue(value)
            child.addParameterSources(key, [origin])
        model.addChildAlgorithm(child)
    context, feedback, percents = core.QgsProcessingContext(), core.QgsProcessingFeedback(), []
    context.setProject(project := core.QgsProject.instance())
    feedback.progressChanged.connect(percents.append)
    feedback.progressChanged.connect(lambda percent: cancel_at and cancel_at <= percent < 100 and feedback.cancel())
    outputs, succeeded = model.run({}, context, feedback)
    handleAlgorithmResults(model, context, core.QgsProcessingFeedback())
    layers = [node.layer() for node in project.layerTreeRoot().findLayers()]
    seen = {
        "succeeded": succeeded,
        "outputs": outputs.get("CHILD_RESULTS"),
        "percents": percents,
        "log": feedback.textLog(),
        "layers": {layer.name(): layer.renderer() and layer.renderer().type() for layer in layers if layer.isValid()},
        "imported": sorted({"unmix", "numba", "click"} & set(sys.modules)),
    }
    plugin.unload()
    return seen


if __name__ == "__main__":
    import os

    from qgis.core import QgsApplication

    application = QgsApplication([], False)
    application.initQgis()
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # QGIS can crash while Python takes its objects apart
