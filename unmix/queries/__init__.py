"""Questions to results that are stored or in memory: totals in polygons, and one pixel."""
