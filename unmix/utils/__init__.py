"""Provide the helpers that know nothing of spectra: errors, names, parameters, files and threads."""
