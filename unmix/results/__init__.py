"""Read results back, and query them for one pixel or for polygons."""
