"""Read the products of imaging spectrometers, with one module for each instrument."""
