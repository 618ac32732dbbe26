"""The values that all else passes around: bands, grids, cubes, libraries and maps."""
