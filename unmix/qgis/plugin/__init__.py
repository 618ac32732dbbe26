"""The QGIS plugin, which ``unmix qgis-plugin`` packs. It runs in QGIS's Python, from 3.9 on, and imports no unmix."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .provider import Plugin

    return Plugin()
