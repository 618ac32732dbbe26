"""Read ENVI cubes, their headers and their position on the map."""
