"""Read places on the ground: masks, picked endmembers, and references with known fractions.

- Sources: `vectors` reads shapes, `records` reads tables, and `opening` opens any reference as a table or a raster.
- Classes: `class_column` finds a table's labels, and `label_rasters` and `legends` read a raster's.
- Pixels: `positions` lays rows and shapes on a grid.
- Uses: `masks` leaves pixels out, and `picks` and `named_groups` find the pixels of pure places. `reference` is the
  entry point for validation and calibration. It takes the fractions from `table_fractions` or `raster_fractions`, and
  the samples from `table_samples` or `raster_samples`.
"""
