"""Pack the plugin for QGIS, whose code is in `plugin/`."""
