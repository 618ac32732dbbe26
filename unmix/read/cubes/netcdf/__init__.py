"""Read netCDF, HDF5 and Zarr cubes, by the names of their dimensions. `cf.py` is the way in."""
