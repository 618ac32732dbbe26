"""Run by QGIS's own Python for test_qgis.py. It prints what QGIS makes of the results, as JSON."""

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


def run_script(script, parameters, cancel_at):
    import runpy

    from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProject

    algorithm = runpy.run_path(script)["Unmix"]().create()
    context, feedback, steps = QgsProcessingContext(), QgsProcessingFeedback(), []
    context.setProject(QgsProject.instance())
    feedback.progressChanged.connect(steps.append)
    feedback.progressChanged.connect(lambda percent: percent >= cancel_at and feedback.cancel())
    accepted, why_not = algorithm.checkParameterValues(parameters, context)
    assert accepted, why_not
    outputs, succeeded = algorithm.run(parameters, context, feedback)
    return {
        "succeeded": succeeded,
        "outputs": outputs,
        "steps": steps,
        "log": feedback.textLog(),
        "layers": [layer.name() for layer in QgsProject.instance().mapLayers().values() if layer.isValid()],
        "to_load": list(context.layersToLoadOnCompletion()),
        "imported_numba": "numba" in sys.modules,
    }


if __name__ == "__main__":
    import os

    from qgis.core import QgsApplication

    application = QgsApplication([], False)
    application.initQgis()
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # QGIS can crash while Python takes its objects apart
