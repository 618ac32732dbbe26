"""Prepare a cube and a library for a mixing model.

`scene.open_scene` opens the data, screens it and reads its unit. `align.align` then brings a library to the scene's
bands and unit, and returns the `Problem` that a model is fitted to.
"""
