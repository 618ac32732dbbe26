"""Step 4: write GeoTIFFs, QGIS styles and the report into a folder of results."""
