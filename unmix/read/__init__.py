"""Step 1: read cubes, satellite products, spectral libraries and known places from files."""
