"""Results for people: figures, the HTML page and QGIS styles."""
