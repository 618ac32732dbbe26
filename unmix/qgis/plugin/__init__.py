"""Offer unmix's commands in QGIS, as a plugin that ``unmix qgis-plugin`` packs.

This code runs in QGIS's own Python, from 3.9 on, and imports nothing from unmix.
"""

from typing import Any


def classFactory(iface: Any) -> Any:
    """Return the plugin. QGIS calls this function by its name."""
    from .provider import Plugin

    return Plugin()
